"""The values of a cohort of sets, by name, with right and left recoded so that opposite palsies do not cancel."""

import numpy as np

from analytics.arrays import FloatArray
from analytics.palsy import scores
from analytics.palsy.expressions import EXPRESSIONS
from analytics.palsy.measures import MEASURES
from analytics.palsy.sets import Sets

ROLES = ("affected", "healthy")


def named_values(sets: Sets) -> dict[str, FloatArray]:
    """Each is (n_sets,), and NaN wherever it would rest on a photograph with a turned head.

    The names are `overall`, `SCORE.ratio`, `SCORE.ROLE` and `EXPRESSION.MEASURE.ROLE`, the counts `n_missing` and
    `n_turned`, and the flags `healthy_weaker` and `reversed`. A reversed set has nothing else.
    """
    ratios, sides = sets.ratios, sets.recoded(sets.sides)
    measures = np.where(sets.is_turned[..., None, None], np.nan, sets.recoded(sets.measures))
    values = {"overall": sets.overall}
    for index, score in enumerate(scores.SCORES):
        values[f"{score.key}.ratio"] = ratios[:, index]
        values |= {f"{score.key}.{role}": sides[:, index, side] for side, role in enumerate(ROLES)}
    for slot, expression in enumerate(EXPRESSIONS):
        for index, each in enumerate(MEASURES):
            values |= {f"{expression}.{each.key}.{role}": measures[:, slot, index, k] for k, role in enumerate(ROLES)}
    values |= {"healthy_weaker": sets.is_healthy_weaker * 1.0, "reversed": sets.is_reversed * 1.0}
    return values | {"n_missing": (~sets.is_present).sum(axis=1) * 1.0, "n_turned": sets.is_turned.sum(axis=1) * 1.0}
