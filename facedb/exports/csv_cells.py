"""CSV from arrays. Each distinct text is made once and then looked up, many times faster than cell by cell."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from analytics.arrays import FloatArray
from landmarking.formats.csv_writing import csv_lines

Texts = NDArray[np.object_]
# Pieces this small stay in the processor's cache.
PARTS_AT_ONCE = 10_000
NEEDS_NO_CARE = re.compile(r"\w[\w.-]*")


def cell(value: Any) -> str:
    text = str(value)
    return text if NEEDS_NO_CARE.fullmatch(text) and value == value else next(csv_lines([value, ""], ()))[:-3]


def joined(columns: Mapping[str, Any]) -> Texts:
    """Return each row's cells, with commas between them."""
    quoted = []
    for values in columns.values():
        codes, distinct = pd.factorize(values)
        quoted.append(np.array([*map(cell, distinct.tolist()), ""], dtype=object)[codes].tolist())
    return np.array([",".join(cells) for cells in zip(*quoted, strict=True)], dtype=object)


def number_parts(values: FloatArray, decimals: int) -> list[Texts]:
    """Return arrays of the values' shape whose texts, end to end, are a comma and the number, if any."""
    if (gaps := np.isnan(values)).all():
        return [np.full(values.shape, ",", dtype=object)]
    values = values.round(decimals) + 0.0
    fraction, whole = np.modf(np.abs(values))
    # The half keeps the sign of a whole part of zero.
    codes, distinct = pd.factorize(np.copysign(whole + 0.5, values).ravel())
    starts = [f",{'-' * (each < 0)}{int(abs(each))}." for each in distinct.tolist()]
    parts = [np.array([*starts, ","], dtype=object)[codes.reshape(values.shape)]]
    rest = np.rint(np.where(gaps, 0, fraction) * 10**decimals).astype(np.int64)
    for n_left in range(decimals, 0, -4):
        group, rest = np.divmod(rest, 10 ** max(n_left - 4, 0))
        parts.append(_digits(min(n_left, 4))[np.where(gaps, -1, group)])
    return parts


@cache
def _digits(width: int) -> Texts:
    return np.array([*(f"{number:0{width}}" for number in range(10**width)), ""], dtype=object)


def side_by_side(parts: Sequence[Texts]) -> Texts:
    """Return the parts, broadcast together, along a new last axis."""
    return np.stack(np.broadcast_arrays(*parts), axis=-1)


def pieces(texts: Texts) -> Iterator[bytes]:
    flat = texts.ravel()
    for start in range(0, len(flat), PARTS_AT_ONCE):
        yield "".join(flat[start : start + PARTS_AT_ONCE].tolist()).encode()
