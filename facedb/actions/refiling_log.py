"""Refilings in the log outside the database.

A restore repeats them first. Otherwise it would erase a scan with the subject whom it had left, and use a scan whose
true subject has withdrawn.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from django.db import transaction
from django.db.models import Max, QuerySet

from facedb import audit
from facedb.actions.refiling import move
from facedb.errors import Refused
from facedb.models import Centre, Refiling, Scan, Study, Subject, Visit


@dataclass(frozen=True)
class Move:
    scan: UUID
    visit: UUID
    subject: UUID
    centre: UUID
    refiled_at: datetime


def recorded(refilings: QuerySet[Refiling]) -> list[Move]:
    """Where each of these scans is now. Stills go with their clip."""
    place = ("scan", "scan__visit", "scan__visit__subject", "scan__visit__subject__centre")
    found = refilings.filter(scan__still=None).values_list(*place).annotate(at=Max("created_at"))
    return [Move(*row) for row in found.order_by("at")]


def repeat(last: Mapping[UUID, Move]) -> list[str]:
    """Make each scan's last move, unless the database has seen it. Returns what the operator must know."""
    said = []
    for scan in Scan.objects.filter(pk__in=last).annotate(at=Max("refilings__created_at")):
        made = last[scan.pk]
        if scan.visit_id != made.visit and (scan.at is None or scan.at < made.refiled_at):
            try:
                with _unlocked(scan.visit.subject.centre.study):
                    said += _repeat(made, scan)
            except Refused as refusal:
                said.append(f"Scan {scan.pk} was refiled after the backup, and could not be again. {refusal}")
    return said


@contextmanager
def _unlocked(study: Study) -> Iterator[None]:
    """The backup may be from before the study was unlocked for the move."""
    with transaction.atomic():
        Study.objects.filter(pk=study.pk).update(locked_at=None)
        yield
        Study.objects.filter(pk=study.pk).update(locked_at=study.locked_at)


def _repeat(made: Move, scan: Scan) -> list[str]:
    """A subject who is newer than the backup gets a stand-in with their id, and no consent."""
    centre = Centre.objects.filter(pk=made.centre).first() or scan.visit.subject.centre
    stand_in = {"centre": centre, "pseudonym": f"refiled-{made.subject.hex[:8]}"}
    subject, is_new = Subject.objects.get_or_create(pk=made.subject, defaults=stand_in)
    if is_new:
        audit.record("subject.created", subject, by=None)
    visit, is_new_visit = Visit.objects.get_or_create(
        pk=made.visit, defaults={"subject": subject, "label": f"refiled-{made.visit.hex[:8]}"}
    )
    move(scan, visit, "Again, after a restore", by=None)
    if not is_new_visit:
        return []
    audit.record("visit.created", visit, by=None)
    return [f"A scan is refiled to visit {visit.label} of {subject.pseudonym} at {centre}: fill in what that lacks."]
