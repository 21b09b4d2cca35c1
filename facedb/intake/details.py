"""What a table's row says of a subject and a visit."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from facedb.errors import Refused
from facedb.models import Study, Subject, Visit
from facedb.models.subjects import CovariateType, Sex, Side, Zygosity
from landmarking.formats.landmark_table import IDENTIFIERS, LandmarkTable
from landmarking.formats.tables import MISSING, DateOrder, Problem, Table

# For each of "subject", "visit" and "scan", its values by field or covariate. Empty cells are left out.
Details = dict[str, dict[str, Any]]

SPELLINGS = {
    "sex": {**{sex: sex for sex in Sex.values}, "f": "female", "m": "male", "woman": "female", "man": "male"},
    "affected_side": {**{side: side for side in Side.values}, "l": "left", "r": "right", "bilateral": "both"},
    "zygosity": {**{kind: kind for kind in Zygosity.values}, "monozygotic": "mz", "dizygotic": "dz"},
}
# field: (whose it is, its type, the headings it goes by)
FIELDS = {
    "sex": ("subject", "text", ("sex",)),
    "ancestry": ("subject", "text", ("ancestry",)),
    "diagnosis": ("subject", "text", ("diagnosis",)),
    "affected_side": ("subject", "text", ("affected_side",)),
    "family": ("subject", "text", ("family", "family_id")),
    "zygosity": ("subject", "text", ("zygosity",)),
    "date": ("visit", "date", ("visit_date", "date", "scan_date")),
    "age_years": ("visit", "number", ("age_years", "age")),
    "expression": ("scan", "text", ("expression",)),
    "device": ("scan", "text", ("device",)),
}


def _fields(study: Study) -> dict[str, tuple[str, str, tuple[str, ...]]]:
    fields: dict[str, tuple[str, str, tuple[str, ...]]] = dict(FIELDS)
    for each in study.covariates.all():
        fields[each.name] = "visit" if each.per_visit else "subject", each.type, (each.name,)
    return fields


def read_details(
    table: Table, study: Study, problems: list[Problem], date_order: DateOrder | None = None
) -> tuple[list[Details], set[str]]:
    """Return each row's details, and the columns used. Others are never stored: they could hold a name."""
    rows: list[Details] = [{"subject": {}, "visit": {}, "scan": {}} for _ in range(len(table))]
    used = set()
    for name, (owner, kind, headings) in _fields(study).items():
        if (column := table.find(*headings)) is None:
            continue
        used.add(column)
        values: list[Any]
        if kind == CovariateType.NUMBER:
            values = [None if math.isnan(n) else n for n in table.numbers(column, problems=problems).tolist()]
        elif kind == "date":
            values = [day and day.isoformat() for day in table.dates(column, order=date_order, problems=problems)]
        else:
            values = [None if text.casefold() in MISSING else text for text in table.text(column)]
        for number, row, value in zip(table.row_numbers.tolist(), rows, values, strict=True):
            if value is None:
                continue
            if fault := _fault(name, value):
                problems.append(Problem(number, f"{table.headings[column]} '{str(value)[:40]}' {fault}"))
            else:
                row[owner][name] = SPELLINGS[name][value.casefold()] if name in SPELLINGS else value
    return rows, used


def placement_details(
    rows: Table, table: LandmarkTable, study: Study, problems: list[Problem], date_order: DateOrder | None
) -> tuple[list[Details], set[str]]:
    """As `read_details`, for each placement. A value may stand on any or all of its rows, which must agree."""

    def codes(headings: Iterable[tuple[str, ...]]) -> pd.DataFrame:
        columns = {column for names in headings if (column := rows.find(*names))}
        return pd.DataFrame({column: rows.levels(column)[0] for column in columns}, index=range(len(rows)))

    identifiers = codes(IDENTIFIERS.values())
    group = identifiers.groupby(list(identifiers.columns)).ngroup().to_numpy()
    placement = np.argsort(group[np.searchsorted(rows.row_numbers, table.rows)])[group]
    values = codes(headings for _, _, headings in _fields(study).values())
    distinct = np.flatnonzero(~values.assign(**{"#": placement}).duplicated())
    by_row, used = read_details(rows.take(distinct), study, problems, date_order)
    merged: list[Details] = [{"subject": {}, "visit": {}, "scan": {}} for _ in table.rows]
    for index, details in zip(distinct.tolist(), by_row, strict=True):
        for owner, given in details.items():
            for name, value in given.items():
                if (held := merged[placement[index]][owner].setdefault(name, value)) != value:
                    fault = f"{name} is {value}, but {held} in an earlier row of the same placement"
                    problems.append(Problem(int(rows.row_numbers[index]), fault))
    return merged, used


def _fault(name: str, value: Any) -> str:
    if name in SPELLINGS and value.casefold() not in SPELLINGS[name]:
        return f"is not one of {', '.join(dict.fromkeys(SPELLINGS[name].values()))}"
    if name == "age_years" and not 0 <= value <= 130:
        return "is not an age in years"
    longest = {"expression": 50, "ancestry": 100, "family": 100, "device": 100}.get(name, 200)
    return f"is longer than {longest} characters" if isinstance(value, str) and len(value) > longest else ""


def fill_in(row: Subject | Visit, values: dict[str, Any]) -> bool:
    """Fill the row's blanks, and say whether any were. A value that contradicts the record is refused."""
    filled = False
    for name, value in values.items():
        held = getattr(row, name) if name in FIELDS else row.covariates.get(name)
        if held in (None, ""):
            filled = True
            if name in FIELDS:
                setattr(row, name, value)
            else:
                row.covariates[name] = value
        elif held != value and str(held) != value:
            whose = "subject" if isinstance(row, Subject) else "visit"
            raise Refused(f"The table gives this {whose}'s {name} as {value}, but it is already {held}. Correct one.")
    return filled


def listing(title: str, problems: list[Problem]) -> str:
    more = [f"and {len(problems) - 500} more."] if len(problems) > 500 else []
    return "\n".join([title, *map(str, problems[:500]), *more])
