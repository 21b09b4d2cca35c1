"""The files of an upload, with its zips opened in place. Nothing is unpacked to disk."""

import posixpath
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack
from functools import partial
from typing import IO, TYPE_CHECKING

from django.core.files import File
from django.core.files.storage import default_storage

from facedb import limits
from facedb.intake.paths import clean_path, is_clutter
from landmarking.errors import UnreadableFile
from landmarking.formats.archives import open_zip, unzip

if TYPE_CHECKING:  # a reader's helper uses this module, and has no database
    from facedb.models import Upload


class StagedFiles(Mapping[str, bytes]):
    """Files by path, read when asked for. A zip stands for a folder of its name. `faults` has those that won't open."""

    def __init__(self) -> None:
        self._readers: dict[str, tuple[int, Callable[[], bytes]]] = {}
        self.faults: dict[str, str] = {}

    @classmethod
    def of(cls, upload: "Upload", stack: ExitStack) -> "StagedFiles":
        files = cls()
        for file in upload.files.order_by("name"):
            if file.name.lower().endswith(".zip"):
                files._add_zip(file.name, stack.enter_context(default_storage.open(file.storage_name)))
            else:
                files._add(file.name, default_storage.size(file.storage_name), partial(_read, file.storage_name))
        return files

    @classmethod
    def at_hand(cls, sent: Iterable[File]) -> "StagedFiles":
        """The same for files that were never staged."""
        files = cls()
        for file in sent:
            file.seek(0)
            if (name := clean_path(file.name or "")).lower().endswith(".zip"):
                files._add_zip(name, file)
            else:
                files._add(name, file.size, file.read)
        return files

    def _add_zip(self, name: str, file: IO[bytes]) -> None:
        try:
            archive = open_zip(file)
        except UnreadableFile as error:
            self.faults[name] = str(error)
            return
        members = [member for member in archive.infolist() if not member.filename.endswith("/")]
        if len(members) + len(self) > limits.MAX_FILES:
            self.faults[name] = f"An upload may hold {limits.MAX_FILES:,} files. Split it."
        elif sum(member.file_size for member in members) > limits.MAX_UNPACKED_BYTES:
            self.faults[name] = f"It unpacks to more than {limits.MAX_UNPACKED_BYTES // 1024**3} GB. Split it."
        else:
            folder, paths = name[:-4], [clean_path(member.filename) for member in members]
            # A zip made of one folder takes that folder's name, which must not appear twice in its paths.
            own = f"{posixpath.basename(folder)}/"
            is_wrapped = all(path.startswith(own) or is_clutter(path) for path in paths)
            for member, path in zip(members, paths, strict=True):
                inside = path.removeprefix(own) if is_wrapped else path
                self._add(f"{folder}/{inside}", member.file_size, partial(unzip, archive, member))

    def _add(self, name: str, n_bytes: int, read: Callable[[], bytes]) -> None:
        if is_clutter(name):
            return
        if len(name) > 500:
            self.faults[name[:500]] = "Its path is longer than 500 characters."
        elif name in self._readers:
            self.faults[f"{name} (again)"] = "Another file in this upload has the same path."
        else:
            self._readers[name] = n_bytes, read

    def size(self, name: str) -> int:
        """Whoever reads a file checks this first."""
        return self._readers[name][0]

    def __getitem__(self, name: str) -> bytes:
        return self._readers[name][1]()

    def __contains__(self, name: object) -> bool:
        return name in self._readers

    def __iter__(self) -> Iterator[str]:
        return iter(self._readers)

    def __len__(self) -> int:
        return len(self._readers)


def _read(storage_name: str) -> bytes:
    with default_storage.open(storage_name) as file:
        return file.read()
