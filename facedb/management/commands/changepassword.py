"""Django's command, with an audit event."""

from typing import Any

from django.contrib.auth.management.commands import changepassword
from django.core.management import CommandError

from facedb import audit
from facedb.models import User


class Command(changepassword.Command):
    def handle(self, *args: Any, **options: Any) -> str:
        if not options["username"]:
            raise CommandError("Name the account: facedb changepassword USER")
        message = str(super().handle(*args, **options))
        audit.record("account.password_set", User.objects.get(username=options["username"]), by=None)
        return message
