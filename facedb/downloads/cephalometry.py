"""Cephalometric analyses as CSV."""

from collections.abc import Iterator
from itertools import islice
from uuid import UUID

from django.http import HttpResponseBase

from facedb import access, audit
from facedb.downloads.responses import csv_response
from facedb.models import Study, User
from facedb.queries.cephalometry import KINDS, Analysed, chosen_norms


def cephalometry_file(
    study: Study, *, scan: UUID | None = None, source: UUID | None = None, norms: UUID | str | None = None, by: User
) -> HttpResponseBase:
    """Of one scan, or of every radiograph and lateral photograph that the user may analyse."""
    scans = access.visible_scans(by).filter(**({"pk": scan} if scan else {}))
    found = [Analysed(by, study, kind, scans, chosen_norms(by, study, norms), source) for kind in KINDS]
    tables = [each.csv() for each in found]
    audit.record("download.cephalometry", study, by=by)

    def lines() -> Iterator[str]:
        for position, table in enumerate(tables):
            yield from islice(table, bool(position), None)  # one header

    return csv_response("cephalometry", lines(), study.is_simulated)
