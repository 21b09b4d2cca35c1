from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management import CommandError
from django.utils import timezone

from facedb.backups.writing import back_up
from facedb.management.backups import VARIABLE, BackupCommand


class Command(BackupCommand):
    help = f"Write the whole installation to one encrypted file, while people work. {VARIABLE} gives the passphrase."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path, help="a new file, or a folder in which to make one named by the time")

    def handle(self, *args: Any, file: Path, **options: Any) -> None:
        if file.is_dir():
            file /= f"facedb-{timezone.now():%Y%m%d-%H%M%S}.backup"
        elif not file.parent.is_dir():
            raise CommandError(f"There is no folder {file.parent}.")
        manifest = back_up(file, self.passphrase(twice=True))
        self.stdout.write(f"Wrote {file} ({file.stat().st_size / 1e6:,.1f} MB): {manifest}.")
        if manifest.faults:
            self.show("Stored files", manifest.faults)
            raise CommandError("The backup holds everything else. Keep the earlier ones, which may have these files.")
