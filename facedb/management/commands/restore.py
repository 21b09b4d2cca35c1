from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.conf import settings

from facedb.backups.restoring import restore
from facedb.management.backups import VARIABLE, BackupCommand


class Command(BackupCommand):
    help = f"Restore a backup into an empty installation, and verify it. {VARIABLE} gives the passphrase."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path, help="the backup")
        parser.add_argument(
            "--erasures",
            type=Path,
            action="append",
            default=[],
            metavar="LOG",
            help="a log of erasures to apply again, besides any in the data folder, the old one, or beside the backup",
        )

    def handle(self, *args: Any, file: Path, erasures: list[Path], **options: Any) -> None:
        done = restore(file, self.passphrase(), erasures)
        self.stdout.write(f"Restored {done.manifest}. Data: {settings.DATA_DIR}")
        if done.erasure_logs:
            self.stdout.write(f"By {', '.join(map(str, done.erasure_logs))}: {done.applied}")
        else:
            self.stdout.write(
                "No log of erasures was found. If anyone withdrew, was erased or lost access after this backup was "
                "made, run `facedb apply-erasures LOG` before you start the server."
            )
        self.verify_installation()
