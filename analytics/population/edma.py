"""Euclidean distance matrix analysis of two samples (Lele 1993; Lele & Richtsmeier 2001). It superimposes nothing.

Distances are in the order of `numpy.triu_indices(n_landmarks, 1)`.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from analytics import groups
from analytics.arrays import BoolArray, FloatArray, IntArray
from analytics.errors import NotEstimable
from analytics.inference import CONFIDENCE, Interval, bonferroni, t_quantile
from analytics.lazy import special
from analytics.population.linear import BATCH, p_from

MAX_LANDMARKS, MAX_DISTANCES = 100, 50_000_000


@dataclass(frozen=True)
class FormDifference:
    """ratio: of the first mean form to the second. t: the largest ratio over the smallest, which is 1 for one shape.

    p: of t. p_corrected: of each ratio against 1, corrected for all the distances.
    """

    first: FloatArray
    second: FloatArray
    ratio: Interval
    p_corrected: FloatArray
    t: float
    p: float


def squared_distances(points: FloatArray) -> FloatArray:
    """Return (n, n_distances) from (n, n_landmarks, d)."""
    start, end = np.triu_indices(points.shape[1], 1)
    if points.shape[1] > MAX_LANDMARKS or len(points) * len(start) > MAX_DISTANCES:
        raise NotEstimable(
            f"EDMA takes at most {MAX_LANDMARKS} landmarks, and {MAX_DISTANCES:,} distances in all. Leave some out."
        )
    return np.asarray(sum((axis[:, start] - axis[:, end]) ** 2 for axis in np.moveaxis(points, 2, 0)))


def mean_form(squared: FloatArray, n_dimensions: int, counts: FloatArray | None = None) -> FloatArray:
    """Return the distances of Lele's moment estimate of the mean form. Plain mean distances are too long.

    counts: (..., n), how often each specimen is drawn, for the forms of several resamples at once.
    """
    inner = _inner_products(_true_squares(squared, n_dimensions, counts))
    values, vectors = np.linalg.eigh(inner)
    points = vectors[..., -n_dimensions:] * np.sqrt(np.maximum(values[..., None, -n_dimensions:], 0))
    start, end = np.triu_indices(inner.shape[-1], 1)
    return np.asarray(np.linalg.norm(points[..., start, :] - points[..., end, :], axis=-1))


def landmark_covariance(squared: FloatArray, n_dimensions: int) -> FloatArray:
    """Return Lele's Sigma K*: the (n_landmarks, n_landmarks) covariance of the centred landmarks along any one axis."""
    return _inner_products(squared.mean(axis=0) - _true_squares(squared, n_dimensions, None)) / n_dimensions


def form_difference(
    first: FloatArray,
    second: FloatArray,
    n_dimensions: int,
    *,
    n_resamples: int,
    seed: int,
    is_paired: bool = False,
    keep: BoolArray | None = None,
    blocks: Sequence[IntArray] = (),
) -> FormDifference:
    """Compare two samples of squared distances, resampling each on its own, or matching rows together.

    keep: the distances to report and test. The mean forms rest on all of them.
    blocks: for each sample, codes for the rows that are drawn together, such as a family's.
    """
    samples, rng = (first, second), np.random.default_rng(seed)
    blocks = [groups.codes(each)[0] for each in blocks] or [np.arange(len(each)) for each in samples]
    sizes, kept = np.array([groups.n_distinct(each) for each in blocks]), slice(None) if keep is None else keep
    if sizes.min() < 3:
        raise NotEstimable(
            f"EDMA needs 3 subjects in each group who are unrelated; there are {sizes[0]} and {sizes[1]}."
        )
    forms = [mean_form(each, n_dimensions)[kept] for each in samples]
    floor = 1e-6 * max(form.max() for form in forms)
    if min(form.min() for form in forms) <= floor:
        raise NotEstimable("Two landmarks lie in one place, so their distance has no ratio. Leave one of them out.")

    drawn: tuple[list[FloatArray], ...] = ([], [])
    step = max(BATCH // max(len(first), len(second), 4 * first.shape[1]), 1)
    for start in range(0, n_resamples, step):
        counts = [rng.multinomial(n, np.full(n, 1 / n), min(step, n_resamples - start)) * 1.0 for n in sizes]
        counts = [each[:, block] for each, block in zip(counts, blocks, strict=True)]
        for index, each in enumerate(samples):
            form = mean_form(each, n_dimensions, counts[0 if is_paired else index])[:, kept]
            drawn[index].append(np.log(np.maximum(form, floor)))
    logs = [np.concatenate(each) for each in drawn]
    # A bootstrap of n specimens is too narrow by this factor, and knows nothing of Student's t (Hesterberg 2015).
    spread = [(each - each.mean(axis=0)) * np.sqrt(n / (n - 1)) for each, n in zip(logs, sizes, strict=True)]
    variances = np.array([each.var(axis=0) for each in spread]) + 1e-30
    welch = variances.sum(axis=0) ** 2 / (variances**2 / (sizes[:, None] - 1)).sum(axis=0)
    df = np.full(len(welch), sizes[0] - 1.0) if is_paired else welch
    noise, observed = spread[0] - spread[1], np.log(forms[0] / forms[1])
    noise, observed = (np.where(np.abs(each) < 1e-9, 0, each) for each in (noise, observed))
    tails = np.array([1 - CONFIDENCE, 1 + CONFIDENCE]) / 2
    bounds = np.exp(observed + np.quantile(noise, tails, axis=0) * t_quantile(df) / special.ndtri(tails[1]))
    se = np.maximum(noise.std(axis=0), 1e-12)
    return FormDifference(
        forms[0],
        forms[1],
        Interval(np.exp(observed), bounds[0], bounds[1]),
        # The largest statistic of each resample would gain a little power, but raises false alarms in small groups.
        bonferroni(2 * special.stdtr(df, -np.abs(observed) / se)),
        float(np.exp(np.ptp(observed))),
        float(p_from(np.ptp(noise, axis=1), float(np.ptp(observed)))),
    )


def without_size(squared: FloatArray) -> FloatArray:
    """Scale each specimen to the mean centroid size, whose square is proportional to its mean squared distance."""
    size = np.sqrt(squared.mean(axis=1, keepdims=True))
    if not size.all():
        raise NotEstimable("A configuration has all its landmarks in one place.")
    return squared * groups.ratio(size.mean(), size) ** 2


def _true_squares(squared: FloatArray, n_dimensions: int, counts: FloatArray | None) -> FloatArray:
    """Noise adds to a squared distance. How much, its variance tells."""
    counts = np.ones(len(squared)) if counts is None else counts
    n, centre = counts.sum(axis=-1, keepdims=True), squared.mean(axis=0)
    centred = squared - centre
    shift = counts @ centred / n
    variance = (counts @ centred**2 - n * shift**2) / (n - 1)
    return np.sqrt(np.maximum((centre + shift) ** 2 - n_dimensions / 2 * variance, 0))


def _inner_products(squares: FloatArray) -> FloatArray:
    n_landmarks = int(np.sqrt(2 * squares.shape[-1])) + 1
    start, end = np.triu_indices(n_landmarks, 1)
    matrix = np.zeros((*squares.shape[:-1], n_landmarks, n_landmarks))
    matrix[..., start, end] = matrix[..., end, start] = -squares / 2
    matrix -= matrix.mean(axis=-1, keepdims=True)
    return np.asarray(matrix - matrix.mean(axis=-2, keepdims=True))
