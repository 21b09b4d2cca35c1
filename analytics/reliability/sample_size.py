"""How many subjects and annotators a wanted precision of ICC needs."""

import math

import numpy as np

from analytics.errors import NotEstimable
from analytics.inference import Z


def n_subjects_for_width(icc: float, width: float, n_raters: int) -> int:
    """Return how many subjects make the 95% interval of a single-rating ICC about this wide (Bonett 2002)."""
    if not (0 <= icc < 1 and 0 < width <= 1 and n_raters >= 2):
        raise NotEstimable(
            "Planning needs an ICC from 0 to below 1, a width from above 0 to 1, and 2 ratings a subject."
        )
    n = 8 * Z**2 * (1 - icc) ** 2 * (1 + (n_raters - 1) * icc) ** 2 / (n_raters * (n_raters - 1) * width**2) + 1
    # The approximation runs short for two raters who agree well.
    return max(math.ceil(n + (5 * icc if n_raters == 2 and icc >= 0.7 else 0)), 3)


def n_raters_for_mean(icc: float, wanted: float) -> int:
    """Return how many ratings must be averaged for their mean to have the wanted ICC (Spearman-Brown)."""
    if not (0 < icc < 1 and 0 < wanted < 1):
        raise NotEstimable("Both ICCs must lie between 0 and 1.")
    return max(math.ceil(np.round(wanted * (1 - icc) / (icc * (1 - wanted)), 9)), 1)
