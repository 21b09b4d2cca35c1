from django.db import models
from django.utils import timezone

from facedb.models.base import Entity, Guard, changed, fixed, one_of, unless_erasing
from facedb.models.studies import Centre, Study


class JobState(models.TextChoices):
    QUEUED = "queued"
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"
    CANCELLED = "cancelled"


UNFINISHED = (JobState.QUEUED, JobState.RUNNING)


class Job(Entity):
    """Work that is owed. This row is the truth; the queue only carries its id."""

    guards = (
        fixed("study_id", "kind"),
        unless_erasing(fixed("parameters")),
        Guard("UPDATE", "NEW.attempt < OLD.attempt", "attempts only count up"),
        unless_erasing(
            Guard(
                "UPDATE",
                "(OLD.state = 'done' OR (OLD.state IN ('failed', 'cancelled') AND NEW.state <> 'queued')) "
                f"AND {changed('state', 'attempt', 'result')}",
                "a finished job cannot change, but for a retry of one that failed or was cancelled",
            )
        ),
    )

    study = models.ForeignKey(Study, models.PROTECT, related_name="jobs")
    # The centres whose data it reads. Only people who may see them all see the job.
    centres = models.ManyToManyField(Centre, related_name="jobs")
    kind = models.CharField(max_length=50)
    title = models.CharField(max_length=200)
    parameters = models.JSONField(default=dict)
    state = models.CharField(max_length=10, choices=JobState, default=JobState.QUEUED, db_index=True)
    attempt = models.PositiveIntegerField(default=0)
    n_stops = models.PositiveIntegerField(default=0)  # attempts that were cut off since it last made headway
    machine = models.UUIDField(null=True)  # whose worker took it last; empty for a command or a page
    n_done = models.PositiveIntegerField(default=0)
    n_total = models.PositiveIntegerField(default=0)
    message = models.TextField(blank=True)
    result = models.JSONField(default=dict)
    # When it was last queued, or last showed life.
    heartbeat_at = models.DateTimeField(default=timezone.now)
    started_at = models.DateTimeField(null=True)
    finished_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ["-created_at", "id"]
        constraints = [one_of("state", JobState)]

    @property
    def is_finished(self) -> bool:
        return self.state not in UNFINISHED


class Machine(models.Model):
    """A `facedb serve` or `facedb workers`, which says every few seconds that it lives."""

    id = models.UUIDField(primary_key=True)
    seen_at = models.DateTimeField()
    n_workers = models.PositiveIntegerField()
    fingerprint = models.CharField(max_length=64)  # of its secret and its bucket, on which all must agree
