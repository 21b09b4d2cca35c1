"""Where a table keeps its coordinates: a row for each landmark (long), or columns for each (wide)."""

import re
from collections import defaultdict
from dataclasses import dataclass

from landmarking.errors import UnreadableFile
from landmarking.formats.tables import Table

LANDMARK_COLUMNS = ("landmark", "landmark_name", "landmark_id", "lm", "point", "label", "name")
MAX_HEADING = 120  # of a coordinate. The patterns below are slow on far longer ones
UNITS = ("mm", "px")
_UNIT = r"(?:[\s._(\[]+(?P<unit>mm|px)[)\]]?)?"
_STYLES = (  # n_x, n.X, n x (mm), nX; and x_n, X1
    re.compile(rf"(?P<name>.+?)(?P<mark>[\s._:-]*)(?P<axis>[xyz]){_UNIT}", re.IGNORECASE),
    re.compile(rf"(?P<axis>[xyz])(?P<mark>[\s._:-]*)(?P<name>.+?){_UNIT}", re.IGNORECASE),
)


@dataclass(frozen=True)
class Layout:
    """axes: the keys of x, y and perhaps z; in a wide table, for each of `landmarks`."""

    axes: list[list[str]]
    landmarks: list[str]  # empty for a long table
    unit: str


def layout_of(table: Table) -> Layout:
    names = {axis: [axis, *(f"{axis}_{unit}" for unit in UNITS)] for axis in "xyz"}
    if not table.find(*names["x"]) and (wide := _wide(table)):
        return wide
    if not table.find(*names["x"], *LANDMARK_COLUMNS[:1]):
        found = ", ".join(list(table.headings.values())[:20])[:300]
        raise UnreadableFile(
            f"{table.name} is in no landmark format that is known. A table needs the columns landmark, x, y and z, "
            f"or columns such as n_x, n_y and n_z. Its columns are: {found}."
        )
    axes = [table.require(*names["x"]), table.require(*names["y"]), *filter(None, [table.find(*names["z"])])]
    # A table in 2D may have an empty z.
    filled = [axis for axis in axes if axis[0] != "z" or (table.cells[axis] != "").any()]
    return Layout([axes], [], _one_unit(table, {axis[2:] for axis in filled}))


def _wide(table: Table) -> Layout | None:
    readings = []
    for style in _STYLES:
        found: dict[str, dict[str, tuple[str, re.Match[str]]]] = defaultdict(dict)
        for key, heading in table.headings.items():
            if len(heading) <= MAX_HEADING and (match := style.fullmatch(heading)):
                if match["axis"].lower() in found[match["name"]]:
                    raise UnreadableFile(f"{table.name} has two columns named {heading}. Rename or remove one.")
                found[match["name"]][match["axis"].lower()] = key, match
        readings.append(found)
    found = max(readings, key=lambda found: sum({"x", "y"} <= axes.keys() for axes in found.values()))
    if not any({"x", "y"} <= axes.keys() for axes in found.values()):
        return None
    # `sex` and `ancestry` end in an axis by chance. `n_x` does not.
    found = {
        name: axes
        for name, axes in found.items()
        if len(axes) > 1 or any(match["mark"] or name.isdecimal() for _, match in axes.values())
    }
    wanted = "xyz" if any("z" in axes and len(axes) > 1 for axes in found.values()) else "xy"
    # A z-score, such as bmi_z, is no landmark either.
    found = {name: axes for name, axes in found.items() if axes.keys() != {"z"}}
    for name, axes in found.items():
        if lacking := [axis for axis in wanted if axis not in axes]:
            raise UnreadableFile(f"{table.name} has no column for the {lacking[0]} of landmark {name}.")
    unit = _one_unit(table, {(match["unit"] or "").lower() for axes in found.values() for _, match in axes.values()})
    return Layout([[axes[axis][0] for axis in wanted] for axes in found.values()], list(found), unit)


def _one_unit(table: Table, units: set[str]) -> str:
    if len(units) > 1:
        raise UnreadableFile(f"{table.name} gives its coordinates in different units.")
    return units.pop()
