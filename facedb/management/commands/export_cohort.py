from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from facedb import access, audit
from facedb.management import studies
from facedb.models import Role, ScanKind, Study, User
from facedb.queries.cohort import Cohort


class Command(studies.StudyCommand):
    help = "Write the coordinates and covariates of the subjects who consent to analysis, as CSV."
    roles = (Role.COORDINATOR, Role.STATISTICIAN)

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("--out", type=Path, required=True)
        parser.add_argument("--centre", action="append", default=[], help="repeat for several; default: all")
        parser.add_argument("--rater", action="append", default=[], help="repeat for several; default: all")
        parser.add_argument("--kind", default=ScanKind.MESH, choices=ScanKind.values)

    def run(self, study: Study, user: User, options: dict[str, Any]) -> None:
        centres, sources = (
            access.data_centres(user).filter(study=study),
            access.visible_sources(user).filter(study=study),
        )
        cohort = Cohort(
            user,
            study,
            [studies.choose(centres, "name", name, "--centre") for name in options["centre"]],
            [studies.choose(sources, "name", name, "--rater") for name in options["rater"]],
            options["kind"],
        )
        with options["out"].open("w", encoding="utf-8", newline="") as out:
            audit.record("download.cohort", study, by=user)
            out.writelines(cohort.csv())
        self.stdout.write(
            "{n_annotations} annotations of {n_subjects} subjects written. Left out: {n_without_consent} without "
            "consent, {n_rejected} on rejected scans, {n_doubted} doubted. {n_unscaled} have no scale, and so no "
            "coordinates.".format_map(cohort.counts())
        )
