"""The parts of the mask that results are given for, and those that an alignment may rest on."""

import re
from functools import cache

import numpy as np

from analytics.arrays import BoolArray, FloatArray
from analytics.errors import BadParameter
from landmarking.mask import load_mask

WHOLE_FACE = "face"
# name: (label, from this height on the template, to this one). The cuts run below the orbits, above the eyes and
# below the nose.
STABLE_REGIONS = {
    "upper": ("Upper face", 15, np.inf),
    "middle": ("Middle face", -12, 45),
    "lower": ("Lower face", -np.inf, -12),
    "whole": ("Whole face", -np.inf, np.inf),
}
DEFAULT_STABLE = "upper"


def is_stable(region: str, template_points: FloatArray) -> BoolArray:
    if region not in STABLE_REGIONS:
        raise BadParameter(f"There is no stable region '{region}'. Choose from {', '.join(STABLE_REGIONS)}.")
    _, low, high = STABLE_REGIONS[region]
    return (template_points[:, 1] > low) & (template_points[:, 1] <= high)


@cache
def sided_regions() -> dict[str, BoolArray]:
    mask = load_mask()
    return {WHOLE_FACE: np.ones(len(mask.vertices), dtype=bool)} | mask.regions


@cache
def joined_regions() -> dict[str, BoolArray]:
    """Left and right together, for measures that are the same on both."""
    twins = load_mask().mirror
    left_or_middle = {name: part for name, part in sided_regions().items() if not name.endswith("_r")}
    return {re.sub("_l$", "s", name): part | part[twins] for name, part in left_or_middle.items()}
