"""Read the CSV and Excel tables that users bring.

Every cell is read as text, so subject 007 keeps its zeros. The caller then asks for a column as text, numbers or dates.
Rows are numbered as a spreadsheet shows them.
"""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from itertools import chain, islice
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from analytics.arrays import FloatArray, IntArray
from analytics.lazy import pd
from landmarking.errors import UnreadableFile
from landmarking.formats.cells import FIGURES, YEAR_LAST, as_date, as_number, decimal_mark, plain_numbers
from landmarking.formats.cells import MISSING as MISSING
from landmarking.formats.cells import DateOrder as DateOrder
from landmarking.formats.texts import decoded
from landmarking.formats.workbooks import OLE, ZIP, Worksheet, read_workbook

MAX_BYTES = 500_000_000
MAX_ROWS, MAX_COLUMNS = 20_000_000, 10_000
SHEET_ROWS = 2**20  # all that a spreadsheet holds, and enough for any table but of landmarks
MAX_CELLS = 100_000_000  # that are held at once
HEADER_SEARCH_ROWS = 50
PIECE_BYTES = 1_500_000
WORKBOOKS = (ZIP, OLE)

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
        self.name, self.problems = name, sorted(problems)
        shown = "; ".join(map(str, self.problems[:5]))
        more = f"; and {len(self.problems) - 5} more" if len(self.problems) > 5 else ""
        super().__init__(f"{name}, {shown}{more}.")

    def __reduce__(self) -> tuple[Any, ...]:
        return BadRows, (self.name, self.problems)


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
        odd = {int(index): _tidy(cells[index]).translate(FIGURES) for index in np.flatnonzero(~plain)}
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


def read_table(
    name: str, data: bytes, *, expect: Collection[str] = (), twins: bool = False, max_rows: int = MAX_ROWS
) -> Table:
    """Read a CSV, TSV or Excel file.

    expect: keys of columns that the table may have. They tell the header from a title above it, and choose the sheet.
    twins: let headings repeat. The second `age` is then `age__2`, and it is `find("age")` that refuses.
    max_rows: of a text file, counting the empty ones.
    """
    if len(data) > MAX_BYTES:
        raise UnreadableFile(f"{name} is larger than {MAX_BYTES // 10**6} MB. Split it.")
    if data.startswith(WORKBOOKS):
        grids, separator = iter([np.concatenate(list(_workbook_grids(name, data, expect)))]), ""
    else:
        _check_rows(name, [data], max_rows)
        grid, separator = _text_grid(name, data, expect)
        grids = iter([grid])
        del grid
    (table,) = _tables(name, grids, separator, expect, twins)
    return table


def read_pieces(name: str, file: IO[bytes], *, expect: Collection[str] = (), twins: bool = False) -> Iterator[Table]:
    """As `read_table`, a megabyte or two at a time, for tables whose cells would not fit in memory together."""

    def blocks() -> Iterator[bytes]:
        while block := file.read(PIECE_BYTES):
            if b"\0" in block[:1000]:  # UTF-16 cannot be cut
                block += file.read()
            block += file.readline()
            n_quotes = block.count(b'"')
            while n_quotes % 2 and len(block) < PIECE_BYTES + 100_000 and (line := file.readline()):
                block, n_quotes = block + line, n_quotes + line.count(b'"')
            yield block

    is_workbook = file.read(4) in WORKBOOKS
    file.seek(0)
    if is_workbook:
        return _tables(name, _workbook_grids(name, file.read(), expect), "", expect, twins)
    _check_rows(name, iter(lambda: file.read(PIECE_BYTES), b""), MAX_ROWS)
    file.seek(0)
    rest = blocks()
    first, separator = _text_grid(name, next(rest, b""), expect)
    width = first.shape[1]
    grids = chain([first], (_parsed(name, _decoded(name, block), separator, width) for block in rest))
    return _tables(name, grids, separator, expect, twins)


def _check_rows(name: str, blocks: Iterable[bytes], most: int) -> None:
    n_rows = 0
    for block in blocks:
        if (n_rows := n_rows + (block.count(b"\n") or block.count(b"\r"))) > most:
            raise UnreadableFile(f"{name} has more than {most:,} rows, which is the limit. Split it.")


def _tables(
    name: str, grids: Iterator[TextArray], separator: str, expect: Collection[str], twins: bool
) -> Iterator[Table]:
    grid = next(grids)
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
        if not (grid := next(grids, np.empty(0, object))).size:
            break
    if not has_rows:
        raise UnreadableFile(f"{name} has a header but no rows.")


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
    if "\0" in (text := decoded(data)):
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
    n_cells = max(text.count("\n"), text.count("\r")) * width
    if max(n_cells, text.count(separator)) > MAX_CELLS:
        raise UnreadableFile(f"{name} has more than {MAX_CELLS:,} cells, which is the limit. Split it.")
    if n_cells > 4 * len(text) + 10**7:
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


def _workbook_grids(name: str, data: bytes, expect: Collection[str]) -> Iterator[TextArray]:
    def grids(sheet: Worksheet) -> Iterator[TextArray]:
        return (np.array(piece.split("\0"), dtype=object).reshape(-1, sheet.width) for piece in sheet.pieces)

    try:
        sheets = read_workbook(data) or {"": Worksheet(1, [""])}
    except UnreadableFile as error:
        raise UnreadableFile(f"{name} is not an Excel workbook that can be read. {error}") from error
    heads = ((title, next(grids(sheet))[:HEADER_SEARCH_ROWS].tolist()) for title, sheet in sheets.items())
    hits = {title: _header_row(head, expect)[0] for title, head in heads}
    most = max(hits.values())
    best = [title for title in sheets if hits[title] == most]
    if len(best) > 1:
        raise UnreadableFile(f"{name} has tables on several sheets ({', '.join(best)}). Save one sheet at a time.")
    if sheets[best[0]].width > MAX_COLUMNS:
        raise UnreadableFile(f"{name} has more than {MAX_COLUMNS} columns.")
    return grids(sheets[best[0]])
