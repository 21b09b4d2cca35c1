"""Canonical variates and linear discriminant analysis, as in R's Morpho::CVA and MASS::lda."""

from dataclasses import dataclass

import numpy as np

from analytics import groups
from analytics.arrays import FloatArray, IntArray
from analytics.errors import NotEstimable
from analytics.lazy import special
from analytics.morphometrics.components import Axes


@dataclass(frozen=True)
class Variates:
    """Axes with unit variance within groups. means: the groups' scores. roots: between over within sums of squares."""

    axes: Axes
    means: FloatArray
    roots: FloatArray

    @property
    def mahalanobis(self) -> FloatArray:
        return np.asarray(np.linalg.norm(self.means[:, None] - self.means, axis=2))

    def posterior(self, values: FloatArray, priors: FloatArray) -> FloatArray:
        squares = ((self.axes.scores(values)[:, None] - self.means) ** 2).sum(axis=2)
        return np.asarray(special.softmax(np.log(priors) - squares / 2, axis=1))


def canonical_variates(values: FloatArray, group: IntArray, scatter: FloatArray | None = None) -> Variates:
    """values: (n, n_features). group: codes from 0, none of them unused.

    scatter: `scatter_of(values)`, where the same values are tried with many groupings.
    """
    counts = np.bincount(group)
    means, whiten = _whitening(values, group, scatter_of(values) if scatter is None else scatter)
    centre = counts @ means / len(values)
    _, singular, directions = np.linalg.svd(np.sqrt(counts)[:, None] * (means - centre) @ whiten, full_matrices=False)
    vectors = directions[: len(counts) - 1] @ whiten.T
    vectors *= np.where((means[-1] - centre) @ vectors.T < 0, -1, 1)[:, None]
    axes = Axes(centre, vectors)
    return Variates(axes, axes.scores(means), singular[: len(vectors)] ** 2 / (len(values) - len(counts)))


def leave_one_out(values: FloatArray, group: IntArray) -> FloatArray:
    """Return each row's posterior from a discriminant fitted to all the others, with the whole sample's priors."""
    counts, rows = np.bincount(group), np.arange(len(values))
    means, whiten = _whitening(values, group, scatter_of(values))
    df, inflation = len(values) - len(counts), (counts / (counts - 1))[group]
    away = (values @ whiten)[:, None] - means @ whiten
    own = away[rows, group].copy()
    away[rows, group] *= inflation[:, None]  # the row no longer pulls its own group's mean
    # Taking a row out changes the pooled covariance by one outer product (Sherman and Morrison).
    left = np.maximum(df / inflation - (own**2).sum(axis=1), 1e-12)
    squares = (away**2).sum(axis=2) + np.einsum("ngp,np->ng", away, own) ** 2 / left[:, None]
    return np.asarray(special.softmax(np.log(counts) - squares * (df - 1) / df / 2, axis=1))


def scatter_of(values: FloatArray) -> FloatArray:
    centred = values - values.mean(axis=0)
    return np.asarray(centred.T @ centred)


def _whitening(values: FloatArray, group: IntArray, scatter: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the groups' means, and the matrix that makes the pooled covariance within them the identity."""
    counts = np.bincount(group)
    means = (group == np.arange(len(counts))[:, None]) @ values / counts[:, None]
    offsets, scale = means - counts @ means / len(values), np.sqrt(np.maximum(np.diag(scatter) / len(values), 1e-150))
    within = (scatter - (counts * offsets.T) @ offsets) / np.outer(scale, scale)
    variances, directions = np.linalg.eigh(within / max(len(values) - len(counts), 1))
    if variances[0] <= 1e-10:
        raise NotEstimable("Some feature or component does not vary within the groups. Keep fewer components.")
    return means, directions / np.sqrt(variances) / scale[:, None]


def pillai(basis: FloatArray, group: IntArray) -> float:
    """Return Pillai's trace for groups, from an orthonormal basis of the centred features."""
    sums, counts = groups.sums_and_counts(basis, group)
    return float((sums**2 / counts).sum())
