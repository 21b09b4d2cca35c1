from uuid import UUID

from django.db import models

from facedb.models.annotations import Annotation, Source
from facedb.models.base import FROZEN, NEVER_DELETED, Entity, Guard, changed, fixed, one_of, unless_erasing
from facedb.models.jobs import Job
from facedb.models.model_versions import DenseFit
from facedb.models.protocols import ProtocolVersion
from facedb.models.scans import Scale, Scan
from facedb.models.studies import Centre, Study
from facedb.models.subjects import Subject

ERASURE_IS_FINAL = Guard("UPDATE", f"OLD.erased_at IS NOT NULL AND {changed('erased_at')}", "an erasure is final")


class Dataset(Entity):
    """A frozen cohort. Erasing one of its subjects closes it for good. The others' rows stay, for its successor."""

    guards = (
        fixed("study_id", "protocol_version_id", "splitting", "sha256", "succeeds_id"),
        unless_erasing(fixed("name", "query", "provenance")),
        fixed("n_subjects", "n_scans", "n_placements", "created_at"),
        ERASURE_IS_FINAL,
        NEVER_DELETED,
    )

    study = models.ForeignKey(Study, models.PROTECT, related_name="datasets")
    centres = models.ManyToManyField(Centre, related_name="+")
    name = models.CharField(max_length=200)
    protocol_version = models.ForeignKey(ProtocolVersion, models.PROTECT, related_name="datasets")
    dense_fits = models.ManyToManyField(DenseFit, related_name="datasets")
    query = models.JSONField()  # Criteria.to_dict()
    splitting = models.JSONField()  # Splitting.to_dict()
    # The software, sources and models, the covariates' types, the count at each exclusion, and the parts' checksums.
    provenance = models.JSONField()
    sha256 = models.CharField(max_length=64)  # of its contents, and of no stored file
    n_subjects = models.PositiveIntegerField()
    n_scans = models.PositiveIntegerField()
    n_placements = models.PositiveIntegerField()
    # The dataset that this one repeats, less those who withdrew or were erased.
    succeeds = models.ForeignKey("self", models.PROTECT, null=True, blank=True, related_name="successors")
    erased_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        ordering = ["-created_at", "id"]
        constraints = [models.UniqueConstraint(fields=["study", "name"], name="dataset_name_unique_in_study")]

    def __str__(self) -> str:
        return self.name

    @property
    def scan_kind(self) -> str:
        return self.protocol_version.scan_kind


class DatasetScan(models.Model):
    """A scan with all that was known of it at freezing. The ids give the dataset's order."""

    guards = FROZEN

    dataset = models.ForeignKey(Dataset, models.CASCADE, related_name="scans", db_index=False)
    scan = models.ForeignKey(Scan, models.CASCADE, related_name="dataset_scans")
    subject = models.ForeignKey(Subject, models.CASCADE, related_name="dataset_scans")  # whose it was filed as
    scale = models.ForeignKey(Scale, models.CASCADE, null=True, related_name="+")
    details = models.JSONField()  # centre, pseudonym, visit, age and so on, by name
    covariates = models.JSONField()  # those that the study defines, and clinical grades
    split = models.CharField(max_length=20, blank=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["dataset", "scan"], name="scan_once_a_dataset")]


class MemberState(models.TextChoices):
    USED = "used"
    # These two count for a model's accuracy, and for nothing else.
    DOUBTED = "doubted"
    FAILED = "failed"


class DatasetMember(models.Model):
    """One placement. Annotations never change, so to name one is to freeze it. The ids give the dataset's order."""

    guards = FROZEN

    dataset = models.ForeignKey(Dataset, models.CASCADE, related_name="members")
    scan = models.ForeignKey(Scan, models.CASCADE, related_name="+")
    source = models.ForeignKey(Source, models.PROTECT, related_name="+", db_index=False)
    # Empty where a model gave no points.
    annotation = models.ForeignKey(Annotation, models.CASCADE, null=True, related_name="dataset_members")
    state = models.CharField(max_length=10, choices=MemberState, default=MemberState.USED)
    day = models.FloatField(null=True)  # since 1970, where it is known when the points were first placed

    class Meta:
        constraints = [one_of("state", MemberState)]


class Export(Entity):
    """The stored bytes of one file. An erasure deletes them, and this row stays as their tombstone."""

    guards = (
        fixed("dataset_id", "job_id", "format", "options", "covariates"),
        Guard("UPDATE", f"OLD.sha256 <> '' AND {changed('sha256', 'n_bytes')}", "its file cannot change"),
        unless_erasing(fixed("file_name")),
        ERASURE_IS_FINAL,
        NEVER_DELETED,
    )

    dataset = models.ForeignKey(Dataset, models.PROTECT, related_name="exports")
    job = models.OneToOneField(Job, models.PROTECT, related_name="export")
    format = models.CharField(max_length=20)
    options = models.JSONField()  # the rest of Order.to_dict()
    covariates = models.JSONField()  # the names of those that were let out
    faces = models.ManyToManyField(Subject, related_name="+")  # whose images, meshes or dense fits it holds
    file_name = models.CharField(max_length=300)
    sha256 = models.CharField(max_length=64, blank=True, db_index=True)  # empty until its job is done
    n_bytes = models.PositiveBigIntegerField(null=True)
    erased_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        ordering = ["-created_at", "id"]

    @property
    def study_id(self) -> UUID:
        return self.dataset.study_id

    @property
    def shows_faces(self) -> bool:
        return bool(self.options["with_scans"] or self.options["with_fits"])
