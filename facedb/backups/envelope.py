"""A backup's outer layer: a short header in clear, then one stream that is encrypted under a passphrase."""

import hashlib
import hmac
import io
import os
import struct
import unicodedata
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from cryptography.cobblestone import Cobblestone256Decryptor, Cobblestone256Encryptor
from cryptography.exceptions import InvalidTag

from facedb.errors import Refused
from facedb.store import files

MAGIC, FORMAT = b"FaceDB backup\n", 1
# Magic, format, log2 of scrypt's cost, salt, proof of the passphrase, and the file's length. A CRC-32 follows.
HEADER = struct.Struct(">14sHB16s16sQ")
N_HEADER_BYTES = HEADER.size + 4
COST, MAX_COST = 17, 20
MIN_PASSPHRASE = 12
BLOCK_BYTES = 2**20


def _key_and_proof(passphrase: str, salt: bytes, cost: int) -> tuple[bytes, bytes]:
    typed = unicodedata.normalize("NFC", passphrase).encode(errors="surrogateescape")
    derived = hashlib.scrypt(typed, salt=salt, n=2**cost, r=8, p=1, maxmem=2**31 - 1, dklen=48)
    return derived[:32], derived[32:]


class _Encrypting(io.RawIOBase):
    def __init__(self, file: IO[bytes], key: bytes) -> None:
        self.file, self.cipher, self._n_bytes = file, Cobblestone256Encryptor(key, MAGIC), 0

    def write(self, data: Any) -> int:
        self.file.write(self.cipher.update(data))
        self._n_bytes += len(data)
        return len(data)

    def tell(self) -> int:
        return self._n_bytes


class _Decrypting(io.RawIOBase):
    """It gives out no byte before that has been authenticated."""

    def __init__(self, file: IO[bytes], key: bytes) -> None:
        self._blocks, self._block = self._decrypt(file, key), io.BytesIO()

    def _decrypt(self, file: IO[bytes], key: bytes) -> Iterator[bytes]:
        cipher = Cobblestone256Decryptor(key, MAGIC)
        try:
            while block := file.read(BLOCK_BYTES):
                yield cipher.update(block)
            yield cipher.finalize()
        except InvalidTag as error:
            raise Refused(f"The backup is damaged, in the megabyte before byte {file.tell():,}.") from error

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not (n_bytes := self._block.readinto(buffer)) and (block := next(self._blocks, None)) is not None:
            self._block = io.BytesIO(block)
        return n_bytes


@contextmanager
def sealing(path: Path, passphrase: str) -> Iterator[Any]:
    """Yield a stream to write to. The file gets its name only once it is whole and on the disk."""
    if len(passphrase) < MIN_PASSPHRASE:
        raise Refused(f"The passphrase needs {MIN_PASSPHRASE} characters or more. It is all that protects the faces.")
    if path.exists():
        raise Refused(f"{path} exists already. A backup never replaces a file.")
    key, proof = _key_and_proof(passphrase, salt := os.urandom(16), COST)
    with files.whole_or_not_at_all(path, path.with_name(f"{path.name}.{salt[:4].hex()}.partial")) as file:
        file.write(bytes(N_HEADER_BYTES))
        yield (stream := _Encrypting(file, key))
        file.write(stream.cipher.finalize())
        header = HEADER.pack(MAGIC, FORMAT, COST, salt, proof, file.tell())
        file.seek(0)
        file.write(header + zlib.crc32(header).to_bytes(4))


@contextmanager
def opening(path: Path, passphrase: str) -> Iterator[IO[bytes]]:
    """Yield the stream. Raises Refused with the cause, at once where the header tells, or else on reaching it."""
    with path.open("rb") as file:
        header, n_bytes = file.read(N_HEADER_BYTES), os.fstat(file.fileno()).st_size
        if not header or not MAGIC.startswith(header[: len(MAGIC)]):
            raise Refused(f"{path.name} is not a FaceDB backup, or one that was never finished.")
        if len(header) < N_HEADER_BYTES:
            raise Refused(f"The backup was cut short, after {n_bytes} bytes.")
        _, version, cost, salt, proof, n_written = HEADER.unpack_from(header)
        if zlib.crc32(header[:-4]).to_bytes(4) != header[-4:]:
            raise Refused("The backup's header is damaged.")
        if version != FORMAT or not 0 < cost <= MAX_COST:
            raise Refused(f"The backup has format {version}, from a later release of FaceDB. Install that one.")
        if n_bytes != n_written:
            what = "was cut short" if n_bytes < n_written else "has grown"
            raise Refused(f"The backup {what}: it has {n_bytes:,} bytes, and was written with {n_written:,}.")
        key, given = _key_and_proof(passphrase, salt, cost)
        if not hmac.compare_digest(given, proof):
            raise Refused("That is not this backup's passphrase.")
        yield (stream := io.BufferedReader(_Decrypting(file, key), BLOCK_BYTES))
        stream.read()  # only the end proves that nothing was left off
