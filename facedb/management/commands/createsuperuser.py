"""Django's command, with an audit event."""

from typing import Any

from django.contrib.auth.management.commands import createsuperuser

from facedb import audit
from facedb.models import User


class Command(createsuperuser.Command):
    def handle(self, *args: Any, **options: Any) -> None:
        earlier = list(User.objects.filter(is_superuser=True).values_list("pk", flat=True))
        super().handle(*args, **options)
        audit.record_many("account.created", User.objects.filter(is_superuser=True).exclude(pk__in=earlier), by=None)
