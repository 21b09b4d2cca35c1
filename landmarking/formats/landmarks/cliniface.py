"""Cliniface: a saved .3df, and its metadata exported as XML, JSON or CSV. Only the landmarks are read.

Up to file version 5.0 it named the sides as a viewer sees them, in `LeftLateral`. `LeftSide` is the subject's left.
"""

import csv
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any
from xml.etree import ElementTree

from landmarking.errors import UnreadableFile
from landmarking.formats.archives import unzip
from landmarking.formats.landmarks import text as txt
from landmarking.formats.landmarks.specimens import Specimens, combined, single
from landmarking.formats.polygons import check_count
from landmarking.formats.texts import MAX_DOCUMENT_BYTES

# A line about the image, the sizes of four sections, then the first landmark.
CSV_START = re.compile(r"[^\n]*\n(\d+),\d+,\d+,\d+,*\n\d+,[^\n]*,[LMR],")
SIDES = {"LeftLateral": "_l", "LeftSide": "_l", "Medial": "", "RightLateral": "_r", "RightSide": "_r"}


def metadata(archive: zipfile.ZipFile) -> bytes | None:
    """The XML inside a .3df. None for any other zip, such as a workbook."""
    found = [each for each in archive.infolist() if re.fullmatch(r"[^/\[]+\.xml", each.filename, re.IGNORECASE)]
    if len(found) != 1:
        return None
    check_count(found[0].file_size, MAX_DOCUMENT_BYTES, "bytes of XML")
    return unzip(archive, found[0])


def read_xml(root: ElementTree.Element) -> Specimens:
    """A specimen for each assessment that has landmarks."""
    parts = []
    for holder in root.iterfind(".//Landmarks/.."):
        sides = [side for side in holder.iterfind("Landmarks/*") if side.tag in SIDES]
        names = [point.tag + SIDES[side.tag] for side in sides for point in side]
        points = [
            [txt.number(point.findtext(axis, f"no {axis}"), f"Landmark {point.tag}") for axis in "xyz"]
            for side in sides
            for point in side
        ]
        if names:
            assessor = holder.findtext("Assessor", "").strip()
            found = single(points, names, columns={"rater": [assessor]} if assessor not in ("", "Unknown") else {})
            parts.append(found)
    if not parts:
        raise UnreadableFile("It holds no landmarks. Detect the face in Cliniface, and save it again.")
    found = combined(parts)
    if len(parts) > 1:
        raters = found.columns.get("rater", [""] * len(parts))
        counters: dict[str, Iterator[int]] = defaultdict(partial(count, 1))
        repeats = [str(next(counters[rater])) for rater in raters]
        found = replace(found, columns=found.columns | {"repeat": repeats})
    return replace(found, sides_from_viewer=root.find(".//Landmarks/LeftLateral") is not None)


def read_json(document: dict[str, Any]) -> Specimens:
    """The JSON is the XML's tree. Its objects must come as lists of pairs, since `Assessment` repeats as a key."""

    def element(tag: str, value: Any) -> ElementTree.Element:
        node = ElementTree.Element(tag)
        if isinstance(value, list):
            node.extend(element(*each) if isinstance(each, tuple) else element("item", each) for each in value)
        else:
            node.text = str(value)
        return node

    return read_xml(element("faces", document["faces"]))


def read_csv(text: str) -> Specimens:
    header = CSV_START.match(text)
    assert header
    lines = txt.filled_lines(text)[2 : 2 + int(header[1])]
    names, points = [], []
    for line, content in lines:
        cells = next(csv.reader([content]))
        if len(cells) < 6 or cells[2] not in ("L", "M", "R"):
            raise UnreadableFile(f"Line {line}: it should hold a landmark's number, name, side, x, y and z.")
        names.append(cells[1] + {"L": "_l", "M": "", "R": "_r"}[cells[2]])
        points.append([txt.number(cell, line) for cell in cells[3:6]])
    if len(lines) != int(header[1]):
        raise UnreadableFile(f"Line 2: it announces {header[1]} landmarks, but {len(lines)} follow.")
    return single(points, names)
