"""Read a file in a helper process, so that one which hangs or crashes its reader costs nothing but itself.

A helper serves one call at a time, and is kept for the next. It is no sandbox: it has its caller's rights.
multiprocessing does not fit: forking a web server's threads can deadlock, and its other ways run the main script again.
"""

import atexit
import errno
import io
import logging
import os
import pickle
import resource
import select
import signal
import socket
import subprocess
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import IO, Any, TypeVar

from landmarking.errors import UnreadableFile

log = logging.getLogger(__name__)
T = TypeVar("T")

MAX_SECONDS = 300
MAX_MEMORY_BYTES = 8 * 10**9
IDLE_SECONDS = 60  # after which a helper ends, and with it whatever its memory still holds of a face
THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "IGL_NUM_THREADS")
ENVIRONMENT = dict.fromkeys(THREAD_LIMITS, "1") | {"CUDA_VISIBLE_DEVICES": ""}


class ReaderStopped(UnreadableFile):
    """The reader crashed, or ran out of time or memory."""


@dataclass(frozen=True)
class Lent:
    """Among the arguments of `isolated`, a function that stays here. The helper calls it from afar."""

    function: Callable[..., Any]


def isolated(function: Callable[..., T], *args: Any, seconds: float = MAX_SECONDS, memory: int = MAX_MEMORY_BYTES) -> T:
    """Return `function(*args)`, or raise what it raises, or ReaderStopped. All of these must pickle."""
    for is_first_try in (True, False):
        # A helper may have been killed from outside, or have just ended for want of work. A file gets a second one.
        helper = _take() if is_first_try else _Helper()
        try:
            value, error = helper.call(function, args, seconds, memory)
        except _Gone:
            if (status := helper.stop()) == -signal.SIGALRM:
                raise ReaderStopped(f"Reading it took more than {seconds:g} seconds, which is the limit.") from None
            continue
        except BaseException:
            helper.stop()
            raise
        _idle.append(helper)
        if isinstance(error, MemoryError):
            raise ReaderStopped(f"Reading it needs more memory than is free, or than {memory / 10**9:.2g} GB.")
        if error:
            raise error
        return value
    if status >= 0:
        raise RuntimeError(f"A reader's process ended with status {status}.")
    log.warning("A reader's process was ended twice by signal %d.", -status)
    raise ReaderStopped("It crashed the reader. It may be damaged, or too large for this machine.")


def lent_file(file: IO[bytes]) -> Any:
    """Among the arguments of `isolated`, an open file of any size. The helper fetches what it reads of it."""

    def read_at(position: int, n_bytes: int) -> bytes:
        file.seek(position)
        return file.read(n_bytes)

    file.seek(0, os.SEEK_END)
    return _FarFile(Lent(read_at), file.tell())


class _FarFile(io.RawIOBase):
    def __init__(self, read_at: Any, size: int) -> None:
        self._read_at, self._size, self._position = read_at, size, 0

    def __reduce__(self) -> tuple[Any, ...]:
        return _buffered, (self._read_at, self._size)

    def readable(self) -> bool:
        return True

    seekable = readable

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if (position := offset + (0, self._position, self._size)[whence]) < 0:
            raise OSError(errno.EINVAL, "A position before the start of the file.")
        self._position = position
        return position

    def readall(self, most: int = sys.maxsize) -> bytes:
        n_bytes = min(most, self._size - self._position)
        data = self._read_at(self._position, n_bytes) if n_bytes > 0 else b""
        self._position += len(data)
        return data

    def readinto(self, buffer: Any) -> int:
        data = self.readall(len(buffer))
        buffer[: len(data)] = data
        return len(data)


def _buffered(read_at: Any, size: int) -> IO[bytes]:
    return io.BufferedReader(_FarFile(read_at, size), min(size + 1, 2**16))


class _Gone(Exception):
    """The other process ended."""


class _Line:
    """One end of the connection."""

    def __init__(self, end: socket.socket) -> None:
        self.end, self._in, self._out = end, end.makefile("rb"), end.makefile("wb")

    def send(self, message: object, pickler: type[pickle.Pickler] = pickle.Pickler) -> None:
        try:
            pickler(self._out, 5).dump(message)
            self._out.flush()
        except ConnectionError as error:
            raise _Gone from error

    def receive(self) -> Any:
        try:
            return pickle.load(self._in)
        except (EOFError, pickle.UnpicklingError, ConnectionError) as error:
            raise _Gone from error

    def close(self) -> None:
        for each in (self._in, self._out, self.end):
            with suppress(OSError):
                each.close()


class _Helper:
    def __init__(self) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            # Decoders print what they find odd in a file, which may be a patient's name.
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-c", f"import {__name__} as helper; helper.serve()"],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=os.environ | ENVIRONMENT | {"PYTHONPATH": os.pathsep.join(sys.path)},
            )
        self.line = _Line(ours)

    def call(self, *request: Any) -> tuple[Any, BaseException | None]:
        lent: list[Callable[..., Any]] = []

        class Lender(pickle.Pickler):
            def reducer_override(self, value: object) -> Any:
                if not isinstance(value, Lent):
                    return NotImplemented
                lent.append(value.function)
                return partial, (_call_back, len(lent) - 1)

        self.line.send(request, Lender)
        while True:
            match self.line.receive():
                case "call", number, args:
                    self.line.send(lent[number](*args))
                case _, value, error:
                    lent.clear()  # or it would hold the files until the next collection
                    return value, error

    def stop(self) -> int:
        self.line.close()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(1)
        self.process.kill()
        return self.process.wait()


_idle: list[_Helper] = []
os.register_at_fork(after_in_child=_idle.clear)


def _take() -> _Helper:
    with suppress(IndexError):
        while (helper := _idle.pop()).process.poll() is not None:
            helper.stop()
        return helper
    return _Helper()


@atexit.register
def stop_helpers() -> None:
    with suppress(IndexError):  # another thread may take the last
        while True:
            _idle.pop().stop()


@cache
def _caller() -> _Line:
    return _Line(socket.socket(fileno=sys.stdin.fileno()))


def _call_back(number: int, *args: Any) -> Any:
    _caller().send(("call", number, args))
    return _caller().receive()


def serve() -> None:
    """The helper's life. Its own alarm ends it, which works inside native code too, and after its caller has died."""
    for number in (signal.SIGALRM, signal.SIGINT):
        signal.signal(number, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(_Gone):
        while select.select([_caller().end], [], [], IDLE_SECONDS)[0]:
            _caller().send(("done", *_outcome(*_caller().receive())))
    stop_helpers()
    os._exit(0)  # unloading the libraries would keep the caller waiting


def _outcome(function: Callable[..., Any], args: Any, seconds: float, memory: int) -> tuple[Any, Exception | None]:
    limits = resource.getrlimit(resource.RLIMIT_DATA)
    with suppress(OSError, ValueError):  # only Linux tells what is in use, and holds a process to a limit
        in_use = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_DATA, (in_use + memory, limits[1]))
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        return function(*args), None
    except Exception as error:
        # A helper touches no disk. Its OSError is a decoder's, which the caller must not take for an outage.
        sent = RuntimeError(repr(error)) if isinstance(error, OSError) else error
        sent.add_note("".join(traceback.format_tb(error.__traceback__)))
        return None, sent.with_traceback(None)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        resource.setrlimit(resource.RLIMIT_DATA, limits)
