from argparse import ArgumentParser
from datetime import date
from pathlib import Path
from typing import Any

from django.core.management import CommandError

from facedb.downloads.history import history_lines
from facedb.management.studies import StudyCommand
from facedb.models import Study, User
from facedb.queries.history import Search
from facedb.trail import words


class Command(StudyCommand):
    help = (
        "Export a study's audit trail as CSV. Unless it is narrowed, it has the digests by which anyone can check it."
    )

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path, help="the CSV file to write")
        parser.add_argument("--who", default="", help="a user name")
        parser.add_argument("--what", default="", help=f"{', '.join(words.KINDS)}, or one verb, such as view.scan")
        parser.add_argument("--since", type=date.fromisoformat, metavar="YYYY-MM-DD")
        parser.add_argument("--until", type=date.fromisoformat, metavar="YYYY-MM-DD", help="that day is included")
        parser.add_argument("--record", default="", help="a subject's pseudonym, or any record's id")
        super().add_arguments(parser)

    def run(self, study: Study, user: User, options: dict[str, Any]) -> None:
        if options["what"] not in ("", *words.KINDS, *words.WORDS):
            raise CommandError(f"Give --what as one of {', '.join(words.KINDS)}, or as a verb of the export.")
        search = Search(**{name: options[name] for name in ("who", "what", "since", "until", "record")})
        # An earlier export is an auditor's evidence, so it is never overwritten.
        with options["file"].open("x", encoding="utf-8", newline="") as file:
            file.writelines(history_lines(study, search, by=user))
        self.stdout.write(f"Wrote {options['file']}.")
