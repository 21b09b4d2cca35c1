"""Keep the database's tables and guards at this release's, while other machines use them."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress

from django.apps.registry import Apps
from django.core.management import call_command
from django.db import Error, connection
from django.db.migrations.executor import MigrationExecutor

from facedb.errors import Refused
from facedb.models import triggers

LOCK = 0xFACEDB
RESTORING = "facedb_restoring"  # a table that exists while a restore is unfinished


@contextmanager
def one_at_a_time() -> Iterator[None]:
    """Machines that start together would otherwise run the same migration."""
    if connection.vendor != "postgresql":
        yield
        return
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_lock(%s)", [LOCK])
    try:
        yield
    finally:
        # A connection that is lost has let go of it.
        with suppress(Error), connection.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_unlock(%s)", [LOCK])


def build(migrations: Collection[tuple[str, str]]) -> Apps:
    """Give an empty database the tables that these migrations lead to, without guards, and return their models.

    FaceDB's own are not run, since each of their steps costs as much as all of this. So they may change the rows that
    are there, but add none, and make nothing that the models do not declare.
    """
    executor = MigrationExecutor(connection)
    everything = executor.migration_plan(executor.loader.graph.leaf_nodes(), clean_start=True)
    plan = [step for step in everything if (step[0].app_label, step[0].name) in migrations]
    own = [migration for migration, _ in plan if migration.app_label == "facedb"]
    executor.migrate([], plan=[step for step in plan if step[0] not in own])
    registry = executor.loader.project_state([(each.app_label, each.name) for each, _ in plan]).apps
    with connection.schema_editor() as editor:
        for model in registry.get_models():
            if model._meta.app_label == "facedb":
                editor.create_model(model)
        for migration in own:
            executor.recorder.record_applied(migration.app_label, migration.name)
    return registry


def _is_behind() -> bool:
    if RESTORING in connection.introspection.table_names():
        raise Refused("A restore into this database has not finished. Run `facedb restore` again.")
    executor = MigrationExecutor(connection)
    known = executor.loader.disk_migrations
    if any(key[0] == "facedb" and key not in known for key in executor.loader.applied_migrations):
        raise Refused("This database belongs to a later release of FaceDB. Install that release here too.")
    return bool(executor.migration_plan(executor.loader.graph.leaf_nodes()))


def require_current() -> None:
    if "facedb_study" not in connection.introspection.table_names():
        raise Refused("There is no installation here. Set FACEDB_DATA_DIR, or DATABASE_URL, as the server has it.")
    if _is_behind():
        raise Refused("This database belongs to an earlier release of FaceDB. Use that, or run `facedb migrate`.")


def bring_up_to_date() -> None:
    if _is_behind():
        call_command("migrate", verbosity=0, skip_checks=True)
    # A release may add a guard without a migration. Installing them waits for every reader, so it is done only then.
    elif not triggers.are_installed():
        triggers.install()
