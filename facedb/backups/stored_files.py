"""Which stored files belong to an installation."""

import hashlib
import posixpath
from collections.abc import Iterator
from typing import Any

from django.core.files.storage import default_storage

from facedb.models import UploadFile
from facedb.store import files
from facedb.store.columns import named_files

STAGED = "staged/"


def named() -> set[str]:
    """The storage name of every file that a row names."""
    staged = {file.storage_name for file in UploadFile.objects.only("pk").iterator()}
    return staged | set(map(files.name_of, named_files()))


def walk(folder: str = "") -> Iterator[str]:
    try:
        folders, names = default_storage.listdir(folder)
    except FileNotFoundError:
        return
    yield from (posixpath.join(folder, name) for name in names)
    for name in folders:
        yield from walk(posixpath.join(folder, name))


def is_whole(name: str, file: Any) -> bool:
    """Whether a file that is stored under its SHA-256 still has it. Any other passes."""
    sha256 = posixpath.basename(name)
    return name != files.name_of(sha256) or hashlib.file_digest(file, "sha256").hexdigest() == sha256


def faults(missing: set[str], damaged: set[str]) -> list[str]:
    found = {"is missing": missing, "is damaged": damaged}
    return [f"The stored file {name} {what}." for what, names in found.items() for name in sorted(names)]
