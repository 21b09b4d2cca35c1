from django.db import models
from django.utils import timezone

from facedb.models.base import NEVER_DELETED, ONLY_ERASED, Guard, changed, fixed
from facedb.models.people import User
from facedb.models.studies import Study

SEALED = models.Q(position__isnull=False)


class AuditEvent(models.Model):
    """It is inserted once, sealed once by `facedb.trail.chain`, and loses its reason if an erasure asks."""

    guards = (
        fixed("id", "created_at", "actor_id", "actor_name", "study_id", "verb", "reason_digest"),
        fixed("target_type", "target_id", "centre_id", "subject_id"),
        Guard("UPDATE", f"OLD.position IS NOT NULL AND {changed('position', 'digest', 'is_vouched')}", "it is sealed"),
        Guard(
            "UPDATE",
            f"{changed('reason', 'salt')} AND (NEW.reason <> '' OR NEW.salt <> '' OR {ONLY_ERASED.when})",
            "only an erasure can remove a reason",
        ),
        NEVER_DELETED,
    )

    created_at = models.DateTimeField(default=timezone.now)
    actor = models.ForeignKey(User, models.PROTECT, null=True, related_name="+", db_index=False)
    actor_name = models.CharField(max_length=150, blank=True)
    study = models.ForeignKey(Study, models.PROTECT, null=True, related_name="audit_events")
    verb = models.CharField(max_length=50)
    target_type = models.CharField(max_length=50)
    target_id = models.CharField(max_length=36, db_index=True)
    # Whose the target was then, if it was one centre's or one subject's.
    centre_id = models.UUIDField(null=True)
    subject_id = models.UUIDField(null=True)
    reason = models.TextField(blank=True)

    # See facedb.trail.links.
    salt = models.CharField(max_length=32, blank=True)
    reason_digest = models.CharField(max_length=64, blank=True)
    voucher = models.CharField(max_length=32, blank=True)
    # Set by sealing.
    is_vouched = models.BooleanField(null=True)
    position = models.BigIntegerField(null=True)
    digest = models.CharField(max_length=64, blank=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["study", "position"], condition=SEALED, name="position_once_a_study"),
            models.UniqueConstraint(
                fields=["position"], condition=SEALED & models.Q(study=None), name="position_once_for_accounts"
            ),
        ]
        indexes = [
            models.Index(fields=["id"], condition=models.Q(position=None), name="events_to_seal"),
            models.Index(fields=["study", "created_at", "id"], name="events_by_time"),
            # With the last columns, a search for two things that never go together need not read the table.
            models.Index(fields=["study", "verb", "created_at", "id", "actor", "centre_id"], name="events_by_verb"),
            models.Index(fields=["actor", "created_at", "id", "verb", "centre_id"], name="events_by_actor"),
            models.Index(fields=["centre_id", "created_at", "id", "verb", "actor"], name="events_by_centre"),
            models.Index(fields=["subject_id", "created_at", "id"], name="events_by_subject"),
        ]
