"""`facedb asymmetry`: scans in, every measure of each face's asymmetry out, with no database."""

import argparse
from collections.abc import Sequence
from functools import partial

from landmarking import landmark
from landmarking.asymmetry.face import DEFAULT_METHOD, METHODS, FaceAsymmetry
from landmarking.asymmetry.regions import DEFAULT_STABLE, STABLE_REGIONS
from landmarking.asymmetry.report import LONG_HEADER, asymmetry_result, long_rows
from landmarking.commands import positive, run
from landmarking.commands.batch import SCAN_HEADER, Outcome, batch_parser, run_batch, scan_cells

HEADER = ("file", *LONG_HEADER, *SCAN_HEADER)


def main(argv: Sequence[str]) -> int:
    parser = batch_parser("asymmetry", "Measure the asymmetry of 3D scans by every method, one number to a row.")
    parser.add_argument(
        "--method",
        choices=METHODS,
        default=DEFAULT_METHOD,
        metavar="NAME",
        help=f"whose plane the asymmetry index and rate use: {', '.join(METHODS)}; by default the first",
    )
    parser.add_argument(
        "--stable",
        choices=STABLE_REGIONS,
        default=DEFAULT_STABLE,
        help=f"the part of the face that the regional methods rest on; by default {DEFAULT_STABLE}",
    )
    parser.add_argument(
        "--mm-per-unit",
        type=positive,
        metavar="MM",
        help="the scans' scale; by default told from the size of each face",
    )
    return run(parser, argv, lambda options: run_batch(options, HEADER, partial(_rows, options)))


def _rows(options: argparse.Namespace, file: str) -> Outcome:
    found = landmark(file)
    mm_per_unit = options.mm_per_unit or found.mm_per_unit
    face = FaceAsymmetry(found.dense, found.dense_seen, mm_per_unit, method=options.method, stable=options.stable)
    result, scan = asymmetry_result(face), scan_cells(found, mm_per_unit)
    notes = ["Check this scan.", *found.reasons] if found.reasons else []
    if not mm_per_unit:
        notes.append("Its unit cannot be told, so millimetres are withheld. Give it with --mm-per-unit.")
    elif found.mm_per_unit and not 0.2 < mm_per_unit / found.mm_per_unit < 5:
        notes.append(f"Its scale is given as {mm_per_unit:g} mm a unit, but the face suggests {found.mm_per_unit:g}.")
    notes += [f"{METHODS[name]}: {each.not_estimable}" for name, each in face.alignments.items() if each.not_estimable]
    return [[file, *row, *scan] for row in long_rows(result)], " ".join(notes)
