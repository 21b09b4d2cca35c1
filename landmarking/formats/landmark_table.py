"""Read a table of landmarks into arrays: long (subject, rater, repeat, landmark, x, y, z) or wide (n_x, n_y, ...)."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Any

import numpy as np

from analytics.arrays import BoolArray, FloatArray, IntArray
from analytics.lazy import pd
from landmarking.errors import UnreadableFile
from landmarking.formats.cells import plain_spelling
from landmarking.formats.coordinate_columns import LANDMARK_COLUMNS, Layout, layout_of
from landmarking.formats.redcap import GROUP
from landmarking.formats.tables import MISSING, BadRows, DateOrder, Problem, Table

SUBJECT_COLUMNS = (
    "subject", "subject_id", "pseudonym", "participant", "participant_id", "record_id", "individual", "specimen", "id",
    "specimen_id", "patient", "patient_id",
)  # fmt: skip
# Together these tell one placement from another. Each goes by the first of its names that the table has.
IDENTIFIERS = {
    "subject": (*SUBJECT_COLUMNS, "file"),
    "centre": ("centre", "center", *GROUP),
    "visit": ("visit", "visit_date"),
    "scan": ("scan", "scan_id", "file"),
    "rater": ("rater", "rater_id", "annotator", "observer", "examiner", "operator", "judge", "source", "method"),
    "repeat": ("repeat", "replicate", "repetition", "rep", "trial"),
}
# A pseudonym is unique only within its centre, and a visit's label within its subject.
NAMED_WITHIN = {"subject": ("centre",), "visit": ("centre", "subject")}
COLUMNS = frozenset({"landmark", "x", "y", "z", *(key for keys in IDENTIFIERS.values() for key in keys)})
SUMMARIES = frozenset({"total", "sum", "mean", "average"})
PARTIAL = "has only some of its coordinates"
MAX_VALUE = 10**9
MAX_COORDINATES = 100_000_000
MAX_PROBLEMS = 100_000  # after which a table is not read further
MAX_CONFLICTS = 1_000  # after which a column is taken to belong to the landmarks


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
    details: a row for each placement, with the value that each other column has on any of its rows.
    conflicts: by column, the rows that contradict that value.
    is_absent: (n_placements, n_landmarks), where a point has no row, and not merely empty cells. None if all have one.
    """

    landmarks: tuple[str, ...]
    points: FloatArray
    unit: str
    details: Table
    conflicts: dict[str, list[Problem]]
    is_absent: BoolArray | None = None


class _Gatherer:
    """Gathers the rows that agree in every identifier, from a table that may come in pieces.

    by_expression: rows that name different expressions are different placements too. It stays one of the details.
    """

    def __init__(self, table: Table, skip: Collection[str], by_expression: bool = False) -> None:
        table.require(*IDENTIFIERS["subject"])
        self.empty = table.take(np.arange(0))
        self.columns: dict[str, str] = {}
        for role, keys in IDENTIFIERS.items():
            if (key := table.find(*keys)) and key not in self.columns.values():
                self.columns[role] = key
        self.by_expression = by_expression and bool(table.find("expression"))
        self.expressions: dict[int, str] = {}
        self.places: dict[tuple[str, ...], int] = {}
        self.rows: list[int] = []
        self.of_row: list[IntArray] = []
        self.values: dict[str, list[str]] = {k: [] for k in table.columns if k not in {*skip, *self.columns.values()}}
        self.conflicts: dict[str, list[Problem]] = {key: [] for key in self.values}
        self.uneven: set[str] = set()

    def add(self, table: Table) -> IntArray:
        """Return the placement of each row."""
        levels = [table.levels(key) for key in self.columns.values()]
        if self.by_expression:
            codes, texts = table.levels("expression")
            levels.append((codes, ["" if text.casefold() in MISSING else plain_spelling(text) for text in texts]))
        group = np.zeros(len(table), dtype=np.int64)
        for codes, texts in levels:
            group = pd.factorize(group * len(texts) + codes)[0]
        first = np.unique(group, return_index=True)[1]
        keys = zip(*([texts[code] for code in codes[first].tolist()] for codes, texts in levels), strict=True)
        places = np.array([self._place(key) for key in keys], dtype=np.int32)
        distinct, at = np.unique(places, return_index=True)
        new = first[at[distinct >= len(self.rows)]]
        self.rows += table.row_numbers[new].tolist()
        self.of_row.append(places[group])
        for key, values in self.values.items():
            if len(self.conflicts[key]) >= MAX_CONFLICTS:
                values += [""] * len(new)
                continue
            codes, texts = table.levels(key)
            values += [texts[code] for code in codes[new].tolist()]
            for index in np.setdiff1d(np.unique(group * len(texts) + codes, return_index=True)[1], new):
                self._compare(key, places[group[index]], texts[codes[index]], int(table.row_numbers[index]))
                if len(self.conflicts[key]) >= MAX_CONFLICTS:
                    break
        return self.of_row[-1]

    def _place(self, key: tuple[str, ...]) -> int:
        """Like any detail, an expression may stand on only one row. Those without go with the first that is named."""
        place = self.places.setdefault(key[: len(self.columns)], len(self.places))
        if self.by_expression and key[-1] and self.expressions.setdefault(place, key[-1]) != key[-1]:
            return self.places.setdefault(key, len(self.places))
        return place

    def split_placements(self, is_given: BoolArray) -> list[Problem]:
        """Two expressions that share no landmark are more likely one that is misspelt."""
        fault = "has another expression than rows that seem to be of the same placement; mend it, or import it apart"
        return [
            Problem(self.rows[place], fault)
            for key, place in self.places.items()
            if len(key) > len(self.columns) and not (is_given[place] & is_given[self.places[key[:-1]]]).any()
        ]

    def _compare(self, key: str, place: int, text: str, row: int) -> None:
        if text == (held := self.values[key][place]) or plain_spelling(text) == plain_spelling(held):
            return
        self.uneven.add(key)
        if held.casefold() in MISSING:
            self.values[key][place] = text
        elif text.casefold() not in MISSING:
            fault = (
                f"{self.empty.headings[key]} is {text[:40]}, but {held[:40]} in an earlier row of the same placement"
            )
            self.conflicts[key].append(Problem(row, fault))

    def placements(self, problems: list[Problem] | None) -> Placements:
        labels = {role: [key[index] for key in self.places] for index, role in enumerate(self.columns)}
        misnamed = []
        for role, texts in labels.items():
            scopes = (labels[key] for key in NAMED_WITHIN.get(role, ()) if key in labels)
            named: dict[tuple[str, ...], list[tuple[int, str]]] = {}
            for row, text, *scope in zip(self.rows, texts, *scopes, strict=True):
                named.setdefault(tuple(scope), []).append((row, text))
            for together in named.values():
                faults = faulty_names(role, (text for _, text in together))
                misnamed += [Problem(row, faults[text]) for row, text in together if text in faults]
        self.empty.report(misnamed, problems)
        return Placements(
            **{f"{role}s": labels.get(role, [""] * len(self.rows)) for role in IDENTIFIERS},
            rows=np.array(self.rows),
            extra={key: values for key, values in self.values.items() if key not in self.uneven},
            columns=self.columns,
            of_row=np.concatenate(self.of_row),
        )

    def table(self, landmarks: Sequence[str], points: FloatArray, unit: str, problems: list[Problem]) -> LandmarkTable:
        found = self.placements(problems)
        if problems:
            raise BadRows(self.empty.name, problems)
        texts = {key: getattr(found, f"{role}s") for role, key in self.columns.items()} | self.values
        details = replace(
            self.empty,
            headings={key: self.empty.headings[key] for key in texts},
            row_numbers=found.rows,
            cells={key: np.array(column, dtype=object) for key, column in texts.items()},
        )
        more: dict[str, Any] = {"landmarks": tuple(landmarks), "points": points, "unit": unit, "details": details}
        return LandmarkTable(**vars(found), **more, conflicts=self.conflicts)


class _Points:
    """The placements' points, as their rows come. It grows in place, since a copy would double the peak."""

    def __init__(self, layout: Layout, dtype: type) -> None:
        self.layout = layout
        self.first_rows = dict.fromkeys(layout.landmarks, 0)  # by landmark
        self.points: FloatArray = np.empty((0, len(layout.landmarks), len(layout.axes[0])), dtype)
        self.is_given = np.zeros((0, 1), dtype=bool)  # in a long table, for each landmark
        self.flat_rows: list[int] = []  # with x and y only, which is right if all are
        self.has_z = False

    def add(self, table: Table, gatherer: _Gatherer, problems: list[Problem]) -> None:
        n_earlier = len(problems)
        given = np.array([[table.numbers(key, problems=problems) for key in axes] for axes in self.layout.axes])
        given = given.transpose(2, 0, 1)
        is_read = ~np.isin(table.row_numbers, [problem.row for problem in problems[n_earlier:]])
        gaps, is_huge = np.isnan(given), (np.abs(given) > MAX_VALUE).any(axis=(1, 2))
        is_flat = ~gaps[..., :2].any(axis=2) & gaps[..., 2:].any(axis=2)
        is_partial = gaps.any(axis=2) & ~gaps.all(axis=2) & ~is_flat
        self.has_z |= not gaps[..., 2:].all()
        self.flat_rows += table.row_numbers[is_flat.any(axis=1) & is_read][
            : MAX_PROBLEMS - len(self.flat_rows)
        ].tolist()
        given[is_huge] = np.nan

        of_row, landmark = gatherer.add(table).astype(np.int64), np.zeros(len(table), dtype=np.int64)
        faults = [(is_partial.any(axis=1) & is_read, PARTIAL), (is_huge, f"has a coordinate beyond {MAX_VALUE:,}")]
        if not self.layout.landmarks:
            codes, names = table.levels(table.require(*LANDMARK_COLUMNS))
            for name, index in zip(names, np.unique(codes, return_index=True)[1], strict=True):
                self.first_rows.setdefault(name, int(table.row_numbers[index]))
            places = {name: place for place, name in enumerate(self.first_rows)}
            landmark = np.array([places[name] for name in names])[codes]
            faults.append((landmark == places.get("", -1), "has no landmark"))
        self._grow(len(gatherer.rows), table.name)
        again = self.is_given[of_row, landmark] | pd.Index(of_row * self.is_given.shape[1] + landmark).duplicated()
        what = ", ".join(gatherer.columns) + ("" if self.layout.landmarks else " and landmark")
        faults.append((again, f"repeats an earlier row's {what}; tell them apart with a repeat or a scan column"))
        problems += [Problem(row, message) for bad, message in faults for row in table.row_numbers[bad].tolist()]
        self.is_given[of_row, landmark] = True
        if self.layout.landmarks:
            self.points[of_row] = given
        else:
            self.points[of_row, landmark] = given[:, 0]

    def _grow(self, n_placements: int, name: str) -> None:
        n_held, n_columns, width = self.points.shape
        if n_placements * len(self.first_rows) * width > MAX_COORDINATES:
            raise UnreadableFile(
                f"{name} has {len(self.first_rows):,} different landmarks for {n_placements:,} placements, which is "
                f"more than {MAX_COORDINATES:,} coordinates. Check its landmark column, or split it."
            )
        if n_more := len(self.first_rows) - n_columns:
            self.points = np.pad(self.points, ((0, 0), (0, n_more), (0, 0)), constant_values=np.nan).copy()
            self.is_given = np.pad(self.is_given, ((0, 0), (0, len(self.first_rows) - self.is_given.shape[1]))).copy()
        self.points.resize((n_placements, *self.points.shape[1:]), refcheck=False)
        self.is_given.resize((n_placements, self.is_given.shape[1]), refcheck=False)
        self.points[n_held:] = np.nan

    def finish(self, problems: list[Problem]) -> FloatArray:
        names = list(self.first_rows)
        for name, fault in faulty_names("landmark", [] if self.layout.landmarks else names).items():
            # N and n may both be meant, but then they turn up together.
            twins = [place for place, other in enumerate(names) if other.casefold() == name.casefold()]
            if self.is_given[:, twins].sum(axis=1).max() < 2:
                problems.append(Problem(self.first_rows[name], fault))
        if self.has_z:
            problems += [Problem(row, PARTIAL) for row in self.flat_rows]
        return self.points if self.has_z or not self.flat_rows else self.points[..., :2]


def landmark_table(table: Table, *, needs_subject: bool = True, by_expression: bool = False) -> LandmarkTable:
    """Gather a table's rows into placements. Raises BadRows with every row that cannot be used.

    needs_subject: false lets a table without that column be of one specimen, which is then named after the file.
    by_expression: whether a column `expression` tells placements apart, as the identifiers do.
    """
    return joined_pieces([table], needs_subject=needs_subject, by_expression=by_expression)


def joined_pieces(
    pieces: Iterable[Table], *, needs_subject: bool = True, dtype: type = np.float64, by_expression: bool = False
) -> LandmarkTable:
    """As `landmark_table`, of a table that is read piece by piece."""
    problems: list[Problem] = []
    for number, table in enumerate(pieces):
        if not number:
            points = _Points(layout := layout_of(table), dtype)
        table = _completed(table, layout, needs_subject)
        if not number:
            own = [] if layout.landmarks else [table.require(*LANDMARK_COLUMNS)]
            gatherer = _Gatherer(table, {*own, *(key for axes in layout.axes for key in axes)}, by_expression)
        points.add(table, gatherer, problems)
        if len(problems) > MAX_PROBLEMS:
            break
    problems += gatherer.split_placements(points.is_given)
    found = gatherer.table(list(points.first_rows), points.finish(problems), layout.unit, problems)
    return found if points.is_given.all() else replace(found, is_absent=~points.is_given)


def one_a_row(
    table: Table,
    landmarks: Sequence[str],
    points: FloatArray,
    unit: str,
    *,
    remedy: str = "a pattern",
    by_expression: bool = False,
) -> LandmarkTable:
    """Placements whose points were read from elsewhere. The table has a row about each."""
    gatherer = _Gatherer(table, (), by_expression)
    again = table.row_numbers[pd.Index(gatherer.add(table)).duplicated()].tolist()
    fault = f"has the same {', '.join(gatherer.columns)} as an earlier one; tell them apart with {remedy}"
    return gatherer.table(landmarks, points, unit, [Problem(row, fault) for row in again])


def has_subjects(table: Table) -> bool:
    """False where the table is plainly of one specimen: it has no column for subjects, or its `id` counts points."""
    subject = table.find(*IDENTIFIERS["subject"])
    return bool(layout_of(table).landmarks or (subject and (subject != "id" or table.find(*LANDMARK_COLUMNS))))


def _completed(table: Table, layout: Layout, needs_subject: bool) -> Table:
    """Add the columns that a table may leave unsaid."""
    if layout.landmarks:
        if table.find(*IDENTIFIERS["subject"]):
            return table
        if table.row_names is not None or (key := table.find("name", "label", "image")):
            return table.with_column("subject", table.cells[key or ""] if table.row_names is None else table.row_names)
        unnamed = [str(row) for row in range(1, len(table) + 1)]
        return table if needs_subject else table.with_column("subject", unnamed)
    if needs_subject or has_subjects(table):
        return table
    if table.find("id"):
        table = replace(
            table, headings={k: v for k, v in table.headings.items() if k != "id"}, row_names=table.cells["id"]
        )
    if not table.find(*LANDMARK_COLUMNS):
        counted = map(str, range(1, len(table) + 1))
        table = table.with_column("landmark", counted if table.row_names is None else table.row_names)
    return table.with_column("subject", [re.sub(r"\.\w+$", "", table.name)] * len(table))


def placements(table: Table, *, problems: list[Problem] | None = None) -> Placements:
    """Gather the rows that agree in every identifier."""
    gatherer = _Gatherer(table, ())
    gatherer.add(table)
    return gatherer.placements(problems)


def placing_dates(
    table: Table, found: Placements, order: DateOrder | None = None, problems: list[Problem] | None = None
) -> list[date | None]:
    """Return the day on which each placement was made, from the column `placed_on` of its first row."""
    if not table.find("placed_on"):
        return [None] * len(found.rows)
    return table.take(np.searchsorted(table.row_numbers, found.rows)).dates("placed_on", order=order, problems=problems)


def faulty_names(role: str, names: Iterable[str]) -> dict[str, str]:
    """Find the names that are missing, that head a row of totals, or that may be another one misspelt."""
    faults: dict[str, str] = {}
    spellings: dict[str, str] = {}
    for name in dict.fromkeys(names):
        plain = plain_spelling(name)
        if not name and role in ("subject", "rater"):
            faults[name] = f"has no {role}"
        elif name and role != "scan" and not (name.isprintable() and (role != "subject" or re.search(r"\w", name))):
            faults[name] = f"{role} {name[:40]!r} is not a name"
        elif plain in SUMMARIES and role == "subject":
            faults[name] = f"looks like a summary ('{name}') and not a subject; remove it"
        elif spellings.setdefault(plain, name) != name and role != "scan" and len(faults) < 100:
            faults[name] = f"{role} '{name[:40]}' is almost the same as '{spellings[plain][:40]}'; use one spelling"
    return faults
