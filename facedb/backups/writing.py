"""Write a backup while people work."""

import io
import json
import tarfile
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import IO

from django.apps import apps
from django.conf import settings
from django.core.files.storage import default_storage
from django.db import connection
from django.db.migrations.recorder import MigrationRecorder
from django.utils import timezone

from facedb import __version__, audit, schema
from facedb.actions import erasure_log
from facedb.backups import envelope, rows, stored_files
from facedb.models import Study
from facedb.trail import chain

MANIFEST, FILES, ROWS = "manifest.json", "files/", "rows/"


@dataclass
class Manifest:
    """The last member of a backup. A field that is added needs a default, or earlier backups would not open."""

    release: str
    made_at: str
    migrations: list[list[str]]
    secret_key: str = field(repr=False)
    erasure_log: str  # where the installation kept it
    n_rows: dict[str, int]
    n_files: int
    let_go: list[str]  # files that were copied, and that no row named any more by the time of the snapshot
    faults: list[str]  # what was wrong with the installation's own files

    def __str__(self) -> str:
        n_rows, made_at = sum(self.n_rows.values()), self.made_at[:16].replace("T", " ")
        return f"{n_rows:,} rows and {self.n_files:,} files, as of {made_at} UTC, from FaceDB {self.release}"


class _Archive:
    def __init__(self, tar: tarfile.TarFile) -> None:
        self._tar = tar
        self.copied: set[str] = set()
        self.damaged: set[str] = set()

    def add(self, name: str, content: IO[bytes]) -> None:
        member = tarfile.TarInfo(name)
        member.size, member.mode = content.seek(0, io.SEEK_END), 0o600
        content.seek(0)
        self._tar.addfile(member, content)
        self._tar.members.clear()  # type: ignore[attr-defined]  # it would keep every header in memory

    def copy(self, names: Iterable[str]) -> set[str]:
        """Add the stored files that it does not have yet, the short-lived first. Return those that are not there."""
        missing = set()
        for name in sorted(set(names) - self.copied, key=lambda name: (not name.startswith(stored_files.STAGED), name)):
            try:
                file = default_storage.open(name)
            except FileNotFoundError:
                missing.add(name)
                continue
            with file:
                if not stored_files.is_whole(name, file):
                    self.damaged.add(name)
                self.add(FILES + name, file)
            self.copied.add(name)
        return missing


def back_up(path: Path, passphrase: str) -> Manifest:
    """The files go first, with no transaction open. Then one snapshot gives the rows, and the files that came since."""
    schema.require_current()
    with (
        envelope.sealing(path, passphrase) as stream,
        tarfile.TarFile(fileobj=stream, mode="w", copybufsize=envelope.BLOCK_BYTES) as tar,
    ):
        archive = _Archive(tar)
        # Read before the rows, so that these hold every link of the audit trail that they name.
        archive.copy(stored_files.walk(chain.FOLDER))
        anchors = set(archive.copied)
        missing = archive.copy(stored_files.named())
        while True:
            with rows.snapshot():
                named, made_at = stored_files.named(), timezone.now()
                # A file goes only after its row. One that is missed twice, with a new snapshot between, is lost.
                missed_before, missing = missing, archive.copy(named)
                if missing <= missed_before:
                    migrations = sorted(map(list, MigrationRecorder(connection).applied_migrations()))
                    n_rows = _add_rows(archive)
                    break
        let_go = sorted(archive.copied - named - anchors)
        manifest = Manifest(
            release=__version__,
            made_at=made_at.isoformat(),
            migrations=migrations,
            secret_key=settings.SECRET_KEY,
            erasure_log=str(erasure_log.path()),
            n_rows=n_rows,
            n_files=len(archive.copied) - len(let_go),
            let_go=let_go,
            faults=stored_files.faults(missing, archive.damaged & named),
        )
        archive.add(MANIFEST, io.BytesIO(json.dumps(asdict(manifest)).encode()))
    note_in_histories("study.backed_up")
    return manifest


def _add_rows(archive: _Archive) -> dict[str, int]:
    counts = {}
    for table, model in rows.kept_models(apps).items():
        counts[table] = 0
        for n_rows, batch in rows.dump(model):
            archive.add(f"{ROWS}{table}/{counts[table]}.jsonl.gz", io.BytesIO(batch))
            counts[table] += n_rows
    return counts


def note_in_histories(verb: str, reason: str = "") -> None:
    for study in Study.objects.all():
        audit.record(verb, study, by=None, study=study, reason=reason)
