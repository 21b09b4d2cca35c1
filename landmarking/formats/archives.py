"""Opening zips, which workbooks and Cliniface's files are too, without trusting what they announce."""

import errno
import io
import zipfile
import zlib
from typing import IO, Any

from landmarking.errors import UnreadableFile

MAX_INDEX_BYTES = 16_000_000  # some 100,000 files
# Scans and tables shrink to a thirtieth at best. A member of this size that shrinks far more is made to fill memory.
LARGE_BYTES, MAX_RATIO = 50_000_000, 200
FAULTS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OverflowError)


class _Metered(io.BufferedIOBase):
    """zipfile reads an archive's whole index at once, and makes an object of every entry."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file, self.is_opening = file, True

    def read(self, size: int | None = -1) -> bytes:
        if self.is_opening and size and size > MAX_INDEX_BYTES:
            raise UnreadableFile("It is a zip of too many files. Split it.")
        return self.file.read(-1 if size is None else size)

    def seek(self, *args: Any) -> int:
        try:
            self.file.seek(*args)
        except OSError as error:
            if error.errno != errno.EINVAL:  # the store's fault, and not the zip's
                raise
            raise zipfile.BadZipFile from error
        return self.file.tell()

    def tell(self) -> int:
        return self.file.tell()

    def seekable(self) -> bool:
        return True


def open_zip(file: IO[bytes]) -> zipfile.ZipFile:
    metered: Any = _Metered(file)
    try:
        # macOS writes names in UTF-8 without saying so. Windows writes them in the format's own code page.
        try:
            archive = zipfile.ZipFile(metered, metadata_encoding="utf-8")
        except UnicodeDecodeError:
            archive = zipfile.ZipFile(metered)
    except UnreadableFile:
        raise
    except FAULTS as error:
        raise UnreadableFile("It is not a zip that can be opened. It may be cut short.") from error
    metered.is_opening = False
    return archive


def check_member(member: zipfile.ZipInfo) -> None:
    # zipfile unpacks the other methods without a bound, whatever is asked of it.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise UnreadableFile("It is packed by an unusual method. Zip it again with the usual one, Deflate.")
    if member.file_size > max(LARGE_BYTES, MAX_RATIO * member.compress_size):
        raise UnreadableFile(f"It unpacks to more than {MAX_RATIO} times its size, which is the limit.")


def unzip(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    check_member(member)
    try:
        with archive.open(member) as file:
            return file.read(member.file_size + 1)  # a size that the zip lies about must not fill the memory
    except FAULTS as error:
        raise UnreadableFile("It cannot be unpacked: the zip is damaged, or has a password.") from error
