"""The tables of an export. Each gives its rows a block at a time, as data frames or as CSV."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pandas as pd

from analytics.arrays import ByteArray, FloatArray
from analytics.cephalometry.skeleton import ESTIMATE_NOTE
from facedb.exports.allow_list import Column
from facedb.exports.contents import HAS_ESTIMATES, SPECIMEN, Contents, frame_from
from facedb.exports.csv_cells import cell, joined, number_parts, pieces, side_by_side
from facedb.models.annotations import STATUSES
from facedb.queries.records import Rows
from landmarking.formats.csv_writing import csv_bytes, csv_lines

FRAME_WORDS = {
    "raw": "in the scan's own frame",
    "head": "in the head frame",
    "procrustes": "after Procrustes superimposition at unit centroid size",
}


class Table(Protocol):
    @property
    def columns(self) -> Sequence[Column]: ...

    def __len__(self) -> int: ...

    def frames(self) -> Iterator[pd.DataFrame]: ...

    def csv(self) -> Iterator[bytes]: ...


@dataclass(frozen=True)
class Listed:
    """A small table that is given whole."""

    columns: Sequence[Column]
    rows: Sequence[Sequence[Any]]

    def __len__(self) -> int:
        return len(self.rows)

    def frames(self) -> Iterator[pd.DataFrame]:
        yield pd.DataFrame(list(self.rows), columns=[column.name for column in self.columns])

    def csv(self) -> Iterator[bytes]:
        return (piece.encode() for piece in csv_lines([column.name for column in self.columns], self.rows))


@dataclass(frozen=True)
class Numbers:
    """Numbers for each placement. values: (n_rows, n_columns) for some rows. estimates: the columns that may be."""

    columns: Sequence[Column]
    values: Callable[[Rows], FloatArray]
    decimals: int = 4
    estimates: frozenset[str] = frozenset()


NO_NUMBERS = Numbers((), lambda rows: np.zeros((0, 0)))


class Flat:
    """A row for each placement. who: its first columns; by default all that say who and what it is."""

    def __init__(
        self, contents: Contents, numbers: Numbers, who: Sequence[Column] | None = None, frame: str = ""
    ) -> None:
        self.contents, self.numbers, self.frame = contents, numbers, frame
        self.who = [SPECIMEN, *contents.columns, HAS_ESTIMATES] if who is None else who
        self.columns = [*self.who, *_frame_column(frame), *numbers.columns]

    def __len__(self) -> int:
        return len(self.contents)

    def frames(self) -> Iterator[pd.DataFrame]:
        for rows in self.contents.blocks():
            numbers = pd.DataFrame(_rounded(self.numbers.values(rows), self.numbers.decimals))
            numbers.columns = pd.Index([column.name for column in self.numbers.columns])
            who = frame_from([*self.who, *_frame_column(self.frame)], _who(self.contents, self.who, self.frame, rows))
            yield pd.concat([who, numbers], axis=1)

    def csv(self) -> Iterator[bytes]:
        yield _header(self.columns)
        for rows in self.contents.blocks():
            starts = joined(_who(self.contents, self.who, self.frame, rows))[:, None]
            numbers = []
            if self.numbers.columns:
                values = self.numbers.values(rows)
                numbers.append(side_by_side(number_parts(values, self.numbers.decimals)).reshape(len(starts), -1))
            yield from pieces(np.hstack([starts, *numbers, np.full(starts.shape, "\r\n", dtype=object)]))


class Long:
    """A row for each landmark of each placement."""

    def __init__(self, contents: Contents, frame: str, who: Sequence[Column] | None = None) -> None:
        self.contents, self.frame, self.who = contents, frame, contents.columns if who is None else who
        self.says_frame = frame * (who is None)
        self.measures = [
            Column(name, "number", f"{words}, {FRAME_WORDS[frame]}") for name, words in axes(contents, frame)
        ]
        self.decimals = [contents.decimals(frame)] * len(self.measures)
        self.has_circles = frame == "raw" and any(each.has_radius for each in contents.protocol.landmarks)
        if frame == "raw" and contents.is_mesh:
            self._measure("radius95_mm", "A model's point is this near the true one 95 times in 100", 4)
        elif frame == "raw":
            self._measure("mm_per_px", "The image's scale, where it has one", 8)
        if self.has_circles:
            self._measure(f"radius_{contents.unit(frame)}", "Of the circle, such as an iris, around this point", 3)
        self.columns = [
            *self.who,
            *_frame_column(self.says_frame),
            Column("landmark", "string", "The landmark's name; _l and _r are the subject's left and right"),
            *self.measures,
            Column("status", "string", f"One of {', '.join(STATUSES)}"),
            Column("estimate", "integer", f"1 where the point is an estimate. {ESTIMATE_NOTE}"),
        ]

    def _measure(self, name: str, description: str, decimals: int) -> None:
        self.measures.append(Column(name, "number", description))
        self.decimals.append(decimals)

    def __len__(self) -> int:
        return len(self.contents) * len(self.contents.protocol.names)

    def _values(self, rows: slice) -> tuple[list[FloatArray], ByteArray]:
        """(n_rows, n_landmarks) for each measure, and the statuses."""
        contents, records = self.contents, self.contents.records
        points, scale = contents.points(self.frame, rows), contents.mm_per_unit[rows, None]
        extras = []
        if self.frame == "raw":
            extras.append(records.radii95(rows) * scale if contents.is_mesh else scale + np.zeros(points.shape[:2]))
        if self.has_circles:
            extras.append(records.circle_radii(rows) * (scale if contents.is_mesh else 1))
        return [*np.moveaxis(points, 2, 0), *extras], records.statuses(rows)

    def frames(self) -> Iterator[pd.DataFrame]:
        contents, names = self.contents, np.array(self.contents.protocol.names, dtype=object)
        for rows in contents.blocks():
            layers, statuses = self._values(rows)
            who = _who(contents, self.who, self.says_frame, rows)
            arrays = {name: np.repeat(column, len(names)) for name, column in who.items()}
            for each, layer, decimals in zip(self.measures, layers, self.decimals, strict=True):
                arrays[each.name] = _rounded(layer, decimals).ravel()
            arrays["landmark"], arrays["status"] = (
                np.tile(names, len(statuses)),
                np.array(STATUSES, object)[statuses.ravel()],
            )
            arrays["estimate"] = contents.estimates[contents.records.source[rows]].ravel()
            yield frame_from(self.columns, arrays)

    def csv(self) -> Iterator[bytes]:
        yield _header(self.columns)
        contents = self.contents
        names = np.array([f",{cell(name)}" for name in contents.protocol.names], dtype=object)
        ends = np.array([[f",{status},{estimate}\r\n" for estimate in (0, 1)] for status in STATUSES], dtype=object)
        for rows in contents.blocks():
            layers, statuses = self._values(rows)
            starts = joined(_who(contents, self.who, self.says_frame, rows))[:, None]
            numbers = [part for pair in zip(layers, self.decimals, strict=True) for part in number_parts(*pair)]
            estimates = contents.estimates[contents.records.source[rows]].astype(int)
            yield from pieces(side_by_side([starts, names, *numbers, ends[statuses, estimates]]))


def axes(contents: Contents, frame: str) -> list[tuple[str, str]]:
    """Return each axis's column name, such as x_mm, and what it means."""
    letters, unit = "xyz"[: contents.records.version.n_dimensions], contents.unit(frame)
    if frame == "raw":
        ways = ["", "", ""] if contents.is_mesh else [" to the right of the top-left pixel's centre", " downwards"]
    elif contents.is_mesh or contents.protocol.pairs:
        ways = [" to the subject's left", " upwards", " forwards"]
    else:
        ways = [" forwards", " upwards"]
    return [
        (f"{letter}_{unit}".strip("_"), f"{letter}{f' in {unit}' * bool(unit)}{way}")
        for letter, way in zip(letters, ways, strict=False)
    ]


def _frame_column(frame: str) -> list[Column]:
    """Superimposed coordinates say so, lest they be taken for places on the scan."""
    return [Column("coordinate_frame", "string", "head or procrustes")] * (frame not in ("", "raw"))


def _who(contents: Contents, columns: Sequence[Column], frame: str, rows: slice) -> dict[str, Any]:
    frames = {each.name: np.full(rows.stop - rows.start, frame, dtype=object) for each in _frame_column(frame)}
    return contents.who(columns, rows) | frames


def _rounded(values: FloatArray, decimals: int) -> FloatArray:
    """Every format holds the same numbers, and none a negative zero."""
    return values.round(decimals) + 0.0


def _header(columns: Sequence[Column]) -> bytes:
    return csv_bytes([column.name for column in columns], ())
