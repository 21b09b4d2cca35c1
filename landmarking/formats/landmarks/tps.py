"""TPS, of Rohlf's tps programs. Its y runs up from the bottom of the image."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from analytics.arrays import FloatArray
from landmarking.errors import UnreadableFile
from landmarking.formats.landmarks import text as txt
from landmarking.formats.landmarks.specimens import MAX_COORDINATES, Specimens, numbered
from landmarking.formats.polygons import check_count

START = re.compile(r"^[ \t]*LM3?[ \t]*=", re.IGNORECASE | re.MULTILINE)
MAX_VARIABLES = 1_000
_KEY = re.compile(r"([A-Za-z][A-Za-z0-9]*)\s*=(.*)")
_NOT_LANDMARKS = ("OUTLINES", "CHAIN", "RADII", "RADIIXY")


@dataclass
class _Record:
    line: int
    width: int
    # The landmarks, then each curve: the line that announces it, its stated size, its lines.
    runs: list[tuple[int, int, list[txt.Line]]] = field(default_factory=list)
    values: dict[str, txt.Line] = field(default_factory=dict)

    def text(self, key: str) -> str:
        return self.values.get(key, (0, ""))[1]


def read(text: str, *, curves: bool = False) -> Specimens:
    """curves: append the curves' points to the landmarks. That is always done where there are no landmarks."""
    records = _records(text)
    only_curves = not any(record.runs[0][1] for record in records)
    runs = [record.runs if curves or only_curves else record.runs[:1] for record in records]
    sizes = [[size for _, size, _ in each] for each in runs]
    # tpsUtil lists images that nobody has digitised yet as LM=0.
    full = next((index for index, each in enumerate(sizes) if any(each)), None)
    if full is None:
        raise UnreadableFile("It holds no landmarks.")
    check_count(len(records) * sum(sizes[full]) * records[full].width, MAX_COORDINATES, "coordinates")
    points = np.full((len(records), sum(sizes[full]), records[full].width), np.nan)
    lines = []
    for index, record in enumerate(records):
        lines.append([line for _, _, run in runs[index] for line in run])
        if not lines[-1]:
            continue
        if sizes[index] != sizes[full] or record.width != records[full].width:
            raise UnreadableFile(
                f"Line {record.line}: this specimen has {'+'.join(map(str, sizes[index]))} points in {record.width}D, "
                f"but the one on line {records[full].line} has {'+'.join(map(str, sizes[full]))} in {points.shape[2]}D."
            )
        points[index] = txt.coordinates(lines[-1], [record.width])
    notes = txt.without_codes(points) + _without_minus_ones(points, lines)
    if only_curves:
        notes += ("It has no landmarks, so the points of its curves are read in their place.",)
    elif not curves and any(len(record.runs) > 1 for record in records):
        notes += ("Its curves are left out.",)
    names = numbered(sizes[full][0])
    names += [f"curve{curve}_{n}" for curve, size in enumerate(sizes[full][1:], start=1) for n in numbered(size)]
    images = [record.text("IMAGE") for record in records]
    return Specimens(
        [record.text("ID") or re.sub(r"^.*[\\/]|\.\w+$", "", record.text("IMAGE")) for record in records],
        names,
        points,
        columns=({"file": images} if any(images) else {}) | _variables(records),
        scales=_scales(records, [bool(each) for each in lines]),
        is_named=False,
        notes=notes,
    )


def only_counts(ids: Sequence[str]) -> bool:
    numbers = sorted(int(name) for name in ids if re.fullmatch(r"0|[1-9][0-9]{0,6}", name))
    return len(numbers) == len(ids) and (numbers[0] == 0 or numbers == list(range(1, len(ids) + 1)))


def naming_images(found: Specimens) -> list[str]:
    """tpsUtil numbers specimens from 0, and then it is their images that say who they are. Otherwise empty."""
    images = found.columns.get("file", [""])
    return images if found.format == "tps" and all(images) and only_counts(found.ids) else []


def _records(text: str) -> list[_Record]:
    records: list[_Record] = []
    run: list[txt.Line] | None = None
    in_outline = False
    for line, content in txt.filled_lines(text, "#"):
        if "=" not in content or not (match := _KEY.fullmatch(content)):
            if run is not None:
                run.append((line, content))
            elif records and not in_outline and re.match(r"[-+.\d]+\s+[-+.\d]+", content):
                raise UnreadableFile(f"Line {line}: these coordinates follow no LM= or POINTS=.")
            continue
        key, value, run = match[1].upper(), match[2].strip(), None
        if key in ("LM", "LM3"):
            records.append(_Record(line, 3 if key == "LM3" else 2))
        if not records:
            continue
        in_outline = key in _NOT_LANDMARKS or (in_outline and key == "POINTS")
        if key in ("LM", "LM3", "POINTS") and not in_outline:
            records[-1].runs.append((line, txt.count(value, line), run := []))
        elif key in ("ID", "IMAGE", "SCALE") and key in records[-1].values:
            raise UnreadableFile(f"Line {line}: this specimen already has {key}=. Is its LM= line missing?")
        else:
            records[-1].values[key] = line, value
    for record in records:
        for line, size, lines in record.runs:
            if len(lines) != size:
                raise UnreadableFile(f"Line {line}: it announces {size} points, but {len(lines)} follow.")
        # Some programs write 3D points under LM=.
        if (first := record.runs[0][2]) and len(txt.cells(first[0][1])) == 3:
            record.width = 3
    return records


def _without_minus_ones(points: FloatArray, lines: list[list[txt.Line]]) -> tuple[str, ...]:
    """tpsDig marks a missing point with -1 -1. Among real negative values that are all round, it may be a place."""
    marked = (points == -1).all(axis=-1)
    for specimen, landmark in np.argwhere(marked):
        marked[specimen, landmark] = not lines[specimen][landmark][1].startswith("-01")  # see `write`
    others = points[~marked & np.isfinite(points).all(axis=-1)]
    if marked.any() and (others < 0).any() and np.mean(others.round(2) != others) < 0.5:
        return (f"Points at -1 are kept, since other values are negative too: {marked.sum():,} in all.",)
    return txt.without(points, marked, -1)


def _scales(records: list[_Record], has_points: list[bool]) -> FloatArray | None:
    if not any("SCALE" in record.values for record in records):
        return None
    scales = np.ones(len(records))
    for index, record in enumerate(records):
        if "SCALE" in record.values:
            line, value = record.values["SCALE"]
            scales[index] = txt.number(value, f"Line {line}, SCALE=")
            if not scales[index] > 0:
                raise UnreadableFile(f"Line {line}: SCALE= needs a positive number. Give one, or remove every SCALE=.")
        elif has_points[index]:
            raise UnreadableFile(
                f"Line {record.line}: this specimen has no SCALE=, but others have. Give it one, or remove them all."
            )
    return scales


def _variables(records: list[_Record]) -> dict[str, list[str]]:
    given = [
        dict(re.findall(r"(?<![^=,\s])([^=,\s]++)\s*+=\s*([^,]*)", record.text("VARIABLES"))) for record in records
    ]
    keys = dict.fromkeys(key for each in given for key in each)
    check_count(len(keys), MAX_VARIABLES, "variables")
    return {key: [each.get(key, "").strip() for each in given] for key in keys}


def write(specimens: Specimens) -> Iterator[str]:
    """Missing points are NaN, since -1 -1 could be a place. A point that is at -1 is spelt so that it stays one."""
    start = f"LM{'3' if specimens.n_dimensions == 3 else ''}={len(specimens.landmarks)}\n"
    minus_ones = re.compile(r"^-1\.0(?=( -1\.0)+$)", re.MULTILINE)
    for index, block in enumerate(txt.blocks(specimens.points, gap="NaN")):
        yield start + (minus_ones.sub("-01.0", block) if "-1.0 -1.0" in block else block)
        if "file" in specimens.columns:
            yield f"IMAGE={txt.one_line(specimens.columns['file'][index])}\n"
        # Readers look for their keywords anywhere in a line.
        yield f"ID={txt.one_line(specimens.ids[index]).replace('=', '_')}\n"
        if specimens.scales is not None:
            yield f"SCALE={float(specimens.scales[index])!r}\n"
