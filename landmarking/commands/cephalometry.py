"""`facedb cephalometry`: a table of lateral landmarks in, the analyses out, with no database."""

import argparse
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

import numpy as np

from analytics.cephalometry.skeleton import CLASS_I_ANB, ESTIMATE_NOTE
from analytics.cohort import in_words, plural
from analytics.errors import BadParameter
from landmarking.cephalometry.tables import cephalometry
from landmarking.cephalometry.tracings import Tracings
from landmarking.commands import command_parser, positive, run, say

EPILOG = """\
The table has subject (or file), landmark, x and y, and may have rater, repeat, visit, sex and age. Landmarks are named
as in the protocol ceph31. Lengths need columns x_mm and y_mm, a column mm_per_px, or --mm-per-unit.
"""


def main(argv: Sequence[str]) -> int:
    return run(_parser(), argv, _analyse)


def _analyse(options: argparse.Namespace) -> int:
    if options.out and options.out.resolve() in {path.resolve() for path in (options.table, options.norms) if path}:
        raise BadParameter("--out names a file that is to be read.")
    settings = {name: getattr(options, name) for name in ("mm_per_unit", "norms", "photographs", "class_limits")}
    identifiers, tracings = cephalometry(options.table, **settings)
    pieces = tracings.csv(list(identifiers), zip(*identifiers.values(), strict=True))
    with options.out.open("wb") if options.out else nullcontext(sys.stdout.buffer) as file:
        file.writelines(piece.encode() for piece in pieces)
    say(_summary(tracings))
    return int(not np.isfinite(tracings.values).any())


def _parser() -> argparse.ArgumentParser:
    parser = command_parser(
        "cephalometry",
        "The Steiner, Downs, Tweed, Wits and soft-tissue analyses of each tracing, one measure to a row.",
        EPILOG,
    )
    add = parser.add_argument
    add("table", type=Path, metavar="TABLE.csv", help="a CSV or Excel file")
    add("--out", type=Path, metavar="OUT.csv", help="by default it is printed")
    add("--mm-per-unit", type=positive, metavar="MM", help="the size of a pixel, where the table does not give it")
    add("--norms", type=Path, metavar="NORMS.csv", help="columns measure, sex, age, mean and sd; replaces the classic")
    add("--photographs", action="store_true", help="the points were placed on photographs: mark the estimates")
    add("--class-limits", type=float, nargs=2, default=CLASS_I_ANB, metavar="ANB", help="of class I; by default 0 4")
    return parser


def _summary(tracings: Tracings) -> str:
    levels, counts = np.unique(tracings.classes, return_counts=True)
    classes = [
        f"{n} of class {level}" if level else f"{n} without ANB" for level, n in zip(levels, counts, strict=True)
    ]
    sentences = [f"{plural(len(tracings.points), 'tracing')}: {in_words(classes)}."]
    if n_unscaled := int(np.isnan(tracings.mm_per_unit).sum()):
        sentences.append(f"Lengths are withheld for the {n_unscaled} without a scale: see --mm-per-unit.")
    return " ".join([*sentences, *[ESTIMATE_NOTE] * bool(tracings.estimated.any())])
