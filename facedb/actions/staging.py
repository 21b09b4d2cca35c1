"""Write a large import all at once, and hold the database only briefly.

Rows go in batches into temporary tables, which lock nothing and vanish with their connection. One transaction then
copies them across inside the database, with their audit events. The guards and constraints see them as any others.
"""

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any
from uuid import uuid4

import numpy as np
from django.apps import apps
from django.db import IntegrityError, connection, transaction
from django.db.models import Model
from django.db.models.expressions import RawSQL

from facedb import audit
from facedb.errors import Refused
from facedb.intake.roster import SUBJECT_FIELDS, Roster, SubjectRow, VisitRow
from facedb.models import AuditEvent, Consent, Scan, Study, Subject, Visit

N_VALUES = 10_000  # in one statement; SQLite takes 32,766
OVERTAKEN = "The study changed after the dry run, so nothing was imported. Import it again."


def fresh_ids(count: int) -> list[str]:
    """Random UUIDs in hex, sorted, so that each index takes them in one pass."""
    raw = np.frombuffer(os.urandom(16 * count), dtype=np.uint8).reshape(count, 16).copy()
    raw[:, 6], raw[:, 8] = raw[:, 6] & 0x0F | 0x40, raw[:, 8] & 0x3F | 0x80  # version 4
    text = raw.tobytes().hex()
    return sorted(text[start : start + 32] for start in range(0, len(text), 32))


@dataclass
class Batch:
    """constants: values by attribute name that all its rows share. They may be set until it is published."""

    table: str
    model: type[Model]
    columns: Sequence[str]
    is_update: bool
    constants: dict[str, Any]
    events: list[tuple[str, str, str, str]] = field(default_factory=list)

    def audited(self, verb: str, *, reason: str = "", of: str = "id") -> "Batch":
        """of: the column that names each event's target."""
        target_type = str(self.model._meta.model_name) if of == "id" else of.removesuffix("_id")
        self.events.append((verb, reason, target_type, of))
        return self


class Staging:
    def __init__(self, roster: Roster) -> None:
        self.roster = roster
        self.batches: list[Batch] = []
        self.relied_on: set[str] = set()  # the subjects and visits that must not have changed meanwhile

    def add(
        self,
        model: type[Model],
        columns: Sequence[str],
        rows: Iterable[Sequence[Any]],
        *,
        update: bool = False,
        **constants: Any,
    ) -> Batch:
        """Stage rows as the database takes them: ids in hex, dates and JSON as text. An update finds them by `id`."""
        batch = Batch(f"staged_{uuid4().hex}", model, columns, update, constants)
        remaining, places = iter(rows), f"({', '.join(['%s'] * len(columns))})"
        with connection.cursor() as cursor:
            while some := list(islice(remaining, N_VALUES // len(columns))):
                if batch not in self.batches:
                    like = f'SELECT {_quoted(columns)} FROM "{model._meta.db_table}" WHERE 1 = 0'
                    cursor.execute(f"CREATE TEMPORARY TABLE {batch.table} AS {like}")
                    self.batches.append(batch)
                cursor.execute(f"INSERT INTO {batch.table} VALUES {', '.join([places] * len(some))}", [*chain(*some)])
        return batch

    def add_people(self) -> None:
        """The roster's new and changed subjects and visits."""
        roster = self.roster
        self.relied_on |= {row.id for row in roster.changed}
        changed_subjects = [row for row in roster.changed if isinstance(row, SubjectRow)]
        changed_visits = [row for row in roster.changed if not isinstance(row, SubjectRow)]
        new: list[SubjectRow | VisitRow] = [*roster.new_subjects, *roster.new_visits]
        for row, fresh in zip(new, fresh_ids(len(new)), strict=True):
            row.id = fresh
        for verb, subjects in (("created", roster.new_subjects), ("changed", changed_subjects)):
            rows = ((s.id, s.centre.pk.hex, s.pseudonym, *_values(s.values, SUBJECT_FIELDS, "")) for s in subjects)
            columns = ["id", "centre_id", "pseudonym", *SUBJECT_FIELDS, "covariates"]
            self.add(Subject, columns, rows, update=verb == "changed").audited(f"subject.{verb}")
        for verb, visits in (("created", roster.new_visits), ("changed", changed_visits)):
            rows = ((v.id, v.subject.id, v.label, *_values(v.values, ("date", "age_years"), None)) for v in visits)
            columns = ["id", "subject_id", "label", "date", "age_years", "covariates"]
            self.add(Visit, columns, rows, update=verb == "changed").audited(f"visit.{verb}")

    def add_consents(self, subjects: Sequence[SubjectRow], purpose: str, granted: bool) -> None:
        self.relied_on |= {subject.id for subject in subjects}
        batch = self.add(Consent, ["subject_id"], ((each.id,) for each in subjects), purpose=purpose, granted=granted)
        batch.audited("consent.granted" if granted else "consent.withdrawn", reason=purpose, of="subject_id")

    @transaction.atomic
    def publish(self) -> None:
        Study.objects.select_for_update(no_key=True).get(pk=self.roster.study.pk)
        if self._is_overtaken():
            raise Refused(OVERTAKEN)
        try:
            with transaction.atomic():
                for batch in self.batches:
                    self._publish(batch)
        except IntegrityError as error:
            raise Refused(OVERTAKEN) from error

    def _is_overtaken(self) -> bool:
        """By a change that no constraint would notice, such as a withdrawal of consent."""
        roster = self.roster
        events = AuditEvent.objects.filter(pk__gt=roster.last_event, target_type__in=("subject", "visit"))
        if any(each.replace("-", "") in self.relied_on for each in events.values_list("target_id", flat=True)):
            return True
        if not roster.new_scans:
            return False
        since = Scan.objects.filter(created_at__gte=roster.read_at, kind=roster.kind).values_list("visit", flat=True)
        return not {visit.hex for visit in since}.isdisjoint(scan.visit.id for scan in roster.new_scans)

    def _publish(self, batch: Batch) -> None:
        table, by = batch.model._meta.db_table, self.roster.user
        if batch.is_update:
            changes = ", ".join(f'"{name}" = staged."{name}"' for name in batch.columns if name != "id")
            with connection.cursor() as cursor:
                cursor.execute(
                    f'UPDATE "{table}" SET {changes} FROM {batch.table} staged WHERE "{table}".id = staged.id'
                )
        else:
            given = {name: f'"{name}"' for name in batch.columns}
            _copy(batch.table, batch.model(**batch.constants, created_by=by), given)
        for verb, reason, target_type, column in batch.events:
            event = audit.unsaved(verb, by, reason, study_id=self.roster.study.pk, target_type=target_type)
            target = apps.get_model("facedb", target_type)
            row = target.objects.filter(pk=RawSQL(f'{batch.table}."{column}"', [])).order_by()
            owners = {name: f"({row.values(path).query})" for name, path in audit.owner_paths(target).items()}
            _copy(batch.table, event, {"target_id": _with_dashes(column), **owners})


@contextmanager
def staging(roster: Roster) -> Iterator[Staging]:
    staged = Staging(roster)
    try:
        yield staged
    finally:
        if not connection.needs_rollback:
            with connection.cursor() as cursor:
                for batch in staged.batches:
                    cursor.execute(f"DROP TABLE IF EXISTS {batch.table}")


def _copy(source: str, like: Model, given: dict[str, str]) -> None:
    """Insert a row for each of the source's, with these SQL expressions, and otherwise the values of `like`."""
    others = [each for each in like._meta.concrete_fields if each.column not in given and not each.primary_key]
    values = [each.get_db_prep_save(getattr(like, each.attname), connection) for each in others]
    columns = _quoted([*given, *(str(each.column) for each in others)])
    selected = ", ".join([*given.values(), *["%s"] * len(others)])
    with connection.cursor() as cursor:
        cursor.execute(f'INSERT INTO "{like._meta.db_table}" ({columns}) SELECT {selected} FROM {source}', values)


def _with_dashes(column: str) -> str:
    """SQLite keeps a UUID as 32 digits."""
    if connection.features.has_native_uuid_field:
        return f'CAST("{column}" AS text)'
    return " || '-' || ".join(
        f'substr("{column}", {at}, {n})' for at, n in ((1, 8), (9, 4), (13, 4), (17, 4), (21, 12))
    )


def _quoted(columns: Iterable[str]) -> str:
    return ", ".join(f'"{name}"' for name in columns)


def _values(values: dict[str, Any], fields: Sequence[str], blank: object) -> list[Any]:
    covariates = {name: value for name, value in values.items() if name not in fields}
    return [*(values.get(name, blank) for name in fields), json.dumps(covariates) if covariates else "{}"]
