"""The log of erasures, kept outside the database to outlive a restore. Each is a line of JSON that names nobody."""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from uuid import UUID

from django.conf import settings
from django.db import transaction

from facedb.actions import erasing, sweep
from facedb.errors import Refused
from facedb.models import Centre, Erasure
from facedb.queries.holdings import Holdings


@dataclass(frozen=True)
class Entry:
    subject: UUID
    centre: UUID
    scans: list[UUID]
    erased_at: datetime
    mark: str

    def line(self) -> bytes:
        fields = vars(self) | {"erased_at": self.erased_at.astimezone(UTC).isoformat()}
        return json.dumps(fields, default=str).encode() + b"\n"


def path() -> Path:
    return Path(settings.ERASURE_LOG)


def lines_of(erasures: Iterable[Erasure]) -> list[bytes]:
    in_order = sorted(erasures, key=lambda each: each.created_at)
    return [
        Entry(each.subject_id, each.centre_id, each.scan_ids, each.created_at, each.pseudonym_mark).line()
        for each in in_order
    ]


def keep(more: Iterable[bytes] = ()) -> None:
    """Add to this machine's log the erasures that it lacks. The file is replaced whole, so it never has half a line."""
    kept: list[bytes] = []
    with suppress(FileNotFoundError):
        kept = path().read_bytes().splitlines(keepends=True)
    lines = dict.fromkeys([*kept, *more, *lines_of(Erasure.objects.exclude(finished_at=None))])
    if len(lines) > len(set(kept)):
        draft = path().with_name(f".{path().name}.{os.urandom(4).hex()}")
        try:
            with draft.open("wb") as file:
                file.writelines(line.rstrip() + b"\n" for line in lines)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path())
        finally:
            draft.unlink(missing_ok=True)


def read(data: bytes) -> list[Entry]:
    entries = []
    for number, line in enumerate(data.splitlines(), start=1):
        try:
            if line.strip():
                given = json.loads(line)
                ids = UUID(given["subject"]), UUID(given["centre"]), [UUID(each) for each in given["scans"]]
                erased_at = datetime.fromisoformat(given["erased_at"]).astimezone(UTC)
                entries.append(Entry(*ids, erased_at, bytes.fromhex(given.get("mark", ""))[:32].hex()))
        except (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError) as error:
            raise Refused(f"Line {number} is not from a log of erasures, so none of it was applied.") from error
    return entries


def apply(data: bytes) -> int:
    """Erase whatever the database holds of the log's subjects. Return how many of them it held."""
    entries, n_held = read(data), 0
    keep(entry.line() for entry in entries)
    known = set(Erasure.objects.values_list("subject_id", flat=True))
    for entry in entries:
        # A centre that is newer than the backup may have been given a scan that the backup has.
        centre = Centre.objects.filter(pk=entry.centre).first()
        centre = centre or Centre.objects.filter(subjects__visits__scans__in=entry.scans).first()
        if centre and entry.subject not in known:
            held = Holdings(centre, entry.subject, entry.scans)
            erasing.carry_out(held, by=None, created_at=entry.erased_at, pseudonym_mark=entry.mark)
            known.add(entry.subject)
            n_held += bool(held.subject or held.scan_ids)
    transaction.on_commit(sweep.tidy)
    return n_held
