"""Heritability of each trait from parents and their children, and from siblings."""

from dataclasses import replace

import numpy as np

from analytics import results as r
from analytics.analysis import Analysis, Options, part
from analytics.cohort import Cohort, plural
from analytics.errors import NotEstimable
from analytics.figures.charts import intervals
from analytics.genetics.relatives import Parents, Sibships
from analytics.genetics.traits import PARAMETERS, traits_of
from analytics.inference import Interval, interleaved
from analytics.morphometrics import output as o

MOST_DRAWN = 30
UNCUT = "An estimate can fall outside 0 to 1 by chance, and is not cut off."


@part("parents", "Parents and children", *PARAMETERS)
def parents(cohort: Cohort, options: Options) -> r.Section:
    traits = traits_of(cohort, options)
    relatives, names = Parents.of(traits.pedigree), traits.names
    tests = relatives.regressions(traits.values)
    every = interleaved(list(tests.values()))
    drawn = {kind: test.interval[:MOST_DRAWN] for kind, test in tests.items()}
    return o.section(
        _answer(f"From the {relatives.best}, in {relatives.words}", names, tests[relatives.best].interval),
        traits.shapes,
        r.Figure("parents", "Heritability", intervals(names[:MOST_DRAWN], {"Heritability": drawn}, rules=(0, 1))),
        r.table(
            "parent_offspring",
            "Regression of children on parents",
            r.text("trait", "Trait", np.repeat(names, len(tests))),
            r.text("parent", "On", list(tests) * len(names)),
            r.count("n", "Families", every.n),
            r.estimate("h2", "h²", every.interval, 4),
            r.number("se", "SE", every.se, 4),
            r.p_value("p", "p", every.p),
            note=f"On one parent alone it is twice the slope, which mating of like with like inflates. {UNCUT}",
            detail=len(names) > 5,
        ),
        methods=f"{traits.methods} {relatives.methods}",
        alerts=relatives.alerts,
    )


@part("siblings", "Siblings")
def siblings(cohort: Cohort, options: Options) -> r.Section:
    traits = traits_of(cohort, options)
    relatives, names = Sibships.of(traits.pedigree), traits.names
    h2 = relatives.interval(traits.values)
    drawn = {"Heritability": {"siblings": h2[:MOST_DRAWN]}}
    return o.section(
        _answer(f"From {relatives.words}", names, h2),
        replace(traits.shapes, alerts=()),
        r.Figure("siblings", "Heritability, at most", intervals(names[:MOST_DRAWN], drawn, rules=(0, 1))),
        r.table(
            "sibships",
            "Likeness of siblings",
            r.text("trait", "Trait", names),
            r.number("icc", "Correlation", h2.estimate / 2, 4),
            r.estimate("h2", "h²", h2, 4),
            r.p_value("p", "p", relatives.p(traits.values)),
            note=f"It includes the shared environment. One of each pair of MZ twins is left out. {UNCUT}",
            detail=len(names) > 30,
        ),
        methods=relatives.methods,
        alerts=relatives.alerts,
    )


def _answer(basis: str, names: list[str], h2: Interval) -> str:
    if not np.isfinite(h2.estimate).any():
        raise NotEstimable("No trait varies among three families.")
    top = int(np.nanargmax(h2.estimate))
    among = f" It is the highest of {plural(len(names), 'trait')}, whose median is {np.nanmedian(h2.estimate):z.2f}."
    answer = f"{basis}, the heritability of {names[top]} is {r.phrase(h2[top], '')}.{among * (len(names) > 1)}"
    return answer + " An estimate above 1 owes the excess to chance or a shared environment." * bool(
        h2.estimate[top] > 1
    )


ANALYSIS = Analysis(
    "families",
    "Parents and siblings",
    "How heritable is each trait, going by parents and their children, or by siblings?",
    (parents, siblings),
    takes="shapes",
    tab=154,
    in_report=False,
    topic="genetics",
)
