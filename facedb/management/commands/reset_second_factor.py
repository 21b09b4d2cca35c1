from argparse import ArgumentParser
from typing import Any

from django.core.management import CommandError

from facedb.actions import second_factor
from facedb.management.base import PlainCommand
from facedb.models import User


class Command(PlainCommand):
    help = "Turn off an account's two-factor sign-in, when both the phone and the recovery codes are lost."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("username")

    def handle(self, *args: Any, username: str, **options: Any) -> None:
        try:
            second_factor.turn_off(User.objects.get(username__iexact=username), by=None)
        except User.DoesNotExist as error:
            raise CommandError(f"There is no account named {username}.") from error
        self.stdout.write(f"{username} can now sign in without a code, and set up a new phone.")
