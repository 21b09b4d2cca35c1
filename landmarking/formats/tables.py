"""Read the CSV and Excel tables that users bring, and write CSV that is safe to open in a spreadsheet.

Every cell is read as text, so subject 007 keeps its zeros. The caller then asks for a column as text, numbers or dates.
Rows are numbered as a spreadsheet shows them.
"""

import csv
import io
import re
import unicodedata
import zipfile
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, time
from itertools import islice
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from python_calamine import CalamineError, CalamineWorkbook

from analytics.arrays import FloatArray, IntArray
from analytics.lazy import dammit, pd
from landmarking.errors import UnreadableFile
from landmarking.formats.cells import MISSING as MISSING
from landmarking.formats.cells import PLAIN_NUMBER, YEAR_LAST, as_date, as_number, decimal_mark, plain_numbers
from landmarking.formats.cells import DateOrder as DateOrder

MAX_BYTES = 500_000_000
MAX_COLUMNS = 10_000
HEADER_SEARCH_ROWS = 50
PIECE_BYTES = 1_500_000
WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")

TextArray = NDArray[np.object_]


@dataclass(frozen=True, order=True)
class Problem:
    row: int
    message: str
    place: str = ""  # where it is not a row of a table

    def __str__(self) -> str:
        return f"{self.place or f'row {self.row}'}: {self.message}"


class BadRows(UnreadableFile):
    """Some rows cannot be used. `problems` lists every one; the message shows the first few."""

    def __init__(self, name: str, problems: Iterable[Problem]) -> None:
        self.problems = sorted(problems)
        shown = "; ".join(map(str, self.problems[:5]))
        more = f"; and {len(self.problems) - 5} more" if len(self.problems) > 5 else ""
        super().__init__(f"{name}, {shown}{more}.")


class AmbiguousDates(UnreadableFile):
    """Nothing in a column says whether the day or the month comes first."""


def column_key(heading: str) -> str:
    """Return the name by which a column is asked for: 'Subject ID ' becomes 'subject_id'."""
    return re.sub(r"[\W_]+", "_", heading.casefold()).strip("_")


@dataclass(frozen=True)
class Table:
    """`headings` maps each column's key to its heading as typed.

    `numbers` and `dates` raise BadRows, or add to `problems` where that is given, so that a dry run lists every row.
    """

    name: str
    headings: dict[str, str]
    row_numbers: IntArray
    cells: dict[str, TextArray]
    comma_is_decimal: bool
    row_names: TextArray | None = None  # a first column without a heading, as R writes one

    def __len__(self) -> int:
        return len(self.row_numbers)

    @property
    def columns(self) -> list[str]:
        return list(self.headings)

    def take(self, positions: IntArray) -> "Table":
        cells = {key: column[positions] for key, column in self.cells.items()}
        return replace(self, row_numbers=self.row_numbers[positions], cells=cells, row_names=None)

    def with_column(self, key: str, texts: Iterable[str], heading: str = "") -> "Table":
        cells = self.cells | {key: np.array(list(texts), dtype=object)}
        return replace(self, headings=self.headings | {key: heading or key}, cells=cells)

    def find(self, *keys: str) -> str | None:
        """Return the first of these columns that the table has."""
        key = next((key for key in keys if key in self.headings), None)
        if f"{key}__2" in self.headings:
            raise UnreadableFile(f"{self.name} has two columns named {key}. Rename or remove one.")
        return key

    def require(self, *keys: str) -> str:
        if key := self.find(*keys):
            return key
        found = ", ".join(islice(self.headings.values(), 20))
        raise UnreadableFile(f"{self.name} has no column named {' or '.join(keys)}. Its columns are: {found}.")

    def levels(self, column: str) -> tuple[IntArray, list[str]]:
        """Return a code for each row, and the column's distinct texts in order of appearance."""
        codes, raw = pd.factorize(self._column(column))
        merged, texts = pd.factorize(np.array([_tidy(cell) for cell in raw], dtype=object))
        return merged[codes], list(texts)

    def text(self, column: str) -> list[str]:
        codes, texts = self.levels(column)
        return [texts[code] for code in codes.tolist()]

    def rows(self) -> Iterator[tuple[int, dict[str, str]]]:
        for number, *cells in zip(self.row_numbers.tolist(), *map(self.text, self.headings), strict=True):
            yield number, dict(zip(self.headings, cells, strict=True))

    def numbers(self, column: str, *, problems: list[Problem] | None = None) -> FloatArray:
        """Return a column as floats, NaN where a cell is empty or says NA."""
        cells = self._column(column)
        if self.comma_is_decimal and "." not in (joined := "\0".join(cells)):
            cells = np.array(joined.replace(",", ".").split("\0"), dtype=object)
        values = plain_numbers(cells)
        plain = np.isfinite(values)
        odd = {int(index): _tidy(cells[index]).replace("\u2212", "-") for index in np.flatnonzero(~plain)}
        commas = [cell for cell in odd.values() if "," in cell]
        marks = {decimal_mark(cell) for cell in commas}
        dotted = [int(i) for i in np.flatnonzero(plain) if "." in cells[i]] if commas else []
        marks |= {decimal_mark(cells[index].strip()) for index in dotted}
        marks.discard(None)
        mark = "." if not commas else marks.pop() if len(marks) == 1 else None
        if mark == ",":
            odd |= {index: cells[index].strip() for index in dotted}
        found = []
        for index, cell in odd.items():
            values[index], fault = as_number(cell, mark)
            if fault:
                found.append(self._problem(index, column, fault))
        self.report(found, problems)
        return values

    def dates(
        self, column: str, *, order: DateOrder | None = None, problems: list[Problem] | None = None
    ) -> list[date | None]:
        """Return a column as dates. `order` is needed only where the column itself does not settle it."""
        cells = self.text(column)
        short = {cell: match for cell in cells if (match := YEAR_LAST.fullmatch(cell))}
        if order is None:
            day_first = any(int(match[1]) > 12 >= int(match[2]) for match in short.values())
            month_first = any(int(match[2]) > 12 >= int(match[1]) for match in short.values())
            open_cells = [c for c, m in short.items() if int(m[1]) != int(m[2]) and max(int(m[1]), int(m[2])) <= 12]
            if day_first == month_first and open_cells:
                raise AmbiguousDates(
                    f"{self.name}, row {self.row_numbers[cells.index(open_cells[0])]}: {self.headings[column]} "
                    f"'{open_cells[0]}' could have the day or the month first. Say which, or write dates as 2020-04-03."
                )
            order = "mdy" if month_first and not day_first else "dmy"
        values: list[date | None] = []
        found = []
        for index, cell in enumerate(cells):
            try:
                values.append(as_date(cell, order))
            except (ValueError, OverflowError):
                values.append(None)
                found.append(self._problem(index, column, "is not a date; write it as 2020-04-03"))
        self.report(found, problems)
        return values

    def _column(self, key: str) -> TextArray:
        return self.cells[key if key in self.cells else self.require(key)]

    def _problem(self, index: int, column: str, fault: str) -> Problem:
        cell = _tidy(self.cells[column][index])[:40]
        return Problem(int(self.row_numbers[index]), f"{self.headings[column]} '{cell}' {fault}")

    def report(self, found: list[Problem], problems: list[Problem] | None) -> None:
        """Add what was found to `problems`; without such a list, raise it."""
        if problems is not None:
            problems.extend(found)
        elif found:
            raise BadRows(self.name, found)


def read_table(name: str, data: bytes, *, expect: Collection[str] = (), twins: bool = False) -> Table:
    """Read a CSV, TSV or Excel file.

    expect: keys of columns that the table may have. They tell the header from a title above it, and choose the sheet.
    twins: let headings repeat. The second `age` is then `age__2`, and it is `find("age")` that refuses.
    """
    if len(data) > MAX_BYTES:
        raise UnreadableFile(f"{name} is larger than {MAX_BYTES // 10**6} MB. Split it.")
    (table,) = _tables(name, iter([data]), expect, twins)
    return table


def read_pieces(name: str, file: IO[bytes], *, expect: Collection[str] = (), twins: bool = False) -> Iterator[Table]:
    """As `read_table`, a megabyte or two at a time, for tables whose cells would not fit in memory together."""

    def blocks() -> Iterator[bytes]:
        while block := file.read(PIECE_BYTES):
            if block.startswith(WORKBOOKS) or b"\0" in block[:1000]:  # neither a workbook nor UTF-16 can be cut
                block += file.read()
            block += file.readline()
            n_quotes = block.count(b'"')
            while n_quotes % 2 and len(block) < PIECE_BYTES + 100_000 and (line := file.readline()):
                block, n_quotes = block + line, n_quotes + line.count(b'"')
            yield block

    return _tables(name, blocks(), expect, twins)


def _tables(name: str, blocks: Iterator[bytes], expect: Collection[str], twins: bool) -> Iterator[Table]:
    data = next(blocks, b"")
    is_workbook = data.startswith(WORKBOOKS)
    grid, separator = (_workbook_grid(name, data, expect), "") if is_workbook else _text_grid(name, data, expect)
    if not any(any(row) for row in grid):
        raise UnreadableFile(f"{name} is empty.")
    n_above = _header_row(grid[:HEADER_SEARCH_ROWS].tolist(), expect)[1] + 1
    header, grid = grid[n_above - 1].copy(), grid[n_above:]
    counts: Counter[str] = Counter()
    positions = {}
    for position, cell in enumerate(header):
        if key := column_key(_tidy(cell)):
            counts[key] += 1
            positions[key if counts[key] == 1 else f"{key}__{counts[key]}"] = position
    if not positions:
        raise UnreadableFile(f"{name} has no header row.")
    if not twins and (twice := [key for key, count in counts.items() if count > 1]):
        raise UnreadableFile(f"{name} has two columns named {twice[0]}. Rename or remove one.")
    headings = {key: _tidy(header[position]) for key, position in positions.items()}
    first, last, has_rows = min(positions.values()), max(positions.values()), False
    while True:
        # Empty rows are passed over, and so is the header where files were joined end to end.
        is_kept = (grid[:, first] != "") & (grid[:, first] != header[first])
        is_kept[~is_kept] = (grid[~is_kept] != "").any(axis=1) & (grid[~is_kept] != header).any(axis=1)
        grid, rows, n_above = grid[is_kept], np.flatnonzero(is_kept) + n_above + 1, n_above + len(grid)
        if (spilled := rows[(grid[:, last + 1 :] != "").any(axis=1)]).size:
            hint = ". A decimal comma or a comma in text needs quotes around its cell" if separator == "," else ""
            raise BadRows(name, [Problem(row, f"has more cells than the header{hint}") for row in spilled.tolist()])
        if rows.size:
            has_rows, cells = True, {key: grid[:, position] for key, position in positions.items()}
            row_names = grid[:, 0] if first == 1 and all(grid[:, 0]) else None
            yield Table(name, headings, rows, cells, separator == ";", row_names)
        if not (data := next(blocks, b"")):
            break
        grid = _parsed(name, _decoded(name, data), separator, len(header))
    if not has_rows:
        raise UnreadableFile(f"{name} has a header but no rows.")


def safe_cell(value: Any) -> Any:
    """Return a value that a spreadsheet will not run as a formula. Missing values become empty cells."""
    if value is None or (isinstance(value, float | np.floating) and np.isnan(value)):
        return ""
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return value if PLAIN_NUMBER.fullmatch(value) else f"'{value}"
    return value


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


def _tidy(cell: str) -> str:
    cell = unicodedata.normalize("NFC", cell).replace("\xa0", " ").strip().strip("\u200b\ufeff")
    # Undo `safe_cell`, so that our own exports read back as they were.
    return cell[1:] if cell.startswith(("'=", "'+", "'-", "'@")) else cell


def _header_row(head: Sequence[Sequence[str]], expect: Collection[str]) -> tuple[int, int]:
    """Return how many expected columns the header has, and its position."""
    hits = [len({column_key(cell) for cell in row} & set(expect)) for row in head]
    widths = [sum(bool(cell.strip()) for cell in row) for row in head]
    if any(hits):
        best = max(range(len(head)), key=lambda row: (hits[row], widths[row]))
        return hits[best], best
    return 0, next((row for row, width in enumerate(widths) if 2 * width > max(widths)), 0)


def _decoded(name: str, data: bytes) -> str:
    text = dammit.UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).unicode_markup
    if text is None or "\0" in text:
        raise UnreadableFile(f"{name} is not a table that can be read. Save it as 'CSV UTF-8' or as xlsx.")
    return text


def _text_grid(name: str, data: bytes, expect: Collection[str]) -> tuple[TextArray, str]:
    text = _decoded(name, data)
    lines = list(islice(io.StringIO(text[:2_000_000], newline=None), HEADER_SEARCH_ROWS))
    try:
        heads = {separator: list(csv.reader(lines, delimiter=separator)) for separator in "\t;,|"}
    except csv.Error as error:
        raise UnreadableFile(f"{name} has an unclosed quote or a cell that is too long ({error}).") from error
    separator = max(
        heads, key=lambda mark: (_header_row(heads[mark], expect)[0], sum(len(row) > 1 for row in heads[mark]))
    )
    width = max(map(len, heads[separator]), default=0)
    if width > MAX_COLUMNS:
        raise UnreadableFile(f"{name} has more than {MAX_COLUMNS} columns.")
    return _parsed(name, text, separator, width + 1), separator


def _parsed(name: str, text: str, separator: str, width: int) -> TextArray:
    if text.count("\n") * width > 4 * len(text) + 10**7:
        raise UnreadableFile(f"{name} has {width - 1} columns, but most of its rows have far fewer.")
    try:
        # The empty first row keeps pandas from taking the surplus cells of a long first row for an index.
        frame = pd.read_csv(
            io.BytesIO(f"{separator}\n{text}".encode(errors="replace")),
            sep=separator,
            names=range(max(width, 2)),
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except pd.errors.ParserError as error:
        cause = str(error).removeprefix("Error tokenizing data. C error: ").strip()
        cause = re.sub(r"(?<=line )\d+", lambda line: str(int(line[0]) - 1), cause)
        raise UnreadableFile(f"{name} has an unclosed quote or a row with too many cells ({cause}).") from error
    return frame.to_numpy(dtype=object)[1:]


def _workbook_grid(name: str, data: bytes, expect: Collection[str]) -> TextArray:
    try:
        if data.startswith(b"PK") and sum(f.file_size for f in zipfile.ZipFile(io.BytesIO(data)).filelist) > MAX_BYTES:
            raise UnreadableFile(f"{name} unpacks to more than {MAX_BYTES // 10**6} MB. Split it, or save it as CSV.")
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
        sheets = {}
        for title in workbook.sheet_names:
            rows = workbook.get_sheet_by_name(title, load_merged_cells=False).to_python(skip_empty_area=False)
            if grid := [[_cell_text(value) for value in row] for row in rows]:
                sheets[title] = grid
    except (CalamineError, zipfile.BadZipFile) as error:
        raise UnreadableFile(f"{name} is not an Excel workbook that can be read ({error}).") from error
    hits = {title: _header_row(grid[:HEADER_SEARCH_ROWS], expect)[0] for title, grid in sheets.items()}
    best = [title for title in sheets if hits[title] == max(hits.values())]
    if len(best) > 1:
        raise UnreadableFile(f"{name} has tables on several sheets ({', '.join(best)}). Save one sheet at a time.")
    return np.array(sheets[best[0]] if best else [[""]], dtype=object)


def _cell_text(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    return str(value).strip()
