"""Keep the file store in step with the database, which cannot roll a file back or delete one at its commit.

A transaction that adds a file, or drops a row that names one, first leaves a mark in the store. A sweep later deletes
each marked file that no row names. It never touches an unmarked one, so an empty or wrong database costs no scans.
"""

import hashlib
import secrets
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime

from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from django.db import connection

FOLDER = "loose"


def lock(name: str, *, alone: bool = False) -> None:
    """Until the transaction ends, keep those who would name a file apart from whoever would delete it (`alone`).

    SQLite needs no lock, since it runs one transaction at a time.
    """
    if connection.vendor == "postgresql":
        # A few locks serve all files: one erasure may let go of more files than PostgreSQL has room to lock.
        key = hashlib.sha256(name.encode()).digest()[0] % 32
        with connection.cursor() as cursor:
            cursor.execute(f"SELECT pg_advisory_xact_lock{'' if alone else '_shared'}(%s, %s)", [0xF11E, key])


def mark(name: str) -> str:
    """Have a sweep look at the file of this storage name once the transaction has ended. Return the mark's name."""
    lock(name)
    return default_storage.save(f"{FOLDER}/{name.replace('/', '_')}.{secrets.token_hex(8)}", ContentFile(b""))


def older(folder: str, before: datetime | None) -> Iterator[str]:
    """The names in a folder of the store that were written before that time, or all of them."""
    names: list[str] = []
    with suppress(FileNotFoundError):
        names = default_storage.listdir(folder)[1]
    for name in names:
        with suppress(FileNotFoundError):
            if before is None or default_storage.get_modified_time(f"{folder}/{name}") < before:
                yield name


def marks(before: datetime | None) -> list[tuple[str, str]]:
    """Each mark's name, with that of its file."""
    return [(f"{FOLDER}/{name}", name.partition(".")[0].replace("_", "/")) for name in older(FOLDER, before)]
