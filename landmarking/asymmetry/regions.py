"""The parts of the mask that results are given for, and those that an alignment may rest on."""

from functools import cache

import numpy as np

from analytics.arrays import BoolArray, FloatArray
from analytics.errors import BadParameter
from landmarking.mask import load_mask

WHOLE_FACE = "face"
# name: (label, from this height on the template, to this one)
STABLE_REGIONS = {
    "upper": ("Upper face: forehead, eyes and bridge of the nose", 15, np.inf),
    "middle": ("Middle face: eyes, nose and cheeks", -12, 45),
    "lower": ("Lower face: lips, chin and jaws", -np.inf, -12),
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
    sided, twins = sided_regions(), load_mask().mirror
    return {
        name.replace("_l", "s") if name.endswith("_l") else name: part | part[twins]
        for name, part in sided.items()
        if not name.endswith("_r")
    }
