from uuid import UUID

from django.db import models

from facedb.models.base import NEVER_DELETED, Entity, Guard, changed, fixed
from facedb.models.studies import Centre


class Erasure(Entity):
    """The tombstone of a subject: ids, and no details. While it is unfinished, its own transaction passes guards."""

    guards = (
        fixed("centre_id", "subject_id", "created_at", "created_by_id"),
        Guard("UPDATE", f"OLD.finished_at IS NOT NULL AND {changed('finished_at')}", "an erasure is final"),
        NEVER_DELETED,
    )

    centre = models.ForeignKey(Centre, models.PROTECT, related_name="erasures")
    subject_id = models.UUIDField(unique=True)
    # A backup may have one of them under another subject, from before it was refiled.
    scan_ids = models.JSONField(default=list)
    # See facedb.intake.erased.
    pseudonym_mark = models.CharField(max_length=64, blank=True)
    file_marks = models.JSONField(default=list)
    # What used the subject.
    datasets = models.ManyToManyField("Dataset", related_name="+")
    model_versions = models.ManyToManyField("ModelVersion", related_name="+")
    downloads = models.ManyToManyField("AuditEvent", related_name="+")
    finished_at = models.DateTimeField(null=True, db_index=True)
    # When its files were gone, and its rows' bytes too as far as the database allows.
    cleaned_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ["-created_at", "id"]

    @property
    def study_id(self) -> UUID:
        return self.centre.study_id
