"""A tracing as lines and labelled points, in the pixels of its image. It joins landmarks, and invents no anatomy."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from analytics.arrays import FloatArray
from analytics.lazy import interpolate
from landmarking.cephalometry.profiles import HEIGHT_MM, Points, window_of

# Each runs through two landmarks, and on beyond the second by this share of its length.
PLANES = {
    ("S", "N"): 0.1, ("Po", "Or"): 0.25, ("Me", "Go"): 0.2, ("ANS", "PNS"): 0.2, ("OPa", "OPp"): 0.6,
    ("N", "A"): 0.3, ("N", "B"): 0.1, ("N", "Pog"): 0.05, ("S", "Gn"): 0, ("prn", "pg"): 0.1,
}  # fmt: skip
BONES = (("Ar", "Go", "Me", "Gn", "Pog", "B", "L1"), ("PNS", "ANS", "A", "U1"), ("U1", "U1a"), ("L1", "L1a"))
PROFILES = (("g", "n", "prn", "cm", "sn", "ls", "sto"), ("sto", "li", "sl", "pg", "gn", "me"))
# Where a name stands, in mm forward and down from its point, clear of its usual neighbours. The rest stand in front.
LABELS = {
    "S": (-3, -4), "N": (-3, -4), "Or": (0, -4), "Po": (-2, -4), "Ar": (-6, 0), "Go": (-4, 5), "PNS": (-3, -4),
    "ANS": (0, -4), "A": (4, 2), "B": (-4, -1), "Pog": (-7, -1), "Gn": (4, 4), "Me": (-3, 5), "U1": (5, -1),
    "L1": (2, 5), "U1a": (-6, 1), "L1a": (-7, 0), "OPp": (-2, -4), "OPa": (-7, -3), "me": (0, 5), "gn": (4, 4),
    "cm": (5, 3), "sn": (4, 4),
}  # fmt: skip
UNDRAWN = ("ex", "ch", "t")  # off the midline, and in no analysis
MARGIN_MM = 14


@dataclass(frozen=True)
class Line:
    path: str
    kind: str  # plane, bone or profile
    is_estimate: bool


@dataclass(frozen=True)
class Mark:
    name: str
    at: tuple[float, float]
    label_at: tuple[float, float]
    is_estimate: bool
    radius95: float | None


@dataclass(frozen=True)
class Drawing:
    """box: left, top, width and height. unit: about a millimetre, for the sizes of marks and letters."""

    box: tuple[float, float, float, float]
    unit: float
    lines: list[Line]
    marks: list[Mark]


def draw(points: Points, estimated: Collection[str], radii95: Mapping[str, float]) -> Drawing | None:
    """None where there are too few of the usual landmarks to tell which way the face looks."""
    if (window := window_of(points)) is None:
        return None
    points, lines = {name: point for name, point in points.items() if name not in UNDRAWN}, []

    def add(kind: str, names: Collection[str], places: FloatArray) -> None:
        path = "M" + "L".join(f"{x:.2f} {y:.2f}" for x, y in places)
        lines.append(Line(path, kind, any(name in estimated for name in names)))

    for (a, b), beyond in PLANES.items():
        if a in points and b in points:
            add("plane", (a, b), np.array([points[a], points[b] + beyond * (points[b] - points[a])]))
    for pair in (pair for chain in BONES for pair in pairwise(chain) if set(pair) <= points.keys()):
        add("bone", pair, np.array([points[name] for name in pair]))
    for chain in (chain for chain in PROFILES if set(chain) <= points.keys()):
        add("profile", chain, _smooth(np.array([points[name] for name in chain])))

    marks = []
    for name, point in points.items():
        label = window.to_image(window.from_image(point) + np.divide(LABELS.get(name, (6, 0)), HEIGHT_MM))
        marks.append(Mark(name, tuple(point.tolist()), tuple(label.tolist()), name in estimated, radii95.get(name)))
    unit, places = window.size / HEIGHT_MM, np.array(list(points.values()))
    # The nose may have no landmark, and should still be in the picture.
    places = np.vstack([places, window.to_image(np.array([0.12, -0.05]))])
    corner, size = places.min(axis=0) - MARGIN_MM * unit, np.ptp(places, axis=0) + 2 * MARGIN_MM * unit
    return Drawing((corner[0], corner[1], size[0], size[1]), unit, lines, marks)


def _smooth(places: FloatArray) -> FloatArray:
    """It never overshoots a landmark, so it draws no hollow that the face may not have."""
    along = np.cumsum(np.append(0, np.linalg.norm(np.diff(places, axis=0), axis=1) ** 0.5 + 1e-6))
    return interpolate.PchipInterpolator(along, places)(np.linspace(0, along[-1], 60))
