"""Procrustes ANOVA for object symmetry (Mardia, Bookstein & Moreton 2000; Klingenberg, Barluenga & Meyer 2002)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from analytics import groups
from analytics.arrays import FloatArray, IntArray
from analytics.errors import NotEstimable
from analytics.geometry.anatomy import mirror, swapped_order
from analytics.geometry.procrustes import fit, shape_coordinates
from analytics.lazy import special
from analytics.population.linear import Model, p_from

# The permutation test of fluctuating asymmetry draws subjects at random up to about this many replicates.
MOST_REPLICATES = 2_000


@dataclass(frozen=True)
class SymmetryAnova:
    """`ss`, `df`, `f` and `p` are of individual, side, individual by side, and error.

    Components are at unit centroid size, (n_configurations, n_landmarks, d).
    A configuration is the sum of its components; the asymmetric one is half its difference from its mirror image.
    """

    symmetric: FloatArray
    asymmetric: FloatArray
    individual: IntArray
    ss: FloatArray
    df: IntArray
    f: FloatArray
    p: FloatArray

    @property
    def ms(self) -> FloatArray:
        return groups.ratio(self.ss, np.where(self.df > 0, self.df, np.nan))

    def permutation_p(
        self, *, n_permutations: int, seed: int, rater: IntArray | None = None, family: IntArray | None = None
    ) -> FloatArray:
        """Return a p-value for each effect. Unlike Goodall's F, these let landmarks vary unequally and together.

        rater: who placed each configuration. Their own lean then does not pass for fluctuating asymmetry, or hide it.
        family: codes from 0 for the individuals. Relatives are reflected together.
        """
        asymmetric = np.where(np.abs(self.asymmetric) < 1e-10, 0, self.asymmetric)
        own = [groups.means(part, self.individual) for part in (self.symmetric, asymmetric)]
        mean = Model.of_mean(len(own[0]), family)
        side = mean.test(own[1], n_flips=n_permutations, seed=seed).p
        # Individuals: each adds to the two mean squares, and the null is that neither of its shares tends to be larger.
        symmetric_share, asymmetric_share = (
            ((part - part.mean(axis=0)) ** 2).sum(axis=(1, 2)) / df for part, df in zip(own, self.df[::2], strict=True)
        )
        excess = symmetric_share - asymmetric_share
        either_way = mean.test(excess[:, None, None], n_flips=n_permutations, seed=seed).p
        individual = max(either_way / 2, 1 / (n_permutations + 1)) if excess.sum() > 0 else 1 - either_way / 2
        rater = np.zeros(len(asymmetric), dtype=int) if rater is None else rater
        fluctuating = _fluctuating_p(asymmetric, self.individual, rater, n_permutations, seed)
        return np.array([individual if self.ss[0] else 1, side, fluctuating, np.nan])


def components(
    points: FloatArray, pairs: Sequence[tuple[int, int]], *, upright: FloatArray | None = None
) -> tuple[FloatArray, FloatArray]:
    """Return the symmetric and the asymmetric part of complete (n, n_landmarks, 2 or 3) configurations.

    One partial Procrustes fit takes the originals and their mirrored, relabelled copies, as Morpho's procSym does.
    upright: a shape to whose frame the components are turned.
    """
    fitted = shape_coordinates(with_mirror_images(points, pairs))
    if upright is not None:
        # A symmetric guide puts the plane of symmetry exactly at x = 0.
        fitted = fitted @ fit(fitted.mean(axis=0), with_mirror_images(upright[None], pairs).sum(axis=0)).rotation
    return halves(fitted)


def with_mirror_images(points: FloatArray, pairs: Sequence[tuple[int, int]]) -> FloatArray:
    """Return the configurations, and after them their mirrored and relabelled copies."""
    if not pairs or min(_dimensions(points, pairs)) < 1:
        raise NotEstimable("Asymmetry needs more landmarks, among them pairs whose names end in _l and _r.")
    return np.concatenate([points, mirror(points)[:, swapped_order(points.shape[1], pairs)]])


def halves(fitted: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the symmetric and the asymmetric parts of what `with_mirror_images` gave, once it is superimposed."""
    originals, images = np.split(fitted, 2)
    return (originals + images) / 2, (originals - images) / 2


def procrustes_anova(
    points: FloatArray, pairs: Sequence[tuple[int, int]], individual: IntArray, *, upright: FloatArray | None = None
) -> SymmetryAnova:
    """Split shape variation into individual, directional, fluctuating and error parts, with Goodall's F tests.

    Configurations of one individual are replicates. The other arguments are those of `components`.
    """
    individual = groups.codes(individual)[0]
    n, n_individuals = len(points), int(individual.max(initial=-1)) + 1
    if n_individuals < 2:
        raise NotEstimable(f"Asymmetry needs 2 subjects with a complete set of landmarks; there are {n_individuals}.")
    symmetric, asymmetric = components(points, pairs, upright=upright)
    n_symmetric, n_asymmetric = _dimensions(points, pairs)
    own_symmetric, own_asymmetric = (groups.means(part, individual)[individual] for part in (symmetric, asymmetric))
    directional = asymmetric.mean(axis=0)
    ss = np.array(
        [
            ((own_symmetric - symmetric.mean(axis=0)) ** 2).sum(),
            n * (directional**2).sum(),
            ((own_asymmetric - directional) ** 2).sum(),
            ((symmetric - own_symmetric) ** 2).sum() + ((asymmetric - own_asymmetric) ** 2).sum(),
        ]
    )
    df = np.array(
        [
            (n_individuals - 1) * n_symmetric,
            n_asymmetric,
            (n_individuals - 1) * n_asymmetric,
            (n - n_individuals) * (n_symmetric + n_asymmetric),
        ]
    )
    # Shapes have unit size, so this is rounding.
    ss[ss < 1e-20 * n] = 0
    ms, against = groups.ratio(ss, np.where(df > 0, df, np.nan)), [2, 2, 3]
    f = groups.ratio(ms[:3], ms[against])
    p = special.fdtrc(df[:3], df[against], f)
    return SymmetryAnova(symmetric, asymmetric, individual, ss, df, np.append(f, np.nan), np.append(p, np.nan))


def fluctuating_variance(asymmetric: FloatArray, individual: IntArray) -> tuple[FloatArray, FloatArray]:
    """Return each landmark's variance of asymmetry between individuals, and that between replicates.

    With replicates the first is corrected for the second (Palmer & Strobeck 1986). Without, the second is NaN.
    """
    individual = groups.codes(individual)[0]
    sizes = np.bincount(individual)
    n, n_individuals = len(individual), len(sizes)
    own = groups.means(asymmetric, individual)[individual]
    between = ((own - asymmetric.mean(axis=0)) ** 2).sum(axis=(0, 2)) / (n_individuals - 1)
    if n == n_individuals:
        return between, np.full_like(between, np.nan)
    within = ((asymmetric - own) ** 2).sum(axis=(0, 2)) / (n - n_individuals)
    return np.maximum(between - within, 0) * (n_individuals - 1) / (n - (sizes**2).sum() / n), within


def _dimensions(points: FloatArray, pairs: Sequence[tuple[int, int]]) -> tuple[int, int]:
    """Return the dimensions of the symmetric and of the asymmetric shape space."""
    n_pairs, n_midline = len(pairs), points.shape[1] - 2 * len(pairs)
    if points.shape[2] == 3:
        return 3 * n_pairs + 2 * n_midline - 4, 3 * n_pairs + n_midline - 3
    return 2 * n_pairs + n_midline - 2, 2 * n_pairs + n_midline - 2


def _fluctuating_p(
    asymmetric: FloatArray, individual: IntArray, rater: IntArray, n_permutations: int, seed: int
) -> float:
    """Test whether replicates are more alike than chance, by dealing each rater's placements out again."""
    rng, sizes = np.random.default_rng(seed), np.bincount(individual)
    drawn = rng.permutation(np.flatnonzero(sizes > 1))
    drawn = drawn[: max(2, int(np.searchsorted(np.cumsum(sizes[drawn]), MOST_REPLICATES, "right")))]
    if len(drawn) < 2:
        return np.nan
    rows = np.flatnonzero(np.isin(individual, drawn) & (groups.positions(individual) < MOST_REPLICATES // 20))
    rows = rows[np.argsort(rater[rows], kind="stable")]
    individual, rater, flat = individual[rows], rater[rows], asymmetric[rows].reshape(len(rows), -1)
    flat = flat - groups.means(flat, rater)[rater]
    # The sum of squares between individuals is a constant plus a weighted sum over the pairs of replicates.
    products, (first, second) = flat @ flat.T, groups.matches(individual, individual)
    first, second = first[first < second], second[first < second]
    weights, null = 1 / np.bincount(individual)[individual[first]], np.empty(n_permutations)
    for index in range(n_permutations):
        order = np.argsort(rater + rng.random(len(rater)))
        null[index] = products[order[first], order[second]] @ weights
    return float(p_from(null, products[first, second] @ weights))
