"""Every module here declares one ANALYSIS. Adding a module is all it takes to add a statistic."""

import importlib
import pkgutil
from functools import cache

from analytics.analysis import Analysis


@cache
def analyses() -> dict[str, Analysis]:
    """Return the analyses by name, in the order of their tabs. `report` joins the dashboards that describe a cohort."""
    found: list[Analysis] = [
        importlib.import_module(f"{__name__}.{module.name}").ANALYSIS for module in pkgutil.iter_modules(__path__)
    ]
    found.sort(key=lambda analysis: (analysis.tab is None, analysis.tab, analysis.name))
    joined = [each for each in found if each.tab is not None and each.takes != "nothing" and each.in_report]
    parts = [part for each in joined for part in each.parts]
    question = "Every analysis of the cohort in one document, with its methods paragraph."
    report = Analysis("report", "Full report", question, tuple(dict.fromkeys(parts)), tab=1_000)
    return {analysis.name: analysis for analysis in (*found, report)}
