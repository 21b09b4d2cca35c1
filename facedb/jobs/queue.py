"""Put work on the books, and back on them when its worker died."""

from collections.abc import Iterable
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone
from django_q.models import OrmQ
from django_q.tasks import async_task

from facedb import audit
from facedb.models import Centre, Job, JobState, Study, User

MAX_STOPS = 3  # in a row, without getting further
MISSED_HEARTBEATS = 6
# Training has a queue of its own, so that short jobs never wait behind it. It takes the kinds that start with its name.
GENERAL, TRAINING = "facedb", "training"


@transaction.atomic
def enqueue(
    kind: str, title: str, parameters: dict[str, Any], *, study: Study, centres: Iterable[Centre], by: User | None
) -> Job:
    """Create a job and its ticket together. The caller has authorised it. The title must name no subject."""
    job = Job.objects.create(study=study, kind=kind, title=title, parameters=parameters, created_by=by)
    job.centres.set(centres)
    send(job)
    audit.record("job.queued", job, by=by)
    return job


def send(job: Job) -> None:
    """A second ticket for a job is harmless: only one can claim it."""
    async_task("facedb.jobs.runner.run", str(job.pk), cluster=TRAINING if job.kind.startswith(TRAINING) else GENERAL)


def jobs_of(queue: str) -> QuerySet[Job]:
    choose = Job.objects.filter if queue == TRAINING else Job.objects.exclude
    return choose(kind__startswith=TRAINING)


def silence_limit() -> timedelta:
    return timedelta(seconds=settings.JOB_HEARTBEAT_SECONDS * MISSED_HEARTBEATS)


def recover() -> int:
    """Requeue each running job whose heartbeat stopped, or fail it if it gets no further. Return how many."""
    now = timezone.now()
    silent = Job.objects.filter(state=JobState.RUNNING, heartbeat_at__lt=now - silence_limit())
    n_recovered = 0
    for job in silent.only("attempt", "kind", "n_stops", "message"):
        with transaction.atomic():
            still = silent.filter(pk=job.pk, attempt=job.attempt)
            if job.n_stops + 1 >= MAX_STOPS:
                cause = job.message or "Its worker stopped, perhaps for want of memory."
                message = f"{cause} It was tried {MAX_STOPS} times. What it had finished is kept."
                n_recovered += still.update(state=JobState.FAILED, finished_at=now, message=message)
            elif still.update(state=JobState.QUEUED, heartbeat_at=now, n_stops=job.n_stops + 1):
                send(job)
                n_recovered += 1
    return n_recovered


def remind(queue: str) -> None:
    """Keep a ticket on offer while a job waits. A busy cluster takes two ahead, which an idle one could be doing."""
    oldest = jobs_of(queue).filter(state=JobState.QUEUED).order_by("created_at").only("kind").first()
    if oldest and not OrmQ.objects.filter(key=queue, lock__lte=timezone.now()).exists():
        send(oldest)
