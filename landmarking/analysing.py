"""Run any analysis on a user's table, as `facedb analyse` does."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from analytics.analyses import analyses
from analytics.analysis import Analysis
from analytics.cohort import Cohort
from analytics.errors import BadParameter
from analytics.genetics.relatives import ROLE
from analytics.lazy import pd
from analytics.population.joining import FACTOR, joined
from analytics.results import Result
from landmarking.cohorts import read_cohort
from landmarking.trait_tables import read_shapes


def table_analyses() -> dict[str, Analysis]:
    """The analyses that need nothing which only a study holds, such as surfaces."""
    return {
        name: each for name, each in analyses().items() if each.takes in ("landmarks", "ratings", "shapes", "nothing")
    }


def analyse(
    method: str,
    table: str | PathLike[str] | pd.DataFrame | None = None,
    /,
    *,
    other_table: str | PathLike[str] | pd.DataFrame | None = None,
    pairs: Sequence[tuple[str, str]] | None = None,
    tools: Collection[str] | None = None,
    swap_sides: bool = False,
    unit: str = "",
    with_face: bool = True,
    **parameters: Any,
) -> Result:
    """Run a method of `facedb analyse` on a CSV or Excel file, or a data frame, with its options by name.

    other_table: the baseline, for a method that compares two tables. The rest are as for `read_cohort`.
    Raises `UnreadableFile` or `BadParameter`. What cannot be estimated is said in the result's sections.
    """
    if not (analysis := table_analyses().get(method)):
        raise BadParameter(f"There is no method '{method}' for tables. Choose from {', '.join(table_analyses())}.")
    space = Path(parameters["space"]) if parameters.get("space") else None
    parameters |= {"space": space.name} if space else {}
    known = analysis.options(parameters)
    if analysis.takes == "nothing":
        return analysis.run(**parameters)
    if table is None:
        raise BadParameter(f"{method} needs a table.")
    reader = read_shapes if analysis.takes == "shapes" else read_cohort

    def read(source: str | PathLike[str] | pd.DataFrame) -> tuple[str, Cohort]:
        if isinstance(source, str | PathLike):
            name, data = Path(source).name, Path(source).read_bytes()
        else:
            name, data = "the data frame", source.to_csv(index=any(source.index.names)).encode()
        return name, reader(name, data, pairs=pairs, tools=tools, swap_sides=swap_sides, unit=unit, with_face=with_face)

    name, cohort = read(table)
    if space:
        cohort = replace(cohort, stored=space.read_bytes())
    if method == "twins" and ROLE in cohort.scans.factors and "zygosity" not in cohort.scans.factors:
        analysis = analyses()["families"]
    if "specimen" in cohort.scans.factors and "scans" in known:
        parameters = {"scans": "all"} | parameters
    if other_table is not None:
        if not analysis.compares_tables:
            raise BadParameter(f"{method} takes one table.")
        if {"compare", "baseline", "group"} & set(parameters):
            raise BadParameter("With --against the tables are the groups: drop --compare, --baseline and --group.")
        other_name, other = read(other_table)
        names = (name, other_name) if name != other_name else ("first", "second")
        cohort = joined(cohort, other, names)
        parameters |= {"compare": FACTOR, "baseline": names[1]}
    return analysis.compute(cohort, parameters)
