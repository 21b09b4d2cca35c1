"""Global-to-local segmentation (Claes et al. 2018): halve the face again and again into parts that vary together."""

from dataclasses import dataclass

import numpy as np

from analytics.arrays import FloatArray, IntArray
from analytics.lazy import sparse
from analytics.morphometrics.components import Components, principal

RANK = 40


@dataclass(frozen=True)
class Segment:
    """Segment 1 is the whole face, and the halves of segment s are 2s and 2s + 1."""

    number: int
    sites: IntArray

    @property
    def level(self) -> int:
        return self.number.bit_length() - 1


def likeness_factors(coordinates: FloatArray) -> FloatArray:
    """Return rows whose inner products are the RV coefficients (Escoufier 1973) between the sites of (n, n_sites, d).

    They are those of the leading components, and spare a matrix of 50 million coefficients.
    """
    components = principal(coordinates.reshape(len(coordinates), -1), RANK)
    loadings = components.axes.vectors * np.sqrt(components.variances[: len(components), None])
    loadings = (loadings / np.abs(loadings).max()).astype(np.float32).reshape(len(components), *coordinates.shape[1:])
    a, b = np.triu_indices(len(components))
    factors = np.einsum("pkd,pkd->kp", loadings[a], loadings[b]) * np.where(a == b, 1, np.sqrt(2)).astype(np.float32)
    return np.asarray(factors / np.maximum(np.linalg.norm(factors, axis=1, keepdims=True), 1e-30))


def segmentation(factors: FloatArray, weights: FloatArray, n_levels: int, smallest: int) -> list[Segment]:
    """Split by normalised cuts (Shi & Malik 2000). A segment stays whole if a half would have too few sites."""
    segments = [Segment(1, np.arange(len(factors)))]
    for segment in segments:
        if segment.level < n_levels and len(segment.sites) >= 2 * smallest:
            side = _cut(factors[segment.sites], weights[segment.sites])
            if smallest <= side.sum() <= len(side) - smallest:
                halves = segment.sites[side == side[0]], segment.sites[side != side[0]]
                segments += [Segment(2 * segment.number + index, half) for index, half in enumerate(halves)]
    return segments


def beyond_chance(values: FloatArray, components: Components, seed: int) -> int:
    """Return how many components vary more than they do with every feature shuffled on its own (Horn 1965).

    The variances of large shuffled matrices hardly differ, so those are shuffled only once.
    """
    rng, n = np.random.default_rng(seed), len(components)
    chance = np.zeros(n)
    for _ in range(int(np.clip(100_000 // values.size, 1, 19))):
        variances = principal(rng.permuted(values, axis=0), 1 if min(values.shape) < 1_000 else n).variances[:n]
        chance[: len(variances)] = np.maximum(chance[: len(variances)], variances)
    return max(int(np.append(components.variances[:n] > chance, False).argmin()), 1)


def _cut(factors: FloatArray, weights: FloatArray) -> np.ndarray:
    weights = weights.astype(factors.dtype)
    scaled = factors * np.sqrt(weights / np.maximum(factors @ (weights @ factors), 1e-30))[:, None]
    n = len(scaled)
    likeness = sparse.linalg.LinearOperator(
        (n, n), lambda vector: scaled @ (vector.astype(scaled.dtype) @ scaled), dtype=float
    )
    vectors = sparse.linalg.eigsh(likeness, 2, which="LA", v0=np.random.default_rng(0).random(n), tol=1e-5)[1]
    return np.asarray(vectors[:, 0] > 0)
