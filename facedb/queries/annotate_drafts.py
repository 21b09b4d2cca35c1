"""The stored form of work in progress, and its translation to and from annotations.

A draft is {"marks": {landmark: mark}, "ruler": {"start", "end", "mm"} or null}. A mark is {"status": "hidden"}, or
{"status": "placed" or "suggested", "point": [...]} with a "radius" for a circle. "suggested" is a model's point that
nobody has looked at yet, or one that the keyboard started and has still to move.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from analytics.arrays import ByteArray, FloatArray
from facedb.errors import Refused
from facedb.models import Annotation, PointStatus, Scan
from facedb.models.annotations import unpack
from facedb.models.sessions import Assignment, Mode, Turn
from landmarking.protocols import Protocol

Draft = dict[str, Any]
LEAST_RULER_PIXELS = 10


@dataclass
class Placement:
    """An annotation's contents, in the order of a protocol. All have a row for every landmark."""

    points: FloatArray
    statuses: ByteArray
    radii: FloatArray

    @classmethod
    def empty(cls, protocol: Protocol) -> "Placement":
        n = len(protocol.landmarks)
        return cls(np.full(protocol.template.shape, np.nan), np.zeros(n, np.uint8), np.full(n, np.nan))

    @classmethod
    def of(cls, annotation: Annotation, protocol: Protocol) -> "Placement":
        """The annotation's landmarks that mean the same in `protocol`, which may be a later version."""
        own = annotation.protocol_version.protocol
        radii = np.full(len(own.landmarks), np.nan)
        if annotation.iris_radii:
            radii[[landmark.has_radius for landmark in own.landmarks]] = unpack(annotation.iris_radii)
        changed, place = set(protocol.changed_since(own)), {name: index for index, name in enumerate(own.names)}
        kept = [name not in changed for name in protocol.names]
        source = [place[name] for name in protocol.names if name not in changed]
        placement = cls.empty(protocol)
        placement.points[kept] = annotation.point_array[source]
        placement.statuses[kept] = annotation.status_array[source]
        placement.radii[kept] = radii[source]
        return placement

    def take(self, other: "Placement", rows: Any) -> None:
        self.points[rows], self.statuses[rows] = other.points[rows], other.statuses[rows]
        self.radii[rows] = other.radii[rows]

    def fill(self, draft: Draft, protocol: Protocol) -> None:
        for index, name in enumerate(protocol.names):
            if mark := draft["marks"].get(name):
                self.points[index], self.radii[index] = mark.get("point", np.nan), mark.get("radius", np.nan)
                self.statuses[index] = PointStatus.PLACED if "point" in mark else PointStatus.NOT_VISIBLE

    def marks(self, protocol: Protocol, names: list[str], status: str = "placed") -> dict[str, Any]:
        marks: dict[str, Any] = {}
        for name, point, own_status, radius in zip(protocol.names, self.points, self.statuses, self.radii, strict=True):
            if name in names and np.isfinite(point).all():
                marks[name] = {"status": status, "point": point.tolist()} | (
                    {"radius": float(radius)} if radius > 0 else {}
                )
            elif name in names and own_status == PointStatus.NOT_VISIBLE:
                marks[name] = {"status": "hidden"}
        return marks

    def stored(self, protocol: Protocol) -> dict[str, Any]:
        """As `actions.annotations.build` takes it."""
        circles = [landmark.has_radius for landmark in protocol.landmarks]
        return {
            "points": self.points,
            "statuses": self.statuses,
            "iris_radii": self.radii[circles] if any(circles) else None,
        }


def names_to_place(assignment: Assignment) -> list[str]:
    protocol = assignment.case.session.protocol_version.protocol
    if assignment.turn == Turn.ADJUDICATION:
        return [name for name in protocol.names if name in assignment.case.disputed]
    if assignment.redoes:
        return protocol.changed_since(assignment.redoes.case.session.protocol_version.protocol)
    return list(protocol.names)


def suggestion(assignment: Assignment) -> Annotation | None:
    """The model's points, if this is work that starts from them."""
    is_assisted = assignment.case.session.mode == Mode.ASSISTED and assignment.turn != Turn.ADJUDICATION
    return assignment.case.reference if is_assisted else None


def current_draft(assignment: Assignment) -> Draft:
    if assignment.draft is not None:
        return assignment.draft
    protocol, model = assignment.case.session.protocol_version.protocol, suggestion(assignment)
    marks = Placement.of(model, protocol).marks(protocol, list(protocol.names), "suggested") if model else {}
    return {"marks": marks, "ruler": None}


def checked_draft(draft: Any, assignment: Assignment) -> Draft:
    case = assignment.case
    return checked_marks(draft, case.session.protocol_version.protocol, case.scan, names_to_place(assignment))


def checked_marks(draft: Any, protocol: Protocol, scan: Scan, asked: Sequence[str]) -> Draft:
    """A copy of what a client sent, with nothing in it but well-formed marks on the landmarks that were asked for."""
    if not isinstance(draft, dict) or not isinstance(draft.get("marks"), dict):
        raise Refused("A draft must have 'marks': an object with an entry for each landmark that is marked.")
    if unknown := set(draft["marks"]) - set(protocol.names):
        raise Refused(f"The protocol has no landmark '{min(unknown)[:30]}'.")
    marks: dict[str, Any] = {}
    for landmark in protocol.landmarks:
        mark = draft["marks"].get(landmark.name)
        if mark is None or landmark.name not in asked:
            continue
        status = mark.get("status") if isinstance(mark, dict) else None
        if status not in ("placed", "suggested", "hidden"):
            raise Refused(f"The status of {landmark.name} must be placed, suggested or hidden.")
        marks[landmark.name] = {"status": status}
        if status != "hidden":
            marks[landmark.name]["point"] = _point(mark.get("point"), scan, landmark.name)
            if landmark.has_radius and mark.get("radius") is not None:
                marks[landmark.name]["radius"] = _length(mark["radius"], f"The radius of {landmark.name}")
    ruler = draft.get("ruler")
    if ruler is not None:
        if not isinstance(ruler, dict) or scan.n_dimensions != 2:
            raise Refused("A ruler is for images, and has a start, an end and a length in mm.")
        ends = {end: _point(ruler.get(end), scan, "The ruler") for end in ("start", "end")}
        check_ruler(*ends.values())
        ruler = ends | {"mm": _length(ruler.get("mm"), "The ruler's length")}
    return {"marks": marks, "ruler": ruler}


def check_complete(marks: dict[str, Any], protocol: Protocol, asked: Sequence[str]) -> None:
    if missing := [name for name in asked if name not in marks]:
        raise Refused(f"Place these, or mark them as not visible: {', '.join(missing)}.")
    for landmark in protocol.landmarks:
        mark = marks.get(landmark.name, {})
        if landmark.has_radius and "point" in mark and "radius" not in mark:
            raise Refused(f"The circle of {landmark.name} needs a radius.")


def check_ruler(start: Sequence[float], end: Sequence[float]) -> None:
    if math.dist(start, end) < LEAST_RULER_PIXELS:
        raise Refused(f"The ends of the ruler must be at least {LEAST_RULER_PIXELS} pixels apart.")


def ruler_scale(ruler: dict[str, Any]) -> float:
    """Millimetres a pixel."""
    return float(ruler["mm"]) / math.dist(ruler["start"], ruler["end"])


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e9


def _length(value: Any, what: str) -> float:
    if not _is_number(value) or not 0.01 <= value <= 10_000:
        raise Refused(f"{what} must be a number from 0.01 to 10,000.")
    return value


def _point(point: Any, scan: Scan, what: str) -> list[float]:
    if not isinstance(point, list) or len(point) != scan.n_dimensions or not all(map(_is_number, point)):
        raise Refused(f"{what} needs {scan.n_dimensions} finite coordinates.")
    if not scan.holds(point):
        raise Refused(f"{what} lies outside the image.")
    return point
