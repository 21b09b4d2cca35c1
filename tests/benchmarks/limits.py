"""What a refusal costs, what the helper process costs an upload, and what the largest workbook takes.

    python -m tests.benchmarks.limits [refusals] [workbook] [uploads]

Each file is read by a new process. Its CPU time includes starting the helpers, and its memory is the largest peak among
it and them. `uploads` needs FACEDB_REFERENCE_DATA.
"""

import io
import os
import resource
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

import numpy as np
from django.core.files.base import ContentFile

from facedb.intake import reading
from facedb.intake.staged import StagedFiles
from landmarking import isolation
from tests.fuzzing import oversized, samples

CASES = {"Nothing, for comparison": ("a.ply", "empty", bytes)} | oversized.SMALL | oversized.LARGE


def cpu_seconds():
    isolation.stop_helpers()  # a process is counted once it has ended
    return sum(os.times()[:4])


def measure(path):
    started = cpu_seconds()
    with Path(path).open("rb") as file:
        said = oversized.refusal(Path(path).name, file) if sys.argv[1] == "--refuse" else read_table(file)
    seconds = cpu_seconds() - started
    peak = max(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)) >> 10
    print(f"{seconds:5.2f} s {peak:5} MB  {said!a}")


def read_table(file):
    return len(oversized.read_files([oversized.File(file, "a.xlsx")]).table.subjects)


def in_new_process(option, name, make):
    with tempfile.TemporaryDirectory() as folder:
        # A process inherits its parent's peak, so the file is made in another.
        if not os.fork():
            Path(folder, name).write_bytes(make())
            os._exit(0)
        os.wait()
        command = [sys.executable, "-m", "tests.benchmarks.limits", option, Path(folder, name)]
        return subprocess.check_output(command, text=True).rstrip()


def refusals():
    for title, (name, cause, make) in CASES.items():
        line = in_new_process("--refuse", name, make)
        print(f"{title:46}{line[:16] if cause in line else line}", flush=True)


def full_workbook():
    def row(number, texts, values=()):
        cells = [f't="inlineStr"><is><t>{text}</t></is>' for text in texts] + [f"><v>{each}</v>" for each in values]
        inside = "".join(f'<c r="{column}{number}" {cell}</c>' for column, cell in zip("ABCDE", cells, strict=True))
        return f'<row r="{number}">{inside}</row>'

    points = np.random.default_rng(0).normal(0, 50, (15_420 * 68, 3)).round(3).tolist()
    rows = "".join(row(n + 2, (f"S{n // 68}", f"p{n % 68}"), point) for n, point in enumerate(points))
    sheet = f"<worksheet><sheetData>{row(1, ('subject', 'landmark', 'x', 'y', 'z'))}{rows}</sheetData></worksheet>"
    archive = zipfile.ZipFile(io.BytesIO(oversized.workbook()))
    return samples.packed(
        {name: archive.read(name) for name in archive.namelist()} | {"xl/worksheets/sheet1.xml": sheet}
    )


def workbook():
    print("A full sheet, 1,048,560 rows of 5 cells:", in_new_process("--read", "a.xlsx", full_workbook), "placements")


def uploads():
    def in_place(function, *args, **limits):
        for each in args:
            if isinstance(each, reading._Upload):
                each.take = each.take.function
        return function(*args)

    data = Path(os.environ["FACEDB_REFERENCE_DATA"])
    meshes = [path for path in sorted(data.glob("scans/*/*")) if path.suffix in (".obj", ".ply")]
    for kind, paths in {"mesh": meshes, "frontal_photo": sorted(data.glob("photos/canada/**/*.jpg"))[:20]}.items():
        for title, call in [("in place", in_place), ("in a helper", isolation.isolated)] * 2:
            reading.isolated, started, wall = call, cpu_seconds(), time.perf_counter()
            for path in paths * 3:
                reading.read_scan(path.name, StagedFiles.at_hand([ContentFile(path.read_bytes(), path.name)]), kind)
            print(
                f"{3 * len(paths)} x {kind}, {title}: {cpu_seconds() - started:.2f} CPU s,",
                f"{time.perf_counter() - wall:.2f} s",
            )


if __name__ == "__main__":
    if sys.argv[1:2] in (["--refuse"], ["--read"]):
        measure(sys.argv[2])
    else:
        for part in sys.argv[1:] or ("refusals", "workbook", "uploads"):
            {"refusals": refusals, "workbook": workbook, "uploads": uploads}[part]()
