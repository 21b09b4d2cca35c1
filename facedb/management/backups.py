"""What `backup`, `restore` and `verify` share."""

import os
import sys
from getpass import getpass
from typing import Any

from django.core.management import CommandError
from django.db import OperationalError

from facedb.errors import Refused
from facedb.management.base import PlainCommand

VARIABLE = "FACEDB_BACKUP_PASSPHRASE"
MAX_SHOWN = 50


class BackupCommand(PlainCommand):
    def execute(self, *args: Any, **options: Any) -> str | None:
        try:
            return super().execute(*args, **options)
        except (OSError, OperationalError) as error:
            raise CommandError(str(error)) from error

    def passphrase(self, *, twice: bool = False) -> str:
        """Never an option, which other users of the machine could read."""
        if given := os.environ.get(VARIABLE):
            return given
        if not sys.stdin.isatty():
            raise Refused(f"A backup is encrypted. Set {VARIABLE} to its passphrase, or run this in a terminal.")
        typed = getpass("The backup's passphrase: ")
        if twice and getpass("And again: ") != typed:
            raise Refused("The two passphrases differ.")
        return typed

    def show(self, checked: str, faults: list[str]) -> int:
        self.stdout.write(f"{checked}: {'FAULTY' if faults else 'sound'}")
        for fault in faults[:MAX_SHOWN]:
            self.stdout.write(f"  {fault}")
        if len(faults) > MAX_SHOWN:
            self.stdout.write(f"  And {len(faults) - MAX_SHOWN:,} more.")
        return len(faults)

    def verify_installation(self) -> None:
        from facedb.backups.verifying import verify  # it loads pandas, which the others need not wait for

        if sum(self.show(*finding) for finding in verify()):
            raise CommandError("The installation has faults.")
