"""The `facedb` command as a process of its own."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

PATIENCE_SECONDS = 180


@contextmanager
def server(command, folder, *options):
    """Start `serve` or `demo` on an installation of its own, and yield what it printed. Ctrl-C must stop it all."""
    environment = {name: value for name, value in os.environ.items() if name != "DATABASE_URL"}
    process = subprocess.Popen(
        [sys.executable, "-m", "facedb", command, "--port", "0", *options],
        env=environment | {"FACEDB_DATA_DIR": str(folder / "data")},
        cwd=folder,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    try:
        printed = ""
        while "is ready at" not in printed:
            line = process.stdout.readline()
            assert line, f"It ended before it was ready:\n{printed}"
            printed += line
        yield printed
    finally:
        process.send_signal(signal.SIGINT)
        # The workers share its output, so this ends only when they are gone too.
        rest = process.communicate(timeout=30)[0]
    assert (process.returncode, rest) == (0, "Stopped.\n")


def eventually(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)
