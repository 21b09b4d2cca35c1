"""Long and wide tables as landmark files."""

from collections.abc import Iterator

import numpy as np

from landmarking.formats.csv_writing import csv_lines
from landmarking.formats.landmark_table import COLUMNS, IDENTIFIERS, landmark_table
from landmarking.formats.landmarks.specimens import Specimens, numbered
from landmarking.formats.tables import read_table


def read(name: str, data: bytes) -> Specimens:
    """A table without a column for the specimen is of one specimen."""
    rows = read_table(name.rpartition("/")[2], data, expect=COLUMNS, twins=True)
    table = landmark_table(rows, needs_subject=False)
    identifiers = {role: getattr(table, f"{role}s") for role in IDENTIFIERS if role in table.columns}
    identifiers.pop("subject", None)
    return Specimens(
        table.subjects,
        table.landmarks,
        table.points,
        {table.columns[role] if role == "visit" else role: texts for role, texts in identifiers.items()} | table.extra,
        is_named=list(table.landmarks) != numbered(len(table.landmarks)),
        unit=table.unit,
    )


def write_long(specimens: Specimens) -> Iterator[str]:
    blank = [""] * (3 - specimens.n_dimensions)
    rows = (
        [name, landmark, *point, *blank]
        for name, points in zip(specimens.ids, specimens.scaled().points, strict=True)
        for landmark, point in zip(specimens.landmarks, points.tolist(), strict=True)
    )
    return csv_lines(["specimen", "landmark", "x", "y", "z"], rows)


def write_wide(specimens: Specimens) -> Iterator[str]:
    axes = [f"{name}_{axis}" for name in specimens.landmarks for axis in "xyz"[: specimens.n_dimensions]]
    rows = zip(specimens.ids, *specimens.columns.values(), specimens.scaled().points, strict=True)
    return csv_lines(
        ["specimen", *specimens.columns, *axes], ([*row[:-1], *np.ravel(row[-1]).tolist()] for row in rows)
    )
