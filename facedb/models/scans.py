from collections.abc import Sequence
from dataclasses import replace
from uuid import UUID

from django.db import models

from facedb.models.base import (
    FROZEN,
    NEVER_UPDATED,
    ONLY_ERASED,
    Entity,
    Guard,
    changed,
    fixed,
    oldest_first,
    one_of,
    unless_erasing,
)
from facedb.models.subjects import Visit

UNITS = {"mm": 1.0, "cm": 10.0, "m": 1000.0}


class ScanKind(models.TextChoices):
    MESH = "mesh", "3D scan"
    FRONTAL_PHOTO = "frontal_photo", "Frontal photograph"
    LATERAL_PHOTO = "lateral_photo", "Lateral photograph"
    RADIOGRAPH = "radiograph", "Radiograph"
    VIDEO = "video", "Video"


class Quality(models.TextChoices):
    # The model sets these,
    UNCHECKED = "unchecked", "Not checked"
    GOOD = "good", "Good"
    DOUBTFUL = "doubtful", "Doubtful"
    FAILED = "failed", "Failed"
    # and a person these.
    ACCEPTED = "accepted", "Accepted"
    MANUAL = "manual", "To landmark by hand"
    REJECTED = "rejected", "Rejected"


def _unless_moved(scan: str, guard: Guard) -> Guard:
    """A file's name may be a subject's, so a refiling may change it, as may an erasure."""
    when = f"{guard.when} AND NOT EXISTS (SELECT 1 FROM facedb_refiling WHERE scan_id = OLD.{scan})"
    return unless_erasing(replace(guard, when=when))


class Scan(Entity):
    guards = (
        fixed("kind"),
        Guard("UPDATE", f"OLD.sha256 <> '' AND {changed('sha256')}", "the original cannot change"),
        _unless_moved(
            "id", Guard("UPDATE", f"OLD.sha256 <> '' AND {changed('file_name')}", "the original cannot change")
        ),
        ONLY_ERASED,
    )

    visit = models.ForeignKey(Visit, models.CASCADE, related_name="scans")
    kind = models.CharField(max_length=20, choices=ScanKind, default=ScanKind.MESH)
    expression = models.CharField(max_length=50, default="rest")
    label = models.CharField(max_length=500, blank=True)  # what an imported table called it
    device = models.CharField(max_length=100, blank=True)
    quality = models.CharField(max_length=10, choices=Quality, default=Quality.UNCHECKED)
    quality_reason = models.TextField(blank=True)
    # The scale in force. Empty: coordinates cannot be given in millimetres.
    scale = models.ForeignKey("Scale", models.SET_NULL, null=True, blank=True, related_name="+")

    # The main original, among `files`. Both are empty where only coordinates were imported.
    file_name = models.CharField(max_length=500, blank=True)
    sha256 = models.CharField(max_length=64, blank=True, db_index=True)
    # What a browser is sent, free of the original's metadata.
    preview_sha256 = models.CharField(max_length=64, blank=True, db_index=True)
    preview_type = models.CharField(max_length=50, blank=True)
    n_vertices = models.PositiveIntegerField(null=True, blank=True)
    is_textured = models.BooleanField(default=False)
    width_px = models.PositiveIntegerField(null=True, blank=True)
    height_px = models.PositiveIntegerField(null=True, blank=True)

    class Meta:
        constraints = [
            one_of("kind", ScanKind),
            one_of("quality", Quality),
            models.UniqueConstraint(
                fields=["visit", "sha256"], condition=~models.Q(sha256=""), name="file_once_a_visit"
            ),
        ]
        indexes = [oldest_first(), models.Index(fields=["kind", "quality"], name="scans_by_kind_and_quality")]

    @property
    def study_id(self) -> UUID:
        return self.visit.study_id

    @property
    def main_name(self) -> str:
        return self.file_name.rpartition("/")[2]

    @property
    def n_dimensions(self) -> int:
        return 3 if self.kind == ScanKind.MESH else 2

    def holds(self, point: Sequence[float]) -> bool:
        """Whether a point is not beyond an image's edge."""
        sizes = (self.width_px, self.height_px)
        return all(not size or -0.5 <= value <= size - 0.5 for value, size in zip(point, sizes, strict=False))


class ScanFile(Entity):
    """An original, byte for byte, named by its path from the folder of the scan's main file."""

    guards = (fixed("scan_id", "sha256", "n_bytes"), _unless_moved("scan_id", NEVER_UPDATED), ONLY_ERASED)

    scan = models.ForeignKey(Scan, models.CASCADE, related_name="files")
    name = models.CharField(max_length=500)
    sha256 = models.CharField(max_length=64, db_index=True)
    n_bytes = models.PositiveBigIntegerField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["scan", "name"], name="file_name_unique_in_scan")]


class Refiling(Entity):
    """One move of a scan. Its reason is in the audit trail. It outlives the erasure of the subject whom it left."""

    guards = FROZEN

    scan = models.ForeignKey(Scan, models.CASCADE, related_name="refilings")
    from_subject_id = models.UUIDField(db_index=True)
    from_visit_id = models.UUIDField()


class ScaleBasis(models.TextChoices):
    DECLARED = "declared"
    INFERRED = "inferred"
    MEASURED = "measured"
    ASSUMED = "assumed"


class Scale(Entity):
    guards = FROZEN

    scan = models.ForeignKey(Scan, models.CASCADE, related_name="scales")
    mm_per_unit = models.FloatField()
    basis = models.CharField(max_length=10, choices=ScaleBasis)

    class Meta:
        constraints = [
            one_of("basis", ScaleBasis),
            models.CheckConstraint(
                condition=models.Q(mm_per_unit__gt=0, mm_per_unit__lt=1e9), name="scale_is_positive"
            ),
        ]

    def __str__(self) -> str:
        unit = next((unit for unit, mm in UNITS.items() if mm == self.mm_per_unit), None)
        return f"{unit or f'{self.mm_per_unit:.4g} mm a unit'} ({self.basis})"
