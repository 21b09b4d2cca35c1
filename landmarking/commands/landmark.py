"""`facedb landmark`: scans or photographs in, a table of landmarks out, with no database."""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from landmarking import landmark
from landmarking.commands import run
from landmarking.commands.batch import (
    VERDICT_HEADER,
    Outcome,
    batch_parser,
    builtin_name,
    run_batch,
    scan_files,
    verdict_cells,
)
from landmarking.engines import builtin_file
from landmarking.engines.base import MeshPrediction, positions
from landmarking.engines.opening import learned_by, open_engine
from landmarking.formats import IMAGE_SUFFIXES, MESH_SUFFIXES
from landmarking.formats.ply import ply_bytes
from landmarking.formats.scans import suffixes_of
from landmarking.mask import load_mask
from landmarking.mesh import Mesh
from landmarking.protocols import Protocol, load_protocol, protocol_named

MESH_HEADER = ("file", "landmark", "x", "y", "z", "radius95", "mm_per_unit", *VERDICT_HEADER)
IMAGE_HEADER = ("file", "landmark", "x", "y", "radius95", "circle_radius", *VERDICT_HEADER)
SCORE_HEADER = ("file", "score", "radius95", *VERDICT_HEADER)
FACE_LANDMARKER = "face-landmarker"


@dataclass(frozen=True)
class _Task:
    protocol: Protocol
    model: Path | None
    masks: Path | None
    estimates: tuple[str, ...]


def main(argv: Sequence[str]) -> int:
    parser = batch_parser(
        "landmark",
        "Find the landmarks of 3D scans or of photographs. Coordinates are in each mesh's own frame and unit, or in "
        "pixels of the upright image.",
        "a mesh (OBJ, PLY, STL, GLB) or an image (JPEG, PNG, TIFF, DICOM), or a folder of them",
    )
    parser.add_argument(
        "--protocol",
        help="face20 (the default for meshes), face37, multipie68 (the default for photographs), profile, or a "
        "protocol's JSON file",
    )
    parser.add_argument(
        "--model",
        metavar="FILE",
        help="in place of the built-in model: a trained model's file (a symmetry scorer gives each scan's score), "
        "Google's face_landmarker.task, or "
        f"'{FACE_LANDMARKER}' to fetch that from Google",
    )
    parser.add_argument("--masks", type=Path, metavar="DIR", help="also write each scan's fitted mask there, as PLY")
    return run(parser, argv, _landmark, (ValueError,))


def _landmark(options: argparse.Namespace) -> int:
    task = _task(options)
    kind = task.protocol.scan_kinds[0]
    if task.protocol.is_rating:
        return run_batch(options, SCORE_HEADER, partial(_score, task))
    header = MESH_HEADER if kind == "mesh" else IMAGE_HEADER + ("estimate",) * bool(task.estimates)
    return run_batch(options, header, partial(_rows, task), suffixes_of(kind))


def _task(options: argparse.Namespace) -> _Task:
    model = options.model and Path(options.model)
    if options.model == FACE_LANDMARKER:
        from landmarking.engines.face_landmarker import download

        model = download()
    protocol = options.protocol and protocol_named(options.protocol)
    if model:
        kind, learned = learned_by(model)
        if learned.is_rating and (protocol or options.masks):
            raise ValueError("That model gives a symmetry score and no landmarks. Leave out --protocol and --masks.")
        protocol = protocol or learned
        if kind not in protocol.scan_kinds:
            raise ValueError(f"The model is for a {kind.replace('_', ' ')}, and protocol '{protocol.name}' is not.")
    else:
        found = {Path(file).suffix.lower() for file in scan_files(options, MESH_SUFFIXES + IMAGE_SUFFIXES)}
        # Images beside meshes are their textures.
        only_images = found & set(IMAGE_SUFFIXES) and not found & set(MESH_SUFFIXES)
        protocol = protocol or load_protocol("multipie68" if only_images else "face20")
        kind, learned = protocol.scan_kinds[0], protocol
        if builtin := builtin_file(kind):
            learned = learned_by(builtin)[1]
        elif kind != "mesh":
            raise ValueError(f"No built-in model has protocol '{protocol.name}'. Train one, and give it with --model.")
    if kind != "mesh":
        positions(learned.names, protocol)
    if options.masks:
        if kind != "mesh":
            raise ValueError("Only 3D scans have masks.")
        names = [Path(file).name for file in scan_files(options)]
        if len(set(names)) < len(names):
            raise ValueError("Two scans have the same file name, so their masks would overwrite each other.")
        options.masks.mkdir(parents=True, exist_ok=True)
    return _Task(protocol, model, options.masks, protocol.estimates(kind, "model"))


def _score(task: _Task, file: str) -> Outcome:
    assert task.model
    engine, model = open_engine(task.model)
    found = landmark(file, task.protocol, engine)
    row = [file, round(found.points.item(), 3), round(found.radius95.item(), 3), *verdict_cells(found, model)]
    return [row], " ".join(("Check this scan.", *found.reasons)) if found.reasons else ""


def _rows(task: _Task, file: str) -> Outcome:
    if task.model:
        engine, model = open_engine(task.model)
        found = landmark(file, task.protocol, engine)
    else:
        found = landmark(file, task.protocol)
        model = builtin_name(task.protocol.scan_kinds[0])
    sizes: list[float | None]
    if isinstance(found, MeshPrediction):
        if task.masks:
            mask = Mesh(found.dense, load_mask().triangles)
            (task.masks / f"{Path(file).name}.mask.ply").write_bytes(ply_bytes(mask))
        points, sizes = [[float(f"{x:.9g}") for x in point] for point in found.points], [found.mm_per_unit]
        sizes *= len(points)
    else:
        circles = np.full(len(found.names), np.nan) if found.circle_radii is None else found.circle_radii
        points, sizes = found.points.round(2).tolist(), circles.round(2).tolist()
    rows = [
        [file, name, *point, float(f"{radius:.3g}"), size, *verdict_cells(found, model)]
        + [int(name in task.estimates)] * bool(task.estimates)
        for name, point, radius, size in zip(found.names, points, found.radius95, sizes, strict=True)
    ]
    return rows, " ".join(("Check these landmarks.", *found.reasons)) if found.reasons else ""
