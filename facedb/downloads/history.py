"""The audit trail as CSV."""

from collections.abc import Iterator
from typing import Any

from django.db.models import QuerySet
from django.http import HttpResponseBase
from django.utils import timezone

from facedb import audit
from facedb.access.history import is_blind, oversees
from facedb.downloads.responses import csv_response
from facedb.models import AuditEvent, Study, User
from facedb.queries.history import Search, batches, described
from facedb.trail import chain, links
from landmarking.formats.csv_writing import csv_lines

READABLE = ("when", "who", "what", "centre", "subject", "record", "note")
IDS = ("verb", "target_id", "subject_id")
PROOF = ("entry", "event_id", "is_vouched", *links.FIELDS, "salt", "digest")


def history_file(study: Study | None, search: Search, *, by: User) -> HttpResponseBase:
    return csv_response("history", history_lines(study, search, by=by), bool(study and study.is_simulated))


def history_lines(study: Study | None, search: Search, *, by: User) -> Iterator[str]:
    """The whole trail comes oldest first, with all that is needed to check it. Any part of it comes newest first."""
    is_whole = search == Search() and oversees(by, study) and not is_blind(by, study)
    audit.record("download.history", study or by, by=by, reason="All of it" if is_whole else "A part")
    if is_whole:
        chain.seal()
        return csv_lines([*READABLE, *PROOF], _whole(chain.sealed(study.pk if study else None)))
    rows = (row for batch in batches(search.events(by, study)) for row in described(batch))
    return csv_lines([*READABLE, *IDS], ([*_readable(row), *(row[name] for name in IDS)] for row in rows))


def _whole(events: QuerySet[AuditEvent]) -> Iterator[list[Any]]:
    for batch in chain.in_order(events):
        for event, row in zip(batch, described(batch), strict=True):
            fields = links.texts([getattr(event, name) for name in links.FIELDS])
            is_vouched = "yes" if event.is_vouched else "no"
            yield [*_readable(row), event.position, event.pk, is_vouched, *fields, event.salt, event.digest]


def _readable(row: dict[str, Any]) -> list[str]:
    return [timezone.localtime(row["when"]).isoformat(" ", "seconds"), *(row[name] for name in READABLE[1:])]
