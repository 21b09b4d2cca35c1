"""Procrustes ANOVA for object symmetry (Mardia, Bookstein & Moreton 2000; Klingenberg, Barluenga & Meyer 2002)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from analytics import groups
from analytics.arrays import FloatArray, IntArray
from analytics.errors import NotEstimable
from analytics.geometry.anatomy import mirror, swapped_order
from analytics.geometry.procrustes import fit, shape_coordinates

EFFECTS = ("individual", "side", "individual_by_side", "error")


@dataclass(frozen=True)
class SymmetryAnova:
    """`ss`, `df`, `f` and `p` follow EFFECTS. Components are at unit centroid size, (n_configurations, n_landmarks, d).

    A configuration is the sum of its components; the asymmetric one is half its difference from its mirror image.
    """

    symmetric: FloatArray
    asymmetric: FloatArray
    ss: FloatArray
    df: IntArray
    f: FloatArray
    p: FloatArray

    @property
    def ms(self) -> FloatArray:
        return groups.ratio(self.ss, np.where(self.df > 0, self.df, np.nan))


def procrustes_anova(
    points: FloatArray, pairs: Sequence[tuple[int, int]], individual: IntArray, *, upright: FloatArray | None = None
) -> SymmetryAnova:
    """Split shape variation into individual, directional, fluctuating and error parts, with Goodall's F tests.

    points: (n_configurations, n_landmarks, 2 or 3), complete. Configurations of one individual are replicates.
    One partial Procrustes fit takes the originals and their mirrored, relabelled copies, as Morpho's procSym does.
    upright: a shape to whose frame the components are turned.
    """
    n, n_landmarks, n_dimensions = points.shape
    individual = groups.codes(individual)[0]
    n_individuals = int(individual.max(initial=-1)) + 1
    n_pairs, n_midline = len(pairs), n_landmarks - 2 * len(pairs)
    if n_dimensions == 3:
        n_symmetric, n_asymmetric = 3 * n_pairs + 2 * n_midline - 4, 3 * n_pairs + n_midline - 3
    else:
        n_symmetric = n_asymmetric = 2 * n_pairs + n_midline - 2
    if not pairs or min(n_symmetric, n_asymmetric) < 1:
        raise NotEstimable("Asymmetry needs more landmarks, among them pairs whose names end in _l and _r.")
    if n_individuals < 2:
        raise NotEstimable(f"Asymmetry needs 2 subjects with a complete set of landmarks; there are {n_individuals}.")

    fitted = shape_coordinates(np.concatenate([points, mirror(points)[:, swapped_order(n_landmarks, pairs)]]))
    if upright is not None:
        fitted = fitted @ fit(fitted.mean(axis=0), upright).rotation
    symmetric, asymmetric = (fitted[:n] + fitted[n:]) / 2, (fitted[:n] - fitted[n:]) / 2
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
    return SymmetryAnova(symmetric, asymmetric, ss, df, np.append(f, np.nan), np.append(p, np.nan))


def directional_p(asymmetry: FloatArray, *, n_permutations: int, seed: int) -> float:
    """Test that the mean of (n_individuals, ...) asymmetries is zero, by mirroring individuals at random.

    Unlike Goodall's F, this does not assume that all landmarks vary equally and independently.
    """
    flat = asymmetry.reshape(len(asymmetry), -1)
    observed, rng = (flat.sum(axis=0) ** 2).sum(), np.random.default_rng(seed)
    n_as_large = 0
    for start in range(0, n_permutations, 100):
        signs = rng.integers(2, size=(min(100, n_permutations - start), len(flat))) * 2.0 - 1
        n_as_large += int((((signs @ flat) ** 2).sum(axis=1) >= observed * (1 - 1e-9) - 1e-15).sum())
    return (n_as_large + 1) / (n_permutations + 1)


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
