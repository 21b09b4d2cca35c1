"""Read an upload's scans, one by one. A bad file gets its reason and never stops the rest."""

import logging
import posixpath
from collections import Counter
from contextlib import ExitStack

from facedb.actions.clips import track_new_clips
from facedb.actions.ingest import file_scan
from facedb.actions.landmarking import queue_at
from facedb.actions.protocols import adopt_usual_protocol
from facedb.actions.uploads import clear_staging
from facedb.errors import Refused
from facedb.intake import naming
from facedb.intake.reading import ReadScan, read_scan
from facedb.intake.spellings import Spellings
from facedb.intake.staged import StagedFiles
from facedb.jobs.runner import Attempt
from facedb.models import ScanKind, Upload, UploadOutcome
from facedb.models.uploads import Outcome
from landmarking.errors import UnreadableFile

log = logging.getLogger(__name__)


def handle(attempt: Attempt) -> None:
    upload, by = attempt.job.upload, attempt.job.created_by
    assert by is not None
    kind = upload.options["kind"]
    with ExitStack() as stack:
        staged = StagedFiles.of(upload, stack)
        names = [name for name in staged if naming.is_scan(name, kind)]
        filings = naming.file_names(names, upload.options["pattern"], upload.options.get("table"))
        # Visits that have only a date are numbered as they come.
        names.sort(key=lambda name: getattr(filings[name], "date", ""))
        done = set(upload.outcomes.values_list("name", flat=True))
        spellings = Spellings.at(upload.centre)
        # No file can stop the worker, since a helper reads it.
        for name, _ in attempt.each([name for name in names if name not in done], n_total=len(names)):
            filing = filings[name]
            try:
                if isinstance(filing, str):
                    raise Refused(filing)
                read = _read(name, staged, kind)
                with attempt.commit():
                    (filed := file_scan(upload, read, filing, spellings, by=by)).save()
                if filed.scan:
                    spellings.add(filing.subject)
            except (Refused, UnreadableFile) as refusal:
                with attempt.commit():
                    upload.outcomes.create(
                        name=name,
                        outcome=Outcome.REFUSED,
                        message=str(refusal),
                        sent_for=getattr(filing, "subject", ""),
                    )
        rest = [UploadOutcome(name=name, outcome=Outcome.REFUSED, message=why) for name, why in staged.faults.items()]
        rest += _unused(upload, staged, names)

    counts = Counter([*upload.outcomes.values_list("outcome", flat=True), *(outcome.outcome for outcome in rest)])
    summary = ", ".join(f"{counts[outcome]} {outcome}" for outcome in Outcome if counts[outcome]) or "No files"
    with attempt.finish(f"{summary}.", {f"n_{outcome}": counts[outcome] for outcome in Outcome}):
        for outcome in rest:
            outcome.upload = upload
        UploadOutcome.objects.bulk_create(rest, ignore_conflicts=True)
        clear_staging(upload)
        if counts[Outcome.ADDED]:
            adopt_usual_protocol(upload.centre.study, kind)
        queue_at([upload.centre], by=by, kind=kind)
        if kind == ScanKind.VIDEO:
            track_new_clips(upload.centre, by=by)


def _read(name: str, staged: StagedFiles, kind: str) -> ReadScan:
    try:
        return read_scan(name, staged, kind)
    except (UnreadableFile, OSError, MemoryError):
        raise
    except Exception as error:
        log.exception("A reader failed.")
        raise UnreadableFile(f"Reading it failed unexpectedly ({type(error).__name__}). It may be damaged.") from error


def _unused(upload: Upload, staged: StagedFiles, names: list[str]) -> list[UploadOutcome]:
    """The files that are neither a scan nor part of one that is stored, so that nothing is dropped in silence."""
    used = set(names)
    for name, part in upload.outcomes.exclude(scan=None).values_list("name", "scan__files__name"):
        used.add(posixpath.normpath(posixpath.join(posixpath.dirname(name), part)))
    if upload.options["kind"] == ScanKind.MESH:
        why = "It is not an OBJ, PLY, STL or GLB mesh, nor a material or texture of one that is stored."
    elif upload.options["kind"] == ScanKind.VIDEO:
        why = "It is not an MP4, MOV, MKV, WebM or AVI video."
    else:
        why = "It is not a JPEG, PNG, TIFF or DICOM image."
    return [UploadOutcome(name=name, outcome=Outcome.IGNORED, message=why) for name in staged if name not in used]
