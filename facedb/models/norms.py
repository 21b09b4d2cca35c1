"""Norms that a study loaded from a table, or derived from its controls."""

from functools import cached_property

from django.db import models

from analytics.measurements.norms import Curve
from facedb.models.base import NEVER_DELETED, Entity, Guard, changed, fixed, unless_erasing
from facedb.models.protocols import ProtocolVersion
from facedb.models.scans import Scan
from facedb.models.studies import Centre, Study


class NormSet(Entity):
    """A table's norms are a draft until someone confirms which measurement each of its measures is."""

    guards = (
        fixed("study_id", "n_controls"),
        unless_erasing(fixed("name", "citation")),
        unless_erasing(
            Guard(
                "UPDATE",
                "OLD.confirmed_at IS NOT NULL AND "
                + changed("curves", "mapping", "protocol_version_id", "confirmed_at"),
                "confirmed norms cannot change",
            )
        ),
        NEVER_DELETED,
    )

    study = models.ForeignKey(Study, models.PROTECT, related_name="norm_sets")
    name = models.CharField(max_length=100)
    citation = models.CharField(max_length=500, blank=True)  # of a table; for controls, who they were
    curves = models.JSONField()  # the fields of each Curve
    # From the name of a measurement of `protocol_version` to the measure of its curves.
    mapping = models.JSONField(default=dict, blank=True)
    protocol_version = models.ForeignKey(ProtocolVersion, models.PROTECT, related_name="norm_sets")
    # All empty for a table.
    centres = models.ManyToManyField(Centre, related_name="norm_sets")
    controls = models.ManyToManyField(Scan, related_name="norm_sets")
    n_controls = models.PositiveIntegerField(default=0)
    confirmed_at = models.DateTimeField(null=True, blank=True)
    retired_at = models.DateTimeField(null=True, blank=True)

    def __str__(self) -> str:
        return self.name

    @cached_property
    def by_measure(self) -> dict[str, dict[str, Curve]]:
        """The curves, by measure and then by sex."""
        found: dict[str, dict[str, Curve]] = {}
        for fields in self.curves:
            found.setdefault(fields["measure"], {})[fields["sex"]] = Curve(**fields)
        return {measure: dict(sorted(by_sex.items())) for measure, by_sex in found.items()}
