from django.db import models
from django.utils import timezone

from facedb.models.base import FROZEN, NEVER_DELETED, NEVER_UPDATED, ONLY_ERASED, Entity, fixed, unless_erasing
from facedb.models.people import User
from facedb.models.protocols import USES, ProtocolVersion
from facedb.models.scans import Scan, ScanKind
from facedb.models.studies import Centre, Study


class ModelVersion(Entity):
    guards = (unless_erasing(NEVER_UPDATED), NEVER_DELETED)

    # A built-in model belongs to no study. An imported one has no dataset.
    study = models.ForeignKey(Study, models.PROTECT, null=True, blank=True, related_name="model_versions")
    protocol_version = models.ForeignKey(ProtocolVersion, models.PROTECT, null=True, blank=True, related_name="+")
    dataset = models.ForeignKey("Dataset", models.PROTECT, null=True, blank=True, related_name="model_versions")
    # Whose data it, or a model that it came from, learned from.
    centres = models.ManyToManyField(Centre, related_name="+")
    scan_kind = models.CharField(max_length=20, choices=ScanKind, default=ScanKind.MESH)
    engine = models.CharField(max_length=50)
    version = models.CharField(max_length=50)
    weights_sha256 = models.CharField(max_length=64)  # of its stored file, unless it is built in
    note = models.CharField(max_length=200, blank=True)
    # From its file: the protocol that it learned, its ancestors' checksums, and how many subjects and scans it saw.
    about = models.JSONField(default=dict, blank=True)
    parameters = models.JSONField(default=dict, blank=True)
    seed = models.BigIntegerField(null=True, blank=True)
    code_version = models.CharField(max_length=50)
    card = models.TextField(blank=True)  # of a built-in model, as Markdown

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["engine", "version", "weights_sha256"], condition=models.Q(study=None), name="builtin_once"
            )
        ]

    def __str__(self) -> str:
        return f"{'Built-in ' * (self.study_id is None)}{self.engine} v{self.version} ({self.weights_sha256[:7]})"

    @property
    def made_under(self) -> ProtocolVersion | None:
        return self.protocol_version.for_engine(self.engine) if self.protocol_version else None

    @property
    def track(self) -> str:
        return self.made_under.track if self.made_under else ""

    @property
    def use(self) -> str:
        """What it is a model for, in words."""
        return self.made_under.use if self.made_under else self.get_scan_kind_display()


class Promotion(models.Model):
    """One move of a study's active pointer. For each kind of scan and track, the row with the highest id stands."""

    guards = (unless_erasing(NEVER_UPDATED), NEVER_DELETED)

    study = models.ForeignKey(Study, models.PROTECT, related_name="promotions")
    scan_kind = models.CharField(max_length=20, choices=ScanKind)
    track = models.CharField(max_length=10, choices=USES, blank=True)
    # Empty: the built-in model of the installed release, if there is one.
    model_version = models.ForeignKey(ModelVersion, models.PROTECT, null=True, related_name="promotions")
    # The promotion that a rollback would bring back.
    previous = models.ForeignKey("self", models.PROTECT, null=True, related_name="+")
    is_rollback = models.BooleanField(default=False)
    reason = models.CharField(max_length=500, blank=True)
    created_at = models.DateTimeField(default=timezone.now)
    created_by = models.ForeignKey(User, models.PROTECT, related_name="+", db_index=False)


class Verdict(Entity):
    """What a model version made of a scan."""

    guards = (
        fixed("id", "scan_id", "model_version_id", "protocol_version_id", "created_at", "created_by_id"),
        fixed("doubt", "reasons", "is_final", "uncertainty", "head_frame"),
        ONLY_ERASED,
    )

    scan = models.ForeignKey(Scan, models.CASCADE, related_name="verdicts")
    model_version = models.ForeignKey(ModelVersion, models.PROTECT, related_name="verdicts")
    # Doubt depends on the landmarks that were asked for. Empty where no face was found, whatever was asked.
    protocol_version = models.ForeignKey(ProtocolVersion, models.PROTECT, null=True, related_name="+", db_index=False)
    # At 1 or more a person should look. Empty: the model gave no landmarks.
    doubt = models.FloatField(null=True)
    reasons = models.JSONField(default=list)
    # False where the model broke down. That counts as its failure too, until another try gives landmarks.
    is_final = models.BooleanField(default=True)
    # The mean 95% radius as a share of the points' own extent, which compares across scans of any size.
    uncertainty = models.FloatField(null=True)
    # Of a mesh: {"origin": [x, y, z], "axes": three rows}: (point - origin) @ axes.T is in the head frame.
    head_frame = models.JSONField(null=True)
    # A reviewer accepted these points, which says nothing of another model's.
    is_accepted = models.BooleanField(default=False)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["scan", "model_version", "protocol_version"], name="one_verdict_a_run"),
            models.UniqueConstraint(
                fields=["scan", "model_version"], condition=models.Q(doubt=None), name="one_failure_a_model"
            ),
        ]


class DenseFit(Entity):
    """The mask fitted to a scan, in the scan's own frame and unit. It shows the face, so it identifies."""

    guards = FROZEN

    scan = models.ForeignKey(Scan, models.CASCADE, related_name="dense_fits")
    model_version = models.ForeignKey(ModelVersion, models.PROTECT, related_name="dense_fits")
    sha256 = models.CharField(max_length=64, db_index=True)  # a stored .npz: points, seen, triangles

    class Meta:
        constraints = [models.UniqueConstraint(fields=["scan", "model_version"], name="one_fit_a_model")]
