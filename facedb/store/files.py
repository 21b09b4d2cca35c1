"""Stored files, addressed by their SHA-256. Only views that check access serve them."""

import errno
import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from django.conf import settings
from django.core.files import File
from django.core.files.base import ContentFile
from django.core.files.storage import FileSystemStorage, default_storage
from django.db import connection, transaction

from facedb.store import loose_files

# Files never take the last of a disk, so that the database beside them can still save drafts and say what went wrong.
RESERVE_BYTES = 64 * 2**20
TINY_BYTES = 4096  # such as the marks that an erasure writes on its way to making room
DEAD_DRAFT_SECONDS = 600


class AtomicFileStorage(FileSystemStorage):
    """A file appears whole or not at all: a worker killed while writing must not leave half a scan under its hash."""

    def get_available_name(self, name: str, max_length: int | None = None) -> str:
        return name

    def _save(self, name: str, content: File) -> str:
        path = Path(self.path(name))
        Path(self.location).mkdir(mode=0o700, exist_ok=True)
        path.parent.mkdir(parents=True, exist_ok=True)
        if content.size > max(TINY_BYTES, shutil.disk_usage(self.location).free - RESERVE_BYTES):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        with (
            tempfile.TemporaryDirectory(dir=self.location, prefix="writing-") as folder,
            whole_or_not_at_all(path, Path(folder, "draft")) as stream,
        ):
            stream.writelines(content.chunks())
        return name


@contextmanager
def whole_or_not_at_all(path: Path, draft: Path) -> Iterator[IO[bytes]]:
    """Yield the draft to write to, which takes the path's place once it is whole and on the disk."""
    try:
        with draft.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
        sync_folder(path.parent)
    finally:
        draft.unlink(missing_ok=True)


def sync_folder(folder: Path) -> None:
    """Without this a power cut could lose a new file's name, and keep the row that relies on it."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def clear_drafts() -> None:
    """Delete what killed writers left half written."""
    for folder in Path(settings.MEDIA_ROOT).glob("writing-*"):
        with suppress(FileNotFoundError):
            if time.time() - max(path.stat().st_mtime for path in (folder, *folder.iterdir())) > DEAD_DRAFT_SECONDS:
                shutil.rmtree(folder)


def name_of(sha256: str) -> str:
    return f"{sha256[:2]}/{sha256}"


def put(data: bytes) -> str:
    """Store the bytes, once however often they come, and return their SHA-256.

    Call it in the transaction that writes the row which names them, or else `hold` them in that transaction.
    """
    sha256 = hashlib.sha256(data).hexdigest()
    _store(sha256, ContentFile(data))
    return sha256


def hold(sha256: str) -> bool:
    """Keep a file from being deleted until the transaction ends. Return whether it is there."""
    loose_files.lock(name_of(sha256))
    return default_storage.exists(name_of(sha256))


def _store(sha256: str, content: File) -> None:
    if not hold(sha256):
        mark = loose_files.mark(name_of(sha256))
        default_storage.save(name_of(sha256), content)
        if connection.in_atomic_block:
            transaction.on_commit(lambda: default_storage.delete(mark), robust=True)


def draft() -> IO[bytes]:
    """A file to write and then `put_file`. It has no name, so a worker that is killed leaves nothing behind."""
    # The system's own folder for such files may be in memory.
    Path(settings.MEDIA_ROOT).mkdir(mode=0o700, parents=True, exist_ok=True)
    return tempfile.TemporaryFile(dir=settings.MEDIA_ROOT)


def put_file(file: Any) -> tuple[str, int]:
    """As `put`, for what is too large to hold in memory. Returns its size too."""
    file.seek(0)
    sha256, content = hashlib.file_digest(file, "sha256").hexdigest(), File(file)
    content.size, content.DEFAULT_CHUNK_SIZE = file.seek(0, os.SEEK_END), 2**20
    _store(sha256, content)
    return sha256, content.size


def stream(sha256: str) -> IO[bytes]:
    return default_storage.open(name_of(sha256))


def read(sha256: str) -> bytes:
    with stream(sha256) as file:
        return file.read()
