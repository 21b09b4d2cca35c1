"""`facedb landmark`: scans in, a table of landmarks out, with no database."""

import argparse
import json
import os
import sys
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from landmarking import landmark
from landmarking.engines import BUILTIN_VERSION, builtin_engine
from landmarking.errors import NoFace, UnreadableFile
from landmarking.formats import MESH_SUFFIXES
from landmarking.formats.ply import ply_bytes
from landmarking.formats.tables import csv_lines
from landmarking.mask import load_mask
from landmarking.mesh import Mesh
from landmarking.protocols import Protocol, load_protocol

HEADER = ("file", "landmark", "x", "y", "z", "radius95", "mm_per_unit", "verdict", "reasons", "model")
# A process takes about as long to load the model as to landmark this many scans.
SCANS_PER_PROCESS = 6


def main(argv: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="facedb landmark",
        description="Find the landmarks of 3D scans. Coordinates are in each file's own frame and unit.",
    )
    parser.add_argument("files", nargs="+", metavar="FILE", help="an OBJ, PLY, STL or GLB mesh, or a folder of them")
    parser.add_argument("--out", required=True, type=Path, metavar="OUT.csv")
    parser.add_argument("--protocol", default="face20", help="face20 (the default), face37, or a protocol's JSON file")
    parser.add_argument("--masks", type=Path, metavar="DIR", help="also write each scan's fitted mask there, as PLY")
    parser.add_argument("--jobs", type=int, metavar="N", help="processes to use; by default up to one per core")
    options = parser.parse_args(argv)

    files = list(dict.fromkeys(file for given in options.files for file in _expand(given)))
    if options.out.suffix.lower() in MESH_SUFFIXES:
        parser.error(f"--out names the table to write, but {options.out} is a mesh.")
    masks = [options.masks and options.masks / f"{Path(file).name}.mask.ply" for file in files]
    if options.masks and len(set(masks)) < len(masks):
        parser.error("Two scans have the same file name, so their masks would overwrite each other.")
    try:
        work = partial(_rows, _protocol(options.protocol))
        if options.masks:
            options.masks.mkdir(parents=True, exist_ok=True)
        out = options.out.open("w", encoding="utf-8", errors="surrogateescape", newline="")
    except (OSError, ValueError) as error:
        parser.error(str(error))

    n_processes = options.jobs or min(os.cpu_count() or 1, len(files) // SCANS_PER_PROCESS)
    n_failed = 0
    with out, ProcessPoolExecutor(max(n_processes, 1), get_context("spawn")) as pool:
        out.writelines(csv_lines(HEADER, []))
        for file, (rows, message) in zip(
            files, (pool.map if n_processes > 1 else map)(work, files, masks), strict=True
        ):
            if rows:
                out.writelines(csv_lines(rows[0], rows[1:]))
            if message:
                print(f"{file}: {message}", file=sys.stderr)
            n_failed += not rows
    return 1 if n_failed else 0


def _expand(given: str) -> list[str]:
    """A folder stands for the meshes in and below it. An empty one stays, to be reported."""
    inside = sorted(path for path in Path(given).rglob("[!.]*") if path.suffix.lower() in MESH_SUFFIXES)
    return [str(path) for path in inside] or [given]


def _protocol(name: str) -> Protocol:

    if not name.lower().endswith(".json"):
        protocol = load_protocol(name)
    else:
        try:
            protocol = Protocol.from_dict(json.loads(Path(name).read_bytes()))
            protocol.check()
        except (KeyError, TypeError, ValueError) as error:
            raise ValueError(f"{name} is not a protocol: {error}") from error
    if "mesh" not in protocol.scan_kinds:
        raise ValueError(f"Protocol '{protocol.name}' is not for 3D scans.")
    return protocol


def _rows(protocol: Protocol, file: str, mask_file: Path | None) -> tuple[list[list[Any]], str]:
    """Return one scan's rows, or none if it failed, and what to tell the user."""

    try:
        found = landmark(file, protocol)
    except (UnreadableFile, NoFace) as error:
        return [], str(error)
    if mask_file:
        mask_file.write_bytes(ply_bytes(Mesh(found.dense, load_mask().triangles)))
    reasons = " ".join(found.reasons)
    scan = [
        found.mm_per_unit,
        "doubtful" if found.doubtful else "good",
        reasons,
        f"{builtin_engine().name} {BUILTIN_VERSION}",
    ]
    numbers = [[float(f"{value:.9g}") for value in point] for point in found.points]
    rows = [
        [file, name, *point, float(f"{radius:.3g}"), *scan]
        for name, point, radius in zip(found.names, numbers, found.radius95, strict=True)
    ]
    return rows, reasons and f"Check these landmarks. {reasons}"
