import os
from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from django.core.files import File
from django.core.files.base import ContentFile
from django.core.management import CommandError
from django.db.models import Q

from facedb.actions import uploads
from facedb.intake.paths import DEFAULT_PATTERN, is_clutter
from facedb.management import studies
from facedb.models import Job, ScanKind, Study, User
from facedb.models.scans import UNITS
from facedb.models.uploads import Outcome
from landmarking.errors import UnreadableFile
from landmarking.formats import companions
from landmarking.formats.linked import Folder


class Command(studies.StudyCommand):
    help = "Add scans from files, folders or zips, and landmark them. The status is not 0 if any was refused."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("paths", nargs="+", type=Path, metavar="PATH")
        super().add_arguments(parser)
        studies.add_intake_arguments(parser)
        parser.add_argument("--pattern", default=DEFAULT_PATTERN, help="such as {subject}_{visit}; default {subject}")
        parser.add_argument(
            "--table", type=Path, help="a table of file, subject, visit and details, in place of a pattern"
        )
        parser.add_argument("--kind", default=ScanKind.MESH, choices=[kind for kind, _ in uploads.KINDS])
        parser.add_argument("--unit", default="", choices=UNITS, help="default: inferred from the size of each face")
        parser.add_argument("--device", default="")

    def run(self, study: Study, user: User, options: dict[str, Any]) -> None:
        centre = studies.chosen_centre(study, user, options["centre"])
        passed = {key: options[key] for key in ("kind", "pattern", "date_order", "unit", "device", "consent")}
        table = options["table"] and ContentFile(options["table"].read_bytes(), name=options["table"].name)
        upload = uploads.upload_scans(centre, _opened(options["paths"]), by=user, table=table, **passed)
        assert upload.job
        job = studies.see_through(upload.job)
        for outcome in upload.outcomes.exclude(message=""):
            self.stderr.write(f"{outcome.name}: {outcome.outcome}. {outcome.message}")
        self.stdout.write(job.message)
        since = Q(finished_at=None) | Q(finished_at__gte=job.finished_at)
        for landmarking in Job.objects.filter(since, kind="landmarking", centres=centre):
            self.stdout.write(studies.see_through(landmarking).message)
        studies.warn_of_missing_consent(self, centre)
        if n_refused := upload.outcomes.filter(outcome=Outcome.REFUSED).count():
            raise CommandError(f"{n_refused} refused.")


def _opened(paths: list[Path]) -> Iterator[tuple[str, File]]:
    """Each file by its path from the folder that holds all of them. A mesh brings its materials and textures."""
    found: dict[Path, None] = {}
    paths = [Path(os.path.abspath(path)) for path in paths]  # noqa: PTH100  (a link keeps its own name)
    for path in paths:
        if path.is_dir():
            inside = (file for file in sorted(path.rglob("*")) if file.is_file())
            found |= dict.fromkeys(file for file in inside if not is_clutter(file.relative_to(path).as_posix()))
        else:
            path.stat()
            found[path] = None
            with suppress(UnreadableFile):  # the job reports it
                found |= dict.fromkeys(path.parent / name for name in companions(path.name, Folder(path.parent)))
    root = Path(os.path.commonpath([path.parent for path in paths]))
    for file in found:
        with file.open("rb") as stream:
            yield file.relative_to(root).as_posix(), File(stream)
