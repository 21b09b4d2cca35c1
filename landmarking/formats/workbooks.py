"""Excel workbooks as text. They are always read in a helper: the reader aborts its process on some damaged files."""

import io
from dataclasses import dataclass
from datetime import datetime, time
from itertools import islice

from landmarking.errors import UnreadableFile
from landmarking.formats.archives import check_member, open_zip
from landmarking.formats.polygons import check_count
from landmarking.isolation import ReaderStopped, isolated

ZIP, OLE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
MAX_UNPACKED_BYTES = 500_000_000
MAX_CELLS = 10_000_000
PIECE_CELLS, PIECE_ROWS = 200_000, 50
FAR_CELL = "Delete any cells that lie far from its table, or save it as CSV."


@dataclass(frozen=True)
class Worksheet:
    """pieces: runs of whole rows, their cells joined by NUL. As separate strings they would take six times the room."""

    width: int
    pieces: list[str]


def read_workbook(data: bytes) -> dict[str, Worksheet]:
    """The sheets that are not empty, by title."""
    n_bytes = 4 * len(data)  # an xls is so much denser than XML
    if data.startswith(ZIP):
        members = open_zip(io.BytesIO(data)).infolist()
        n_bytes = sum(member.file_size for member in members)
        check_count(n_bytes, MAX_UNPACKED_BYTES, "bytes when unpacked", "Save it as CSV.")
        for member in members:
            check_member(member)
    try:
        # The reader makes room for every cell up to the furthest, before it can be asked how far that is.
        return isolated(_sheets, data, memory=300_000_000 + 8 * n_bytes)
    except ReaderStopped as error:
        raise UnreadableFile(f"It is damaged, or too large. {FAR_CELL}") from error


def _sheets(data: bytes) -> dict[str, Worksheet]:
    from python_calamine import CalamineWorkbook

    sheets, n_cells = {}, 0
    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
        for title in workbook.sheet_names:
            sheet = workbook.get_sheet_by_name(title, load_merged_cells=False)
            if sheet.end is None:
                continue
            check_count(n_cells := n_cells + (sheet.end[0] + 1) * (sheet.end[1] + 1), MAX_CELLS, "cells", FAR_CELL)
            rows, width, pieces = sheet.iter_rows(), 0, []
            while piece := list(islice(rows, max(PIECE_CELLS // sheet.width, PIECE_ROWS))):
                width = len(piece[0])
                pieces.append("\0".join([_text(value) for row in piece for value in row]))
            sheets[title] = Worksheet(width, pieces)
    except (UnreadableFile, MemoryError):
        raise
    except BaseException as error:  # a panic in Rust is no Exception
        advice = FAR_CELL if "limit" in str(error) else "It may be damaged, or have a password."
        raise UnreadableFile(f"{str(error)[:100].rstrip('.')}. {advice}") from None
    return sheets


def _text(value: object) -> str:
    if isinstance(value, float):
        return str(int(value) if value.is_integer() else value)
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    return str(value).replace("\0", "\ufffd").strip()
