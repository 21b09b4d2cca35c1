"""Least-squares superimposition. No fit reflects, and none scales unless it is asked to.

Configurations are (..., n_landmarks, n_dimensions), in 2D or 3D. A landmark that is NaN takes no part in a fit.
"""

from dataclasses import dataclass

import numpy as np

from analytics.arrays import FloatArray
from analytics.errors import NotEstimable


@dataclass(frozen=True)
class Transform:
    """`scale * points @ rotation + shift`, for one configuration or a stack of them."""

    rotation: FloatArray
    shift: FloatArray
    scale: FloatArray

    def apply(self, points: FloatArray) -> FloatArray:
        return points @ (self.scale[..., None, None] * self.rotation) + self.shift[..., None, :]

    def take(self, indices: np.ndarray) -> "Transform":
        return Transform(self.rotation[indices], self.shift[indices], self.scale[indices])


def fit(source: FloatArray, target: FloatArray, *, weights: FloatArray | None = None, scale: bool = False) -> Transform:
    """Return the rotation and shift that bring each source closest to its target (Kabsch 1976; Umeyama 1991).

    weights: (..., n_landmarks). Where fewer landmarks than dimensions are shared, the shift is NaN.
    """
    source, target = np.asarray(source, dtype=float), np.asarray(target, dtype=float)
    ones = np.ones(source.shape[-1])
    known = np.isfinite(source @ ones + target @ ones)
    weight = known * (1.0 if weights is None else weights)
    share = (weight / np.maximum(weight.sum(axis=-1, keepdims=True), 1e-300))[..., None, :]
    if not known.all():
        source, target = np.where(np.isnan(source), 0, source), np.where(np.isnan(target), 0, target)
    source_centre, target_centre = share @ source, share @ target
    centred = source - source_centre
    weighted = centred.swapaxes(-1, -2) * share
    left, singular, right = np.linalg.svd(weighted @ (target - target_centre))
    sign = np.sign(np.linalg.det(left @ right))
    left[..., -1] *= sign[..., None]
    singular[..., -1] *= sign
    rotation = left @ right
    factor = np.ones(sign.shape)
    if scale:
        factor = singular.sum(axis=-1) / np.maximum(np.einsum("...dk,...kd->...", weighted, centred), 1e-300)
    shift = (target_centre - factor[..., None, None] * (source_centre @ rotation))[..., 0, :]
    enough = (weight > 0).sum(axis=-1) >= source.shape[-1]
    return Transform(rotation, np.where(enough[..., None], shift, np.nan), np.asarray(factor))


def align(
    source: FloatArray, target: FloatArray, *, weights: FloatArray | None = None, scale: bool = False
) -> FloatArray:
    return fit(source, target, weights=weights, scale=scale).apply(source)


def mean_shape(configurations: FloatArray, axis: int = 0) -> FloatArray:
    """Return the mean over the configurations that have each landmark; NaN where none has."""
    known = np.isfinite(configurations)
    if known.size and known.all():
        return configurations.mean(axis=axis)
    count = known.sum(axis=axis)
    return np.where(count > 0, np.where(known, configurations, 0).sum(axis=axis) / np.maximum(count, 1), np.nan)


def centre(configurations: FloatArray) -> FloatArray:
    return configurations - mean_shape(configurations, axis=-2)[..., None, :]


def centroid_size(configurations: FloatArray) -> FloatArray:
    return np.sqrt(np.nansum(centre(configurations) ** 2, axis=(-2, -1)))


def generalised_mean(
    configurations: FloatArray, *, weights: FloatArray | None = None, tolerance: float = 1e-13
) -> FloatArray:
    """Return the centred mean to which (n, n_landmarks, n_dimensions) configurations fit best, without scaling."""
    n_placed = np.isfinite(configurations).all(axis=-1).sum(axis=-1)
    if not len(configurations) or n_placed.max() < configurations.shape[-1]:
        raise NotEstimable(f"Superimposition needs a scan with at least {configurations.shape[-1]} landmarks.")
    mean = centre(configurations[n_placed.argmax()])
    for _ in range(200):
        previous, mean = mean, centre(mean_shape(align(configurations, mean, weights=weights)))
        # Without this, gaps in the data let the mean drift round for ever.
        mean = centre(align(mean, previous, weights=weights))
        settled = np.nanmax(np.abs(mean - previous)) <= tolerance * centroid_size(mean)
        if settled and (np.isnan(mean) == np.isnan(previous)).all():
            break
    return mean


def shape_coordinates(configurations: FloatArray) -> FloatArray:
    """Return complete configurations after a partial Procrustes fit at unit centroid size, in the tangent plane.

    This is geomorph's gpagen, and Morpho's procSym with scale=FALSE (Dryden & Mardia 2016).
    """
    size = centroid_size(configurations)
    if not (size > 0).all():
        raise NotEstimable("A configuration has all its landmarks in one place.")
    unit = centre(configurations) / size[:, None, None]
    mean = generalised_mean(unit)
    mean = mean / centroid_size(mean)
    fitted = align(unit, mean)
    return fitted + (1 - np.einsum("nkd,kd->n", fitted, mean))[:, None, None] * mean
