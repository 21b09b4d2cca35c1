"""Sets and clips as rows, which the command, the downloads and the API all give. None stands where NaN would."""

from collections.abc import Container, Iterable, Iterator
from typing import Any

import numpy as np

from analytics.arrays import FloatArray
from analytics.palsy import scores
from analytics.palsy.expressions import EXPRESSIONS
from analytics.palsy.face import SIDES
from analytics.palsy.measures import MEASURES
from analytics.palsy.motion import SERIES, Motion
from analytics.palsy.sets import Sets
from analytics.results import plain

Row = dict[str, Any]
MEASURE_COLUMNS = (
    *("expression", "measure", "unit", "right", "left", "left_less_right", "marked"),
    *("right_from_rest", "left_from_rest", "turned", "affected_side", "scale"),
)
SCORE_COLUMNS = ("score", "unit", "right", "left", "ratio_percent", "marked", "turned", "affected_side", "scale")
CHECK_COLUMNS = ("weaker_side", "warnings")
EVENT_COLUMNS = (
    *("event", "frame", "time_s", "duration_s", "unit", "right", "left"),
    *("right_top_speed", "left_top_speed", "scale", "doubt"),
)
_UNITS = {"°": "deg", "%": "percent", "mm/s": "mm_per_s"}
FRAME_COLUMNS = (
    *("frame", "time_s"),
    *(f"{each.key}_{side}_{_UNITS.get(each.unit, each.unit)}" for each in SERIES for side in SIDES),
    *("scale", "doubted"),
)


def rounded(values: Any) -> list[Any]:
    return plain(np.round(np.asarray(values, dtype=float), 3) + 0.0)


def tidied(row: Row) -> Row:
    return {key: rounded([value])[0] if isinstance(value, float) else value for key, value in row.items()}


def cells(values: Iterable[object]) -> list[str | float | None]:
    """For a CSV file, where true is 1."""
    return [each + 0 if isinstance(each, int | float) else None if each is None else str(each) for each in values]


def _about(sets: Sets, index: int) -> tuple[str, str]:
    return (*SIDES, "")[sets.affected[index]], sets.scale_basis(index)


def measure_rows(sets: Sets, index: int, slots: Container[int] = range(len(EXPRESSIONS))) -> Iterator[Row]:
    """A row for each measure of each photograph. Where a measure is a height, the difference is its deviation."""
    for slot, expression in enumerate(EXPRESSIONS):
        if slot not in slots or not sets.is_present[index, slot]:
            continue
        values, is_turned = sets.measures[index, slot], bool(sets.is_turned[index, slot])
        moved = sets.movement[index, slot] if slot else np.full(values.shape, np.nan)
        for each, pair, change, marked in zip(MEASURES, values, moved, sets.is_marked[index, slot], strict=True):
            sides = rounded([*pair, pair[1] - pair[0]])
            row = (expression, each.key, _UNITS.get(each.unit, each.unit), *sides, bool(marked), *rounded(change))
            yield dict(zip(MEASURE_COLUMNS, (*row, is_turned, *_about(sets, index)), strict=True))


def score_rows(sets: Sets, index: int) -> Iterator[Row]:
    """A row for each score, and then the overall one."""
    ratios, turned = sets.ratios[index], sets.is_turned_score[index]
    rows = [
        (each.key, _UNITS.get(each.unit, each.unit), *rounded([*pair, ratio]), bool(marked), bool(is_turned))
        for each, pair, ratio, marked, is_turned in zip(
            scores.SCORES, sets.sides[index], ratios, scores.is_marked(sets.sides[index]), turned, strict=True
        )
    ]
    rows.append(("overall", "", None, None, *rounded([sets.overall[index]]), False, bool(turned[scores.ZONES].any())))
    for row in rows:
        yield dict(zip(SCORE_COLUMNS, (*row, *_about(sets, index)), strict=True))


def event_rows(motion: Motion) -> Iterator[Row]:
    for each in motion.events:
        times, unit = rounded([motion.times[each.frame], each.duration_s]), _UNITS.get(each.unit, each.unit)
        row = (each.kind, each.frame, *times, unit, *rounded([*each.sides, *each.speeds]), motion.scale_basis)
        yield dict(zip(EVENT_COLUMNS, (*row, each.doubt), strict=True))


def frame_rows(motion: Motion) -> Iterator[Row]:
    numbers: FloatArray = np.column_stack([motion.times, *(motion.series[each.key] for each in SERIES)])
    for frame, row in enumerate(numbers):
        about = motion.scale_basis, bool(motion.is_doubted[frame])
        yield dict(zip(FRAME_COLUMNS, (frame, *rounded(row), *about), strict=True))
