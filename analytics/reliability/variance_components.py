"""REML variance components for any mix of gaps, repeats, visits and centres, with intervals.

In lme4's notation: value ~ 1 + (1|centre) + (1|annotator) + (1|subject) + (1|scan) + (1|scan:annotator).
A term that the design cannot separate from another is left out.
"""

from dataclasses import dataclass, field
from functools import cache

import numpy as np

from analytics import groups
from analytics.arrays import FloatArray, IntArray
from analytics.errors import NotEstimable
from analytics.inference import CONFIDENCE, Interval
from analytics.lazy import optimize, special
from analytics.reliability.likelihood import ANNOTATOR, CELL, COMPONENTS, RESIDUAL, SCAN, SUBJECT, Likelihood

N_DRAWS = 4_000
MAX_LEVELS = 300
MDC_FACTOR = 1.96 * np.sqrt(2)
_STEP = 1e-3
_SMALLEST_RESIDUAL = 1e-9


@dataclass(frozen=True)
class Fit:
    """One variable's fit. Each quantity is (estimate, lower, upper); one that the design cannot give is absent.

    Beside the COMPONENTS there are `icc_within`, `sem_within`, `icc_between` and `sem_between`, whose intervals hold
    for the study's own annotators, and `icc_any` and `sem_any`, whose intervals take them as a sample of annotators.
    With fixed annotators, `icc_consistency` and `sem_consistency` take the place of those four.
    """

    n_ratings: int
    n_subjects: int
    quantities: dict[str, tuple[float, float, float]] = field(default_factory=dict)
    reml_criterion: float = np.nan
    not_estimable: str = ""


def quantity(fits: list[Fit], name: str) -> Interval:
    """Return one quantity for all the variables, NaN where a fit lacks it."""
    return Interval(*np.array([fit.quantities.get(name, (np.nan,) * 3) for fit in fits]).reshape(-1, 3).T)


def variance_components(
    values: FloatArray,
    *,
    subject: IntArray,
    annotator: IntArray,
    scan: IntArray | None = None,
    centre: IntArray | None = None,
    fixed_annotators: bool = False,
) -> list[Fit]:
    """Fit each column of (n_ratings, n_variables) values, NaN where missing, to all the ratings that it has.

    The codes have an entry per rating. Scans nest in subjects, and subjects in centres.
    """
    scan = subject if scan is None else scan
    centre = np.zeros_like(subject) if centre is None else centre
    design = np.stack([centre, annotator, subject, scan])
    fits: dict[int, Fit] = {}
    for rows, columns in groups.columns_by_gaps(values):
        size = len(rows), groups.n_distinct(subject[rows])
        try:
            found = _fit_alike(values[np.ix_(rows, columns)], design[:, rows], fixed_annotators)
        except NotEstimable as reason:
            found = [Fit(*size, not_estimable=str(reason))] * len(columns)
        fits.update(zip(columns.tolist(), found, strict=True))
    return [fits[column] for column in range(values.shape[1])]


def _fit_alike(values: FloatArray, design: IntArray, fixed_annotators: bool) -> list[Fit]:
    centre, annotator, subject, scan = design
    n, n_subjects = len(values), groups.n_distinct(subject)
    n_rated_again = groups.n_distinct(subject[np.bincount(scan)[scan] > 1])
    if n_rated_again < 2:
        raise NotEstimable(f"It takes 2 subjects with a scan that was rated at least twice; there are {n_rated_again}.")
    if groups.n_distinct(centre) + groups.n_distinct(annotator) > MAX_LEVELS:
        raise NotEstimable(f"It takes at most {MAX_LEVELS} annotators and centres together. Filter by centre.")
    spread = values.std(axis=0)
    varies = spread > 1e-12 * np.abs(values).max(axis=0)
    spread = np.where(varies, spread, 1)
    likelihood = Likelihood((values - values.mean(axis=0)) / spread, design, fixed_annotators=fixed_annotators)
    fits = []
    for index, optimum in enumerate(_maximise(likelihood, len(spread))):
        if not varies[index]:
            fits.append(Fit(n, n_subjects, not_estimable="The values do not vary."))
        elif isinstance(optimum, str):
            fits.append(Fit(n, n_subjects, not_estimable=optimum))
        else:
            criterion = optimum.criterion + (n - likelihood.n_fixed) * np.log(2 * np.pi * spread[index] ** 2)
            found = _quantities(optimum, likelihood, spread[index] ** 2)
            fits.append(Fit(n, n_subjects, found, float(criterion)))
    return fits


@dataclass(frozen=True)
class _Optimum:
    """`strata @ variances` are uncorrelated, like the expected mean squares of an ANOVA; `observed` estimates them."""

    variances: FloatArray
    strata: FloatArray
    observed: FloatArray
    criterion: float


def _maximise(likelihood: Likelihood, n_variables: int) -> list[_Optimum | str]:
    """Fisher scoring, held at or above zero. On a balanced design the first step gives the ANOVA estimates."""
    present = np.flatnonzero(likelihood.present)
    k = len(present)
    first, second = np.triu_indices(k, 1)
    axes = np.eye(6)[present]
    both = axes[first] + axes[second]
    stencil = _STEP * np.concatenate([np.zeros((1, 6)), axes, -axes, both, -both])
    tolerance = min(1e-6 + 1e-8 * likelihood.n, 1e-3)

    variances = np.tile(likelihood.present / k, (n_variables, 1))
    found: list[_Optimum | str] = ["The fit did not converge."] * n_variables
    unsettled = np.arange(n_variables)
    for _ in range(300):
        scales = likelihood.scales(variances[unsettled])
        determinant, squares = likelihood(variances[unsettled, None] + scales[:, None] * stencil, unsettled)
        criterion = determinant + squares
        gradient = (criterion[:, 1 : k + 1] - criterion[:, k + 1 : 2 * k + 1]) / (2 * _STEP)
        # The determinant's curvature alone is the expected information: tr(P Vi P Vj).
        fall = (determinant[:, :1] - determinant[:, 1:]) / _STEP**2
        diagonal = fall[:, :k] + fall[:, k : 2 * k]
        mixed = fall[:, 2 * k :].reshape(len(unsettled), 2, -1).sum(axis=1) - diagonal[:, first] - diagonal[:, second]
        information = diagonal[:, None] * np.eye(k)
        information[:, first, second] = information[:, second, first] = mixed / 2

        moving, steps = [], []
        for row, variable in enumerate(unsettled):
            current = variances[variable, present]
            if current[-1] < _SMALLEST_RESIDUAL:
                found[variable] = "The ratings of each scan agree exactly, which leaves no error to estimate."
                continue
            if not np.isfinite(information[row]).all() or np.linalg.eigvalsh(information[row])[0] < 1e-4:
                found[variable] = "There are too few ratings to tell the sources of variation apart."
                continue
            root = np.linalg.cholesky(information[row]).T
            strata = root / scales[row, present]
            observed = strata @ current - np.linalg.solve(root.T, gradient[row])
            step = optimize.nnls(root, observed)[0] * scales[row, present] - current
            # The residual variance must stay above zero.
            step *= 0.999 * current[-1] / max(-step[-1], 0.999 * current[-1])
            if np.linalg.norm(strata @ step) < tolerance:
                found[variable] = _Optimum(current + step, strata, observed, criterion[row, 0])
            else:
                moving.append(row)
                steps.append(step @ axes)
        if not moving:
            break
        unsettled = unsettled[moving]
        trials = variances[unsettled, None] + np.array(steps)[:, None] * np.array([1, 0.5, 0.2, 0.05])[:, None]
        tried = np.add(*likelihood(trials, unsettled))
        # Near the optimum, rounding decides which is lowest: then take the longest step.
        best = (tried <= tried.min(axis=1, keepdims=True) + 1e-12 * likelihood.n).argmax(axis=1)
        variances[unsettled] = trials[np.arange(len(best)), best]
    return found


def _quantities(optimum: _Optimum, likelihood: Likelihood, total: float) -> dict[str, tuple[float, float, float]]:
    """Return estimates with generalised intervals (Weerahandi 1993), which hold with as few as two annotators.

    Each stratum is a scaled chi-square. Drawing the strata that could have given the observed ones, and solving for the
    components, gives a distribution for any function of them. Column 0 carries the estimate through the same formulas.
    """
    present = np.flatnonzero(likelihood.present)
    df = (optimum.strata @ optimum.variances) ** 2
    observed = np.maximum(optimum.observed, 1e-9)
    drawn = np.array([observed[i] * df[i] / _chi_square(df[i], i) for i in range(len(present))])
    parts = np.zeros((6, N_DRAWS + 1))
    parts[present] = total * np.column_stack([optimum.variances, np.linalg.solve(optimum.strata, drawn)])
    values = {COMPONENTS[index]: parts[index] for index in present}
    true = parts[SUBJECT] + parts[SCAN]

    def add(name: str, signal: FloatArray, error: FloatArray) -> None:
        signal, error = np.maximum(signal, 0), np.maximum(error, 1e-300)
        values[f"icc_{name}"], values[f"sem_{name}"] = signal / (signal + error), np.sqrt(error)

    if likelihood.n_fixed > 1:
        add("consistency", true, parts[CELL] + parts[RESIDUAL])
    if likelihood.df_within:
        add("within", true + parts[CELL], parts[RESIDUAL])
    if ANNOTATOR in present:
        add("any", true, parts[ANNOTATOR] + parts[CELL] + parts[RESIDUAL])
        # For these annotators alone, their stratum is a noncentral chi-square about their own fixed offsets.
        i = present.tolist().index(ANNOTATOR)
        noise = np.maximum(optimum.strata[i, i + 1 :] @ parts[present[i + 1 :], 1:], 1e-300) / optimum.strata[i, i]
        statistic = df[i] * total * observed[i] / optimum.strata[i, i] / noise
        radius = np.sqrt(np.maximum(statistic - _chi_square(max(df[i] - 1, 0.02), 6), 0)) - _normal_draws()[7]
        offsets = np.append(parts[ANNOTATOR, 0], np.maximum(radius, 0) ** 2 * noise / df[i])
        add("between", true, offsets + parts[CELL] + parts[RESIDUAL])
    table = np.maximum(np.array(list(values.values())), 0)
    lower, upper = np.quantile(table[:, 1:], [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2], axis=1)
    bounds = np.column_stack([table[:, 0], np.minimum(lower, table[:, 0]), np.maximum(upper, table[:, 0])])
    return {name: (row[0], row[1], row[2]) for name, row in zip(values, bounds.tolist(), strict=True)}


@cache
def _normal_draws() -> FloatArray:
    """A fixed Latin hypercube, so that the same data always give the same interval."""
    quantiles = special.ndtri((np.arange(N_DRAWS) + 0.5) / N_DRAWS)
    return np.random.default_rng(0).permuted(np.tile(quantiles, (8, 1)), axis=1)


def _chi_square(df: float, stream: int) -> FloatArray:
    grid = np.linspace(-3.7, 3.7, 75)
    logs = np.log(np.maximum(special.chdtri(df, special.ndtr(-grid)), 1e-100))
    return np.exp(np.interp(_normal_draws()[stream], grid, logs))
