"""A database's rows in a form that SQLite and PostgreSQL share, by table and column, whatever the models are now."""

import base64
import gzip
import json
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, date, datetime
from typing import Any
from uuid import UUID

from django.apps.registry import Apps
from django.db import DatabaseError, connection, transaction
from django.db.models import BinaryField, Model

from facedb.errors import Refused

BATCH_BYTES = 4 * 2**20
# Sign-ins, tickets and heartbeats mean nothing to another installation.
PASSING = ("django_session", "django_q_", "facedb_machine")


def kept_models(registry: Apps) -> dict[str, type[Model]]:
    models = registry.get_models(include_auto_created=True)
    tables = {model._meta.db_table: model for model in models if model._meta.managed and not model._meta.proxy}
    return {table: model for table, model in tables.items() if not table.startswith(PASSING)}


@contextmanager
def snapshot() -> Iterator[None]:
    """Every read inside sees the database as it was at the first. No writer waits for it."""
    if connection.vendor == "postgresql":
        with transaction.atomic(), connection.cursor() as cursor:
            cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
            yield
    else:
        with connection.cursor() as cursor:
            cursor.execute("BEGIN DEFERRED")  # `atomic` would take the write lock
            try:
                yield
            finally:
                cursor.execute("ROLLBACK")


def _plain(value: Any) -> str:
    """As text that both databases take. JSON columns arrive as text already."""
    if isinstance(value, UUID):
        return value.hex
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, datetime):
        return str(value.astimezone(UTC).replace(tzinfo=None) if value.tzinfo else value)
    if isinstance(value, date):
        return str(value)
    raise TypeError(f"A backup cannot hold a {type(value).__name__}.")


def _listed(columns: list[str]) -> str:
    return ", ".join(map(connection.ops.quote_name, columns))


def dump(model: type[Model]) -> Iterator[tuple[int, bytes]]:
    """Yield batches with their numbers of rows. A batch is gzipped lines of JSON: the columns, then each row."""
    columns = [str(field.column) for field in model._meta.local_concrete_fields]
    encode = json.JSONEncoder(default=_plain, separators=(",", ":")).encode
    with connection.chunked_cursor() as cursor:
        cursor.execute(f"SELECT {_listed(columns)} FROM {connection.ops.quote_name(model._meta.db_table)}")
        while True:
            lines, n_bytes = [], 0
            while n_bytes < BATCH_BYTES and (more := [encode(row) for row in cursor.fetchmany(200)]):
                lines += more
                n_bytes += sum(map(len, more))
            if not lines:
                return
            yield len(lines), gzip.compress("\n".join([encode(columns), *lines]).encode(), 1, mtime=0)


def load(model: type[Model], batch: bytes) -> None:
    columns, *rows = map(json.loads, gzip.decompress(batch).decode().split("\n"))
    for field in model._meta.local_concrete_fields:
        if isinstance(field, BinaryField):
            at = columns.index(field.column)
            for row in rows:
                row[at] = None if row[at] is None else base64.b64decode(row[at])
    target = f"{connection.ops.quote_name(model._meta.db_table)} ({_listed(columns)})"
    try:
        with connection.cursor() as cursor, connection.wrap_database_errors:
            if connection.vendor == "postgresql":
                with cursor.copy(f"COPY {target} FROM STDIN") as copy:
                    for row in rows:
                        copy.write_row(row)
            else:
                cursor.executemany(f"INSERT INTO {target} VALUES ({', '.join(['%s'] * len(columns))})", rows)
    except DatabaseError as error:
        raise Refused(f"The database did not take a row of {model._meta.db_table}: {error}") from error
