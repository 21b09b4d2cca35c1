"""How a model version was trained, and how it did on subjects that it had not seen."""

from django.db import models

from facedb.models.analyses import AnalysisRun
from facedb.models.base import FROZEN, NEVER_DELETED, Entity, Guard, fixed, unless_erasing
from facedb.models.datasets import Dataset
from facedb.models.jobs import Job
from facedb.models.model_versions import ModelVersion
from facedb.models.protocols import ProtocolVersion
from facedb.models.scans import Scan
from facedb.models.studies import Centre, Study
from facedb.models.subjects import Subject


class TrainingRun(Entity):
    """One request to train. It gets its model version once, from its job."""

    guards = (
        fixed("study_id", "job_id", "dataset_id", "engine", "start_id", "parameters", "seed", "budget_s"),
        unless_erasing(fixed("subgroup")),
        unless_erasing(Guard("UPDATE", "OLD.model_version_id IS NOT NULL", "a finished training cannot change")),
        NEVER_DELETED,
    )

    study = models.ForeignKey(Study, models.PROTECT, related_name="training_runs")
    # The dataset's, and those of the models that it starts from.
    centres = models.ManyToManyField(Centre, related_name="+")
    job = models.OneToOneField(Job, models.PROTECT, related_name="training_run")
    dataset = models.ForeignKey(Dataset, models.PROTECT, related_name="training_runs")
    subgroup = models.CharField(max_length=300, blank=True)  # such as diagnosis=healthy; empty for everyone
    engine = models.CharField(max_length=50)
    start = models.ForeignKey(ModelVersion, models.PROTECT, null=True, blank=True, related_name="+")
    members = models.ManyToManyField(ModelVersion, related_name="+")  # of an ensemble
    parameters = models.JSONField(default=dict, blank=True)
    seed = models.BigIntegerField(default=0)
    budget_s = models.PositiveIntegerField()
    note = models.CharField(max_length=200, blank=True)
    # Subjects by split and by covariate, and how many were left out for each reason.
    counts = models.JSONField(default=dict, blank=True)
    curves = models.JSONField(default=list, blank=True)  # [stage, step, training loss, validation loss]
    spent_s = models.FloatField(default=0)  # over all its attempts
    model_version = models.OneToOneField(ModelVersion, models.PROTECT, null=True, blank=True, related_name="training")

    class Meta:
        ordering = ["-created_at", "id"]


class SeenSubject(models.Model):
    """Someone on whom a model was trained or validated."""

    guards = (
        Guard(
            "DELETE",
            "EXISTS (SELECT 1 FROM facedb_trainingrun WHERE id = OLD.run_id AND model_version_id IS NOT NULL) "
            "AND NOT EXISTS (SELECT 1 FROM facedb_erasure WHERE finished_at IS NULL)",
            "only an erasure can delete a row once the model exists",
        ),
        fixed("run_id", "subject_id"),
    )

    run = models.ForeignKey(TrainingRun, models.PROTECT, related_name="seen", db_index=False)
    subject = models.ForeignKey(Subject, models.CASCADE, related_name="seen_by")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["run", "subject"], name="subject_once_a_training")]


class Evaluation(Entity):
    """A model version, alone or against another, on a dataset's unseen subjects. Its analysis run holds the result."""

    guards = (fixed("run_id", "model_version_id", "against_id", "split"),)

    run = models.OneToOneField(AnalysisRun, models.CASCADE, related_name="evaluation")
    model_version = models.ForeignKey(ModelVersion, models.PROTECT, related_name="evaluations")
    against = models.ForeignKey(ModelVersion, models.PROTECT, null=True, blank=True, related_name="+")
    split = models.CharField(max_length=20, blank=True)  # empty: every split

    class Meta:
        ordering = ["-created_at", "id"]


class HeldOutPrediction(models.Model):
    """What a model gave in an evaluation. It is no annotation: a model that nobody promoted enters no analysis."""

    guards = FROZEN

    scan = models.ForeignKey(Scan, models.CASCADE, related_name="+")
    model_version = models.ForeignKey(ModelVersion, models.PROTECT, related_name="+", db_index=False)
    protocol_version = models.ForeignKey(ProtocolVersion, models.PROTECT, related_name="+", db_index=False)
    # As an annotation stores them, and all NaN for a failure.
    points = models.BinaryField()
    radii95 = models.BinaryField()
    doubt = models.FloatField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["model_version", "protocol_version", "scan"], name="one_prediction_a_scan")
        ]
