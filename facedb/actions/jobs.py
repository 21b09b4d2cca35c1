from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from facedb import access, audit
from facedb.errors import Refused
from facedb.jobs.queue import TRAINING, send
from facedb.models import Job, JobState, UploadFile, User
from facedb.models.jobs import UNFINISHED


@transaction.atomic
def cancel(job: Job, *, by: User) -> None:
    """Stop a job at its next step. What it has committed stays."""
    access.require(access.cancellable_jobs(by), job)
    unfinished = Job.objects.filter(pk=job.pk, state__in=UNFINISHED)
    message = "" if job.kind.startswith(TRAINING) else "What it had finished is kept."
    if not unfinished.update(state=JobState.CANCELLED, finished_at=timezone.now(), message=message):
        raise Refused("This job has already ended.")
    audit.record("job.cancelled", job, by=by)


def retriable(jobs: QuerySet[Job]) -> QuerySet[Job]:
    """Those that failed or were cancelled, and still have what they work on."""
    # A cancelled upload's files are deleted at once, a failed one's after two days, and a model's when its job ends.
    has_files = Q(Exists(UploadFile.objects.filter(upload__job=OuterRef("pk"))), state=JobState.FAILED)
    lost_input = Q(kind="model_import") | Q(kind__in=("analyses", "evaluation"), analysis_run=None)
    stopped = jobs.filter(state__in=(JobState.FAILED, JobState.CANCELLED))
    return stopped.filter(Q(upload=None) | has_files).exclude(lost_input)


@transaction.atomic
def retry(job: Job, *, by: User) -> None:
    """Queue the job again. It skips what it had finished, and works with the rights of whoever first asked for it.

    An upload of scans is its centre's, so a coordinator who retries one takes it over.
    """
    access.require(access.cancellable_jobs(by), job)
    job = Job.objects.select_for_update().get(pk=job.pk)
    if job.state not in (JobState.FAILED, JobState.CANCELLED):
        raise Refused("Only a job that failed or was cancelled can be retried.")
    if not retriable(Job.objects.filter(pk=job.pk)).exists():
        raise Refused("What this job worked on is no longer held. Send it, or ask for it, again.")
    anew = {"message": "", "result": {}, "n_stops": 0, "finished_at": None, "heartbeat_at": timezone.now()}
    owner = by if job.kind == "ingest" else job.created_by
    Job.objects.filter(pk=job.pk).update(state=JobState.QUEUED, created_by=owner, **anew)
    send(job)
    audit.record("job.retried", job, by=by)
