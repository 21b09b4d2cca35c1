"""Read a long table with a row per landmark (subject, rater, repeat, landmark, x, y, z) into arrays."""

import unicodedata
from collections.abc import Collection
from dataclasses import dataclass
from datetime import date

import numpy as np
import pandas as pd

from analytics.arrays import FloatArray, IntArray
from landmarking.errors import UnreadableFile
from landmarking.formats.tables import BadRows, DateOrder, Problem, Table, read_table

SUBJECT_COLUMNS = (
    "subject", "subject_id", "pseudonym", "participant", "participant_id", "record_id", "individual", "specimen", "id",
)  # fmt: skip
# Together these tell one placement from another. Each goes by the first of its names that the table has.
IDENTIFIERS = {
    "subject": (*SUBJECT_COLUMNS, "file"),
    "centre": ("centre", "center"),
    "visit": ("visit", "visit_date"),
    "scan": ("scan", "scan_id", "file"),
    "rater": ("rater", "rater_id", "annotator", "observer", "examiner", "operator", "judge", "source", "method"),
    "repeat": ("repeat", "replicate", "repetition", "rep", "trial"),
}
COLUMNS = frozenset({"landmark", "x", "y", "z", *(key for keys in IDENTIFIERS.values() for key in keys)})
SUMMARIES = frozenset({"total", "sum", "mean", "average"})
UNITS = ("mm", "px")
MAX_VALUE = 10**9
MAX_COORDINATES = 100_000_000


@dataclass(frozen=True)
class Placements:
    """A placement is one rater's set of points on one scan. The lists and `rows` have an entry for each.

    raters, repeats, centres, visits, scans: texts as typed; "" where the table has no such column.
    rows: the first row of each placement, for messages.
    extra: the other columns that have one value per placement, such as sex or diagnosis.
    columns: the column that gave each identifier. of_row: the placement of each row of the table.
    """

    subjects: list[str]
    raters: list[str]
    repeats: list[str]
    centres: list[str]
    visits: list[str]
    scans: list[str]
    rows: IntArray
    extra: dict[str, list[str]]
    columns: dict[str, str]
    of_row: IntArray

    def take(self, positions: IntArray) -> "Placements":
        def pick(texts: list[str]) -> list[str]:
            return [texts[position] for position in positions.tolist()]

        texts = (self.subjects, self.raters, self.repeats, self.centres, self.visits, self.scans)
        subjects, raters, repeats, centres, visits, scans = map(pick, texts)
        extra = {key: pick(values) for key, values in self.extra.items()}
        rows = self.rows[positions]
        return Placements(subjects, raters, repeats, centres, visits, scans, rows, extra, self.columns, self.of_row)


@dataclass(frozen=True)
class LandmarkTable(Placements):
    """points: (n_placements, n_landmarks, 2 or 3), NaN where the table has no row or empty cells.
    unit: "mm" or "px" where the headings say so (x_mm), otherwise "".
    """

    landmarks: tuple[str, ...]
    points: FloatArray
    unit: str


def read_landmark_table(name: str, data: bytes) -> LandmarkTable:
    return landmark_table(read_table(name, data, expect=COLUMNS))


def landmark_table(table: Table) -> LandmarkTable:
    """Gather a table's rows into placements. Raises BadRows with every row that cannot be used."""
    table.require(*IDENTIFIERS["subject"])
    landmark, landmarks = table.levels("landmark")
    axes, unit = _axes(table)
    problems: list[Problem] = []
    coordinates = np.stack([table.numbers(axis, problems=problems) for axis in axes], axis=1)
    gaps, unread = np.isnan(coordinates), np.isin(table.row_numbers, [problem.row for problem in problems])
    found = placements(table, problems=problems, skip={"landmark", *axes})
    again = pd.Series(found.of_row * len(landmarks) + landmark).duplicated().to_numpy()
    advice = "tell them apart with a repeat or a scan column"
    for bad, message in (
        (gaps.any(axis=1) & ~gaps.all(axis=1) & ~unread, "has only some of its coordinates"),
        ((np.abs(coordinates) > MAX_VALUE).any(axis=1), f"has a coordinate beyond {MAX_VALUE:,}"),
        (landmark == (landmarks.index("") if "" in landmarks else -1), "has no landmark"),
        (again, f"repeats an earlier row's {', '.join(found.columns)} and landmark; {advice}"),
    ):
        problems += [Problem(row, message) for row in table.row_numbers[bad].tolist()]
    for code, fault in _faulty_names("landmark", landmarks).items():
        # N and n may both be meant, but then they turn up together.
        twins = [other for other, name in enumerate(landmarks) if name.casefold() == landmarks[code].casefold()]
        if not pd.Series(found.of_row[np.isin(landmark, twins)]).duplicated().any():
            problems += [Problem(row, fault) for row in table.row_numbers[landmark == code].tolist()]
    if problems:
        raise BadRows(table.name, problems)
    if len(found.rows) * len(landmarks) * len(axes) > MAX_COORDINATES:
        raise UnreadableFile(f"{table.name} names {len(landmarks)} different landmarks. Check its landmark column.")
    points = np.full((len(found.rows), len(landmarks), len(axes)), np.nan)
    points[found.of_row, landmark] = coordinates
    return LandmarkTable(**vars(found), landmarks=tuple(landmarks), points=points, unit=unit)


def placements(table: Table, *, problems: list[Problem] | None = None, skip: Collection[str] = ()) -> Placements:
    """Gather the rows that agree in every identifier. skip: columns that are known to differ within a placement."""
    table.require(*IDENTIFIERS["subject"])
    columns: dict[str, str] = {}
    for role, keys in IDENTIFIERS.items():
        if (key := table.find(*keys)) and key not in columns.values():
            columns[role] = key
    levels = {role: table.levels(key) for role, key in columns.items()}
    of_row, misnamed = np.zeros(len(table), dtype=np.int64), []
    for role, (codes, texts) in levels.items():
        of_row = pd.factorize(of_row * len(texts) + codes)[0]
        for code, fault in _faulty_names(role, texts).items():
            misnamed += [Problem(row, fault) for row in table.row_numbers[codes == code].tolist()]
    table.report(misnamed, problems)
    first = np.unique(of_row, return_index=True)[1]
    labels = {role: [texts[code] for code in codes[first].tolist()] for role, (codes, texts) in levels.items()}
    extra = {}
    for key in table.columns:
        if key not in {*skip, *columns.values()}:
            codes, texts = table.levels(key)
            if (codes == codes[first][of_row]).all():
                extra[key] = [texts[code] for code in codes[first].tolist()]
    identifiers = {f"{role}s": labels.get(role, [""] * len(first)) for role in IDENTIFIERS}
    return Placements(**identifiers, rows=table.row_numbers[first], extra=extra, columns=columns, of_row=of_row)


def placing_dates(
    table: Table, found: Placements, order: DateOrder | None = None, problems: list[Problem] | None = None
) -> list[date | None]:
    """Return the day on which each placement was made, from the column `placed_on` of its first row."""
    if not table.find("placed_on"):
        return [None] * len(found.rows)
    return table.take(np.searchsorted(table.row_numbers, found.rows)).dates("placed_on", order=order, problems=problems)


def _faulty_names(role: str, names: list[str]) -> dict[int, str]:
    """Find, by position, the names that are missing, that head a row of totals, or that may be another one misspelt."""
    faults: dict[int, str] = {}
    spellings: dict[str, str] = {}
    for position, name in enumerate(names):
        plain = " ".join(unicodedata.normalize("NFKC", name).casefold().split()).rstrip(".")
        if not name and role in ("subject", "rater"):
            faults[position] = f"has no {role}"
        elif plain in SUMMARIES and role == "subject":
            faults[position] = f"looks like a summary ('{name}') and not a subject; remove it"
        elif spellings.setdefault(plain, name) != name and role != "scan" and len(faults) < 100:
            faults[position] = f"{role} '{name[:40]}' is almost the same as '{spellings[plain][:40]}'; use one spelling"
    return faults


def _axes(table: Table) -> tuple[list[str], str]:
    names = {axis: [axis, *(f"{axis}_{unit}" for unit in UNITS)] for axis in "xyz"}
    axes = [table.require(*names["x"]), table.require(*names["y"])]
    if (z := table.find(*names["z"])) and (table.cells[z] != "").any():
        axes.append(z)
    if len(units := {axis[2:] for axis in axes}) > 1:
        raise UnreadableFile(f"{table.name} gives its coordinates in different units: {', '.join(axes)}.")
    return axes, units.pop()
