from uuid import UUID

from django.db import models

from facedb.models.base import Entity, fixed, one_of
from facedb.models.jobs import Job
from facedb.models.scans import Scan
from facedb.models.studies import Centre


class Contents(models.TextChoices):
    SCANS = "scans"
    LANDMARKS = "landmarks"
    SUBJECTS = "subjects"


class Upload(Entity):
    """Files on their way in, and afterwards the record of what became of each."""

    guards = (fixed("centre_id", "contents"),)

    centre = models.ForeignKey(Centre, models.PROTECT, related_name="uploads")
    contents = models.CharField(max_length=10, choices=Contents, default=Contents.SCANS)
    options = models.JSONField(default=dict)
    job = models.OneToOneField(Job, models.PROTECT, null=True, related_name="upload")

    class Meta:
        ordering = ["-created_at", "id"]
        constraints = [one_of("contents", Contents)]

    @property
    def study_id(self) -> UUID:
        return self.centre.study_id


class UploadFile(Entity):
    """A staged file. It is deleted once its upload has been read, or abandoned."""

    upload = models.ForeignKey(Upload, models.CASCADE, related_name="files")
    name = models.CharField(max_length=500)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["upload", "name"], name="file_name_unique_in_upload")]

    @property
    def storage_name(self) -> str:
        return f"staged/{self.pk}"


class Outcome(models.TextChoices):
    ADDED = "added"
    DUPLICATE = "duplicate"
    REFUSED = "refused"
    IGNORED = "ignored"


class UploadOutcome(Entity):
    upload = models.ForeignKey(Upload, models.CASCADE, related_name="outcomes")
    name = models.CharField(max_length=1000)
    outcome = models.CharField(max_length=10, choices=Outcome)
    message = models.TextField(blank=True)
    # The pseudonym that a refused file was sent for, by which an erasure finds it.
    sent_for = models.TextField(blank=True)
    scan = models.ForeignKey(Scan, models.CASCADE, null=True, related_name="upload_outcomes")
    # The identical scan of another subject. It may be at another centre, so it is named only to those who see both.
    twin = models.ForeignKey(Scan, models.CASCADE, null=True, related_name="twin_outcomes")

    class Meta:
        ordering = ["name"]
        constraints = [
            one_of("outcome", Outcome),
            models.UniqueConstraint(fields=["upload", "name"], name="one_outcome_a_file"),
        ]
