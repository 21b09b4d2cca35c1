"""Django's command, with an audit event. As any reset does, it revokes the tokens and disconnects the provider."""

from typing import Any

from django.contrib.auth.management.commands import changepassword
from django.core.management import CommandError

from facedb import audit
from facedb.actions.accounts import revoke_tokens, set_identity
from facedb.models import User


class Command(changepassword.Command):
    def handle(self, *args: Any, **options: Any) -> str:
        if not options["username"]:
            raise CommandError("Name the account: facedb changepassword USER")
        message = str(super().handle(*args, **options))
        user = User.objects.get(username=options["username"])
        if user.oidc_identity:
            set_identity(user, None)
        revoke_tokens(user, by=None)
        audit.record("account.password_set", user, by=None)
        return message
