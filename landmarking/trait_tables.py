"""Read the tables that analyses of shape and heritability take: landmarks, traits, pairs of twins, or families."""

import re
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from analytics import groups
from analytics.cohort import Cohort
from analytics.genetics.relatives import ROLE, zygosity_of
from landmarking.cohorts import NOT_RATINGS, has_landmarks, landmark_cohort
from landmarking.errors import UnreadableFile
from landmarking.formats.landmark_table import COLUMNS, IDENTIFIERS, MAX_VALUE, SUBJECT_COLUMNS, placements
from landmarking.formats.tables import MISSING, BadRows, Problem, Table, read_table
from landmarking.placed import placed_cohort

SYNONYMS = {
    "family": ("family", "family_id", "fid", "pair", "pair_id", "twin_pair"),
    "zygosity": ("zygosity", "zyg"),
    ROLE: (ROLE, "role", "relation"),
}
EXPECTED = frozenset({*COLUMNS, "group", "father", "mother", *(key for keys in SYNONYMS.values() for key in keys)})
NOT_TRAITS = NOT_RATINGS | {*COLUMNS, *SYNONYMS, "diagnosis", "ancestry", "twin", "father", "mother", "outcome"} - {
    "x",
    "y",
    "z",
}
Member = tuple[str, dict[str, str]]
"""Someone in a wide table's row: their role, and the column that holds each of their variables."""


def read_shapes(name: str, data: bytes, *, tools: Collection[str] | None = None, **options: Any) -> Cohort:
    """options: as for `read_cohort`, for a table of landmarks."""
    table = read_table(name, data, expect=EXPECTED)
    for key, others in SYNONYMS.items():
        table = _renamed(table, table.find(*others), key)
    # As in R, each specimen is an observation, even where several are of one individual.
    if table.find(*SUBJECT_COLUMNS) not in ("specimen", None) and table.find("specimen") and not table.find("scan"):
        table = table.with_column("scan", table.cells["specimen"])
    if table.find("zygosity"):
        codes, words = table.levels("zygosity")
        is_odd = np.array([zygosity_of(word) is None and word.casefold() not in MISSING for word in words])[codes]
        odd = zip(table.row_numbers[is_odd].tolist(), codes[is_odd], strict=True)
        table.report([Problem(row, f"zygosity '{words[code][:40]}' is neither MZ nor DZ") for row, code in odd], None)
    if has_landmarks(table):
        cohort = landmark_cohort(table, tools=tools, **options)
    else:
        members = _members(table)
        cohort = _traits(_long(table, members) if members else table, tools)
    scans = cohort.scans
    if table.find("specimen") and table.find("scan") and table.text("specimen") == table.text("scan"):
        specimens = [
            label.rpartition(f"{name} ")[2] for label, name in zip(scans.labels, scans.pseudonyms or (), strict=True)
        ]
        scans = replace(
            scans,
            labels=specimens,
            factors={**scans.factors, "specimen": np.array(specimens)}
            if specimens != scans.pseudonyms
            else scans.factors,
        )
    return replace(cohort, scans=scans)


def _traits(table: Table, tools: Collection[str] | None) -> Cohort:
    if table.find("family") and not table.find(*IDENTIFIERS["subject"]):
        raise UnreadableFile(f"{table.name} needs zygosity for twins; father, mother and child; or a subject column.")
    found = placements(table)
    if (again := np.flatnonzero(groups.positions(found.of_row))).size:
        message = f"repeats an earlier row's {', '.join(found.columns)}; tell them apart with a visit column"
        raise BadRows(table.name, [Problem(row, message) for row in table.row_numbers[again].tolist()])
    values = {
        table.headings[key]: numbers
        for key in table.columns
        if key not in NOT_TRAITS and (numbers := _numbers(table, key)) is not None
    }
    if not values:
        raise UnreadableFile(f"{table.name} has neither a landmark column nor a column of numbers to analyse.")
    return placed_cohort(table, found, tools, points=np.zeros((len(table), 0, 3)), values=values, unit="")


def _numbers(table: Table, key: str) -> np.ndarray | None:
    """A column that is nearly all text is a covariate. Any other has mistakes in it."""
    problems: list[Problem] = []
    numbers = table.numbers(key, problems=problems)
    is_unreadable = any("thousands mark" in problem.message for problem in problems)
    if len(problems) >= 5 * np.isfinite(numbers).sum() and not is_unreadable:
        return None
    huge = table.row_numbers[np.abs(numbers) > MAX_VALUE].tolist()
    table.report(problems + [Problem(row, f"{table.headings[key]} is beyond {MAX_VALUE:,}") for row in huge], None)
    return numbers


def _members(table: Table) -> dict[str, Member]:
    """Return who is in each row of a wide table: twins (y1, y2), or a father, a mother and children."""
    if table.find("zygosity") and not (table.find("family") and table.find(*SUBJECT_COLUMNS)):
        stems = [key[:-1] for key in table.columns if key.endswith("1") and f"{key[:-1]}2" in table.headings]
        stems = [stem for stem in stems if f"{stem}3" not in table.headings]
        if not stems and table.find(*SUBJECT_COLUMNS):
            return {}
        if not stems:
            raise UnreadableFile(
                f"{table.name} needs a column for each twin (y1 and y2), or a row for each (subject and family)."
            )
        return {n: ("child", {re.sub(r"(_t|_twin)?_?$", "", stem) or "y": stem + n for stem in stems}) for n in "12"}
    members: dict[str, Member] = {}
    for key in table.columns if not table.find(*SUBJECT_COLUMNS) or not table.find("family") else ():
        if match := re.fullmatch(r"(?:(\w+)_)?(father|mother|(?:child|offspring|sibling|sib)_?\d*)(?:_(\w+))?", key):
            role = match[2] if match[2] in ("father", "mother") else "child"
            members.setdefault(match[2], (role, {}))[1][match[1] or match[3] or "value"] = key
    return members if len(members) > 1 and set(members) - {"father", "mother"} else {}


def _long(table: Table, members: dict[str, Member]) -> Table:
    """Return a row for each member of each family. Whatever is wrong is found first, while rows have their numbers."""
    identifier = table.find("family", *IDENTIFIERS["subject"]) or table.require("family", "pair")
    table = _renamed(table, identifier, "family")
    of_row = placements(table.with_column("subject", table.cells["family"])).of_row
    if (again := table.row_numbers[groups.positions(of_row) > 0]).size:
        raise BadRows(table.name, [Problem(row, f"repeats an earlier row's {identifier}") for row in again.tolist()])
    own = {key for _, columns in members.values() for key in columns.values()}
    variables = list(dict.fromkeys(variable for _, columns in members.values() for variable in columns))
    shared = [key for key in table.columns if key not in {*own, *variables}]
    for key in table.columns:
        if (key in own or key not in NOT_TRAITS) and _numbers(table, key) is not None and key in shared:
            shared.remove(key)  # a number of the whole family is no one's trait
    cells = {key: np.tile(table.cells[key], len(members)) for key in shared}
    none = np.full(len(table), "", dtype=object)
    for variable in variables:
        cells[variable] = np.concatenate(
            [table.cells.get(each.get(variable, ""), none) for _, each in members.values()]
        )
    cells["subject"] = np.array([f"{family} {who}" for who in members for family in table.text("family")], dtype=object)
    cells[ROLE] = np.repeat([role for role, _ in members.values()], len(table)).astype(object)
    rows = np.arange(len(table) * len(members))
    return replace(table, headings={key: key for key in cells}, row_numbers=rows, cells=cells)


def _renamed(table: Table, old: str | None, new: str) -> Table:
    if old is None:
        return table
    headings, cells = (
        {new if key == old else key: each for key, each in part.items()} for part in (table.headings, table.cells)
    )
    return replace(table, headings=headings, cells=cells)  # type: ignore[arg-type]
