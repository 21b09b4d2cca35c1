from django.db import models
from django.utils import timezone

from facedb.models.base import NEVER_DELETED, NEVER_UPDATED
from facedb.models.people import User
from facedb.models.studies import Study


class AuditEvent(models.Model):
    guards = (NEVER_UPDATED, NEVER_DELETED)

    created_at = models.DateTimeField(default=timezone.now)
    actor = models.ForeignKey(User, models.PROTECT, null=True, related_name="+")
    study = models.ForeignKey(Study, models.PROTECT, null=True, related_name="audit_events")
    verb = models.CharField(max_length=50)
    target_type = models.CharField(max_length=50)
    target_id = models.CharField(max_length=36, db_index=True)
    reason = models.TextField(blank=True)
