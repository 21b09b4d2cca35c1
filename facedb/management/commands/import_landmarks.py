import json
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.files.base import ContentFile

from facedb.actions import landmark_import
from facedb.intake.landmark_plan import SIDES, Choices
from facedb.management import studies
from facedb.models import Study, User
from facedb.models.scans import UNITS


class Command(studies.StudyCommand):
    help = "Import a table of subject, rater, repeat, landmark, x, y, z as annotations: all of it, or nothing."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("table", type=Path)
        super().add_arguments(parser)
        studies.add_intake_arguments(parser)
        parser.add_argument("--dry-run", action="store_true", help="print what would happen, as JSON")
        parser.add_argument("--sides", default="", choices=SIDES, help="what to do with mirror-handed placements")
        parser.add_argument("--unknown", default="", choices=["skip", "add"], help="landmarks that the protocol lacks")
        parser.add_argument("--tool", action="append", default=[], metavar="RATER", help="this rater is a program")
        parser.add_argument("--person", action="append", default=[], metavar="RATER", help="this rater is a person")
        parser.add_argument("--rater", default="", help="the rater's name, for a table without that column")
        parser.add_argument("--unit", default="", choices=UNITS, help="of scans with no file; default: inferred")
        parser.add_argument("--replace", action="store_true", help="let changed points supersede the stored ones")

    def run(self, study: Study, user: User, options: dict[str, Any]) -> None:
        centre = studies.chosen_centre(study, user, options["centre"])
        kinds = {name: kind for kind in ("person", "tool") for name in options[kind]}
        passed = {
            key: options[key] for key in ("sides", "unknown", "rater", "unit", "replace", "consent", "date_order")
        }
        table = ContentFile(options["table"].read_bytes(), name=options["table"].name)
        plan = landmark_import.plan_file(centre, table, Choices(kinds=kinds, **passed), by=user)
        if options["dry_run"]:
            self.stdout.write(json.dumps(plan.report(), indent=2, ensure_ascii=False))
            return
        plan.check()
        upload = landmark_import.stage_table(centre, table, plan.choices, by=user)
        self.stdout.write(studies.see_through(landmark_import.start_import(upload, plan, by=user)).message)
        self.stdout.write("Raters: " + ", ".join(f"{rater.name} ({rater.kind})" for rater in plan.raters))
        for each in plan.centres:
            studies.warn_of_missing_consent(self, each)
