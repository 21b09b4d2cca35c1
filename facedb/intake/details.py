"""What a table's row says of a subject and a visit."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from analytics.cephalometry.skeleton import CLASSES
from analytics.palsy.expressions import expression_named
from facedb.access.datasets import OWN_CATEGORIES, shown_value
from facedb.errors import Refused
from facedb.models import Covariate, Subject, Visit
from facedb.models.subjects import CovariateType, Sex, Side, Zygosity
from landmarking.formats.cells import plain_spelling
from landmarking.formats.tables import MISSING, DateOrder, Problem, Table, column_key

# For each of "subject", "visit" and "scan", its values by field or covariate. Empty cells are left out.
Details = dict[str, dict[str, Any]]

SPELLINGS = {
    "sex": {**{sex: sex for sex in Sex.values}, "f": "female", "m": "male", "woman": "female", "man": "male"},
    "affected_side": {**{side: side for side in Side.values}, "l": "left", "r": "right", "bilateral": "both"},
    "zygosity": {**{kind: kind for kind in Zygosity.values}, "monozygotic": "mz", "dizygotic": "dz"},
    "anb_class": {
        f"{word}{number}": name
        for digit, name in enumerate(CLASSES, start=1)
        for number in (digit, name.casefold())
        for word in ("", "class ")
    },
}
UNKNOWN = frozenset({"unknown", "unk", "not known", "not recorded", "not applicable", "prefer not to say"})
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


@dataclass(frozen=True)
class DetailColumns:
    """values: by field or covariate, whose it is and its value in each row. used: the columns that gave them."""

    values: dict[str, tuple[str, list[Any]]]
    used: set[str]

    def of(self, index: int) -> Details:
        details: Details = {"subject": {}, "visit": {}, "scan": {}}
        for name, (owner, values) in self.values.items():
            if values[index] is not None:
                details[owner][name] = values[index]
        return details


def read_details(
    table: Table, covariates: Iterable[Covariate], problems: list[Problem], date_order: DateOrder | None = None
) -> DetailColumns:
    """Read the columns that name a field or a covariate. Others are never stored: they could hold a name."""
    own = {each.name: ("visit" if each.per_visit else "subject", each.type, (each.name,)) for each in covariates}
    found = DetailColumns({}, set())
    for name, (owner, kind, headings) in {**FIELDS, **own}.items():
        if (column := table.find(*headings)) is None:
            continue
        values: list[Any]
        if kind == CovariateType.NUMBER:
            values = [None if math.isnan(n) else n for n in table.numbers(column, problems=problems).tolist()]
        elif kind == "date":
            values = [day and day.isoformat() for day in table.dates(column, order=date_order, problems=problems)]
        else:
            gaps = MISSING | UNKNOWN if name in SPELLINGS else MISSING
            values = [None if text.casefold() in gaps else " ".join(text.split()) for text in table.text(column)]
        faults = {value: fault for value in set(values) - {None} if (fault := _fault(name, value))}
        for index, value in enumerate(values):
            if value in faults:
                message = f"{table.headings[column]} '{str(value)[:40]}' {faults[value]}"
                problems.append(Problem(int(table.row_numbers[index]), message))
                values[index] = None
            elif value and name in SPELLINGS:
                values[index] = SPELLINGS[name][value.casefold()]
            elif value and name == "expression":
                values[index] = tidy_expression(value)
        found.values[name] = owner, values
        found.used.add(column)
    return found


@lru_cache
def tidy_expression(text: str) -> str:
    """As it is stored."""
    return plain_spelling(text)


@lru_cache
def expression_key(text: str) -> str:
    """The same for each spelling of one expression: Neutral and rest, or Tongue out and tongue_out."""
    return "rest" if expression_named(text) == "rest" else column_key(text)


def _fault(name: str, value: Any) -> str:
    if name in SPELLINGS and value.casefold() not in SPELLINGS[name]:
        return f"is not one of {', '.join(dict.fromkeys(SPELLINGS[name].values()))}"
    if name not in SPELLINGS and shown_value(name, value) != value:
        return f"is not one of {', '.join(OWN_CATEGORIES[name])}"
    if name == "age_years" and not 0 <= value <= 130:
        return "is not an age in years"
    if isinstance(value, str) and not value.isprintable():
        return "has a character that cannot be printed"
    longest = {"expression": 50, "ancestry": 100, "family": 100, "device": 100}.get(name, 200)
    return f"is longer than {longest} characters" if isinstance(value, str) and len(value) > longest else ""


def news(whose: str, held: Mapping[str, Any], given: Mapping[str, Any], *, replace: bool = False) -> dict[str, Any]:
    """The given values that the record lacks. One that contradicts it is refused, unless it is to replace it."""
    found = {}
    for name, value in given.items():
        old = held.get(name)
        if old == value or str(old) == value:
            continue
        if old not in (None, "") and not replace:
            raise Refused(f"The table gives this {whose}'s {name} as {value}, but it is already {old}. Correct one.")
        found[name] = value
    return found


def fill_in(row: Subject | Visit, values: dict[str, Any]) -> bool:
    """Fill the row's blanks, and say whether any were."""
    held = row.covariates | {name: getattr(row, name) for name in values if name in FIELDS}
    found = news(str(row._meta.model_name), held, values)
    for name, value in found.items():
        if name in FIELDS:
            setattr(row, name, value)
        else:
            row.covariates[name] = value
    return bool(found)
