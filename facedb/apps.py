from django.apps import AppConfig
from django.db.backends.signals import connection_created
from django.db.models.signals import post_migrate, pre_migrate


class FaceDbConfig(AppConfig):
    name = "facedb"
    verbose_name = "FaceDB"

    def ready(self) -> None:
        from facedb.models import lock, triggers

        connection_created.connect(lock.translate_refusals)
        # SQLite rebuilds a table to alter it, which drops its triggers and trips over those that name it.
        pre_migrate.connect(triggers.remove, sender=self)
        post_migrate.connect(triggers.install, sender=self)
