"""How far what is compared or predicted goes with the centre, or with what is adjusted for."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from analytics.arrays import FloatArray, IntArray
from analytics.cohort import Cohort, in_words
from analytics.errors import NotEstimable
from analytics.lazy import special

CENTRE = "centre"
NOTABLE = 0.3


@dataclass(frozen=True)
class Overlap:
    """share: the adjusted R² of an outcome on covariates; of groups, the highest of any. is_clear: beyond chance."""

    share: float = 0
    is_clear: bool = False

    @classmethod
    def of(cls, outcome: NDArray[Any], *covariates: NDArray[Any]) -> "Overlap":
        values, columns = _centred(outcome), np.column_stack([_centred(each) for each in covariates])
        slopes, _, rank, _ = np.linalg.lstsq(columns, values, rcond=1e-9)
        if not rank or (df := len(values) - rank - 1) < 1:
            return cls()
        left = float(((values - columns @ slopes) ** 2).sum(axis=0).min())
        p = special.betainc(df / 2, rank / 2, min(left, 1))
        return cls(1 - left * (len(values) - 1) / df, bool(p * max(values.shape[1] - 1, 1) < 0.05))

    @classmethod
    def with_centre(cls, cohort: Cohort, scans: IntArray, name: str, outcome: NDArray[Any]) -> "Overlap":
        centre = cohort.scans.factors.get(CENTRE)
        return cls() if centre is None or name == CENTRE else cls.of(outcome, centre[scans])

    @property
    def is_whole(self) -> bool:
        return self.share > 1 - 1e-9

    @property
    def is_notable(self) -> bool:
        return self.is_clear and self.share > NOTABLE


def confounding(
    cohort: Cohort, scans: IntArray, name: str, outcome: NDArray[Any], adjusted: Mapping[str, NDArray[Any]]
) -> tuple[str, ...]:
    """Return alerts, or refuse an adjustment that would leave nothing. The values are those of the scans."""
    alerts = []
    if adjusted:
        overlap, names = Overlap.of(outcome, *adjusted.values()), in_words(list(adjusted))
        if overlap.is_whole:
            raise NotEstimable(
                f"The {name} cannot be told apart from {names}, so adjusting would remove it. A result without the "
                "adjustment may be due to either."
            )
        if overlap.is_notable:
            alerts.append(
                f"The {name} goes with {names} (R² = {overlap.share:.2f}). The adjusted result rests on what is left, "
                f"and may understate how far shape goes with {name}."
            )
    if CENTRE not in adjusted and (overlap := Overlap.with_centre(cohort, scans, name, outcome)).is_notable:
        alerts.append(
            f"The {name} goes with the centre (R² = {overlap.share:.2f}). Unadjusted, the data cannot tell its effect "
            "from that of the centres' annotators, devices and populations."
            + " Adjust for centre where that is offered, or take one centre as the subgroup."
            * (not overlap.is_whole)
        )
    return tuple(alerts)


def _centred(values: NDArray[Any]) -> FloatArray:
    """Return a column of length 1 for a number, or for each group."""
    columns = values[:, None] if values.dtype.kind == "f" else values[:, None] == np.unique(values)
    columns = columns - columns.mean(axis=0)
    return np.asarray(columns / np.maximum(np.linalg.norm(columns, axis=0), 1e-9))
