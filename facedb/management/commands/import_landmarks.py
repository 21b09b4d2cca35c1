import json
from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from django.core.files import File
from django.core.files.base import ContentFile

from facedb.actions import landmark_import
from facedb.intake.landmark_names import KINDS
from facedb.intake.landmark_plan import FRAMES, SIDES, Choices
from facedb.intake.paths import is_clutter
from facedb.management import studies
from facedb.models import Study, User
from facedb.models.scans import UNITS
from landmarking.formats.landmarks import SUFFIXES

PASSED = (
    "sides frame unknown accept_names accept_shapes accept_positions rater kind pattern unit replace consent date_order"
)


class Command(studies.StudyCommand):
    help = "Import landmarks as annotations, from any number of tables or landmark files: all, or nothing."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="a file, a folder or a zip")
        super().add_arguments(parser)
        studies.add_intake_arguments(parser)
        add = parser.add_argument
        add("--dry-run", action="store_true", help="print what would happen, as JSON")
        add("--rater", default="", help="the person or tool that placed the points, where the files do not say")
        add("--tool", action="append", default=[], metavar="RATER", help="this rater is a program")
        add("--person", action="append", default=[], metavar="RATER", help="this rater is a person")
        add("--pattern", default="", help="of the files' names, such as {subject}_{rater}_{repeat}")
        add("--kind", default="", choices=dict(KINDS), help="of the scans; default: told from the landmarks")
        add("--accept-names", action="store_true", help="confirm the landmark names that the dry run suggests")
        add("--name", action="append", default=[], type=studies.pair, metavar="THEIRS=OURS", help="THEIRS= omits it")
        add("--unknown", default="", choices=["skip", "add"], help="landmarks that the protocol lacks")
        add("--frame", default="", choices=FRAMES, help="points in another unit or other axes than their scan's")
        add("--sides", default="", choices=SIDES, help="what to do with mirror-handed placements")
        add("--accept-shapes", action="store_true", help="import placements that look nothing like a face")
        add("--accept-positions", action="store_true", help="import placements that may not belong on their scans")
        add("--unit", default="", choices=UNITS, help="of points with no scan file, and of SCALE=; default: inferred")
        add("--replace", action="store_true", help="let changed points and scales supersede the stored ones")

    def run(self, study: Study, user: User, options: dict[str, Any]) -> None:
        centre = studies.chosen_centre(study, user, options["centre"])
        kinds = {name: kind for kind in ("person", "tool") for name in options[kind]}
        choices = Choices(kinds=kinds, names=dict(options["name"]), **{key: options[key] for key in PASSED.split()})
        with ExitStack() as stack:
            plan = landmark_import.plan_file(centre, [*_opened(options["paths"], stack)], choices, by=user)
        if options["dry_run"]:
            self.stdout.write(json.dumps(plan.report(), indent=2, ensure_ascii=False))
            return
        plan.check()
        message, _ = landmark_import.summary(plan)
        landmark_import.carry_out(plan)
        self.stdout.write(message)
        self.stdout.write("Raters: " + ", ".join(f"{rater.name} ({rater.kind})" for rater in plan.raters))
        for note in plan.notes:
            self.stderr.write(note)
        for each in plan.centres:
            studies.warn_of_missing_consent(self, each)


def _opened(paths: list[Path], stack: ExitStack) -> Iterator[File]:
    """Each with its nearest folders, which a pattern may read. There may be more than can be open at once."""
    for given in paths:
        inside = (path for path in given.rglob("*") if not is_clutter(path.relative_to(given).as_posix()))
        for path in sorted(p for p in inside if p.name.lower().endswith(SUFFIXES)) if given.is_dir() else [given]:
            name = path.as_posix()
            while is_clutter(name) and "/" in name:  # the folder that was asked for may itself be hidden
                name = name.partition("/")[2]
            if path.stat().st_size > 10**6:
                yield File(stack.enter_context(path.open("rb")), name=name)
            else:
                yield ContentFile(path.read_bytes(), name=name)
