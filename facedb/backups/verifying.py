"""Check that an installation's rows, files, datasets and audit trail are as they were written."""

from collections.abc import Iterator
from typing import NamedTuple

from django.core.files.storage import default_storage
from django.db import DatabaseError, connection

from facedb import machines, schema
from facedb.backups import rows, stored_files
from facedb.errors import Refused
from facedb.models import Dataset, triggers
from facedb.queries.datasets import altered_parts
from facedb.trail import chain


class Finding(NamedTuple):
    checked: str
    faults: list[str]


def verify() -> Iterator[Finding]:
    """It may run while people work. It changes nothing, but for sealing the audit trail's newest events."""
    schema.require_current()
    for check in (_database, _files, _datasets, _trail):
        yield check()


def _database() -> Finding:
    faults = [] if triggers.are_installed() else ["Its guards are not those of this release. A restart installs them."]
    # PostgreSQL always enforces references, and checking its pages takes its administrator (pg_amcheck).
    if connection.vendor == "sqlite":
        with connection.cursor() as cursor:
            try:
                faults += [line for (line,) in cursor.execute("PRAGMA integrity_check(20)").fetchall() if line != "ok"]
                broken = {(row[0], row[2]) for row in cursor.execute("PRAGMA foreign_key_check").fetchall()}
            except DatabaseError as error:
                raise Refused(f"The database is damaged: {error}. Restore a backup.") from error
        faults += [f"Rows of {table} name rows that {parent} does not have." for table, parent in sorted(broken)]
    return Finding("Database", faults)


def _files() -> Finding:
    named, missing, damaged, faults = stored_files.named(), set(), set(), []
    for name in sorted(named):
        try:
            with default_storage.open(name) as file:
                if not stored_files.is_whole(name, file):
                    damaged.add(name)
        except FileNotFoundError:
            missing.add(name)
    if missing:
        missing &= stored_files.named()  # the others went meanwhile, with their rows
    try:
        machines.check_store()
    except Refused as refusal:
        faults.append(str(refusal))
    return Finding(f"Stored files ({len(named):,})", faults + stored_files.faults(missing, damaged))


def _datasets() -> Finding:
    standing, faults = Dataset.objects.filter(erased_at=None), []
    for pk in (pks := list(standing.values_list("pk", flat=True))):
        with rows.snapshot():
            if (dataset := standing.filter(pk=pk).first()) and (parts := altered_parts(dataset)):
                faults.append(f"{dataset}, of {dataset.study}, no longer has the checksum of its {', '.join(parts)}.")
    return Finding(f"Datasets ({len(pks):,})", faults)


def _trail() -> Finding:
    report = chain.verify()
    return Finding(f"Audit trail ({report.n_events:,} events)", report.faults)
