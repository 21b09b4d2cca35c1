"""Seal events into a hash chain, one for each study and one for accounts, and check it.

An action only inserts its event, so no writer waits for another. Events are sealed afterwards, in the order in which
they are found committed. The chain needs no key: it moves with a backup, and an auditor can work it out again. Its
newest link is also kept in the file store, where someone who rewrites or shortens the table cannot follow. Anyone could
work out further links, so those past that anchor must bear the sealer's mark, and it moves over no others.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, count
from typing import Any, NamedTuple
from uuid import UUID

from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from django.db import connection, transaction
from django.db.models import QuerySet

from facedb.models import AuditEvent, Study
from facedb.trail import links

BATCH = 1000
MAX_FAULTS = 20  # for each chain
FOLDER, ACCOUNTS = "audit", "accounts"
NOTE_ERASED = "history.note_erased"
SEALERS = 0x7365616C  # the key of a PostgreSQL advisory lock


class Link(NamedTuple):
    position: int = 0
    digest: str = ""

    def __str__(self) -> str:
        return f"{self.position}:{self.digest}"


@dataclass
class Report:
    n_events: int = 0
    faults: list[str] = field(default_factory=list)


def sealed(study_id: UUID | None) -> QuerySet[AuditEvent]:
    return AuditEvent.objects.filter(study=study_id, position__isnull=False)


def head(study_id: UUID | None) -> Link:
    """The newest link. It is the fingerprint of the whole chain so far."""
    return Link(*sealed(study_id).order_by("-position").values_list("position", "digest").first() or ())


def take_turn() -> None:
    """Until the transaction ends, nobody else updates events. Those who insert them do not wait."""
    if connection.vendor == "postgresql":  # SQLite has one writer anyway
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_xact_lock(%s)", [SEALERS])


def seal(*, at_most: int | None = None) -> None:
    """Add the waiting events to their chains. Any number of processes may do so at once."""
    waiting, grown = AuditEvent.objects.filter(position=None).order_by("pk"), set()
    for n_sealed in count(step=BATCH):
        if (at_most is not None and n_sealed >= at_most) or not waiting.exists():
            break
        grown |= _seal(waiting[:BATCH])
    for study_id in grown:
        transaction.on_commit(partial(_advance_anchor, study_id), robust=True)


@transaction.atomic
def _seal(events: QuerySet[AuditEvent]) -> set[UUID | None]:
    take_turn()
    heads: dict[UUID | None, Link] = {}
    values: list[Any] = []
    for study_id, event_id, voucher, *rest in events.values_list("study", "pk", "voucher", *links.FIELDS):
        fields, last = links.texts(rest), heads.get(study_id) or head(study_id)
        is_vouched = any(voucher == links.voucher(part) for part in (fields[: len(links.ACT)], fields))
        position = last.position + 1
        heads[study_id] = Link(position, links.digest(last.digest, position, event_id, is_vouched, fields))
        values += [event_id, *heads[study_id], is_vouched, links.voucher([heads[study_id].digest])]
    if values:
        with connection.cursor() as cursor:
            # The event's voucher gives way to the link's, which is of no use on another row.
            rows = ", ".join(["(%s, %s, %s, %s, %s)"] * (len(values) // 5))
            cursor.execute(
                "UPDATE facedb_auditevent SET position = link.column2, digest = link.column3, "
                f"is_vouched = link.column4, voucher = link.column5 FROM (VALUES {rows}) link WHERE id = link.column1",
                values,
            )
    return set(heads)


def verify() -> Report:
    """Check every chain of the installation."""
    whole, names = Report(), dict(Study.objects.values_list("pk", "name"))
    for study_id in _chains():
        report = verify_one(study_id)
        whole.n_events += report.n_events
        whole.faults += [
            f"History of {names.get(study_id, study_id) if study_id else ACCOUNTS}: {each}" for each in report.faults
        ]
    return whole


def verify_one(study_id: UUID | None, progress: Callable[[int, int], None] | None = None) -> Report:
    seal()
    report, last, total = Report(faults=[*anchor_faults(study_id)]), Link(), head(study_id).position
    columns = ("position", "digest", "pk", "is_vouched", "salt", "reason", *links.FIELDS)
    rows, blanked = chain.from_iterable(in_order(sealed(study_id).values_list(*columns, named=True))), {}
    for position, digest, event_id, is_vouched, salt, reason, *rest in rows:
        fields = links.texts(rest)
        stored = fields[links.FIELDS.index("reason_digest")]
        if position != last.position + 1:
            n_missing = position - last.position - 1
            report.faults.append(
                f"{n_missing:,} {'entry is' if n_missing == 1 else 'entries are'} missing before entry {position:,}."
            )
        elif digest != links.digest(last.digest, position, event_id, is_vouched, fields):
            report.faults.append(f"Entry {position:,} was changed, moved or inserted.")
        elif not is_vouched:
            report.faults.append(f"Entry {position:,} was not written by FaceDB under this installation's secret key.")
        elif stored and not reason:
            blanked[str(event_id)] = position
        elif stored != links.reason_digest(salt, reason):
            report.faults.append(f"The note of entry {position:,} was changed.")
        last, report.n_events = Link(position, digest), report.n_events + 1
        if progress and report.n_events % BATCH == 0:
            progress(min(position, total), total)
    if blanked:
        seal()  # an erasure may have ended meanwhile
        excused = set(sealed(study_id).filter(verb=NOTE_ERASED, is_vouched=True).values_list("target_id", flat=True))
        report.faults += [f"The note of entry {at:,} was removed." for key, at in blanked.items() if key not in excused]
    if (n_more := len(report.faults) - MAX_FAULTS) > 0:
        report.faults[MAX_FAULTS:] = [f"There are {n_more:,} more faults."]
    return report


def in_order(rows: QuerySet[AuditEvent, Any]) -> Iterator[list[Any]]:
    """A chain's rows, a batch at a time, with no cursor left open."""
    batch = list((rows := rows.order_by("position"))[:BATCH])
    while batch:
        yield batch
        batch = list(rows.filter(position__gt=batch[-1].position)[:BATCH])


def anchor_faults(study_id: UUID | None) -> Iterator[str]:
    """Whether the chain still holds the file store's link, and FaceDB sealed all since. It is quick at any length."""
    try:
        with default_storage.open(_anchor_name(study_id)) as file:
            position, _, digest = file.read().decode(errors="replace").partition(":")
    except FileNotFoundError:
        position, digest = "0", ""
    if not position.isdecimal():
        yield "The file store's copy of its fingerprint is damaged."
    elif int(position) and not sealed(study_id).filter(position=int(position), digest=digest).exists():
        yield f"It no longer holds its entry {int(position):,}: its end was cut off, or it was rewritten."
    else:
        since = sealed(study_id).filter(position__gt=int(position))
        for row in chain.from_iterable(in_order(since.values_list("position", "digest", "voucher", named=True))):
            if row.voucher != links.voucher([row.digest]):
                yield f"Entry {row.position:,} was not sealed by FaceDB under this installation's secret key."
                return


def _advance_anchor(study_id: UUID | None) -> None:
    newest = head(study_id)  # read first, so that the check covers it
    # One that no longer fits is the evidence, and stays.
    if not any(anchor_faults(study_id)):
        default_storage.save(_anchor_name(study_id), ContentFile(str(newest).encode()))


def _anchor_name(study_id: UUID | None) -> str:
    return f"{FOLDER}/{study_id or ACCOUNTS}"


def _chains() -> list[UUID | None]:
    """With those of which only the anchor is left."""
    ids = set(Study.objects.values_list("pk", flat=True))
    with suppress(FileNotFoundError):
        for name in default_storage.listdir(FOLDER)[1]:
            with suppress(ValueError):
                ids.add(UUID(name))
    return [*sorted(ids), None]
