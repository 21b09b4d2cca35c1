from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management import CommandError

from facedb.actions import erasure_log
from facedb.management.base import PlainCommand
from facedb.management.serving import migrate


class Command(PlainCommand):
    help = "Erase, withdraw and revoke again by a log of erasures, after a restore by other means than FaceDB's."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("log", nargs="?", type=Path, help="default: this installation's own")

    def handle(self, *args: Any, **options: Any) -> None:
        migrate()
        try:
            applied = erasure_log.apply((options["log"] or erasure_log.path()).read_bytes())
        except OSError as error:
            raise CommandError(f"{error.filename}: {error.strerror}.") from error
        self.stdout.write(str(applied))
