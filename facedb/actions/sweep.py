"""Delete the files that no row names, and what the database keeps of erased rows. All of it can be done again."""

from datetime import datetime, timedelta
from uuid import UUID

from django.core.files.storage import default_storage
from django.db import OperationalError, connection, transaction
from django.utils import timezone

from facedb.jobs import checkpoints
from facedb.models import Erasure, UploadFile
from facedb.store import files, loose_files
from facedb.store.columns import is_named

# Exports and staged files are written before their transaction begins.
GRACE = timedelta(hours=1)
STAGED = "staged"
WAIT_MS = 2_000


def tidy() -> None:
    """Finish every erasure that has committed, and clear what transactions left that never did."""
    owed = list(Erasure.objects.filter(cleaned_at=None).exclude(finished_at=None).values_list("pk", flat=True))
    sweep_files(None if owed else timezone.now() - GRACE)
    if owed:
        checkpoints.clear_finished()
        files.clear_drafts()
        if compact():
            Erasure.objects.filter(pk__in=owed).update(cleaned_at=timezone.now())


def sweep_files(before: datetime | None) -> None:
    for mark, name in loose_files.marks(before):
        discard(name)
        default_storage.delete(mark)
    old = set(loose_files.older(STAGED, timezone.now() - GRACE))
    for key in old - {str(pk) for pk in UploadFile.objects.values_list("pk", flat=True)}:
        default_storage.delete(f"{STAGED}/{key}")


@transaction.atomic
def discard(name: str) -> None:
    """Delete the file of this storage name, unless a row names it or is about to."""
    loose_files.lock(name, alone=True)
    folder, _, key = name.partition("/")
    if not (UploadFile.objects.filter(pk=UUID(key)).exists() if folder == STAGED else is_named(key)):
        default_storage.delete(name)


def compact() -> bool:
    """Have the database let go of deleted rows. Return False if a long reader, such as a backup, is in the way."""
    return _compact_postgresql() if connection.vendor == "postgresql" else _compact_sqlite()


def _compact_postgresql() -> bool:
    with connection.cursor() as cursor:
        # The planner's statistics hold samples of each column.
        tables = connection.introspection.django_table_names(only_existing=True)
        cursor.execute(f"VACUUM (ANALYZE) {', '.join(map(connection.ops.quote_name, tables))}")
        # A table that is now empty keeps its old samples, until a column is given its type anew.
        cursor.execute(
            """SELECT format('ALTER TABLE %%I ALTER %%I TYPE %%s', relname, a.attname, format_type(atttypid, atttypmod))
            FROM pg_class c JOIN pg_attribute a ON attrelid = c.oid
            JOIN pg_stats s ON tablename = relname AND s.attname = a.attname AND schemaname = current_schema()
            WHERE relname = ANY(%s) AND pg_table_is_visible(c.oid) AND reltuples = 0 AND atttypid <> 'uuid'::regtype
            AND attidentity = ''""",
            [tables],
        )
        try:
            for (statement,) in cursor.fetchall():
                with transaction.atomic():
                    cursor.execute(f"SET LOCAL lock_timeout = {WAIT_MS}")
                    cursor.execute(statement)
        except OperationalError:
            return False
    return True


def _compact_sqlite() -> bool:
    if not _empty_write_ahead_log():
        return False
    with connection.cursor() as cursor:
        # secure_delete misses the copies that a row leaves behind when it moves between pages.
        cursor.execute("VACUUM")
    return _empty_write_ahead_log()


def _empty_write_ahead_log() -> bool:
    with connection.cursor() as cursor:
        (usual_ms,) = cursor.execute("PRAGMA busy_timeout").fetchone()
        # Writers wait for as long as this waits for readers.
        cursor.execute(f"PRAGMA busy_timeout = {WAIT_MS}")
        try:
            return not cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
        finally:
            cursor.execute(f"PRAGMA busy_timeout = {usual_ms}")
