"""Stage 4: how far each point may be off, and whether a person should look at the scan."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from analytics.arrays import BoolArray, FloatArray
from landmarking.engines.mesh3d.refinement import KINDS, REFINED
from landmarking.engines.mesh3d.registration import Registration
from landmarking.mask import Mask

# Synthetic faces have exact labels; real ones do not. Two trained people's habitual placements lie about 1.1 mm apart
# (White et al. 2019), and ours must be expected to differ from anyone's as much. This is that error's 95% radius.
DEFINITION_RADIUS_MM = 2.2
# Sizes against the template, from a newborn's face to a very large adult's.
HUMAN_SIZES = (0.5, 1.3)
# Past any of these a scan is doubtful.
LEAST_SURE, WIDEST_RADIUS_MM, MOST_UNSEEN = 0.6, 6.0, 0.15
CENTRAL_REGIONS = ("eye_r", "eye_l", "nose", "upper_lip", "lower_lip")


@dataclass(frozen=True)
class Calibration:
    """Turns the network's own estimate of its error into a radius that holds 95% of synthetic truths."""

    factors: list[float]  # by kind of landmark
    growth: float  # of the radius, per mm from the nearest refined landmark

    def radii_mm(self, covariance: FloatArray, template_points: FloatArray) -> FloatArray:
        refined = np.array(self.factors)[KINDS] * np.sqrt(np.einsum("nkk->n", covariance))
        distance = cdist(template_points, REFINED.template)
        radii: FloatArray = np.hypot(refined[distance.argmin(axis=1)], self.growth * distance.min(axis=1))
        return radii


def mm_per_unit(units_per_template_mm: float) -> float | None:
    """Return the unit in which the face has a human size: millimetres, centimetres or metres."""
    low, high = HUMAN_SIZES
    return next((unit for unit in (1.0, 10.0, 1000.0) if low <= units_per_template_mm * unit <= high), None)


def judge(
    mask: Mask, found: Registration, seen: BoolArray, names: tuple[str, ...], radii_mm: FloatArray
) -> tuple[float, tuple[str, ...]]:
    """Return the doubt, 1 or more where any limit is passed, and the reasons. Missing points have no radius."""
    unseen = 1 - seen[np.any([mask.regions[name] for name in CENTRAL_REGIONS], axis=0)].mean()
    missing = [name for name, radius in zip(names, radii_mm, strict=True) if np.isnan(radius)]
    unsure = [name for name, radius in zip(names, radii_mm, strict=True) if radius >= WIDEST_RADIUS_MM]
    doubts = {
        "The scan holds a second face, so these landmarks may be someone else's.": 0 if found.is_alone else 5,
        "The surface looks only partly like a face.": (1 - found.confidence) / (1 - LEAST_SURE),
        f"{unseen:.0%} of the eyes, nose and lips is missing or does not fit.": unseen / MOST_UNSEEN,
        f"The scan does not show {', '.join(missing)}.": 1 + len(missing) / 4 if missing else 0,
        f"The model is unsure of {', '.join(unsure)}.": np.nan_to_num(radii_mm).max() / WIDEST_RADIUS_MM,
    }
    reasons = sorted((reason for reason, doubt in doubts.items() if doubt >= 1), key=lambda reason: -doubts[reason])
    return float(max(doubts.values())), tuple(reasons)
