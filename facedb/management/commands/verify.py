from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management import CommandError

from facedb.backups.restoring import inspect
from facedb.management.backups import BackupCommand


class Command(BackupCommand):
    help = "Check the installation's database, files, datasets and audit trail, or every byte of a backup."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path, nargs="?", help="a backup; without one, the installation is checked")

    def handle(self, *args: Any, file: Path | None, **options: Any) -> None:
        if file is None:
            self.verify_installation()
            return
        manifest = inspect(file, self.passphrase())
        if self.show(f"Backup of {manifest}", manifest.faults):
            raise CommandError("The backup is as it was written, but the installation had these faults already.")
