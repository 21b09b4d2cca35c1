"""The unit of coordinates that do not state one."""

from collections.abc import Sequence

import numpy as np

from analytics.arrays import BoolArray, FloatArray
from analytics.geometry.anatomy import sketch
from facedb.models.scans import UNITS


def unit_by_size(points: FloatArray, names: Sequence[str], face: FloatArray | None = None) -> str:
    """The unit in which these (n_placements, n_landmarks, 3) faces have a human size, if there is one.

    face: a typical face in millimetres, where the names are not the usual ones or the points are in 2D.
    """
    face = sketch(names) if face is None else face
    if points.shape[-1] != face.shape[-1]:
        return ""
    sizes = relative_sizes(points, face)
    sizes = sizes[~np.isnan(sizes)]
    # A table that mixes units has none.
    return next((unit for unit, mm in UNITS.items() if sizes.size and is_human(sizes * mm).all()), "")


def relative_sizes(points: FloatArray, face: FloatArray) -> FloatArray:
    """Each placement's size as a share of the face's. NaN where they have too few points in common."""
    shared = np.isfinite(points.sum(axis=-1) + face.sum(axis=-1))
    enough = shared.sum(axis=1) >= 4

    def size(shapes: FloatArray) -> FloatArray:
        masked = np.where(shared[enough, :, None], shapes, np.nan)
        return np.sqrt(np.nanvar(masked, axis=1).sum(axis=1))

    sizes = np.full(len(points), np.nan)
    sizes[enough] = size(points[enough]) / size(face[None])
    return sizes


def is_human(sizes: FloatArray) -> BoolArray:
    """From a newborn to a large adult."""
    return (sizes > 0.4) & (sizes < 1.6)
