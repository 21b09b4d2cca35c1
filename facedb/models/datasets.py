from django.db import models

from facedb.models.annotations import Annotation
from facedb.models.base import FROZEN, NEVER_DELETED, Entity, Guard, changed, fixed
from facedb.models.scans import Scale
from facedb.models.studies import Centre, Study


class Dataset(Entity):
    """A frozen cohort. Erasing one of its subjects empties it, and this row stays as its tombstone."""

    guards = (fixed("study_id", "name", "query", "sha256"), NEVER_DELETED)

    study = models.ForeignKey(Study, models.PROTECT, related_name="datasets")
    centres = models.ManyToManyField(Centre, related_name="+")
    name = models.CharField(max_length=200)
    query = models.JSONField()
    sha256 = models.CharField(max_length=64)
    erased_at = models.DateTimeField(null=True, blank=True)


class DatasetMember(models.Model):
    guards = FROZEN

    dataset = models.ForeignKey(Dataset, models.CASCADE, related_name="members")
    annotation = models.ForeignKey(Annotation, models.CASCADE, related_name="dataset_members")
    scale = models.ForeignKey(Scale, models.CASCADE, null=True, related_name="+")
    covariates = models.JSONField()  # as they were at freezing
    split = models.CharField(max_length=20, blank=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["dataset", "annotation"], name="annotation_once_a_dataset")]


class Export(Entity):
    """The stored bytes of one archive. An erasure deletes them, and this row stays as their tombstone."""

    guards = (
        fixed("dataset_id", "format", "sha256"),
        Guard("UPDATE", f"OLD.erased_at IS NOT NULL AND {changed('erased_at')}", "an erasure is final"),
        NEVER_DELETED,
    )

    dataset = models.ForeignKey(Dataset, models.PROTECT, related_name="exports")
    format = models.CharField(max_length=20)
    sha256 = models.CharField(max_length=64)
    erased_at = models.DateTimeField(null=True, blank=True)
