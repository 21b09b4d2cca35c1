"""Read a long table with a row per landmark (subject, rater, repeat, landmark, x, y, z) into arrays."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from analytics.arrays import FloatArray, IntArray
from landmarking.errors import UnreadableFile
from landmarking.formats.tables import BadRows, Problem, Table, read_table

# Together these tell one placement from another. Each goes by the first of its names that the table has.
IDENTIFIERS = {
    "subject": ("subject", "subject_id", "individual", "specimen", "id", "file"),
    "centre": ("centre", "center"),
    "visit": ("visit", "visit_date"),
    "scan": ("scan", "scan_id", "file"),
    "rater": ("rater", "annotator", "observer", "source"),
    "repeat": ("repeat", "replicate"),
}
UNITS = ("mm", "px")
MAX_COORDINATES = 100_000_000


@dataclass(frozen=True)
class LandmarkTable:
    """A placement is one rater's set of points on one scan. All but `landmarks` and `unit` have an entry for each.

    points: (n_placements, n_landmarks, 2 or 3), NaN where the table has no row or empty cells.
    raters, repeats, centres, visits, scans: texts as typed; "" where the table has no such column.
    unit: "mm" or "px" where the headings say so (x_mm), otherwise "".
    rows: the first row of each placement, for messages.
    extra: the other columns that have one value per placement, such as sex or diagnosis.
    """

    landmarks: tuple[str, ...]
    points: FloatArray
    subjects: list[str]
    raters: list[str]
    repeats: list[str]
    centres: list[str]
    visits: list[str]
    scans: list[str]
    unit: str
    rows: IntArray
    extra: dict[str, list[str]]


def read_landmark_table(name: str, data: bytes) -> LandmarkTable:
    expect = {"landmark", "x", "y", "z", *(key for keys in IDENTIFIERS.values() for key in keys)}
    return landmark_table(read_table(name, data, expect=expect))


def landmark_table(table: Table) -> LandmarkTable:
    """Gather a table's rows into placements. Raises BadRows with every row that cannot be used."""
    table.require(*IDENTIFIERS["subject"])
    columns: dict[str, str] = {}
    for role, keys in IDENTIFIERS.items():
        if (key := table.find(*keys)) and key not in columns.values():
            columns[role] = key
    axes, unit = _axes(table)
    problems: list[Problem] = []
    coordinates = np.stack([table.numbers(axis, problems=problems) for axis in axes], axis=1)

    def refuse(indices: IntArray, message: str) -> None:
        problems.extend(Problem(row, message) for row in table.row_numbers[indices].tolist())

    gaps = np.isnan(coordinates)
    unread = np.isin(table.row_numbers, [problem.row for problem in problems])
    refuse(np.flatnonzero(gaps.any(axis=1) & ~gaps.all(axis=1) & ~unread), "has only some of its coordinates")
    levels = {role: table.levels(key) for role, key in (columns | {"landmark": "landmark"}).items()}
    for role in ("subject", "rater", "landmark"):
        if role in levels and "" in levels[role][1]:
            refuse(np.flatnonzero(levels[role][0] == levels[role][1].index("")), f"has no {role}")

    landmark, landmarks = levels.pop("landmark")
    placement = np.zeros(len(table), dtype=np.int64)
    for codes, texts in levels.values():
        placement = pd.factorize(placement * len(texts) + codes)[0]
    first = np.unique(placement, return_index=True)[1]
    refuse(
        np.flatnonzero(pd.Series(placement * len(landmarks) + landmark).duplicated()),
        f"repeats an earlier row's {', '.join(columns)} and landmark; tell them apart with a repeat or a scan column",
    )
    if problems:
        raise BadRows(table.name, problems)
    if len(first) * len(landmarks) * len(axes) > MAX_COORDINATES:
        raise UnreadableFile(f"{table.name} names {len(landmarks)} different landmarks. Check its landmark column.")

    points = np.full((len(first), len(landmarks), len(axes)), np.nan)
    points[placement, landmark] = coordinates
    labels = {role: [texts[code] for code in codes[first].tolist()] for role, (codes, texts) in levels.items()}
    extra = {}
    for key in table.columns:
        if key not in {"landmark", *axes, *columns.values()}:
            codes, texts = table.levels(key)
            if (codes == codes[first][placement]).all():
                extra[key] = [texts[code] for code in codes[first].tolist()]
    blank = [""] * len(first)
    return LandmarkTable(
        landmarks=tuple(landmarks),
        points=points,
        subjects=labels["subject"],
        raters=labels.get("rater", blank),
        repeats=labels.get("repeat", blank),
        centres=labels.get("centre", blank),
        visits=labels.get("visit", blank),
        scans=labels.get("scan", blank),
        unit=unit,
        rows=table.row_numbers[first],
        extra=extra,
    )


def _axes(table: Table) -> tuple[list[str], str]:
    names = {axis: [axis, *(f"{axis}_{unit}" for unit in UNITS)] for axis in "xyz"}
    axes = [table.require(*names["x"]), table.require(*names["y"])]
    if (z := table.find(*names["z"])) and (table.cells[z] != "").any():
        axes.append(z)
    if len(units := {axis[2:] for axis in axes}) > 1:
        raise UnreadableFile(f"{table.name} gives its coordinates in different units: {', '.join(axes)}.")
    return axes, units.pop()
