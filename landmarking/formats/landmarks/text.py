"""Lines of coordinates, as the text formats share them."""

import math
import re
from collections.abc import Iterator, Sequence
from xml.etree import ElementTree

import numpy as np
from numpy.typing import NDArray

from analytics.arrays import FloatArray
from landmarking.errors import UnreadableFile
from landmarking.formats.polygons import check_count
from landmarking.formats.texts import MAX_DOCUMENT_BYTES

Line = tuple[int, str]  # its number in the file, and its text
GAPS = frozenset({"", "na", "nan", "n/a", "null", "none", "?", ".", "-nan", "-nan(ind)"})
MISSING_CODES = (9999, -9999, -999)
MAX_VALUE = 1e9


def filled_lines(text: str, comments: str | tuple[str, ...] = ()) -> list[Line]:
    lines = enumerate((line.strip(" \t\x1a") for line in text.split("\n")), start=1)
    return [(number, line) for number, line in lines if line and not line.startswith(comments)]


def number(token: object, where: int | str) -> float:
    """where: the line's number, or words for the place."""
    text = str(token).strip()
    if text.casefold() in GAPS:
        return math.nan
    try:
        value = math.inf if "_" in text else float(text.replace(",", "."))
    except ValueError:
        value = math.inf
    if not abs(value) <= MAX_VALUE:
        place = f"Line {where}" if isinstance(where, int) else where
        raise UnreadableFile(f"{place}: '{text[:40]}' is not a coordinate.")
    return value


def count(token: str, line: int) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", token.strip()):
        raise UnreadableFile(f"Line {line}: '{token.strip()[:40]}' should be a count.")
    return int(token)


def cells(line: str) -> list[str]:
    """Commas part the cells, unless something else does: then they are decimal."""
    if ";" in line:
        return [cell.strip() for cell in line.rstrip(";").split(";")]
    words = line.split()
    if len(words) > 1 and not any(word.startswith(",") or word.endswith(",") or word.count(",") > 1 for word in words):
        return words
    return [cell.strip() for cell in line.rstrip(",").split(",")]


def coordinates(lines: Sequence[Line], widths: Sequence[int] = (2, 3)) -> FloatArray:
    """(n_lines, width) from a line for each point."""
    rows = [cells(text) if "," in text or ";" in text else text.split() for _, text in lines]
    width = len(rows[0]) if rows and len(rows[0]) in widths else widths[0]
    for (line, text), row in zip(lines, rows, strict=True):
        if len(row) != width:
            raise UnreadableFile(f"Line {line}: '{text[:40]}' should hold {width} coordinates.")
    try:
        values = np.array(rows, dtype=float).reshape(-1, width)
        if (np.abs(values) <= MAX_VALUE).all():
            return values
    except ValueError:
        pass
    return np.array([[number(cell, line) for cell in row] for (line, _), row in zip(lines, rows, strict=True)])


def without(points: FloatArray, missing: NDArray[np.bool_], code: object) -> tuple[str, ...]:
    """Blank these points in place, and say so."""
    points[missing] = np.nan
    return (f"Points at {code} are read as missing: {missing.sum():,} in all.",) if missing.any() else ()


def without_codes(points: FloatArray) -> tuple[str, ...]:
    """Blank the points whose every coordinate is one of the usual codes for a missing value."""
    return tuple(note for code in MISSING_CODES for note in without(points, (points == code).all(axis=-1), code))


def blocks(points: FloatArray, *, gap: str, separator: str = " ") -> Iterator[str]:
    """For each specimen, a line for each point. Every number reads back as the same float."""
    template = (separator.join(["%r"] * points.shape[-1]) + "\n") * points.shape[1]
    for specimen in points:
        block = template % tuple(specimen.ravel().tolist())
        if "e" in block:  # not every reader takes an exponent
            block = re.sub(r"\S+e\S+", lambda number: np.format_float_positional(float(number[0])), block)
        yield block.replace("nan", gap)


def word(text: str) -> str:
    """A name for formats in which a space ends it, and a quote or a bracket begins something else."""
    return re.sub(r"""[\s'"\[\]]+""", "_", text.strip()) or "NA"


def one_line(text: str) -> str:
    return " ".join(text.split())


def xml_root(text: str) -> ElementTree.Element:
    check_count(len(text), MAX_DOCUMENT_BYTES, "bytes of XML")
    if "<!ENTITY" in text:
        raise UnreadableFile("It defines XML entities, which no landmark file does.")
    try:
        return ElementTree.fromstring(text.strip())
    except ElementTree.ParseError as error:
        raise UnreadableFile(f"Its XML is damaged or cut short ({error}).") from error
