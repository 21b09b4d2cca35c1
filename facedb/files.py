"""Stored files, addressed by their SHA-256. Only views that check access serve them."""

import hashlib
import os
import tempfile
from pathlib import Path
from typing import IO

from django.conf import settings
from django.core.files import File
from django.core.files.base import ContentFile
from django.core.files.storage import FileSystemStorage, default_storage
from django.db import connection, transaction

from facedb import loose_files


class AtomicFileStorage(FileSystemStorage):
    """A file appears whole or not at all: a worker killed while writing must not leave half a scan under its hash."""

    def get_available_name(self, name: str, max_length: int | None = None) -> str:
        return name

    def _save(self, name: str, content: File) -> str:
        path = Path(self.path(name))
        Path(self.location).mkdir(mode=0o700, exist_ok=True)
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self.location, prefix="writing-") as folder:
            draft = Path(folder, "draft")
            with draft.open("wb") as stream:
                stream.writelines(content.chunks())
                stream.flush()
                os.fsync(stream.fileno())
            draft.replace(path)
        return name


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


def put_file(file: IO[bytes]) -> tuple[str, int]:
    """As `put`, for what is too large to hold in memory. Returns its size too."""
    content, digest = File(file), hashlib.sha256()
    content.size, content.DEFAULT_CHUNK_SIZE = file.seek(0, os.SEEK_END), 2**20
    for chunk in content.chunks():
        digest.update(chunk)
    _store(sha256 := digest.hexdigest(), content)
    return sha256, content.size


def stream(sha256: str) -> IO[bytes]:
    return default_storage.open(name_of(sha256))


def read(sha256: str) -> bytes:
    with stream(sha256) as file:
        return file.read()


def delete(sha256: str) -> None:
    default_storage.delete(name_of(sha256))
