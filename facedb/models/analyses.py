"""Analysis runs."""

import json
import zlib
from functools import cached_property

import orjson
from django.db import models

from analytics.results import Result
from facedb.models.base import Entity, Guard, fixed
from facedb.models.jobs import Job
from facedb.models.scans import ScanKind
from facedb.models.studies import Centre, Study

__all__ = ["AnalysisRun"]


class AnalysisRun(Entity):
    """One analysis of some centres' data, with its parameters. It gets its result once, from its job."""

    guards = (
        fixed("study_id", "job_id", "analysis", "dataset_id", "scan_kind", "track", "unit", "scope", "key"),
        Guard("UPDATE", "OLD.finished_at IS NOT NULL", "a result cannot change"),
    )

    study = models.ForeignKey(Study, models.PROTECT, related_name="analysis_runs")
    centres = models.ManyToManyField(Centre, related_name="analysis_runs")
    job = models.OneToOneField(Job, models.PROTECT, related_name="analysis_run")
    analysis = models.CharField(max_length=50)
    # Empty: the live data.
    dataset = models.ForeignKey("Dataset", models.PROTECT, null=True, blank=True, related_name="analysis_runs")
    scan_kind = models.CharField(max_length=20, choices=ScanKind)
    track = models.CharField(max_length=20, blank=True)  # of the protocol, where a kind of scan has two
    unit = models.CharField(
        max_length=2, choices=[("mm", "mm"), ("px", "px")], blank=True
    )  # empty: what most scans have
    parameters = models.JSONField(default=dict)  # those that differ from the defaults
    # Digests by which a page finds its run: of the data that it covers, and of the whole request.
    scope = models.CharField(max_length=64, db_index=True)
    key = models.CharField(max_length=64, db_index=True)
    # A digest of what was withheld from it; see `access.analyses.clearance`.
    clearance = models.CharField(max_length=64)
    # The study's last change of data before it was read, as an audit event's id.
    data_version = models.BigIntegerField(default=0)
    code_version = models.CharField(max_length=50)
    inputs = models.JSONField(default=dict)  # counts, and a digest of the annotations and scales that were read
    offers = models.JSONField(default=dict)  # what its filters can be set to
    stored_result = models.BinaryField(null=True)  # Result.to_dict(), as JSON under zlib
    finished_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ["-created_at", "id"]

    @cached_property
    def result(self) -> Result | None:
        if self.stored_result is None:
            return None
        return Result.from_dict(orjson.loads(zlib.decompress(self.stored_result)))

    @staticmethod
    def pack(result: Result) -> bytes:
        return zlib.compress(json.dumps(result.to_dict(), separators=(",", ":"), allow_nan=False).encode(), 3)
