from copy import copy
from functools import cached_property
from typing import Self

from django.db import models

from facedb.models.base import Entity, Guard, one_of
from facedb.models.scans import ScanKind
from facedb.models.studies import Study
from landmarking.engines import SCORERS
from landmarking.protocols import RATING, Protocol


class Track(models.TextChoices):
    """A lateral photograph may carry a cephalometric protocol beside its own. Every other protocol is on track ""."""

    SKELETAL = "skeletal", "cephalometric estimates"


# The track of a study's symmetry scorer. It has promotions, but no stored protocol version.
RATING_TRACK = "symmetry"
USES = [*Track.choices, (RATING_TRACK, "symmetry score")]


class ProtocolVersion(Entity):
    """For each kind of scan and track, a study's newest protocol version is the one in force."""

    guards = (
        Guard(
            "UPDATE",
            "EXISTS (SELECT 1 FROM facedb_annotation WHERE protocol_version_id = OLD.id)",
            "a protocol version cannot change once it is used",
        ),
    )

    study = models.ForeignKey(Study, models.PROTECT, related_name="protocol_versions")
    name = models.CharField(max_length=50)
    version = models.PositiveIntegerField(default=1)
    scan_kind = models.CharField(max_length=20, choices=ScanKind, default=ScanKind.MESH)
    track = models.CharField(max_length=10, choices=Track, blank=True)
    definition = models.JSONField()  # Protocol.to_dict()

    class Meta:
        constraints = [
            one_of("scan_kind", ScanKind),
            one_of("track", Track, blank=True),
            models.UniqueConstraint(fields=["study", "name", "version"], name="protocol_version_once"),
        ]

    def __str__(self) -> str:
        return f"{self.name} v{self.version}"

    @cached_property
    def protocol(self) -> Protocol:
        return Protocol.from_dict(self.definition)

    @property
    def use(self) -> str:
        """What it is the protocol for, in words."""
        return self.get_scan_kind_display() + (f", {dict(USES)[self.track]}" if self.track else "")

    @property
    def n_dimensions(self) -> int:
        return 1 if self.track == RATING_TRACK else 3 if self.scan_kind == ScanKind.MESH else 2

    def for_ratings(self) -> Self:
        """The same row as a symmetry scorer takes it, with the rating as its one landmark. It cannot be saved."""
        version = copy(self)
        version.track, version.protocol = RATING_TRACK, RATING
        return version

    def for_engine(self, engine: str) -> Self:
        return self.for_ratings() if engine in SCORERS else self
