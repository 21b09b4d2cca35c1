"""Turn users' tables into cohorts, which is what analyses take."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from analytics import groups
from analytics.arrays import BoolArray, FloatArray
from analytics.cephalometry.skeleton import SKELETAL_NAMES
from analytics.cohort import Cohort, Template
from analytics.geometry.anatomy import pairs_by_suffix, sketch, swapped_order
from analytics.geometry.procrustes import fit
from analytics.lazy import pd
from analytics.population.design import at_first_visit
from landmarking.errors import UnreadableFile
from landmarking.formats.landmark_table import COLUMNS, LandmarkTable, Placements, landmark_table, placements
from landmarking.formats.tables import BadRows, Problem, Table, column_key, read_table
from landmarking.placed import NOT_COVARIATES, YES, numbers_of, placed_cohort
from landmarking.protocols import Protocol, builtin_protocols, load_protocol, usual_measurements

UNITS = {"mm": ("mm", 1), "cm": ("mm", 10), "m": ("mm", 1000), "px": ("px", 1)}
# From a premature baby to the largest adult, with room to spare, as a share of an average adult.
HUMAN_SIZE = (0.25, 2)
SCALE = "mm_per_px"
PIXELS = (
    "Coordinates are in pixels, so their sizes depend on each camera and its distance, and may differ between centres "
    "for that reason alone."
)
NOT_RATINGS = NOT_COVARIATES | {"family", "age", "age_years", "sex", "device", "group", "date", "session", "occasion"}


def read_cohort(
    name: str,
    data: bytes,
    *,
    pairs: Sequence[tuple[str, str]] | None = None,
    tools: Collection[str] | None = None,
    swap_sides: bool = False,
    unit: str = "",
    with_face: bool = True,
) -> Cohort:
    """Read a table of landmarks, or of ratings.

    Ratings are long (subject, rater and `value`, or a column for each variable) or wide (subject, and a column for each
    rater). pairs: (left, right) names, where they do not end in _l and _r. tools: the raters that are not people.
    unit: of the coordinates, one of UNITS, where neither the headings nor the size of a 3D face say it.
    with_face: load the template's surface, which only figures need.
    """
    table = read_table(name, data, expect={*COLUMNS, "value"})
    if not has_landmarks(table):
        return _ratings(table, tools)
    return landmark_cohort(table, pairs=pairs, tools=tools, swap_sides=swap_sides, unit=unit, with_face=with_face)


def has_landmarks(table: Table) -> bool:
    return bool(table.find("landmark", "x_mm", "x_px") or all(map(table.find, "xyz")))


def landmark_cohort(
    table: Table,
    *,
    pairs: Sequence[tuple[str, str]] | None = None,
    tools: Collection[str] | None = None,
    swap_sides: bool = False,
    unit: str = "",
    with_face: bool = True,
) -> Cohort:
    name, found = table.name, landmark_table(table)
    if unit and found.unit and unit != found.unit:
        raise UnreadableFile(f"The headings of {name} say that it is in {found.unit}, not {unit}.")
    keeps_pixels = unit == found.unit == "px"
    names, (unit, factor) = found.landmarks, UNITS.get(unit or found.unit, ("", 1))
    points = found.points * factor
    if unknown := sorted({name for pair in pairs or () for name in pair} - set(names)):
        raise UnreadableFile(f"The pairs name a landmark, '{unknown[0]}', that {name} does not have.")
    named, cautions = _named_protocol(found)
    protocol = named or _closest_protocol(names, points.shape[2])
    twins = list(pairs_by_suffix(names))
    rest = set(names) - {names[index] for pair in twins for index in pair}
    twins += [(names.index(a), names.index(b)) for a, b in (protocol.pairs if protocol else ()) if {a, b} <= rest]
    if pairs is not None:
        twins = [(names.index(left), names.index(right)) for left, right in pairs]
    paired = {index for pair in twins for index in pair}
    if len(paired) < 2 * len(twins):
        raise UnreadableFile("The pairs name a landmark twice.")
    cautions += _inconsistent(table, found)
    if swap_sides:
        points = points[:, swapped_order(len(names), twins)]
        cautions.append("Left and right were swapped, as asked.")
    scales = numbers_of(table, SCALE, found) if unit == "px" and not keeps_pixels else None
    if len(set(found.extra.get("protocol_version", ()))) > 1:
        cautions.append("The table mixes protocol versions. Leave out any landmark that they define differently.")
    values = {} if scales is None else {SCALE: np.where(scales > 0, scales, np.nan)}
    cohort = placed_cohort(
        table, found, tools, points=points, landmarks=names, unit=unit, pairs=tuple(twins), values=values
    )
    cohort = _scaled(cohort) if values else cohort
    known = {landmark.name: landmark.label for landmark in protocol.landmarks} if protocol else {}
    own = protocol.measurements if protocol and (named or "lateral_photo" in protocol.scan_kinds) else ()
    cohort = replace(
        cohort,
        unpaired=tuple(i for i, name in enumerate(names) if name[-2:].casefold() in ("_l", "_r") and i not in paired),
        labels=known,
        estimates=tuple(name for name in names if name in SKELETAL_NAMES) * bool(estimated_rows(table).any()),
        measurements=own or usual_measurements(names, points.shape[2]),
        template=template_of(protocol, names, with_face=with_face) if protocol else None,
        cautions=(*cohort.cautions, *cautions),
    )
    return cohort if unit else _with_inferred_unit(cohort)


def usual_unit(mm_per_px: FloatArray) -> str:
    """Of images with these scales, NaN where unknown: millimetres if half have one. The units are never pooled."""
    return "mm" if 2 * np.isfinite(mm_per_px).sum() >= len(mm_per_px) else "px"


def without_unscaled(cohort: Cohort, scales: FloatArray) -> Cohort:
    """scales: of each placement."""
    return _usable(cohort, np.isfinite(scales), "on scans that have no scale in millimetres")


def _usable(cohort: Cohort, keep: BoolArray, because: str) -> Cohort:
    """Return some placements, and remember whose first visit was among the others."""
    if keep.all():
        return cohort
    having = cohort.subject[keep & at_first_visit(cohort)[cohort.scan]]
    return cohort.select(keep, because=because).lacking_first_visit(~np.isin(cohort.scans.subject, having))


def _scaled(cohort: Cohort) -> Cohort:
    """Turn a cohort in pixels, whose only values are its scales, into the usual unit."""
    scales, cohort = cohort.values[SCALE], replace(cohort, values={})
    if usual_unit(scales[groups.codes(cohort.scan)[1]]) == "px":
        return replace(cohort, cautions=(*cohort.cautions, f"Most images have no scale. {PIXELS}"))
    return without_unscaled(replace(cohort, points=cohort.points * scales[:, None, None], unit="mm"), scales)


def estimated_rows(table: Table) -> BoolArray:
    """FaceDB's own tables say where they hold skeletal points that were placed on a photograph."""
    if not (key := table.find("estimate", "has_estimates")):
        return np.zeros(len(table), dtype=bool)
    codes, texts = table.levels(key)
    return np.array([text.casefold() in YES for text in texts], dtype=bool)[codes]


def _inconsistent(table: Table, found: Placements) -> list[str]:
    """Name the columns that would be covariates, but for a few placements whose rows disagree."""
    cautions, first = [], np.searchsorted(table.row_numbers, found.rows)[found.of_row]
    for key in table.columns:
        if key not in {*COLUMNS, *NOT_COVARIATES, *found.extra} and key[:2] not in ("x_", "y_", "z_"):
            codes = table.levels(key)[0]
            odd = np.flatnonzero(codes != codes[first])
            if 0 < 2 * groups.n_distinct(found.of_row[odd]) <= len(found.rows):
                rows = table.row_numbers[[first[odd[0]], odd[0]]]
                cautions.append(
                    f"The column {key} is ignored: rows {rows[0]} and {rows[1]}, of one scan, differ in it."
                )
    return cautions


def _with_inferred_unit(cohort: Cohort) -> Cohort:
    """Take 3D faces of a human size to be in millimetres. Otherwise claim no unit: an image's could be pixels."""
    size = np.full(len(cohort.scans.subject), np.nan)
    if len(cohort.axes) == 3:
        transform = fit(cohort.points, sketch(cohort.landmarks), scale=True)
        sizes = pd.Series(groups.ratio(np.ones(1), transform.scale + 0 * transform.shift[:, 0]))
        size = sizes.groupby(cohort.scan).median().reindex(range(len(size))).to_numpy()
    human = (size > HUMAN_SIZE[0]) & (size < HUMAN_SIZE[1])
    if not human.any() or 2 * human.sum() < np.isfinite(size).sum():
        caution = (
            "The table does not say its unit, so distances are in its own units. Give the unit to get millimetres."
        )
        return replace(cohort, unit="units", cautions=(*cohort.cautions, caution))
    keep = (human | np.isnan(size))[cohort.scan]
    return _usable(replace(cohort, unit="mm"), keep, "on scans that, unlike the rest, cannot be in millimetres")


def read_pairs(name: str, data: bytes) -> list[tuple[str, str]]:
    table = read_table(name, data, expect={"left", "right"})
    return list(zip(table.text("left"), table.text("right"), strict=True))


def template_of(protocol: Protocol, names: Sequence[str], *, with_face: bool = True) -> Template:
    """Return where these landmarks lie on the protocol's face."""
    places = dict(zip(protocol.names, protocol.template, strict=True))
    points = np.array([places.get(name, protocol.template[0] * np.nan) for name in names])
    if points.shape[1] == 2:
        curves = [*protocol.drawing, *([places[name] * [1, -1] for name in each] for each in protocol.contours)]
        return Template(points * [1, -1], outlines=tuple(np.array(curve, dtype=float) for curve in curves))
    if not with_face:
        return Template(points)
    from landmarking.mask import load_mask  # slow to import

    return Template(points, load_mask().vertices, load_mask().triangles)


def _named_protocol(found: LandmarkTable) -> tuple[Protocol | None, list[str]]:
    """Return the built-in protocol that FaceDB's own table names, and a caution where the study's may differ."""
    if "protocol_version" not in found.extra or len(names := set(found.extra.get("protocol", ()))) != 1:
        return None, []
    (name,) = names
    protocol = load_protocol(name) if name in builtin_protocols() else None
    if protocol and protocol.template.shape[1] != found.points.shape[2]:
        protocol = None
    if protocol and set(found.extra["protocol_version"]) == {"1"} and set(found.landmarks) <= set(protocol.names):
        return protocol, []
    return protocol, [
        f"The protocol {name[:50]} is the study's own, and built-in measurements stand in for any that it defines. For "
        "those, analyse the dataset's table of measurements."
    ]


def _closest_protocol(names: Sequence[str], n_dimensions: int) -> Protocol | None:
    """Return the built-in protocol that has most of these names, if it has over half."""
    protocols = [p for p in map(load_protocol, builtin_protocols()) if p.template.shape[1] == n_dimensions]
    best = max(protocols, key=lambda protocol: len(set(protocol.names) & set(names)))
    shared = len(set(best.names) & set(names))
    # Any set of landmarks may be numbered, so numbers prove nothing unless they are all there.
    if all(name.isdigit() for name in names):
        return best if shared == len(names) >= 68 else None
    return best if 2 * shared > len(names) else None


def _ratings(table: Table, tools: Collection[str] | None) -> Cohort:
    found = placements(table)
    others = [column for column in table.columns if column not in {*found.columns.values(), *NOT_RATINGS}]
    value_columns = next((list(named) for named in (("value",), ("x", "y")) if all(map(table.find, named))), others)
    if value_columns == ["x", "y"] and "rater" in found.columns:
        value_columns = others
    if table.find("value") and (column := table.find("variable", "measurement", "measure")):
        raise UnreadableFile(f"{table.name} has a {column} column. Give each {column} a column of its own instead.")
    values = {}
    for column in value_columns:
        problems: list[Problem] = []
        numbers = table.numbers(column, problems=problems)
        # A column that is mostly text is a covariate. One that is mostly numbers has mistakes in it.
        if column == "value" or len(problems) < np.isfinite(numbers).sum():
            if problems:
                raise BadRows(table.name, problems)
            values[table.headings[column]] = numbers
    if not values:
        raise UnreadableFile(f"{table.name} has neither a landmark column nor a column of values.")
    _check_repeats(table, found, {*found.columns.values(), *map(column_key, values)})
    if "repeat" in found.columns and (again := np.flatnonzero(groups.positions(found.of_row))).size:
        message = f"repeats an earlier row's {', '.join(found.columns)}"
        raise BadRows(table.name, [Problem(row, message) for row in table.row_numbers[again].tolist()])
    found = found.take(found.of_row)
    found = replace(found, extra={k: v for k, v in found.extra.items() if table.headings[k] not in values})
    if "rater" not in found.columns and not table.find("value"):
        raters = [name for name in values for _ in range(len(table))]
        found = replace(found.take(np.tile(np.arange(len(table)), len(values))), raters=raters)
        values = {"value": np.concatenate(list(values.values()))}
    cohort = placed_cohort(table, found, tools, points=np.zeros((len(found.rows), 0, 3)), values=values, unit="")
    return cohort.select(np.isfinite(cohort.ratings).sum(axis=1) > 0, because="without a value")


def _check_repeats(table: Table, found: Placements, understood: set[str]) -> None:
    """Rows that agree in every identifier count as repeats, unless another column sorts them into kinds."""
    for column in table.columns:
        if column not in {*understood, *found.extra, "date", "placed_on"}:
            levels = table.levels(column)[1]
            # Row numbers and occasional notes sort nothing into kinds.
            if 2 * len(levels) <= len(table) and "" not in levels:
                raise UnreadableFile(
                    f"{table.name} has rows for one {' and '.join(found.columns)} that differ in "
                    f"{table.headings[column]}. Name that column rater, repeat or visit if it is one. If it says what "
                    "was measured, give each measurement a column of its own. Otherwise remove it."
                )
