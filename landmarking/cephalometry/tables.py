"""Tracings from a user's table of lateral landmarks."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np

from analytics.arrays import BoolArray, FloatArray
from analytics.cephalometry.skeleton import CLASS_I_ANB, SKELETAL_NAMES
from analytics.errors import BadParameter
from landmarking.cephalometry.norms import CitedNorms, classic_norms, match, own_norms
from landmarking.cephalometry.tracings import Tracings, measurements_for
from landmarking.cohorts import estimated_rows
from landmarking.errors import UnreadableFile
from landmarking.formats.landmark_table import COLUMNS, LandmarkTable, landmark_table
from landmarking.formats.norms_table import SEXES, read_norms
from landmarking.formats.tables import Table, read_table


def cephalometry(
    table: str | PathLike[str],
    *,
    mm_per_unit: float | None = None,
    norms: str | PathLike[str] | None = None,
    photographs: bool = False,
    class_limits: Sequence[float] = CLASS_I_ANB,
) -> tuple[dict[str, list[str]], Tracings]:
    """Analyse a CSV or Excel table of lateral landmarks. Returns the columns that name its tracings, and those.

    mm_per_unit: where the table has no scale. norms: a table in place of the classic ones. photographs: the points
    were placed on photographs, so the skeletal ones are estimates. Raises `UnreadableFile` or `BadParameter`.
    """
    if not class_limits[0] <= class_limits[1]:
        raise BadParameter("Class I takes the lower limit first.")
    read = read_table(Path(table).name, Path(table).read_bytes(), expect=COLUMNS, twins=True)
    found = landmark_table(read, needs_subject=False)
    identifiers = {role: getattr(found, f"{role}s") for role in found.columns}
    identifiers |= {key: found.extra[key] for key in ("simulated",) if key in found.extra}
    tracings = _tracings(read, found, mm_per_unit, photographs)
    return identifiers, replace(tracings, norms=_norms(Path(norms) if norms else None), class_limits=class_limits)


def _tracings(table: Table, found: LandmarkTable, mm_per_unit: float | None, on_photographs: bool) -> Tracings:
    if found.points.shape[2] != 2:
        raise UnreadableFile(f"{table.name} has 3D points. These analyses are of lateral images.")
    used = {name for each in measurements_for() for name in each.landmarks}
    if not used & set(found.landmarks):
        raise UnreadableFile(f"{table.name} has none of the landmarks {', '.join(sorted(used))}. Letter case counts.")
    if mm_per_unit and (found.unit == "mm" or table.find("mm_per_px")):
        raise UnreadableFile(f"{table.name} gives its own scale. Drop --mm-per-unit.")
    n = len(found.rows)
    scale = np.ones(n) if found.unit == "mm" else _numbers(found, ("mm_per_px",), mm_per_unit or np.nan)
    if (scale <= 0).any():
        raise UnreadableFile(f"{table.name}, row {found.rows[np.argmax(scale <= 0)]}: mm_per_px must be positive.")
    sexes = found.details.text(key) if (key := _column(found, "sex", "gender")) else [""] * n
    return Tracings(
        found.landmarks,
        found.points,
        scale,
        [SEXES.get(sex.casefold(), sex) for sex in sexes],
        _numbers(found, ("age", "age_years"), np.nan),
        _estimated(table, found, on_photographs),
    )


def _column(found: LandmarkTable, *keys: str) -> str | None:
    """A column that must have one value for each tracing."""
    if key := found.details.find(*keys):
        found.details.report(found.conflicts.get(key, []), None)
    return key


def _numbers(found: LandmarkTable, keys: Sequence[str], otherwise: float) -> FloatArray:
    return found.details.numbers(key) if (key := _column(found, *keys)) else np.full(len(found.rows), otherwise)


def _estimated(table: Table, found: LandmarkTable, on_photographs: bool) -> BoolArray:
    is_guessed = np.full(len(found.rows), on_photographs)
    is_guessed[found.of_row[estimated_rows(table)]] = True
    return is_guessed[:, None] & np.isin(found.landmarks, list(SKELETAL_NAMES))


def _norms(path: Path | None) -> CitedNorms:
    if path is None:
        return classic_norms()
    table = read_norms(path.name, path.read_bytes())
    return own_norms(path.name, table.citation, table.curves, match(table.curves, measurements_for()))
