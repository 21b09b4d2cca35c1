"""Norms from a study's own controls, by regression on age (after Altman 1993)."""

from collections.abc import Sequence

import numpy as np
from numpy.polynomial.legendre import legvander
from numpy.typing import NDArray

from analytics.arrays import FloatArray
from analytics.errors import NotEstimable
from analytics.lazy import special
from analytics.measurements.norms import UNUSUAL_Z, Curve, widest_gap

MIN_CONTROLS = 20
MIN_NEARBY = 3
CONTROLS_A_TERM = 10
MAX_DEGREE = 4
N_AGES = 30


def derive_curves(
    names: Sequence[str], values: FloatArray, sexes: NDArray[np.str_], ages: FloatArray, *, by_sex: bool = True
) -> list[Curve]:
    """Return a curve for each measurement and sex that has enough controls.

    values: (n_controls, n_names), a row for each person, NaN where unmeasured.
    """
    usable = np.isfinite(values) & np.isfinite(ages)[:, None]
    members = {sex: sexes == sex for sex in ("female", "male")} if by_sex else {"": np.ones(len(ages), dtype=bool)}
    curves = [
        curve
        for column, name in enumerate(names)
        for sex, chosen in members.items()
        if (rows := chosen & usable[:, column]).sum() >= MIN_CONTROLS
        and (curve := _curve(name, sex, ages[rows], values[rows, column]))
    ]
    if not curves:
        found = " and ".join(f"{(chosen & usable.any(axis=1)).sum()} {sex}".strip() for sex, chosen in members.items())
        raise NotEstimable(
            f"Norms need {MIN_CONTROLS} controls{' of a sex' * by_sex} who have an age, a scan at rest and "
            f"measurements that vary. This choice has {found}."
        )
    return curves


def _curve(name: str, sex: str, ages: FloatArray, values: FloatArray) -> Curve | None:
    # Faces grow fastest in infancy and hardly at all in adults, which the logarithm straightens.
    time, n = np.log1p(ages), len(ages)
    knots = np.expm1(np.linspace(time.min(), time.max(), N_AGES)).round(2)
    knots[[0, -1]] = ages.min(), ages.max()
    knots = np.unique(knots.clip(ages.min(), ages.max()))
    # No curve is claimed where it would rest on a stray control or two, or on none.
    ordered, reach = np.sort(ages), widest_gap(knots) / 2
    n_nearby = np.searchsorted(ordered, knots + reach, side="right") - np.searchsorted(ordered, knots - reach)
    knots = knots[n_nearby >= MIN_NEARBY]
    if not len(knots) or np.ptp(values) <= 1e-6 * max(1, np.abs(values).max()):
        return None

    most = min(MAX_DEGREE, n // CONTROLS_A_TERM - 1, len(np.unique(ages)) - 1)
    basis, at_knots = (legvander(2 * (t - time.min()) / (np.ptp(time) or 1) - 1, most) for t in (time, np.log1p(knots)))
    terms = _best_terms(basis, values)
    residuals = (values - basis[:, : len(terms)] @ terms) * np.sqrt(n / (n - len(terms)))
    # The spread follows the size of the residuals, and is then scaled so that the controls' z-scores have an SD of 1.
    slope = _best_terms(basis[:, :2], np.abs(residuals))
    own, spread = basis[:, : len(slope)] @ slope, at_knots[:, : len(slope)] @ slope
    if own.min() < own.max() / 4:
        own, spread = np.ones(n), np.ones(len(knots))
    sds = spread * np.sqrt(np.mean((residuals / own) ** 2))
    # With few controls the mean and SD are themselves unsure. Widened so, 2 SD are the limits for a new person.
    limit = special.stdtrit(n - len(terms) - len(slope) + 1, special.ndtr(UNUSUAL_Z))
    sds *= np.sqrt(1 + len(terms) / n) * limit / UNUSUAL_Z
    means = at_knots[:, : len(terms)] @ terms
    return Curve(name, sex, knots.tolist(), knots.tolist(), _rounded(means), _rounded(sds), n)


def _best_terms(basis: FloatArray, values: FloatArray) -> FloatArray:
    """Return the least-squares coefficients of as many leading columns as Akaike's criterion favours."""
    orthogonal, triangle = np.linalg.qr(basis)
    centred = values - values.mean()
    left = np.maximum(centred @ centred - np.cumsum((centred @ orthogonal) ** 2), 1e-300)
    n_terms = int(np.argmin(len(values) * np.log(left) + 2 * np.arange(len(left)))) + 1
    return np.linalg.solve(triangle[:n_terms, :n_terms], values @ orthogonal[:, :n_terms])


def _rounded(values: FloatArray) -> list[float]:
    return [float(f"{value:.7g}") for value in values.tolist()]
