"""Landmark sets, as data. The built-in ones are the JSON files in this folder."""

import json
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import Any, Self

import numpy as np

from analytics.arrays import FloatArray
from analytics.cephalometry.skeleton import SKELETAL_NAMES
from analytics.geometry.anatomy import swapped_order
from analytics.measurements import Measurement
from landmarking.formats.texts import read_json

FOLDER = Path(__file__).parent
MAX_LANDMARKS = 500
MAX_MEASUREMENTS = 500
# What is measured where a protocol or a table defines nothing itself.
USUAL = (
    "Outer eye width", "Inner eye width", "Subalar width", "Philtrum width", "Mouth width", "Nose height",
    "Subnasale to pogonion", "Nasofrontal angle", "Nasolabial angle", "Mentolabial angle", "Facial convexity",
    "SNA", "SNB", "ANB", "Facial height index",
)  # fmt: skip


@dataclass(frozen=True)
class Landmark:
    name: str
    label: str
    definition: str
    # Its place on the mask's template, in mm. That is all a mesh landmark needs to be found on every scan.
    # For images it is a place on the protocol's drawing: x to the right, y up, z zero.
    template_point: tuple[float, float, float] | None = None
    has_radius: bool = False  # the centre of a circle, such as an iris
    is_skeletal: bool = False  # on bone or a tooth, which only a radiograph shows


@dataclass(frozen=True)
class Protocol:
    name: str
    scan_kinds: tuple[str, ...]
    landmarks: tuple[Landmark, ...]
    pairs: tuple[tuple[str, str], ...]  # (left, right)
    measurements: tuple[Measurement, ...] = ()
    contours: tuple[tuple[str, ...], ...] = ()  # landmarks that are drawn joined by a smooth curve
    drawing: tuple[tuple[tuple[float, float], ...], ...] = ()  # curves that make the template of an image protocol

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(landmark.name for landmark in self.landmarks)

    @property
    def is_rating(self) -> bool:
        return self.landmarks == RATING.landmarks

    def n_dimensions(self, scan_kind: str) -> int:
        return 1 if self.is_rating else 3 if scan_kind == "mesh" else 2

    @property
    def measurements_in_use(self) -> tuple[Measurement, ...]:
        """Its own measurements or, where it defines none, the usual ones that its landmarks allow."""
        return self.measurements or usual_measurements(self.names, 3 if "mesh" in self.scan_kinds else 2)

    @property
    def skeletal(self) -> tuple[str, ...]:
        """The landmarks on bone or teeth: those that say so, and those that have the usual name of one."""
        return tuple(each.name for each in self.landmarks if each.is_skeletal or each.name in SKELETAL_NAMES)

    def estimates(self, scan_kind: str, source_kind: str) -> tuple[str, ...]:
        """The landmarks to mark as estimates wherever they show: skeletal ones on a photograph, unless transferred."""
        return self.skeletal if scan_kind == "lateral_photo" and source_kind != "transfer" else ()

    @property
    def pair_positions(self) -> list[tuple[int, int]]:
        names = self.names
        return [(names.index(left), names.index(right)) for left, right in self.pairs]

    @property
    def mirror_order(self) -> list[int]:
        """For each landmark, the index of its twin on the other side, or its own."""
        return swapped_order(len(self.landmarks), self.pair_positions).tolist()

    @property
    def template(self) -> FloatArray:
        """A typical face in mm: (n, 3) for meshes, and (n, 2) with y down for images."""
        points = np.array([landmark.template_point or (np.nan,) * 3 for landmark in self.landmarks], dtype=float)
        return points if "mesh" in self.scan_kinds else points[:, :2] * [1, -1]

    def changed_since(self, earlier: "Protocol") -> list[str]:
        """The landmarks that are new or mean something else now.

        A new label changes no meaning, and neither does a first place for a landmark that was imported without one.
        """
        before = {old.name: old for old in earlier.landmarks}

        def is_same(new: Landmark) -> bool:
            old = before.get(new.name)
            if not old or (old.definition, old.has_radius) != (new.definition, new.has_radius):
                return False
            return old.template_point in (None, new.template_point)

        return [new.name for new in self.landmarks if not is_same(new)]

    def check(self) -> None:
        """Raise ValueError, with words for the person who edits the protocol, if it is not consistent."""
        if not 3 <= len(self.landmarks) <= MAX_LANDMARKS or len(self.measurements) > MAX_MEASUREMENTS:
            raise ValueError(
                f"A protocol has 3 to {MAX_LANDMARKS} landmarks, and up to {MAX_MEASUREMENTS} measurements."
            )
        texts = [
            self.name,
            *self.scan_kinds,
            *(text for each in self.landmarks for text in (each.label, each.definition)),
        ]
        texts += [text for each in self.measurements for text in (each.name, each.region)]
        if not all(isinstance(text, str) for text in texts):
            raise ValueError("Names, labels and definitions must be text.")
        if not all(abs(value) < 1e6 for curve in self.drawing for point in curve for value in point):
            raise ValueError("The drawing needs finite coordinates.")
        for landmark in self.landmarks:
            if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_]{0,29}", landmark.name):
                raise ValueError(f"'{landmark.name}' is no name for a landmark: use up to 30 letters, digits and _.")
            point = landmark.template_point
            if point and (len(point) != 3 or not all(abs(value) < 1000 for value in point)):
                raise ValueError(f"Landmark '{landmark.name}' needs three finite coordinates on the template.")
        paired = [name for pair in self.pairs for name in pair]
        for what, names in (
            ("names two landmarks", self.names),
            ("is paired twice", paired),
            ("names two measurements", [measurement.name for measurement in self.measurements]),
        ):
            if repeated := [name for name, count in Counter(names).items() if count > 1]:
                raise ValueError(f"'{repeated[0]}' {what}.")
        users = [("A pair", paired), *(("A contour", contour) for contour in self.contours)]
        for user, used in [*users, *((f"Measurement '{m.name}'", m.landmarks) for m in self.measurements)]:
            if unknown := set(used) - set(self.names):
                raise ValueError(f"{user} uses '{min(unknown)}', which is not a landmark of the protocol.")
        for each in self.measurements:
            if each.rule.needs_3d and "mesh" not in self.scan_kinds:
                raise ValueError(f"Measurement '{each.name}' is of a kind that needs a 3D scan.")
        x = dict(zip(self.names, self.template[:, 0], strict=True))
        for left, right in self.pairs:
            if x[left] <= x[right]:
                raise ValueError(f"'{left}' is the left of its pair, but lies to the subject's right of '{right}'.")

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        landmarks = []
        for entry in data["landmarks"]:
            point = entry.get("template_point")
            landmarks.append(Landmark(**entry | {"template_point": tuple(point) if point else None}))
        return cls(
            data["name"],
            tuple(data["scan_kinds"]),
            tuple(landmarks),
            tuple((left, right) for left, right in data["pairs"]),
            tuple(Measurement(**m | {"landmarks": tuple(m["landmarks"])}) for m in data.get("measurements", ())),
            tuple(tuple(contour) for contour in data.get("contours", ())),
            tuple(tuple((x, y) for x, y in curve) for curve in data.get("drawing", ())),
        )


# What a symmetry scorer learns. A rating is one landmark of one coordinate, so it is trained and scored as points are.
RATING = Protocol("symmetry rating", ("mesh",), (Landmark("symmetry", "Symmetry rating", "From 1 to 5."),), ())
RATING_RANGE = (1, 5)


def builtin_protocols() -> list[str]:
    return sorted(path.stem for path in FOLDER.glob("*.json"))


@cache
def load_protocol(name: str) -> Protocol:
    if name not in builtin_protocols():
        raise ValueError(f"There is no protocol '{name}'. Choose from {', '.join(builtin_protocols())}.")
    return Protocol.from_dict(json.loads((FOLDER / f"{name}.json").read_text(encoding="utf-8")))


def usual_measurements(landmarks: Collection[str], n_dimensions: int) -> tuple[Measurement, ...]:
    """Those that the landmarks allow, each as a built-in protocol defines it, so that a name means one thing."""
    found: dict[str, Measurement] = {}
    for protocol in ("face37", "ceph31") if n_dimensions == 3 else ("ceph31", "face37"):
        for each in load_protocol(protocol).measurements:
            if set(each.landmarks) <= set(landmarks) and (n_dimensions == 3 or not each.rule.needs_3d):
                found.setdefault(each.name, each)
    return tuple(found[name] for name in USUAL if name in found)


def protocol_named(name: str) -> Protocol:
    """A built-in protocol, or the one in a JSON file."""
    if not name.lower().endswith(".json"):
        return load_protocol(name)
    try:
        protocol = Protocol.from_dict(read_json(Path(name).read_bytes()))
        protocol.check()
        if not protocol.scan_kinds:
            raise ValueError("it names no kind of scan.")
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise ValueError(f"{name} is not a protocol: {error}") from error
    return protocol
