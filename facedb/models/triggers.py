"""Install the models' guards as database triggers, since `update()` and raw SQL skip `save()`."""

from collections.abc import Iterator
from typing import Any

from django.apps import apps
from django.db import connections, transaction

from facedb.models import lock
from facedb.models.base import Guard


def remove(using: str = "default", **signal: Any) -> None:
    connection = connections[using]
    with connection.cursor() as cursor:
        if connection.vendor == "sqlite":
            cursor.execute("SELECT name FROM sqlite_master WHERE type = 'trigger' AND name GLOB 'facedb_*_guard_*'")
            drop = 'DROP TRIGGER "{}"'
        else:
            cursor.execute(
                "SELECT proname FROM pg_proc WHERE proname ~ '^facedb_.*_guard_' AND pg_function_is_visible(oid)"
            )
            drop = 'DROP FUNCTION "{}" CASCADE'
        for (name,) in cursor.fetchall():
            cursor.execute(drop.format(name))


def install(using: str = "default", **signal: Any) -> None:
    connection = connections[using]
    with transaction.atomic(using), connection.cursor() as cursor:
        remove(using)
        for _, statements in _wanted(using):
            for statement in statements:
                cursor.execute(statement)


def are_installed(using: str = "default") -> bool:
    """Whether the database has this release's guards and no others. Unlike `install`, this locks no table."""
    connection = connections[using]
    with connection.cursor() as cursor:
        if connection.vendor == "sqlite":
            cursor.execute(
                "SELECT name, sql FROM sqlite_master WHERE type = 'trigger' AND name GLOB 'facedb_*_guard_*'"
            )
        else:
            cursor.execute(
                "SELECT tgname, prosrc FROM pg_trigger JOIN pg_proc ON pg_proc.oid = tgfoid "
                "WHERE tgname ~ '^facedb_.*_guard_' AND tgenabled = 'O' AND pg_table_is_visible(tgrelid)"
            )
        found = dict(cursor.fetchall())
    # Of a function, PostgreSQL keeps the body.
    return found == {name: first.split("$$")["$$" in first] for name, (first, *_) in _wanted(using)}


def _wanted(using: str) -> Iterator[tuple[str, list[str]]]:
    connection = connections[using]
    tables = connection.introspection.table_names()
    for model in apps.get_app_config("facedb").get_models():
        table = model._meta.db_table
        guards = [*lock.guards(model), *getattr(model, "guards", ())] if table in tables else []
        for index, guard in enumerate(guards):
            yield (name := f"{table}_guard_{index}"), _statements(connection.vendor, name, table, guard)


def _statements(vendor: str, name: str, table: str, guard: Guard) -> list[str]:
    message = f"{table}: {guard.message}".replace("'", "''")
    trigger = f'CREATE TRIGGER "{name}" BEFORE {guard.event} ON "{table}" FOR EACH ROW'
    if vendor == "sqlite":
        when = guard.when.replace("IS DISTINCT FROM", "IS NOT")
        return [f"{trigger} WHEN {when} BEGIN SELECT RAISE(ABORT, '{message}'); END"]
    return [
        f"""CREATE FUNCTION "{name}"() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            {f"PERFORM pg_advisory_xact_lock_shared({guard.shares});" if guard.shares else ""}
            IF {guard.when} THEN
                RAISE EXCEPTION USING MESSAGE = '{message}', ERRCODE = 'integrity_constraint_violation';
            END IF;
            RETURN {"OLD" if guard.event == "DELETE" else "NEW"};
        END $$""",
        f'{trigger} EXECUTE FUNCTION "{name}"()',
    ]
