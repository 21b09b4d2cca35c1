"""Two formats that share the ending .pts: iBUG's, in pixels that count from 1, and Landmark Editor's, in 3D."""

import re
from collections.abc import Iterator
from decimal import Context, Decimal

import numpy as np

from landmarking.errors import UnreadableFile
from landmarking.formats.landmarks import text as txt
from landmarking.formats.landmarks.specimens import Specimens, single

IBUG_START = re.compile(r"^[ \t]*n_points[ \t]*:(.*)", re.IGNORECASE | re.MULTILINE)
EDITOR_START = re.compile(r"\s*Version\s+\d[\d.]*[ \t]*\n", re.IGNORECASE)
# Adding 1 to a float and taking it off again changes its last digits, so that is done in decimals.
_EXACT = Context(prec=400)


def read_ibug(text: str) -> Specimens:
    lines = txt.filled_lines(text.replace("{", " ").replace("}", " "), ("#", "//"))
    start, stated = next((line, match[1]) for line, content in lines if (match := IBUG_START.match(content)))
    rows = [(line, content) for line, content in lines if line > start and ":" not in content]
    _check_count(stated, start, len(rows))
    points = txt.coordinates(rows)
    if points.shape[1] == 3:
        return single(points)
    for point, (_, content) in zip(points, rows, strict=True):
        if np.isfinite(point).all():
            point[:] = [float(_EXACT.subtract(Decimal(cell.replace(",", ".")), 1)) for cell in txt.cells(content)]
    return single(points, unit="px", notes=("Its pixels count from 1, so 1 is taken off each coordinate.",))


def write_ibug(specimens: Specimens) -> Iterator[str]:
    (points,) = specimens.scaled().points
    yield f"version: 1\nn_points: {len(points)}\n{{\n"
    for point in points.tolist():
        yield " ".join(f"{_EXACT.add(Decimal(repr(value)), 1):f}" for value in point) + "\n"
    yield "}\n"


def read_editor(text: str) -> Specimens:
    lines = txt.filled_lines(text)
    if len(lines) < 3:
        raise UnreadableFile("It holds no landmarks.")
    _, (start, stated), *rows = lines
    _check_count(stated, start, len(rows))
    words = [(line, content.rsplit(maxsplit=3)) for line, content in rows]
    points = txt.coordinates([(line, " ".join(each[-3:])) for line, each in words], [3])
    names = [each[0] if len(each) == 4 else "" for _, each in words]
    # Its own names count single points, curves and patches: S000, C000-001, P000-001.
    is_named = not all(re.fullmatch(r"([SCP]\d+(-\d+)?)?", name) for name in names)
    notes = txt.without_codes(points)
    return single(points, names, is_named=is_named, notes=notes)


def write_editor(specimens: Specimens) -> Iterator[str]:
    (block,) = txt.blocks(specimens.scaled().in_3d(), gap="9999")
    yield f"Version 1.0\n{len(specimens.landmarks)}\n"
    for name, line in zip(specimens.landmarks, block.splitlines(), strict=True):
        yield f"{txt.word(name)} {line}\n"


def _check_count(stated: str, line: int, n_found: int) -> None:
    if txt.count(stated, line) != n_found:
        raise UnreadableFile(f"Line {line}: it announces {stated.strip()} points, but {n_found} follow.")
