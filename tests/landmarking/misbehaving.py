"""Readers that go wrong, for a helper to run."""

import ctypes
import os
import re
import signal
from pathlib import Path

from landmarking.formats.image import preview_image


def crash(*_):
    ctypes.string_at(0)


def hang(*_):
    re.match(r"(a+)+b", "a" * 100)


def killed_once(mark):
    if not Path(mark).exists():
        Path(mark).touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return "read"


def part_of(file, start, n_bytes):
    file.seek(start)
    return file.read(n_bytes), file.read()


def fragile_preview(data):
    return {b"crash": crash, b"hang": hang}.get(data, preview_image)(data)
