"""Restore a backup into an empty installation, on either database and either file store.

The tables are first built as the backup's own migrations left them. Once its rows are in, the
later migrations run as they would have on the original. So a released migration is never changed, squashed or removed.
"""

import json
import os
import shutil
import tarfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import IO

from django.apps import apps
from django.apps.registry import Apps
from django.conf import settings
from django.core.files import File
from django.core.files.storage import default_storage
from django.core.management import call_command
from django.core.management.color import no_style
from django.db import connection, transaction
from django.db.migrations.loader import MigrationLoader

from facedb import locations, machines, schema
from facedb.actions import erasure_log
from facedb.backups import envelope, rows, stored_files
from facedb.backups.writing import FILES, MANIFEST, ROWS, Manifest, note_in_histories
from facedb.errors import Refused
from facedb.models import Machine, Study, User, triggers
from facedb.store import files

ELSEWHERE = "Restore into a new FACEDB_DATA_DIR, with an empty database and an empty bucket where you use them."


@dataclass(frozen=True)
class Restored:
    manifest: Manifest
    erasure_logs: list[Path]
    applied: erasure_log.Applied


def _members(path: Path, passphrase: str) -> Iterator[tuple[str, IO[bytes]]]:
    with envelope.opening(path, passphrase) as stream, tarfile.open(fileobj=stream, mode="r|", bufsize=2**16) as tar:
        while member := tar.next():
            if content := tar.extractfile(member):
                yield member.name, content
            tar.members.clear()  # type: ignore[attr-defined]  # it would keep every header in memory


def inspect(path: Path, passphrase: str) -> Manifest:
    """Read the backup to its end, which authenticates every byte. Raises Refused unless this release can restore it."""
    found = [json.load(content) for name, content in _members(path, passphrase) if name == MANIFEST]
    if not found:
        raise Refused("The backup has no manifest.")
    manifest = Manifest(**{field.name: found[0][field.name] for field in fields(Manifest) if field.name in found[0]})
    known = MigrationLoader(None).disk_migrations
    replaced = {tuple(key) for migration in known.values() for key in migration.replaces}
    if any(key not in known and key not in replaced for key in map(tuple, manifest.migrations)):
        raise Refused(f"The backup is from a later release of FaceDB, {manifest.release}. Install that one or a newer.")
    return manifest


def restore(path: Path, passphrase: str, erasure_logs: Sequence[Path] = ()) -> Restored:
    """Nothing is written until the whole backup has been read. One that is cut off can simply be run again."""
    with schema.one_at_a_time():
        _check_empty()
        manifest = inspect(path, passphrase)
        _check_secret(manifest.secret_key)
        usual = (erasure_log.path(), Path(manifest.erasure_log), path.with_name(erasure_log.path().name))
        logs = {each.resolve(): each.read_bytes() for each in (*erasure_logs, *filter(os.path.isfile, usual))}
        for log in logs.values():
            erasure_log.read(log)
        machines.check_store()

        _empty()
        _load(path, passphrase, manifest, schema.build({(app, name) for app, name in manifest.migrations}))
        _adopt_secret(manifest.secret_key)
        call_command("migrate", verbosity=0, skip_checks=True)
        note_in_histories("study.restored", f"From a backup of {manifest.made_at[:19].replace('T', ' ')} UTC")
        applied = erasure_log.apply(b"\n".join(logs.values()))
        with connection.cursor() as cursor:
            cursor.execute(f"DROP TABLE {schema.RESTORING}")
    return Restored(manifest, list(logs), applied)


def _store() -> str:
    return settings.S3_URL.geturl() or str(settings.MEDIA_ROOT)


def _check_empty() -> None:
    """All that may be replaced is what an unfinished restore into the same database and store has left."""
    tables = connection.introspection.table_names()
    if schema.RESTORING in tables:
        with connection.cursor() as cursor:
            cursor.execute(f"SELECT store FROM {schema.RESTORING}")
            if cursor.fetchone() == (_store(),):
                return
    elif any(model._meta.db_table in tables and model.objects.exists() for model in (User, Study)):
        raise Refused(f"This database has data, which a restore never replaces. {ELSEWHERE}")
    elif Machine._meta.db_table in tables and machines.live().exists():
        raise Refused("FaceDB is running on this database. Stop it first.")
    if any(name != machines.PROBE for name in stored_files.walk()):
        raise Refused(f"{_store()} holds files, which a restore never replaces. {ELSEWHERE}")


def _check_secret(secret: str) -> None:
    if secret == settings.SECRET_KEY:
        return
    if os.environ.get("FACEDB_SECRET_KEY"):
        raise Refused(
            "FACEDB_SECRET_KEY is not the backup's, on which second factors and the audit trail depend. "
            f"Unset it: the backup's is then written to {settings.DATA_DIR / locations.SECRET_FILE}."
        )
    own = settings.DATA_DIR / "facedb.sqlite3"
    if own.exists() and str(own) != str(connection.settings_dict["NAME"]):
        raise Refused(f"{settings.DATA_DIR} belongs to another installation. {ELSEWHERE}")


def _adopt_secret(secret: str) -> None:
    if secret != settings.SECRET_KEY:
        locations.replace_secret(settings.DATA_DIR, secret)
        settings.SECRET_KEY = secret


def _empty() -> None:
    """Drop FaceDB's own tables, which may be of a later release than the backup's, and mark the restore as begun."""
    own = {model._meta.db_table for model in apps.get_models(include_auto_created=True)} | {"django_migrations"}
    triggers.remove()
    with connection.schema_editor() as editor:
        for table in connection.introspection.table_names():
            if table in own or table.startswith("facedb_"):
                editor.execute(editor.sql_delete_table % {"table": editor.quote_name(table)})
        editor.execute(f"CREATE TABLE {schema.RESTORING} (store text)")
        editor.execute(f"INSERT INTO {schema.RESTORING} VALUES (%s)", [_store()])
    for name in stored_files.walk():
        default_storage.delete(name)


def _load(path: Path, passphrase: str, manifest: Manifest, registry: Apps) -> None:
    models, let_go = rows.kept_models(registry), set(manifest.let_go)
    # References are checked at the commit, so the tables may come in any order.
    with transaction.atomic(), connection.cursor() as cursor:
        for table in manifest.n_rows:
            cursor.execute(f"DELETE FROM {connection.ops.quote_name(table)}")  # what a migration has put there
        for name, content in _members(path, passphrase):
            if name.startswith(ROWS):
                rows.load(models[name.split("/")[1]], content.read())
            elif name.startswith(FILES) and (name := name.removeprefix(FILES)) not in let_go:
                with files.draft() as draft:  # a store may want to read it twice
                    shutil.copyfileobj(content, draft, envelope.BLOCK_BYTES)
                    file = File(draft)
                    file.size = draft.tell()
                    default_storage.save(name, file)
        for statement in connection.ops.sequence_reset_sql(no_style(), list(models.values())):
            cursor.execute(statement)
        for table, n_rows in manifest.n_rows.items():
            if models[table]._base_manager.count() != n_rows:
                raise Refused(f"The table {table} did not get all its {n_rows:,} rows.")
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute(f"ANALYZE {', '.join(map(connection.ops.quote_name, models))}")
