"""`facedb landmark`: scans in, a table of landmarks out, with no database."""

import json
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from landmarking import landmark
from landmarking.batch import SCAN_HEADER, Outcome, batch_parser, run_batch, scan_cells, scan_files
from landmarking.formats.ply import ply_bytes
from landmarking.mask import load_mask
from landmarking.mesh import Mesh
from landmarking.protocols import Protocol, load_protocol

HEADER = ("file", "landmark", "x", "y", "z", "radius95", *SCAN_HEADER)


def main(argv: Sequence[str]) -> int:
    parser = batch_parser(
        "landmark", "Find the landmarks of 3D scans. Coordinates are in each file's own frame and unit."
    )
    parser.add_argument("--protocol", default="face20", help="face20 (the default), face37, or a protocol's JSON file")
    parser.add_argument("--masks", type=Path, metavar="DIR", help="also write each scan's fitted mask there, as PLY")
    options = parser.parse_args(argv)

    if options.masks:
        names = [Path(file).name for file in scan_files(options)]
        if len(set(names)) < len(names):
            parser.error("Two scans have the same file name, so their masks would overwrite each other.")
    try:
        protocol = _protocol(options.protocol)
        if options.masks:
            options.masks.mkdir(parents=True, exist_ok=True)
    except (OSError, ValueError) as error:
        parser.error(str(error))
    return run_batch(parser, options, HEADER, partial(_rows, protocol, options.masks))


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


def _rows(protocol: Protocol, masks: Path | None, file: str) -> Outcome:
    found = landmark(file, protocol)
    if masks:
        (masks / f"{Path(file).name}.mask.ply").write_bytes(ply_bytes(Mesh(found.dense, load_mask().triangles)))
    scan, reasons = scan_cells(found, found.mm_per_unit), " ".join(found.reasons)
    numbers = [[float(f"{value:.9g}") for value in point] for point in found.points]
    rows = [
        [file, name, *point, float(f"{radius:.3g}"), *scan]
        for name, point, radius in zip(found.names, numbers, found.radius95, strict=True)
    ]
    return rows, reasons and f"Check these landmarks. {reasons}"
