from functools import cached_property
from uuid import UUID

import numpy as np
from django.db import models
from numpy.typing import ArrayLike

from analytics.arrays import ByteArray, FloatArray
from facedb.models.base import FROZEN, Entity, Guard, fixed, oldest_first, one_of
from facedb.models.model_versions import ModelVersion
from facedb.models.people import User
from facedb.models.protocols import ProtocolVersion
from facedb.models.scans import Scan
from facedb.models.studies import Study
from facedb.models.subjects import Visit


class SourceKind(models.TextChoices):
    PERSON = "person"
    MODEL = "model"
    TOOL = "tool"
    CONSENSUS = "consensus"
    TRANSFER = "transfer"


class Source(Entity):
    """Who or what places points in a study: the "rater" of its analyses."""

    guards = (fixed("study_id", "kind", "user_id", "model_version_id"),)

    study = models.ForeignKey(Study, models.PROTECT, related_name="sources")
    kind = models.CharField(max_length=10, choices=SourceKind)
    name = models.CharField(max_length=200)
    user = models.ForeignKey(User, models.PROTECT, null=True, blank=True, related_name="sources")
    model_version = models.ForeignKey(ModelVersion, models.PROTECT, null=True, blank=True, related_name="sources")

    class Meta:
        ordering = ["name", "id"]
        constraints = [
            one_of("kind", SourceKind),
            models.UniqueConstraint(fields=["study", "name"], name="source_name_unique_in_study"),
            models.UniqueConstraint(fields=["study", "user"], name="one_source_a_user"),
            models.UniqueConstraint(fields=["study", "model_version"], name="one_source_a_model"),
            models.CheckConstraint(
                condition=models.Q(kind="model", model_version__isnull=False)
                | (~models.Q(kind="model") & models.Q(model_version=None)),
                name="model_source_names_its_version",
            ),
            models.CheckConstraint(condition=models.Q(kind="person") | models.Q(user=None), name="only_people_sign_in"),
        ]

    def __str__(self) -> str:
        return self.name


class PointStatus(models.IntegerChoices):
    MISSING = 0
    PLACED = 1
    NOT_VISIBLE = 2
    ACCEPTED = 3  # a model's point, left where it was
    MOVED = 4  # a model's point, corrected
    CARRIED = 5  # unchanged from an earlier protocol version


STATUSES = [status.name.lower() for status in PointStatus]


def pack(values: ArrayLike) -> bytes:
    """The stored form of points and radii: little-endian float32, NaN where there is none."""
    return np.asarray(values, dtype="<f4").tobytes()


def unpack(data: bytes | memoryview) -> FloatArray:
    return np.frombuffer(data, dtype="<f4").astype(np.float64)


class Annotation(Entity):
    """One set of points, in the order of its protocol version and in the scan's own frame and unit."""

    guards = (
        *FROZEN,
        Guard(
            "INSERT",
            "length(NEW.points) <> 4 * length(NEW.statuses) * "
            "(SELECT CASE kind WHEN 'mesh' THEN 3 ELSE 2 END FROM facedb_scan WHERE id = NEW.scan_id)",
            "points and statuses differ in number",
        ),
        Guard(
            "INSERT",
            "EXISTS (SELECT 1 FROM facedb_annotation WHERE id = NEW.supersedes_id AND scan_id <> NEW.scan_id)",
            "a correction must be on the same scan",
        ),
    )

    scan = models.ForeignKey(Scan, models.CASCADE, related_name="annotations", db_index=False)
    protocol_version = models.ForeignKey(ProtocolVersion, models.PROTECT, related_name="annotations")
    source = models.ForeignKey(Source, models.PROTECT, related_name="annotations")
    repeat = models.PositiveIntegerField(default=1)
    frame = models.PositiveIntegerField(default=0)  # of a video
    points = models.BinaryField()
    statuses = models.BinaryField()  # a PointStatus byte for each point
    radii95 = models.BinaryField(null=True)  # the true point is this near 95 times in 100
    iris_radii = models.BinaryField(null=True)
    placed_on = models.DateField(null=True, blank=True)  # where an imported table says it
    assisted_by = models.ForeignKey(ModelVersion, models.PROTECT, null=True, blank=True, related_name="+")
    supersedes = models.OneToOneField("self", models.CASCADE, null=True, blank=True, related_name="superseded_by")

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["scan", "protocol_version", "source", "repeat", "frame"],
                condition=models.Q(supersedes=None),
                name="one_original_a_repeat",
            ),
            models.CheckConstraint(condition=models.Q(repeat__gte=1), name="repeats_count_from_one"),
        ]
        # With an index on the scan alone, SQLite looks for a scan's annotations among all those of their source.
        indexes = [models.Index(fields=["scan", "source", "repeat"], name="annotations_of_a_scan"), oldest_first()]

    @property
    def study_id(self) -> UUID:
        return self.source.study_id

    @property
    def point_array(self) -> FloatArray:
        """(n_landmarks, 2 or 3)"""
        return unpack(self.points).reshape(len(self.statuses), -1)

    @cached_property
    def estimates(self) -> tuple[str, ...]:
        """The landmarks to mark as estimates."""
        return self.protocol_version.protocol.estimates(self.protocol_version.scan_kind, self.source.kind)

    @property
    def status_array(self) -> ByteArray:
        return np.frombuffer(self.statuses, dtype=np.uint8)

    @property
    def radius95_array(self) -> FloatArray:
        return np.full(len(self.statuses), np.nan) if self.radii95 is None else unpack(self.radii95)


class Rating(Entity):
    """A grade on a named clinical scale, of one scan or of a whole visit."""

    guards = FROZEN

    visit = models.ForeignKey(Visit, models.CASCADE, related_name="ratings")
    scan = models.ForeignKey(Scan, models.CASCADE, null=True, blank=True, related_name="ratings")
    source = models.ForeignKey(Source, models.PROTECT, related_name="ratings")
    scale_name = models.CharField(max_length=100)
    value = models.FloatField(null=True)  # empty where an amendment took the grade back
    # An assignment's newest row for a name is its current one.
    assignment = models.ForeignKey("Assignment", models.CASCADE, null=True, blank=True, related_name="ratings")
