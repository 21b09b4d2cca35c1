"""Least-squares superimposition. No fit reflects, and none scales unless it is asked to.

Configurations are (..., n_landmarks, n_dimensions), in 2D or 3D. A landmark that is NaN takes no part in a fit.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from analytics.arrays import FloatArray, blocks
from analytics.errors import NotEstimable

Method = Literal["partial", "full", "size"]


@dataclass(frozen=True)
class Transform:
    """`scale * points @ rotation + shift`, for one configuration or a stack of them."""

    rotation: FloatArray
    shift: FloatArray
    scale: FloatArray

    def apply(self, points: FloatArray) -> FloatArray:
        return points @ (self.scale[..., None, None] * self.rotation) + self.shift[..., None, :]

    def undo(self, points: FloatArray) -> FloatArray:
        """Carry points back. They are NaN where the transform shrinks everything to a dot."""
        scale = np.where(self.scale > 0, self.scale, np.nan)[..., None, None]
        return (points - self.shift[..., None, :]) @ self.rotation.swapaxes(-1, -2) / scale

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
    rotation, trace = _nearest_rotation(weighted @ (target - target_centre))
    factor = np.ones(np.shape(trace))
    if scale:
        factor = trace / np.maximum(np.einsum("...dk,...kd->...", weighted, centred), 1e-300)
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
        sums, counts = np.zeros(mean.shape), np.zeros(mean.shape)
        for rows in blocks(configurations):
            aligned = align(configurations[rows], mean, weights=weights)
            sums += np.nansum(aligned, axis=0)
            counts += np.isfinite(aligned).sum(axis=0)
        previous, mean = mean, centre(np.where(counts > 0, sums / np.maximum(counts, 1), np.nan))
        # Without this, gaps in the data let the mean drift round for ever.
        mean = centre(align(mean, previous, weights=weights))
        settled = np.nanmax(np.abs(mean - previous)) <= tolerance * centroid_size(mean)
        if settled and (np.isnan(mean) == np.isnan(previous)).all():
            break
    return mean


def shape_coordinates(configurations: FloatArray) -> FloatArray:
    """Return complete configurations after a partial Procrustes fit at unit centroid size, in the tangent plane."""
    return superimpose(configurations).coordinates


@dataclass(frozen=True)
class Consensus:
    """What a generalised fit learned, and all that is needed to fit further configurations in the same way.

    mean: centred, and of unit centroid size unless size is kept. weights: of the landmarks, with a mean of 1.
    gain: what a full fit's coordinates are multiplied by, so that they keep their total squared size.
    """

    method: Method
    mean: FloatArray
    weights: FloatArray
    gain: float = 1.0

    def place(self, configurations: FloatArray) -> "Superimposed":
        return _place(self, *_by_axis(configurations, self.weights))


@dataclass(frozen=True)
class Superimposed:
    """size: each centroid size before the fit. distance: the Riemannian shape distance to the mean, in radians."""

    consensus: Consensus
    coordinates: FloatArray
    size: FloatArray
    distance: FloatArray

    @property
    def to_original_unit(self) -> float:
        """What brings the coordinates back to the size of the average configuration."""
        return float(self.size.mean()) if self.consensus.method == "partial" else 1.0


def superimpose(
    configurations: FloatArray,
    method: Method = "partial",
    *,
    weights: FloatArray | None = None,
    start: FloatArray | None = None,
) -> Superimposed:
    """Fit complete (n, n_landmarks, n_dimensions) configurations to their own mean (Gower 1975; Dryden & Mardia 2016).

    partial: at unit centroid size, then projected on the tangent plane, as geomorph's gpagen does.
    full: each also shrunk by the cosine of its distance, as shapes::procGPA does. size: rotated and shifted only.
    start: a shape that lies as the mean should. Single precision stays single, for dense faces.
    """
    weights = np.ones(configurations.shape[1]) if weights is None else weights / weights.mean()
    axes, size = _by_axis(configurations, weights)
    mean = (axes[0].T if start is None else start - weights @ start / len(weights)).astype(float)
    return _place(_consensus(lambda: [(axes, size)], mean, weights, method), axes, size)


def consensus_of(read: Callable[[], Iterable[FloatArray]]) -> Consensus:
    """As the partial fit of `superimpose`, for more than memory holds: each round reads the blocks again."""
    first = next(iter(read()))[0]
    weights = np.ones(len(first))
    return _consensus(lambda: (_by_axis(block, weights) for block in read()), centre(first), weights, "partial")


def _consensus(
    read: Callable[[], Iterable[tuple[FloatArray, FloatArray]]], mean: FloatArray, weights: FloatArray, method: Method
) -> Consensus:
    for _ in range(200):
        total, n, squares = np.zeros(mean.shape), 0, np.zeros(2)
        for axes, size in read():
            turns, cosine = _turns(axes, size, mean, weights, method)
            total += axes.reshape(-1, len(mean)).T @ turns.reshape(-1, mean.shape[1])
            n += len(axes)
            squares += size @ size, cosine @ cosine
        previous, mean = mean, total / n
        if method != "size":
            mean /= np.sqrt(weights @ (mean**2).sum(axis=1))
        if np.linalg.norm(mean - previous) <= max(1e-13, 20 * float(np.finfo(axes.dtype).eps)) * np.linalg.norm(mean):
            break
    return Consensus(method, mean, weights, float(np.sqrt(squares[0] / squares[1])) if method == "full" else 1.0)


def bookstein(configurations: FloatArray, base: Sequence[int]) -> FloatArray:
    """Return Bookstein coordinates: the first two base landmarks go to x = -0.5 and x = 0.5.

    In 3D the third goes into the xy plane, at a positive y (Dryden & Mardia 2016, section 2.4).
    """
    first, second = configurations[:, base[0]], configurations[:, base[1]]
    moved, along = configurations - (first + second)[:, None] / 2, second - first
    length = np.linalg.norm(along, axis=1, keepdims=True)
    if configurations.shape[2] == 2:
        directions = [along, along[:, ::-1] * [-1, 1]]
    else:
        normal = np.cross(along, moved[:, base[2]])
        directions = [along, np.cross(normal, along), normal]
    frame = np.stack(directions, axis=2)
    lengths = np.linalg.norm(frame, axis=1)
    if not (lengths[:, -1] > 1e-9 * length[:, 0] ** (frame.shape[1] - 1)).all():
        raise NotEstimable("The base landmarks of Bookstein coordinates coincide, or lie on one line.")
    return np.asarray(moved @ (frame / (lengths * length)[:, None]).astype(moved.dtype))


def _by_axis(configurations: FloatArray, weights: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return them centred, as (n, n_dimensions, n_landmarks) so that a round is two matrix products, and sizes."""
    axes = np.array(configurations.swapaxes(1, 2), dtype=np.result_type(configurations, np.float32), order="C")
    own = weights.astype(axes.dtype)
    axes -= (axes @ own)[..., None] / len(own)
    size = np.sqrt(np.einsum("ndk,ndk,k->n", axes, axes, own, dtype=float))
    if not (size > 1e-12 * np.abs(configurations[:, 0]).max(axis=1)).all():
        raise NotEstimable("A configuration has all its landmarks in one place.")
    return axes, size


def _turns(
    axes: FloatArray, size: FloatArray, mean: FloatArray, weights: FloatArray, method: Method
) -> tuple[FloatArray, FloatArray]:
    """Return the rotations onto the mean, times the method's scaling, and the cosines of the shape distances."""
    weighted = (weights[:, None] * mean).astype(axes.dtype)
    cross = (axes.reshape(-1, len(mean)) @ weighted).reshape(*axes.shape[:2], -1).astype(float)
    rotation = _rotations(cross)
    cosine = np.einsum("nde,nde->n", rotation, cross) / (size * np.sqrt(weights @ (mean**2).sum(axis=1)))
    if method != "size":
        rotation *= ((cosine if method == "full" else 1) / size)[:, None, None]
    return rotation.astype(axes.dtype, copy=False), cosine


def _place(consensus: Consensus, axes: FloatArray, size: FloatArray) -> Superimposed:
    turns, cosine = _turns(axes, size, consensus.mean, consensus.weights, consensus.method)
    coordinates = axes.swapaxes(1, 2) @ (consensus.gain * turns)
    if consensus.method == "partial":
        for start in range(0, len(axes), 200):  # in pieces, since dense faces fill the memory
            coordinates[start : start + 200] += (1 - cosine[start : start + 200, None, None]) * consensus.mean
    return Superimposed(consensus, coordinates, size, np.arccos(np.minimum(cosine, 1)))


def _rotations(cross: FloatArray) -> FloatArray:
    """Return the rotation nearest to each of (n, d, d) matrices.

    Thousands of small SVDs would take most of a fit's time. In 3D, Newton's iteration for the polar factor (Higham
    1986) works on them all at once, and leaves to the SVD only those that are nearly flat or call for a reflection.
    """
    if cross.shape[1] == 2 or len(cross) < 100:
        return _nearest_rotation(cross)[0]
    is_easy = np.linalg.det(cross) > 1e-4 * np.einsum("nde,nde->n", cross, cross) ** 1.5
    polar = np.ascontiguousarray(np.moveaxis(cross[is_easy], 0, 2))
    for _ in range(20):
        after, before = polar[[1, 2, 0]], polar[[2, 0, 1]]
        cofactors = after[:, [1, 2, 0]] * before[:, [2, 0, 1]] - after[:, [2, 0, 1]] * before[:, [1, 2, 0]]
        root = np.cbrt((polar[0] * cofactors[0]).sum(axis=0))
        previous, polar = polar, polar * (0.5 / root) + cofactors * (0.5 / root**2)
        if np.abs(polar - previous).max(initial=0) < 1e-8:  # the error is then the square of this
            break
    rotation = np.empty_like(cross)
    rotation[is_easy], rotation[~is_easy] = np.moveaxis(polar, 2, 0), _nearest_rotation(cross[~is_easy])[0]
    return rotation


def _nearest_rotation(cross: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the rotation that agrees best with each matrix, and the trace that it reaches."""
    if cross.shape[-1] == 2:
        along, across = cross[..., 0, 0] + cross[..., 1, 1], cross[..., 0, 1] - cross[..., 1, 0]
        cosine, sine = (each(np.arctan2(across, along)) for each in (np.cos, np.sin))
        return np.stack([cosine, sine, -sine, cosine], axis=-1).reshape(cross.shape), np.hypot(along, across)
    left, singular, right = np.linalg.svd(cross)
    sign = np.sign(np.linalg.det(left @ right))
    left[..., -1] *= sign[..., None]
    singular[..., -1] *= sign
    return left @ right, singular.sum(axis=-1)
