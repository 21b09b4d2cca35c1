"""Emotrics: the 68 Multi-PIE points (some versions add more) and each iris as a circle. Its left is the subject's."""

import re
from collections.abc import Iterator

import numpy as np

from landmarking.errors import UnreadableFile
from landmarking.formats.landmarks import text as txt
from landmarking.formats.landmarks.specimens import Specimens, numbered, single

START = re.compile(r"^[ \t]*#[ \t]*Facial Landmarks", re.IGNORECASE | re.MULTILINE)
IRISES = {"iris_l": "Left iris", "iris_r": "Right iris"}


def read(text: str) -> Specimens:
    sections: dict[str, list[txt.Line]] = {}
    section: list[txt.Line] = []
    is_open = False
    for line, content in txt.filled_lines(text):
        if not content.startswith("#"):
            section.append((line, content))
        elif is_open := "{" in content:
            section = sections.setdefault(re.split(r"[\[{]", content[1:])[0].strip().lower(), [])
        else:
            section = []
    if is_open:
        raise UnreadableFile("It is cut short: its last section does not end.")
    rows = txt.coordinates(sections.get("facial landmarks", []))
    if len(rows) < 68:
        raise UnreadableFile(f"It has {len(rows)} landmarks, and Emotrics writes at least 68.")
    names = [f"{index:g}" for index in rows[:, 2]] if rows.shape[1] == 3 else numbered(len(rows))
    # Emotrics puts a point that was lifted at -1, -1, and gives a closed eye a negative radius.
    points, radii = [[np.nan] * 2 if x == y == -1 else [x, y] for x, y in rows[:, :2].tolist()], [np.nan] * len(rows)
    for name, title in IRISES.items():
        lines = sections.get(title.lower(), [])
        circle = [txt.number(cell, line) for line, content in lines for cell in txt.cells(content)]
        if len(circle) not in (0, 3):
            raise UnreadableFile(f"Line {lines[0][0]}: an iris needs x, y and a radius.")
        x, y, radius = circle if circle and circle[2] > 0 else [np.nan] * 3
        names.append(name)
        points.append([x, y])
        radii.append(radius)
    image = next((content for _, content in sections.get("file name", [])), "")
    columns = {"file": [image]} if image and not image.lower().endswith(".txt") else {}
    return single(points, names, radii=np.array([radii]), columns=columns, unit="px")


def write(specimens: Specimens) -> Iterator[str]:
    """Emotrics finds each section by its line number, and reads whole pixels only."""
    (points,) = specimens.points
    places = dict(zip(specimens.landmarks, points.tolist(), strict=True))
    names = [name for name in places if name not in IRISES]
    if specimens.n_dimensions != 2 or names[:68] != numbered(68):
        raise UnreadableFile("An Emotrics file needs the 68 points of a frontal photograph, named 1 to 68.")

    def whole(values: list[float]) -> list[str]:
        return [str(round(value)) for value in values] if np.isfinite(values).all() else ["-1"] * len(values)

    def section(title: str, lines: list[str]) -> str:
        return "\n".join([f"# {title} {{ ", *lines, "# } \n"])

    yield section("File name", [txt.one_line(specimens.columns.get("file", [f"{specimens.ids[0]}.txt"])[0])])
    rows = [whole(places[name]) + [str(n)] * (len(names) > 68) for n, name in enumerate(names, start=1)]
    yield section("Facial Landmarks [x,y]", [",".join(row) for row in rows])
    radii = {} if specimens.radii is None else dict(zip(specimens.landmarks, specimens.radii[0].tolist(), strict=True))
    for name, title in IRISES.items():
        yield section(f"{title} [x,y,r]", whole([*places.get(name, [np.nan] * 2), radii.get(name, np.nan)]))
    low, high = np.nanmin(points, axis=0), np.nanmax(points, axis=0)
    yield section("Face bounding Box [top(x), left(y), width, height]", whole([*low, *(high - low)]))
