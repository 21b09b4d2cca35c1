"""Guess which of a protocol's measurements a table of norms means by a name. A person confirms every guess."""

import re
from collections.abc import Sequence

from analytics.measurements import Measurement

# The literature's names for distances, by their ends. Two names are a pair's two sides, or one distance on each side.
DISTANCES = {
    "ex ex": ("outer canthal width", "outer canthal distance", "biocular width"),
    "en en": ("inner canthal width", "inner canthal distance", "intercanthal width", "intercanthal distance"),
    "en ex": ("palpebral fissure length", "palpebral fissure width"),
    "ps pi": ("palpebral fissure height",),
    "zy zy": ("bizygomatic width", "maximum facial width", "facial width"),
    "go go": ("mandibular width", "bigonial width"),
    "t t": ("cranial base width", "bitragal width"),
    "n gn": ("facial height", "morphological facial height"),
    "n sto": ("upper facial height",),
    "sn gn": ("lower facial height",),
    "t n": ("upper facial depth",),
    "t sn": ("middle facial depth",),
    "t gn": ("lower facial depth",),
    "al al": ("nasal width",),
    "sbal sbal": ("subnasal width",),
    "sn prn": ("nasal protrusion",),
    "n sn": ("nasal height",),
    "ch ch": ("labial fissure width",),
    "cph cph": ("philtral width",),
    "sn ls": ("philtral length",),
}
SIDES = {"l": "left", "r": "right", "left": "left", "right": "right"}


def _split(name: str) -> tuple[str, str]:
    """Return a name without its spacing, case, unit and side, and that side."""
    words = [word for word in re.findall(r"[^\W_]+", name.casefold()) if word != "mm"]
    side = next((SIDES[word] for word in words if word in SIDES), "")
    return "".join(word for word in words if word not in SIDES), side


def _known_as(measurement: Measurement) -> set[str]:
    names = {_split(measurement.name)[0]}
    if measurement.kind == "distance":
        a, b = (re.sub("_[lr]$", "", name) for name in measurement.landmarks)
        for ends in (f"{a} {b}", f"{b} {a}"):
            names |= {_split(name)[0] for name in (ends, *DISTANCES.get(ends, ()))}
    return names


def suggest(measures: Sequence[str], measurements: Sequence[Measurement]) -> dict[str, str]:
    """Return the likely one of `measures` for each measurement that has one, by the measurement's name.

    A measure that names no side serves both, unless another names that side.
    """
    offered = {_split(measure): measure for measure in measures}
    found = {}
    for each in measurements:
        own, side = _split(each.name)
        keys = [(name, wanted) for name in (own, *sorted(_known_as(each))) for wanted in (side, "")]
        if match := next((offered[key] for key in keys if key in offered), None):
            found[each.name] = match
    return found


def with_sides_joined(measurements: Sequence[Measurement]) -> dict[str, list[Measurement]]:
    """Return what one measure can stand for, by label: each measurement, and both sides of those that have sides."""
    twins: dict[str, list[Measurement]] = {}
    for each in measurements:
        stem, _, side = each.name.rpartition(", ")
        twins.setdefault(f"{stem}, both sides" if side in ("left", "right") else each.name, []).append(each)
    choices: dict[str, list[Measurement]] = {}
    for label, members in twins.items():
        choices |= ({label: members} if len(members) == 2 else {}) | {each.name: [each] for each in members}
    return choices
