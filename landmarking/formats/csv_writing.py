"""Write CSV that is safe to open in a spreadsheet."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from landmarking.formats.cells import PLAIN_NUMBER


def safe_cell(value: Any) -> Any:
    """Return a value that a spreadsheet will not run as a formula. Missing values become empty cells."""
    if not isinstance(value, str):
        return "" if value is None or value != value else value
    is_formula = value.lstrip().startswith(("=", "+", "-", "@")) and not PLAIN_NUMBER.fullmatch(value)
    return f"'{value}" if is_formula else value


def csv_lines(header: Sequence[str], rows: Iterable[Iterable[Any]]) -> Iterator[str]:
    """Yield a CSV file in pieces, for streaming."""
    remaining = iter(rows)
    batch: list[Iterable[Any]] = [header]
    while batch:
        text = io.StringIO()
        csv.writer(text).writerows([safe_cell(value) for value in row] for row in batch)
        yield text.getvalue()
        batch = list(islice(remaining, 1_000))


def csv_bytes(header: Sequence[str], rows: Iterable[Iterable[Any]]) -> bytes:
    return "".join(csv_lines(header, rows)).encode()
