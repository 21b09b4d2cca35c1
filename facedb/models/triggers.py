"""Install the models' guards as database triggers, since `update()` and raw SQL skip `save()`."""

from typing import Any

from django.apps import apps
from django.db import connections, transaction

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
        tables = connection.introspection.table_names(cursor)
        for model in apps.get_app_config("facedb").get_models():
            table = model._meta.db_table
            for index, guard in enumerate(getattr(model, "guards", ()) if table in tables else ()):
                for statement in _statements(connection.vendor, f"{table}_guard_{index}", table, guard):
                    cursor.execute(statement)


def _statements(vendor: str, name: str, table: str, guard: Guard) -> list[str]:
    message = f"{table}: {guard.message}".replace("'", "''")
    trigger = f'CREATE TRIGGER "{name}" BEFORE {guard.event} ON "{table}" FOR EACH ROW'
    if vendor == "sqlite":
        when = guard.when.replace("IS DISTINCT FROM", "IS NOT")
        return [f"{trigger} WHEN {when} BEGIN SELECT RAISE(ABORT, '{message}'); END"]
    return [
        f"""CREATE FUNCTION "{name}"() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            IF {guard.when} THEN
                RAISE EXCEPTION USING MESSAGE = '{message}', ERRCODE = 'integrity_constraint_violation';
            END IF;
            RETURN {"OLD" if guard.event == "DELETE" else "NEW"};
        END $$""",
        f'{trigger} EXECUTE FUNCTION "{name}"()',
    ]
