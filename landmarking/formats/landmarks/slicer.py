"""3D Slicer's markups: .mrk.json, .fcsv, and the table that Slicer exports.

All are read into LPS, which is the frame of a mesh file in Slicer 4.11 and later, and written in it.
"""

import csv
import io
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from landmarking.errors import UnreadableFile
from landmarking.formats.landmarks import text as txt
from landmarking.formats.landmarks.specimens import Specimens, combined, distinct, single

FCSV_START = re.compile(
    r"^[^\w\n]*#[ \t]*(Markups fiducial|Fiducial List|CoordinateSystem\s*=|columns\s*=)", re.I | re.M
)
TABLE_START = re.compile(r"""\s*"?label"?([,\t;])"?(l\W+p|r\W+a)\W+s\b""", re.IGNORECASE)
SCHEMA = (
    "https://raw.githubusercontent.com/Slicer/Slicer/main/Modules/Loadable/Markups/Resources/Schema/"
    "markups-schema-v1.0.3.json#"
)
COLUMNS = "id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID"
OLD_COLUMNS = "label,x,y,z,sel,vis"
DEFINED = "2"  # of the position's status, which Slicer 5 writes after the columns that it names
_COUNTED = re.compile(r"(.*[-_])?\d+|")
_NOWHERE = [np.nan] * 3


def read_json(document: dict[str, Any]) -> Specimens:
    markups = [markup for markup in document["markups"] if markup.get("controlPoints")]
    # A saved scene may hold lines and curves beside its point lists.
    lists = [markup for markup in markups if markup.get("type", "Fiducial") == "Fiducial"] or markups
    if not lists:
        raise UnreadableFile("It holds no landmarks.")
    parts = []
    for number, markup in enumerate(lists, start=1):
        rows = []
        for index, point in enumerate(markup["controlPoints"], start=1):
            is_defined = point.get("positionStatus", "defined") == "defined" and point.get("position")
            position = [txt.number(value, f"Point {index}") for value in point["position"]] if is_defined else _NOWHERE
            rows.append((str(point.get("label", "")), str(point.get("description", "")), position))
        part = _specimen(rows, markup.get("coordinateSystem", "LPS"))
        unit = markup.get("coordinateUnits", "mm")
        if (unit := unit if isinstance(unit, str) else unit[0]) != "mm":
            part = replace(part, notes=(*part.notes, f"Its coordinates are in {unit[:20]}, and stay so."))
        parts.append(replace(part, ids=[str(markup.get("name", f"List {number}"))]))
    found = replace(combined(parts), ids=[str(markup.get("name", "")) for markup in lists])
    left_out = ("Its lines, curves and planes are left out.",) if len(lists) < len(markups) else ()
    return replace(found, notes=found.notes + left_out)


def read_fcsv(text: str) -> Specimens:
    settings = {k.lower(): v.strip(' ,"\t') for k, v in re.findall(r'^"?#[ \t]*(\w+)[ \t]*=(.*)', text, re.MULTILINE)}
    rows = []
    for line, content in txt.filled_lines(text, ("#", '"#')):
        cells = next(csv.reader([content]))
        if not any(cells):
            continue
        columns = settings.get("columns", COLUMNS if len(cells) > 6 else OLD_COLUMNS).replace(" ", "").split(",")
        row = dict(zip(columns, cells, strict=False))
        if not {"x", "y", "z"} <= row.keys() or ("label" in columns and "label" not in row and len(cells) != 4):
            raise UnreadableFile(f"Line {line}: it lacks some of the columns {','.join(columns)[:80]}.")
        status = cells[14] if len(cells) == 16 and columns[:14] == COLUMNS.split(",") else DEFINED
        if len(cells) > max(len(columns), 16) and any(cells[16:]):
            raise UnreadableFile(f"Line {line}: it has too many cells. Were its numbers saved with decimal commas?")
        position = [txt.number(row[axis], line) for axis in "xyz"] if status in (DEFINED, "") else _NOWHERE
        rows.append((row.get("label", ""), row.get("desc", ""), position))
    return _specimen(rows, settings.get("coordinatesystem", "RAS"))


def read_table(text: str) -> Specimens:
    header = TABLE_START.match(text)
    assert header
    axes = "lps" if header[2].lower().startswith("l") else "ras"
    reader = csv.DictReader(io.StringIO(text.strip()), delimiter=header[1], restval="")
    reader.fieldnames = [name.lower() for name in reader.fieldnames or ()]
    rows = []
    for row in reader:
        position = [txt.number(row[axis], reader.line_num) for axis in axes] if row.get("defined") != "0" else _NOWHERE
        rows.append((row["label"], row.get("description", ""), position))
    return _specimen(rows, axes)


def _specimen(rows: Sequence[tuple[str, str, list[float]]], frame: str) -> Specimens:
    """rows: each point's label, description and position."""
    frame = {"0": "RAS", "1": "LPS"}.get(frame, frame.upper())
    if frame not in ("RAS", "LPS"):
        raise UnreadableFile(f"Its coordinate system is '{frame[:20]}'. Save it in LPS or RAS.")
    labels, descriptions = [label.strip() for label, _, _ in rows], [text.strip() for _, text, _ in rows]
    # Slicer labels new points F-1, F-2 and so on, and many people then type the real name as the description.
    counters = [_COUNTED.fullmatch(label) for label in labels]
    is_named = not all(counters) or len({match[1] for match in counters if match}) > 2
    given = [text for text in descriptions if text]
    if not is_named and len(set(given)) == len(given) > len(rows) / 2:
        labels, is_named = [text or label for label, text in zip(labels, descriptions, strict=True)], True
    found = single([position for _, _, position in rows], labels, descriptions=descriptions, is_named=is_named)
    if found.n_dimensions != 3:
        raise UnreadableFile("Its points must have three coordinates.")
    if frame == "LPS":
        return found
    notes = ("Its points are in RAS, and are turned into LPS: x and y change sign.",)
    return replace(found, points=found.points * [-1, -1, 1] + 0.0, notes=notes)


def write_json(specimens: Specimens) -> Iterator[str]:
    """A point list for each specimen."""
    specimens = specimens.scaled()
    yield f'{{"@schema": "{SCHEMA}",\n"markups": ['
    for index, (name, points) in enumerate(zip(distinct(specimens.ids), specimens.in_3d(), strict=True)):
        markup = {"type": "Fiducial", "name": name, "coordinateSystem": "LPS", "coordinateUnits": "mm"}
        entries = [
            {"id": str(number), "label": label, "description": text, "position": position, "positionStatus": status}
            for number, label, text, position, status in _rows(specimens, points.tolist(), "defined", "missing")
        ]
        listed = ",\n  ".join(map(json.dumps, entries))
        yield f'{"," * bool(index)}\n{json.dumps(markup)[:-1]}, "controlPoints": [\n  {listed}\n]}}'
    yield "]}\n"


def write_fcsv(specimens: Specimens) -> Iterator[str]:
    """Of one specimen."""
    yield f"# Markups fiducial file version = 5.0\n# CoordinateSystem = LPS\n# columns = {COLUMNS}\n"
    (points,) = specimens.scaled().in_3d()
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [number, *position, 0, 0, 0, 1, 1, 1, 0, txt.one_line(label), txt.one_line(description), "", status, 0]
        for number, label, description, position, status in _rows(specimens, points.tolist(), DEFINED, "3")
    )
    yield text.getvalue()


def _rows(
    specimens: Specimens, points: list[list[float]], defined: str, missing: str
) -> Iterator[tuple[int, str, str, list[float], str]]:
    descriptions = specimens.descriptions or [""] * len(points)
    for number, (label, text, point) in enumerate(zip(specimens.landmarks, descriptions, points, strict=True), start=1):
        is_missing = point[0] != point[0]
        yield number, label, text, [0.0, 0.0, 0.0] if is_missing else point, missing if is_missing else defined
