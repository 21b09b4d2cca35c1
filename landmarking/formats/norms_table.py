"""A table of norms: a row for each measure, sex and age, with its mean and standard deviation."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from analytics.arrays import FloatArray
from analytics.measurements.norms import MAX_AGE, Curve
from landmarking.errors import UnreadableFile
from landmarking.formats.csv_writing import csv_bytes
from landmarking.formats.tables import MISSING, SHEET_ROWS, Problem, Table, read_table

MAX_BYTES, MAX_ROWS, MAX_MEASURES = 20 * 10**6, 100_000, 500
MEASURE = ("measure", "measurement", "variable")
SEX = ("sex", "gender")
AGE = {"age": 1, "age_years": 1, "age_months": 1 / 12}
MEAN, SD = ("mean",), ("sd", "s_d", "std", "stdev", "standard_deviation")
SEXES = {"f": "female", "female": "female", "m": "male", "male": "male", "both": "", "all": ""}
SEXES |= {"girls": "female", "women": "female", "boys": "male", "men": "male"}
UNITS = {"": 1, "mm": 1, "cm": 10, "mm2": 1, "mm²": 1, "cm2": 100, "cm²": 100, "%": 0.01, "ratio": 1}
UNITS |= dict.fromkeys(("°", "deg", "degrees"), 1)
_BAND = re.compile(r"(\d[\d.,]*)\s*(?:-|–|to)\s*(\d[\d.,]*)")


@dataclass(frozen=True)
class NormsTable:
    curves: list[Curve]
    citation: str


def read_norms(name: str, data: bytes) -> NormsTable:
    """Raises UnreadableFile, or BadRows with every row that cannot be used."""
    if len(data) > MAX_BYTES:
        raise UnreadableFile(f"{name} is larger than {MAX_BYTES // 10**6} MB, which no table of norms needs.")
    table = read_table(name, data, expect={*MEASURE, *SEX, *AGE, *MEAN, *SD, "age_from", "age_to"}, max_rows=SHEET_ROWS)
    codes, measures = table.levels(table.require(*MEASURE))
    if len(table) > MAX_ROWS or len(measures) > MAX_MEASURES:
        raise UnreadableFile(f"A table of norms has up to {MAX_ROWS:,} rows and {MAX_MEASURES} measures.")
    spelt: dict[str, str] = {}
    measures = [spelt.setdefault(" ".join(each.casefold().split()), each) for each in measures]
    problems: list[Problem] = []
    means, sds = _means_and_sds(table, problems)
    starts, ends = _ages(table, problems)
    sexes, units = (table.text(key) if (key := table.find(*keys)) else [] for keys in (SEX, ("unit", "units")))
    unread = {problem.row for problem in problems}

    rows: dict[tuple[str, str], list[tuple[float, float, float, float, int]]] = defaultdict(list)
    for index, number in enumerate(table.row_numbers.tolist()):
        measure, sex, unit = measures[codes[index]], sexes[index] if sexes else "all", units[index] if units else ""
        factor = UNITS.get("" if unit.casefold() in MISSING else unit.casefold())
        faults = {
            "needs the measure's name, of up to 100 printable characters": not (
                0 < len(measure) <= 100 and measure.isprintable()
            ),
            f"sex '{sex[:20]}' is none of F, M and both": sex.casefold() not in SEXES,
            f"unit '{unit[:20]}' is none of mm, cm, mm2, cm2, deg and %": factor is None,
            f"needs an age from 0 to {MAX_AGE} years": not 0 <= starts[index] <= ends[index] <= MAX_AGE,
            "needs a mean": not abs(means[index]) < 1e9,
            "needs an SD above 0": not 1e-9 < sds[index] < 1e9,
        }
        if number not in unread:
            problems += [Problem(number, fault) for fault, holds in faults.items() if holds]
        if factor and not any(faults.values()):
            values = (starts.item(index), ends.item(index), means.item(index) * factor, sds.item(index) * factor)
            rows[measure, SEXES[sex.casefold()]].append((*values, number))
    for found in rows.values():
        found.sort()
        for before, row in pairwise(found):
            if row[0] < before[1] or row[0] == before[0]:
                problems.append(Problem(row[4], f"has the measure, sex and age of row {before[4]}"))
    table.report(problems, None)

    curves = []
    for (measure, sex), found in rows.items():
        first, last, mean, sd, _ = np.transpose(found).tolist()
        curves.append(Curve(measure, sex, first, last, mean, sd))
    sources = table.levels(key)[1] if (key := table.find("source", "citation", "reference")) else []
    return NormsTable(curves, "; ".join(source for source in sources if source and source.isprintable())[:500])


def _means_and_sds(table: Table, problems: list[Problem]) -> list[FloatArray]:
    """A heading may carry the unit, as in 'Mean (cm)', unless a column gives it. One heading's unit serves both."""
    units = () if table.find("unit", "units") else ("mm", "cm")
    factors = [{f"{key}_{unit}": UNITS[unit] for key in keys for unit in units} for keys in (MEAN, SD)]
    columns = [table.find(*own) or table.require(*keys) for own, keys in zip(factors, (MEAN, SD), strict=True)]
    given = {column: own[column] for column, own in zip(columns, factors, strict=True) if column in own}
    shared = next(iter(given.values()), 1)
    return [table.numbers(column, problems=problems) * given.get(column, shared) for column in columns]


def _ages(table: Table, problems: list[Problem]) -> tuple[FloatArray, FloatArray]:
    """Return where each row starts and ends, in years. A band is two columns, or one cell such as 18-25."""
    if table.find("age_from") and not table.find(*AGE):
        return table.numbers("age_from", problems=problems), table.numbers("age_to", problems=problems)
    column = table.require(*AGE)
    bands = [band.groups() if (band := _BAND.fullmatch(cell)) else (cell, cell) for cell in table.text(column)]
    found: list[Problem] = []
    starts, ends = (
        replace(table, cells={column: np.array(cells, dtype=object)}).numbers(column, problems=found) * AGE[column]
        for cells in zip(*bands, strict=True)
    )
    problems += set(found)
    return starts, ends


def norms_csv(curves: Iterable[tuple[str, str, Curve]], citation: str) -> bytes:
    """Write each (measure, unit, curve) as `read_norms` reads it."""
    rows = (
        [measure, curve.sex or "both", *row, unit, curve.n_controls, citation]
        for measure, unit, curve in curves
        for row in zip(curve.starts, curve.ends, curve.means, curve.sds, strict=True)
    )
    return csv_bytes(["measure", "sex", "age_from", "age_to", "mean", "sd", "unit", "n", "source"], rows)
