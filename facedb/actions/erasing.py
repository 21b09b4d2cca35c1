"""The steps of an erasure, in one transaction. `sweep` deletes the files once that has committed."""

import posixpath
from collections.abc import Callable
from uuid import UUID

from django.db import connection, transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from facedb import audit
from facedb.actions import erasing_text
from facedb.actions.uploads import clear_staging
from facedb.intake.erased import file_mark_of, mark_of, plain
from facedb.intake.naming import stem
from facedb.jobs import queue
from facedb.models import (
    Annotation,
    Dataset,
    Erasure,
    Job,
    JobState,
    NormSet,
    Refiling,
    Subject,
    UploadOutcome,
    User,
    Visit,
)
from facedb.models.jobs import UNFINISHED
from facedb.queries.holdings import Holdings, word_pattern
from facedb.store import files, loose_files

STOPPED = "It was stopped by the erasure of a subject whom it may have held."
# These read scans as they go, and can start again at no loss.
RESTARTED = ("freezing", "landmarking", "transfers")


def _stop(jobs: QuerySet[Job]) -> None:
    jobs.filter(state__in=UNFINISHED).update(state=JobState.CANCELLED, finished_at=timezone.now(), message=STOPPED)


def close_datasets(held: Holdings) -> None:
    """The others' rows stay, so that a successor can be frozen."""
    now, exports = timezone.now(), held.exports.filter(erased_at=None)
    _stop(Job.objects.filter(Q(export__in=exports) | Q(training_run__dataset__in=held.datasets)))
    for sha256 in exports.exclude(sha256="").values_list("sha256", flat=True):
        loose_files.mark(files.name_of(sha256))
    Job.objects.filter(export__in=exports, state=JobState.DONE).update(message="")
    exports.update(erased_at=now, file_name="")
    Dataset.objects.filter(pk__in=[each.pk for each in held.datasets], erased_at=None).update(erased_at=now)


def drop_results(held: Holdings) -> None:
    """All of the study's: one result may build on another's shape space, and none is shown again after an erasure."""
    study = held.centre.study
    _stop(study.jobs.filter(analysis_run__isnull=False))
    study.analysis_runs.only("pk").delete()
    study.jobs.filter(brief__isnull=False).delete()


def drop_norms(held: Holdings) -> None:
    NormSet.objects.filter(pk__in=held.norm_sets.values("pk")).update(curves=[], mapping={})


def drop_uploads(held: Holdings) -> None:
    uploads = list(held.waiting_uploads)
    _stop(Job.objects.filter(upload__in=uploads))
    for upload in uploads:
        for file in upload.files.all():
            loose_files.mark(file.storage_name)
        clear_staging(upload)
        if upload.job_id is None:
            upload.delete()


def _spellings(held: Holdings) -> list[str]:
    """The pseudonym, and those that an upload refused as other spellings of it."""
    if held.subject is None:
        return []
    sent = UploadOutcome.objects.filter(upload__centre=held.centre, scan=None)
    unknown = sent.exclude(sent_for__in=held.centre.subjects.values("pseudonym")).values_list("sent_for", flat=True)
    own = held.subject.pseudonym
    return [own, *(each for each in set(unknown) if each and plain(each) == plain(own))]


def drop_outcomes(held: Holdings) -> None:
    """Those of files that were refused or ignored. The rest go with their scans."""
    at_centres = UploadOutcome.objects.filter(upload__centre__in=held.centres)
    names = word_pattern(held.names)
    is_own = Q(scan__in=held.scan_ids) | Q(upload__centre=held.centre, sent_for__in=_spellings(held))
    stems: set[tuple[UUID, str]] = set()
    folders: set[tuple[UUID, str]] = set()
    for upload, name in at_centres.filter(is_own).values_list("upload", "name"):
        stems.add((upload, posixpath.splitext(stem(name))[0]))
        folders.add((upload, posixpath.dirname(name)))
    others = (
        at_centres.filter(upload__in={upload for upload, _ in folders}).exclude(is_own).exclude(scan=None, sent_for="")
    )
    folders -= {(upload, posixpath.dirname(name)) for upload, name in others.values_list("upload", "name")}
    for outcome in at_centres.filter(scan=None):
        key, name = outcome.upload_id, outcome.name
        is_beside = (key, posixpath.splitext(name)[0]) in stems or (key, posixpath.dirname(name)) in folders
        if is_beside or names.search(name):
            outcome.delete()
    at_centres.filter(is_own).delete()
    # A job that was cut off remembers the name of the file that it was at.
    Job.objects.filter(upload__centre__in=held.centres, result__has_key="at").update(result={})


def restart_jobs(held: Holdings) -> None:
    for job in held.centre.study.jobs.filter(kind__in=RESTARTED, state=JobState.RUNNING):
        Job.objects.filter(pk=job.pk).update(state=JobState.QUEUED, heartbeat_at=timezone.now())
        queue.send(job)


def release_files(held: Holdings) -> None:
    for sha256 in held.files:
        loose_files.mark(files.name_of(sha256))


def delete_rows(held: Holdings) -> None:
    Annotation.objects.filter(pk__in=held.lent_annotations).delete()
    held.scans.delete()
    Subject.objects.filter(pk=held.subject_id).delete()


# The rows go last, since the other steps find their own through them.
STEPS: tuple[Callable[[Holdings], None], ...] = (
    close_datasets,
    drop_results,
    drop_norms,
    drop_uploads,
    drop_outcomes,
    restart_jobs,
    erasing_text.redact_queries,
    erasing_text.redact_notes,
    erasing_text.rename_refiled,
    erasing_text.redact_trail,
    erasing_text.redact_visitors,
    release_files,
    delete_rows,
)


@transaction.atomic
def carry_out(held: Holdings, *, by: User | None, **tombstone: object) -> Erasure:
    """The caller has authorised it, has not yet looked into `held`, and calls `sweep.tidy` after the commit."""
    if connection.vendor == "postgresql":
        # As on SQLite, no job may be queued or commit while the subject is half gone.
        with connection.cursor() as cursor:
            cursor.execute("LOCK TABLE facedb_job IN SHARE ROW EXCLUSIVE MODE")
    if done := Erasure.objects.filter(subject_id=held.subject_id).first():
        return done
    # Nor may anyone add a row that points to the subject's.
    list(Subject.objects.filter(pk=held.subject_id).select_for_update())
    list(Visit.objects.filter(subject=held.subject_id).select_for_update())
    list(held.scans.select_for_update())
    scan_ids = sorted({str(pk) for pk in (*held.scan_ids, *held.other_scans)})
    if held.subject:
        tombstone.setdefault("pseudonym_mark", mark_of(held.centre.pk, held.subject.pseudonym))
    misfiled = Refiling.objects.filter(scan__in=held.scan_ids).exclude(from_subject_id=held.subject_id)
    marks = {file_mark_of(*row) for row in misfiled.values_list("from_subject_id", "scan__sha256")}
    tombstone.setdefault("file_marks", sorted(marks))
    erasure = Erasure.objects.create(
        centre=held.centre, subject_id=held.subject_id, scan_ids=scan_ids, created_by=by, **tombstone
    )
    erasure.datasets.set(held.datasets)
    erasure.model_versions.set(held.model_versions)
    erasure.downloads.set(held.downloads)
    for step in STEPS:
        step(held)
    audit.record("subject.erased" if by else "subject.erased_again", erasure, by=by)
    erasure.finished_at = timezone.now()
    erasure.save(update_fields=["finished_at"])
    return erasure
