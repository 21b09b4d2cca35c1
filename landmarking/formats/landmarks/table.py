"""Long and wide tables as landmark files."""

from collections.abc import Iterator

import numpy as np

from landmarking.formats.csv_writing import csv_lines
from landmarking.formats.landmark_table import COLUMNS, LandmarkTable, landmark_table
from landmarking.formats.landmarks.specimens import Specimens, numbered
from landmarking.formats.tables import read_table


def read(name: str, data: bytes) -> Specimens:
    """A table without a column for the specimen is of one specimen."""
    rows = read_table(name.rpartition("/")[2], data, expect=COLUMNS, twins=True)
    return specimens_of(landmark_table(rows, needs_subject=False, by_expression=True))


def specimens_of(table: LandmarkTable) -> Specimens:
    """A column whose rows disagree within a placement is left out."""
    roles = {key: role for role, key in table.columns.items() if role != "visit"}
    uneven = [key for key, conflicts in table.conflicts.items() if conflicts]
    kept = (key for key in table.details.columns if key not in (table.columns["subject"], *uneven))
    headings = ", ".join(table.details.headings[key] for key in uneven[:20])
    return Specimens(
        table.subjects,
        table.landmarks,
        table.points,
        {roles.get(key, key): table.details.cells[key].tolist() for key in kept},
        is_named=list(table.landmarks) != numbered(len(table.landmarks)),
        format="csv",
        unit=table.unit,
        notes=(f"{headings}: left out, since the rows of one specimen differ there.",) * bool(uneven),
        is_absent=table.is_absent,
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
