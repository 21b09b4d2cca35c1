"""Landmark files of other programs. The format is told from the content, since endings are shared and misused."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from landmarking.errors import UnreadableFile
from landmarking.formats.archives import open_zip
from landmarking.formats.landmarks import (
    cliniface,
    emotrics,
    ljson,
    meshlab,
    morphologika,
    nts,
    plain,
    pts,
    slicer,
    table,
    tps,
)
from landmarking.formats.landmarks import text as txt
from landmarking.formats.landmarks.specimens import Specimens
from landmarking.formats.polygons import check_count
from landmarking.formats.tables import MAX_ROWS
from landmarking.formats.texts import NOT_TEXT, decoded, read_json
from landmarking.formats.workbooks import OLE, ZIP

__all__ = ["FORMATS", "SUFFIXES", "Specimens", "is_table", "read_landmarks", "write_landmarks"]

MAX_BYTES = 500_000_000
HEAD_BYTES = 200_000  # enough to tell the format


@dataclass(frozen=True)
class Format:
    title: str
    suffixes: tuple[str, ...] = ()  # that choose it for writing; the first format that fits is taken
    write: Callable[[Specimens], Iterator[str]] | None = None
    holds_many: bool = False
    dimensions: tuple[int, ...] = (2, 3)
    keeps_names: bool = True


FORMATS = {
    "csv": Format("Table", (".csv",), table.write_long, holds_many=True),
    "wide": Format("Wide table", (".csv",), table.write_wide, holds_many=True),
    "tps": Format("TPS", (".tps",), tps.write, holds_many=True, keeps_names=False),
    "nts": Format("NTS", (".nts",), nts.write, holds_many=True),
    "dta": Format(
        "Landmark Editor DTA", (".dta",), partial(nts.write, as_dta=True), holds_many=True, keeps_names=False
    ),
    "morphologika": Format("Morphologika", (".txt",), morphologika.write, holds_many=True, keeps_names=False),
    "slicer": Format("Slicer markups", (".mrk.json", ".json"), slicer.write_json, holds_many=True, dimensions=(3,)),
    "fcsv": Format("Slicer fiducials", (".fcsv",), slicer.write_fcsv, dimensions=(3,)),
    "meshlab": Format("MeshLab picked points", (".pp",), meshlab.write, dimensions=(3,)),
    "ibug": Format("iBUG", (".pts",), pts.write_ibug, dimensions=(2,), keeps_names=False),
    "landmark-editor": Format("Landmark Editor", (".pts",), pts.write_editor, dimensions=(3,)),
    "ljson": Format("LJSON", (".ljson", ".json"), ljson.write),
    "emotrics": Format("Emotrics", (".txt",), emotrics.write, dimensions=(2,)),
    "plain": Format("List of points", (".xyz", ".txt"), plain.write),
    "cliniface": Format("Cliniface"),
}
# What is looked at in a folder or a zip, which may hold the scans too.
SUFFIXES = (*(s for each in FORMATS.values() for s in each.suffixes), ".3df", ".xml", ".tsv", ".xlsx", ".xls", ".tem")


def read_landmarks(name: str, data: bytes, *, n_dimensions: int | None = None, curves: bool = False) -> Specimens:
    """Read any of FORMATS. Raises UnreadableFile with the cause. Specimens without a name are named after the file.

    n_dimensions: for an NTS file that does not tell it. curves: whether a TPS file's curves are read too.
    """
    if len(data) > MAX_BYTES:
        raise UnreadableFile(f"It is larger than {MAX_BYTES // 10**6} MB. Split it.")
    try:
        check_count(data.count(b"\n") or data.count(b"\r"), MAX_ROWS, "lines", "Split it.")
        text = _text(data)
        kind, read = _reader(text, n_dimensions, curves)
        found = read(text) if read else table.read(name, data)
    except (KeyError, TypeError, AttributeError, IndexError, RecursionError, csv.Error) as error:
        raise UnreadableFile("It begins like a landmark file, but its structure is damaged.") from error
    texts = (found.ids, found.landmarks, found.descriptions, found.columns, *found.columns.values())
    if any(NOT_TEXT.search("".join(each)) for each in texts):
        raise UnreadableFile("A name in it holds a character that is not text. It may be damaged.")
    found.points[np.isnan(found.points).any(axis=-1)] = np.nan
    stem = re.sub(r"(?i).*[\\/]|(\.mrk)?\.\w+$", "", name)
    is_one = len(found.ids) == 1 or "repeat" in found.columns
    ids = [each or (stem if is_one else f"{stem}_{number}") for number, each in enumerate(found.ids, start=1)]
    return replace(found, ids=ids, format=found.format or kind)


def is_table(head: bytes) -> bool:
    """Whether a file that begins so is a table with headings, which can be read piece by piece."""
    if head.startswith(ZIP):
        return bool(re.search(rb"\[Content_Types]\.xml|xl/(work|_rels|shared|styles|theme)", head))
    return _reader(_text(head[: head.rfind(b"\n") + 1 or None] if b"\0" not in head else head), None, False)[1] is None


def write_landmarks(specimens: Specimens, kind: str) -> Iterator[str]:
    """Yield a file in pieces. kind: a key of FORMATS. Where that holds one specimen, pass `specimens.one(index)`."""
    write = FORMATS[kind].write
    if write is None or (len(specimens.ids) > 1 and not FORMATS[kind].holds_many):
        raise ValueError(f"{FORMATS[kind].title} cannot be written for {len(specimens.ids)} specimens.")
    return write(specimens)


def _text(data: bytes) -> str:
    """Empty for a workbook."""
    if data.startswith(OLE):
        return ""
    if data.startswith(ZIP):
        data = cliniface.metadata(open_zip(io.BytesIO(data))) or b""
    return decoded(data).replace("\r\n", "\n").replace("\r", "\n")


def _reader(text: str, n_dimensions: int | None, curves: bool) -> tuple[str, Callable[[str], Specimens] | None]:
    head = text[:HEAD_BYTES]
    first = next((content for _, content in txt.filled_lines(head, nts.COMMENTS)), "")
    readers: list[tuple[object, str, Callable[[str], Specimens]]] = [
        (first.startswith("{"), "", _read_json),
        (first.startswith("<"), "", _read_xml),
        (slicer.FCSV_START.search(head), "fcsv", slicer.read_fcsv),
        (slicer.TABLE_START.match(head), "fcsv", slicer.read_table),
        (tps.START.search(head), "tps", lambda text: tps.read(text, curves=curves)),
        (morphologika.START.search(head), "morphologika", morphologika.read),
        (emotrics.START.search(head), "emotrics", emotrics.read),
        (pts.IBUG_START.search(head), "ibug", pts.read_ibug),
        (pts.EDITOR_START.match(head), "landmark-editor", pts.read_editor),
        (cliniface.CSV_START.match(head), "cliniface", cliniface.read_csv),
        (nts.HEADER.fullmatch(first), "nts", lambda text: nts.read(text, n_dimensions=n_dimensions)),
        (first.startswith("vtkMRMLMarkups"), "fcsv", slicer.read_fcsv),
        (plain.fits(head), "plain", plain.read),
    ]
    return next(((kind, read) for fits, kind, read in readers if fits), ("csv", None))


def _read_json(text: str) -> Specimens:
    document = read_json(text, allow_nan=True)
    if "markups" in document:
        return replace(slicer.read_json(document), format="slicer")
    if "faces" in document:
        return replace(cliniface.read_json(dict(json.loads(text, object_pairs_hook=list))), format="cliniface")
    if "groups" in document or "points" in document.get("landmarks", ()):
        return replace(ljson.read(document), format="ljson")
    raise UnreadableFile("It is JSON, but not of Slicer, LJSON or Cliniface.")


def _read_xml(text: str) -> Specimens:
    root = txt.xml_root(text)
    if root.tag == "PickedPoints":
        return replace(meshlab.read(root), format="meshlab")
    if root.tag == "faces":
        return replace(cliniface.read_xml(root), format="cliniface")
    raise UnreadableFile("It is XML, but not of MeshLab or Cliniface.")
