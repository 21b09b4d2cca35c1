from typing import Any

from django.core.management.commands import migrate
from django.db import connection
from django.db.migrations.loader import MigrationLoader

from facedb import schema


class Command(migrate.Command):
    """Django's own, but an empty database gets its tables at once."""

    def handle(self, *args: Any, **options: Any) -> None:
        if not any(options[name] for name in ("app_label", "plan", "check_unapplied", "fake", "prune")):
            loader = MigrationLoader(connection)
            if loader.graph.nodes and not loader.applied_migrations:
                schema.build(set(loader.graph.nodes))
        super().handle(*args, **options)
