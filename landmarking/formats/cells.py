"""What the text of one cell means as a number or a date."""

import re
import unicodedata
from datetime import date
from typing import Literal

import numpy as np
from dateutil.parser import parse as parse_date
from numpy.typing import NDArray

from analytics.arrays import FloatArray

MISSING = frozenset({"", "na", "n/a", "nan", "#n/a", "null", ".", "-"})

DateOrder = Literal["dmy", "mdy"]

# A true minus, and the full-width figures of East Asian keyboards.
FIGURES = str.maketrans("−０１２３４５６７８９．，－＋", "-0123456789.,-+")
PLAIN_NUMBER = re.compile(r"[+-]?(\d++\.?\d*+|\.\d+)([eE][+-]?\d+)?")
_GROUPED = {mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}({re.escape(mark)}\d{{3}})+") for mark in ",."}
_SPACED = re.compile(r"[+-]?[1-9]\d{0,2}([ \u202f']\d{3})+([.,]\d+)?")  # 1 150,5: the mark can only be decimal
_TIME = r"(?:[T ]\s*\d{1,2}:\d{2}.*)?"
_YEAR_FIRST = re.compile(rf"(\d{{4}})[-/.](\d{{1,2}})[-/.](\d{{1,2}}){_TIME}")
YEAR_LAST = re.compile(rf"(\d{{1,2}})[-/.](\d{{1,2}})[-/.](\d{{4}}){_TIME}")
_NAMED_MONTH = re.compile(r"\d{1,2}[-. ]+[A-Za-z]{3,9}[-., ]+\d{4}|[A-Za-z]{3,9}\.? \d{1,2},? \d{4}")


def plain_spelling(text: str) -> str:
    """The same for texts that differ only in letter case, width, spacing or a final full stop."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).rstrip(".")


def as_code(cell: str) -> str:
    """A column of codes with gaps comes back from pandas and SPSS as 1.0, 2.0."""
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", cell)


def plain_numbers(cells: NDArray[np.object_]) -> FloatArray:
    """NaN for each cell that needs a closer look."""
    try:
        if "_" not in "".join(cells.tolist()):
            return np.where((cells == "") | (cells == "NA"), "nan", cells).astype(float)
    except ValueError:
        pass
    return np.fromiter(map(_plain_number, cells), float, len(cells))


def _plain_number(cell: str) -> float:
    try:
        return np.nan if "_" in cell else float(cell)
    except ValueError:
        return np.nan


def decimal_mark(cell: str) -> str | None:
    """Return the mark that this cell proves to be the decimal one. '1,234' and '1.234' prove nothing."""
    if "," in cell and "." in cell:
        return max(",.", key=cell.rfind)
    mark, other = (",", ".") if "," in cell else (".", ",")
    if _GROUPED[mark].fullmatch(cell):
        return other if cell.count(mark) > 1 else None
    return mark if PLAIN_NUMBER.fullmatch(cell.replace(",", ".")) else None


def as_number(cell: str, mark: str | None) -> tuple[float, str]:
    """Return a cell's value, or NaN and what is wrong with it."""
    if cell.casefold() in MISSING:
        return np.nan, ""
    if _SPACED.fullmatch(cell):
        return float(re.sub(r"[ \u202f']", "", cell).replace(",", ".")), ""
    if mark:
        group = "." if mark == "," else ","
        whole, point, fraction = cell.partition(mark)
        if _GROUPED[group].fullmatch(whole) and (point or group == ","):
            cell = whole.replace(group, "") + point + fraction
        elif group in cell:
            mark = None
        cell = cell.replace(mark, ".") if mark else cell
    if mark is None and ("," in cell or "." in cell) and PLAIN_NUMBER.fullmatch(cell.replace(",", ".")):
        return np.nan, "could have a decimal or a thousands mark; use one decimal mark and no thousands mark"
    if PLAIN_NUMBER.fullmatch(cell) and np.isfinite(float(cell)):
        return float(cell), ""
    return np.nan, "is not a number"


def as_date(cell: str, order: DateOrder) -> date | None:
    if cell.casefold() in MISSING:
        return None
    if match := _YEAR_FIRST.fullmatch(cell):
        return date(int(match[1]), int(match[2]), int(match[3]))
    if match := YEAR_LAST.fullmatch(cell):
        day, month = (match[1], match[2]) if order == "dmy" else (match[2], match[1])
        return date(int(match[3]), int(month), int(day))
    if _NAMED_MONTH.fullmatch(cell):
        return parse_date(cell).date()
    raise ValueError(cell)
