"""The log of what a restore must not undo: erasures, withdrawals, refilings and revocations.

It is kept outside the database, and no line names anybody.
"""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime
from pathlib import Path
from typing import TypeVar
from uuid import UUID

from django.conf import settings
from django.db import transaction
from django.db.models import Max, QuerySet

from analytics.cohort import plural
from facedb import audit
from facedb.actions import erasing, refiling_log, revocations, sweep
from facedb.actions.refiling_log import Move
from facedb.actions.revocations import Revocation
from facedb.errors import Refused
from facedb.models import Centre, Consent, Erasure, Purpose, Refiling, Subject
from facedb.queries.holdings import Holdings
from facedb.store.files import whole_or_not_at_all


@dataclass(frozen=True)
class Entry:
    subject: UUID
    centre: UUID
    scans: list[UUID]
    erased_at: datetime
    mark: str
    file_marks: list[str]


@dataclass(frozen=True)
class Withdrawal:
    subject: UUID
    purpose: str
    withdrawn_at: datetime


Logged = Entry | Withdrawal | Move | Revocation
T = TypeVar("T")


def line(entry: Logged) -> bytes:
    times = {name: at.astimezone(UTC).isoformat() for name, at in vars(entry).items() if isinstance(at, datetime)}
    return json.dumps(vars(entry) | times, default=str).encode() + b"\n"


def path() -> Path:
    return Path(settings.ERASURE_LOG)


def lines_of(erasures: Iterable[Erasure], consents: QuerySet[Consent], refilings: QuerySet[Refiling]) -> list[bytes]:
    moved = refiling_log.recorded(refilings)
    in_order = sorted(erasures, key=lambda each: each.created_at)
    erased = [
        Entry(e.subject_id, e.centre_id, e.scan_ids, e.created_at, e.pseudonym_mark, e.file_marks) for e in in_order
    ]
    withdrawn = consents.filter(granted=False).order_by("pk").values_list("subject", "purpose", "created_at")
    return [*map(line, moved), *map(line, erased), *(line(Withdrawal(*row)) for row in withdrawn)]


def keep(more: Iterable[bytes] = ()) -> None:
    """Add to this machine's log what it lacks. The file is replaced whole, so it never has half a line."""
    kept: list[bytes] = []
    with suppress(FileNotFoundError):
        kept = path().read_bytes().splitlines(keepends=True)
    of_subjects = lines_of(Erasure.objects.exclude(finished_at=None), Consent.objects.all(), Refiling.objects.all())
    lines = dict.fromkeys([*kept, *more, *of_subjects, *map(line, revocations.recorded())])
    if len(lines) > len(set(kept)):
        with whole_or_not_at_all(path(), path().with_name(f".{path().name}.{os.urandom(4).hex()}")) as file:
            file.writelines(each.rstrip() + b"\n" for each in lines)


def _moment(text: str) -> datetime:
    return datetime.fromisoformat(text).astimezone(UTC)


def read(data: bytes) -> list[Logged]:
    entries: list[Logged] = []
    for number, text in enumerate(data.splitlines(), start=1):
        try:
            if not text.strip():
                continue
            if "withdrawn_at" in (given := json.loads(text)):
                withdrawn_at = _moment(given["withdrawn_at"])
                entries.append(Withdrawal(UUID(given["subject"]), Purpose(given["purpose"]).value, withdrawn_at))
            elif "refiled_at" in given:
                scan, visit, subject, centre = (UUID(given[key]) for key in ("scan", "visit", "subject", "centre"))
                refiled_at = _moment(given["refiled_at"])
                entries.append(Move(scan, visit, subject, centre, refiled_at))
            elif "revoked_at" in given and given["verb"] in revocations.VERBS:
                revoked_at = _moment(given["revoked_at"])
                ends_on = date.fromisoformat(given["ends_on"]) if given["ends_on"] else None
                entries.append(Revocation(given["verb"], UUID(given["target"]), revoked_at, ends_on))
            else:
                ids = UUID(given["subject"]), UUID(given["centre"]), [UUID(each) for each in given["scans"]]
                erased_at = _moment(given["erased_at"])
                marks = (given.get("mark", ""), *given.get("file_marks", ()))
                mark, *file_marks = (bytes.fromhex(each)[:32].hex() for each in marks)
                entries.append(Entry(*ids, erased_at, mark, file_marks))
        except (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError) as error:
            raise Refused(f"Line {number} is not from a log of erasures, so none of it was applied.") from error
    return entries


@dataclass(frozen=True)
class Applied:
    """Numbers of subjects. n_unknown: who withdrew, and are neither in the database nor erased."""

    n_erased: int
    n_withdrawn: int
    n_unknown: int
    notes: tuple[str, ...] = ()

    def __str__(self) -> str:
        said = f"{plural(self.n_erased, 'subject')} erased again, and {self.n_withdrawn:,} withdrawn again."
        if self.n_withdrawn:
            said += " Grants are not logged: before you erase any of them, check whether they consented anew."
        if self.n_unknown:
            said += f" {self.n_unknown:,} more withdrew who were enrolled after the backup. Do not import them again."
        return "\n".join([said, *self.notes])


def _of(kind: type[T], entries: list[Logged]) -> list[T]:
    return [each for each in entries if isinstance(each, kind)]


def apply(data: bytes) -> Applied:
    """Refile, erase, withdraw and revoke again whatever the database holds of what the log names."""
    entries, n_held = read(data), 0
    keep(map(line, entries))
    erased = {each.subject for each in _of(Entry, entries)}
    moves = {each.scan: each for each in sorted(_of(Move, entries), key=lambda each: each.refiled_at)}
    # An erasure's own line names its subject's scans, wherever the backup has them.
    notes = refiling_log.repeat({scan: each for scan, each in moves.items() if each.subject not in erased})
    known = set(Erasure.objects.values_list("subject_id", flat=True))
    for entry in _of(Entry, entries):
        # A centre that is newer than the backup may have been given a scan that the backup has.
        centre = Centre.objects.filter(pk=entry.centre).first()
        centre = centre or Centre.objects.filter(subjects__visits__scans__in=entry.scans).first()
        if centre and entry.subject not in known:
            held = Holdings(centre, entry.subject, entry.scans)
            marks = {"pseudonym_mark": entry.mark, "file_marks": entry.file_marks}
            erasing.carry_out(held, by=None, created_at=entry.erased_at, **marks)
            known.add(entry.subject)
            n_held += bool(held.subject or held.scan_ids)
    erased |= known
    withdrawals = [each for each in _of(Withdrawal, entries) if each.subject not in erased]
    subjects = Subject.objects.select_related("centre").in_bulk({each.subject for each in withdrawals})
    n_withdrawn = _withdraw([each for each in withdrawals if each.subject in subjects], subjects)
    notes += revocations.repeat(_of(Revocation, entries))
    transaction.on_commit(sweep.tidy)
    return Applied(n_held, n_withdrawn, len({each.subject for each in withdrawals} - subjects.keys()), tuple(notes))


@transaction.atomic
def _withdraw(withdrawals: list[Withdrawal], subjects: dict[UUID, Subject]) -> int:
    """Record, with their own times, those that came after the database's last word on that subject and purpose."""
    last_words = Consent.objects.values_list("subject", "purpose").annotate(Max("created_at"))
    known = {(subject, purpose): at for subject, purpose, at in last_words.iterator() if subject in subjects}
    missed = [
        each
        for each in sorted(set(withdrawals), key=lambda each: each.withdrawn_at)
        if (last := known.get((each.subject, each.purpose))) is None or last < each.withdrawn_at
    ]
    for each in missed:
        subject = subjects[each.subject]
        subject.consents.create(purpose=each.purpose, granted=False, created_at=each.withdrawn_at)
        audit.record("consent.withdrawn", subject, by=None, reason=each.purpose)
    return len({each.subject for each in missed})
