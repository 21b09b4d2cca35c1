"""Time `facedb demo` until it is ready, at a first and a second start. Linux only.

python tests/benchmarks/demo_start.py
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path


def cpu_seconds(root):
    """Of a process and all its descendants."""
    parents, ticks = {}, {}
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            fields = path.read_text().rpartition(")")[2].split()
            pid = int(path.parent.name)
            parents[pid], ticks[pid] = int(fields[1]), sum(map(int, fields[11:15]))
    family = [root]
    for pid in family:
        family += [child for child, parent in parents.items() if parent == pid]
    return sum(ticks[pid] for pid in family) / os.sysconf("SC_CLK_TCK")


def start(folder, name):
    began = time.perf_counter()
    command = [sys.executable, "-m", "facedb", "demo", "--port", "0"]
    environment = os.environ | {"FACEDB_DATA_DIR": folder}
    with subprocess.Popen(command, env=environment, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        for line in process.stdout:
            if line.endswith("…\n") or "is ready" in line:
                wall, cpu = time.perf_counter() - began, cpu_seconds(process.pid)
                print(f"{name:<7}{wall:6.1f} s wall {cpu:6.1f} s CPU   {line.strip()}")
            if "is ready" in line:
                process.terminate()


if __name__ == "__main__":
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f} before the start")
    with tempfile.TemporaryDirectory() as scratch:
        start(scratch, "first")
        start(scratch, "second")
