"""What the commands that turn many scans into one table share: their options, their processes and their failures."""

import argparse
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from analytics.errors import NotEstimable
from landmarking.commands import command_parser, files_in, say, table_file
from landmarking.engines import builtin_identity
from landmarking.engines.base import MeshPrediction, Prediction
from landmarking.errors import NoFace, UnreadableFile
from landmarking.formats import IMAGE_SUFFIXES, MESH_SUFFIXES
from landmarking.isolation import THREAD_LIMITS

VERDICT_HEADER = ("verdict", "reasons", "model")
SCAN_HEADER = ("mm_per_unit", *VERDICT_HEADER)
MODEL_SUFFIXES = (".safetensors", ".task")
# A process takes about as long to load the model as to landmark this many scans.
SCANS_PER_PROCESS = 6

# One scan's rows, and what to tell the user about it.
Outcome = tuple[list[list[Any]], str]


def batch_parser(
    command: str, description: str, files: str = "an OBJ, PLY, STL or GLB mesh, or a folder of them"
) -> argparse.ArgumentParser:
    parser = command_parser(command, description)
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE", help=files)
    parser.add_argument("--out", required=True, type=_table_path, metavar="OUT.csv")
    parser.add_argument("--jobs", type=int, metavar="N", help="processes to use; by default up to one per core")
    return parser


def scan_files(options: argparse.Namespace, suffixes: tuple[str, ...] = MESH_SUFFIXES) -> list[str]:
    return [str(path) for path in files_in(options.files, suffixes)]


def scan_cells(found: MeshPrediction, mm_per_unit: float | None) -> list[Any]:
    """The values under `SCAN_HEADER`."""
    return [mm_per_unit, *verdict_cells(found, builtin_name("mesh"))]


def builtin_name(kind: str) -> str:
    return "{engine} {version}".format_map(builtin_identity(kind))


def verdict_cells(found: Prediction, model: str) -> list[str]:
    return ["doubtful" if found.doubtful else "good", " ".join(found.reasons), model]


def run_batch(
    options: argparse.Namespace,
    header: Sequence[str],
    work: Callable[[str], Outcome],
    suffixes: tuple[str, ...] = MESH_SUFFIXES,
) -> int:
    """Write each file's rows, report the files that fail, and return the exit status. `work` must be picklable."""
    files = scan_files(options, suffixes)
    n_cores, n_failed = os.cpu_count() or 1, 0
    n_processes = max(options.jobs or min(n_cores, len(files) // SCANS_PER_PROCESS), 1)
    pool = ProcessPoolExecutor(n_processes, get_context("spawn"), _limit_threads, (max(n_cores // n_processes, 1),))
    with table_file(options.out, header) as write, pool:
        outcomes = (pool.map if n_processes > 1 else map)(partial(_attempt, work), files)
        for file, (rows, message) in zip(files, outcomes, strict=True):
            write(rows)
            if message:
                say(f"{file}: {message}")
            n_failed += not rows
    return 1 if n_failed else 0


def _limit_threads(n_threads: int) -> None:
    """Otherwise each process takes a thread for every core, and they all wait for each other."""
    for name in THREAD_LIMITS:
        os.environ.setdefault(name, str(n_threads))  # for the libraries that are yet to load
    threadpool_limits(n_threads)


def _attempt(work: Callable[[str], Outcome], file: str) -> Outcome:
    try:
        return work(file)
    except (UnreadableFile, NoFace, NotEstimable) as error:
        return [], str(error)
    except Exception as error:  # a fault of ours must not cost the rest of the batch either
        return [], f"It failed unexpectedly ({type(error).__name__}: {error})."


def _table_path(given: str) -> Path:
    for suffixes, what in ((MESH_SUFFIXES, "a mesh"), (IMAGE_SUFFIXES, "an image"), (MODEL_SUFFIXES, "a model")):
        if Path(given).suffix.lower() in suffixes:
            raise argparse.ArgumentTypeError(f"this names the table to write, but {given} is {what}.")
    return Path(given)
