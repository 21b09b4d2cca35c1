"""Take files in: open an upload, stage its files, and hand it to a job."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta
from functools import partial
from typing import Any

from django.core.files import File
from django.core.files.storage import default_storage
from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from facedb import access, audit, limits
from facedb.errors import Locked, Refused
from facedb.intake import naming
from facedb.intake.paths import DEFAULT_PATTERN, clean_path, compile_pattern
from facedb.jobs.queue import enqueue
from facedb.models import Centre, Job, JobState, Purpose, ScanKind, Study, Upload, UploadFile, User
from facedb.models.uploads import Contents
from landmarking.formats.tables import DateOrder

KINDS = ScanKind.choices
ABANDONED_AFTER = timedelta(days=2)


def read_whole(file: File) -> bytes:
    if file.size > limits.MAX_WHOLE_TABLE_BYTES:
        raise Refused(f"Such a table may be {limits.MAX_WHOLE_TABLE_BYTES // 10**6} MB at most. Split it.")
    file.seek(0)
    return file.read()


def read_file_table(table: File, study: Study, centre: Centre | None, date_order: DateOrder | None) -> dict[str, Any]:
    return naming.read_file_table(table.name or "", read_whole(table), study, centre, date_order or None)


@transaction.atomic
def open_upload(
    centre: Centre,
    *,
    by: User,
    kind: str = ScanKind.MESH,
    pattern: str = "",
    table: File | None = None,
    date_order: DateOrder | None = None,
    unit: str = "",
    device: str = "",
    consent: Iterable[str] = (),
) -> Upload:
    """Begin an upload of scans. Subjects come from the table where there is one, and otherwise from the pattern."""
    access.require(access.managed_centres(by), centre)
    pattern = pattern or DEFAULT_PATTERN
    compile_pattern(pattern)
    options: dict[str, Any] = {"kind": kind, "pattern": pattern, "unit": unit, "device": device}
    options["consent"] = [Purpose(purpose).value for purpose in consent]
    if table is not None:
        options["table"] = read_file_table(table, centre.study, centre, date_order)
    upload = Upload.objects.create(centre=centre, options=options, created_by=by)
    audit.record("upload.opened", upload, by=by)
    return upload


def stage(upload: Upload, name: str, content: File, *, by: User) -> None:
    """Add a file under its path. Sending a path again replaces it, so a broken transfer can be repeated."""
    access.require(access.visible_uploads(by), upload)
    path = clean_path(name)
    if upload.job_id:
        raise Refused("This upload is closed. Begin another.")
    if not path or len(path) > 500 or "\0" in path:
        raise Refused("A file needs a name of at most 500 characters.")
    if content.size > limits.MAX_FILE_BYTES:
        raise Refused(f"{path} is larger than {limits.MAX_FILE_BYTES // 1024**3} GB, which is the limit for one file.")
    if upload.files.count() >= limits.MAX_FILES:
        raise Refused(f"An upload may hold {limits.MAX_FILES:,} files. Send the rest in another.")
    file = upload.files.filter(name=path).first() or UploadFile(upload=upload, name=path, created_by=by)
    # The bytes come first, so that no row ever lacks them, and so before the database could refuse.
    if upload.centre.study.locked_at:
        raise Locked
    default_storage.save(file.storage_name, content)
    file.save()


@transaction.atomic
def start_ingest(upload: Upload, *, by: User) -> Job:
    access.require(access.visible_uploads(by).filter(contents=Contents.SCANS), upload)
    locked = Upload.objects.select_for_update().get(pk=upload.pk)
    if locked.job is None:
        if not locked.files.exists():
            raise Refused("Choose at least one file.")
        centre = locked.centre
        locked.job = enqueue("ingest", f"Read an upload at {centre}", {}, study=centre.study, centres=[centre], by=by)
        locked.save(update_fields=["job"])
    upload.job = locked.job
    return locked.job


def upload_scans(centre: Centre, files: Iterable[tuple[str, File]], *, by: User, **options: Any) -> Upload:
    """The three steps at once, for callers that have all the files at hand."""
    upload = open_upload(centre, by=by, **options)
    seen = set()
    with _whole_or_gone(upload):
        for name, content in files:
            if (path := clean_path(name)) in seen:
                raise Refused(f"Two files are named {path}. Send their folders, or a zip of them.")
            seen.add(path)
            stage(upload, name, content, by=by)
        start_ingest(upload, by=by)
    return upload


@contextmanager
def _whole_or_gone(upload: Upload) -> Iterator[None]:
    """Its sender has not been told of the upload yet, so could never finish what a refusal or a full disk left."""
    try:
        yield
    except Exception:
        with transaction.atomic():
            if unstarted := Upload.objects.filter(pk=upload.pk, job=None).first():
                clear_staging(unstarted)
                unstarted.delete()
        raise


def open_import(
    centre: Centre, contents: str, options: dict[str, Any], files: Mapping[str, File], *, by: User
) -> Upload:
    """Hold the files of an import while its dry run is looked at. The caller has authorised it."""
    with transaction.atomic():
        upload = Upload.objects.create(centre=centre, contents=contents, options=options, created_by=by)
        audit.record("upload.opened", upload, by=by)
    with _whole_or_gone(upload):
        for name, content in files.items():
            stage(upload, name, content, by=by)
    return upload


def staged_files(upload: Upload, *, by: User) -> list[UploadFile]:
    access.require(access.visible_uploads(by), upload)
    if not (files := list(upload.files.order_by("name"))):
        raise Refused("What you sent is no longer held. Send it again.")
    return files


@transaction.atomic
def start_import(
    upload: Upload, kind: str, title: str, options: dict[str, Any], centres: Iterable[Centre], *, by: User
) -> Job:
    """Hand an import whose dry run was approved to a job of this kind. A second click starts nothing."""
    access.require(access.visible_uploads(by), upload)
    locked = Upload.objects.select_for_update().get(pk=upload.pk)
    if locked.job is None:
        locked.options, study = options, upload.centre.study
        locked.job = enqueue(kind, title, {}, study=study, centres={upload.centre, *centres}, by=by)
        locked.save(update_fields=["options", "job"])
    upload.job = locked.job
    return locked.job


@transaction.atomic
def clear_staging(upload: Upload) -> None:
    """Drop the staged files and the table's rows, so that a subject's data lives only where an erasure looks."""
    for file in upload.files.all():
        transaction.on_commit(partial(default_storage.delete, file.storage_name))
    upload.files.all().delete()
    if "table" in upload.options:
        upload.options["table"]["rows"] = {}
        upload.save(update_fields=["options"])


def clear_abandoned() -> None:
    """Clear what was never started, and what a job left behind. A failed job's files wait for its retry."""
    long_ago = timezone.now() - ABANDONED_AFTER
    ended = (Q(job__state=JobState.CANCELLED) | Q(job__finished_at__lt=long_ago)) & Q(files__isnull=False)
    old = Q(job=None, created_at__lt=long_ago)
    for upload in Upload.objects.filter(ended | old).distinct():
        clear_staging(upload)
        if upload.job_id is None:
            upload.delete()
