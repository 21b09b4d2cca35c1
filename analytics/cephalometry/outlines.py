"""Lay one outline on another by a similarity. Outlines are (n, 2) places in order, in mm, with NaN across gaps."""

import numpy as np

from analytics.arrays import FloatArray
from analytics.geometry.procrustes import Transform
from analytics.lazy import spatial

# The misses, in mm, at which a place counts for half in turn. Lips that moved, hair and a forehead rest end up ignored.
TOLERANCES_MM = (4, 4, 4, 3, 3, 3, 2, 2, 2, 1.5, 1.5, 1, 1, 1, 0.7, 0.7, 0.5, 0.5, 0.35, 0.35, 0.35, 0.35)
# A landmark counts as this many places of an outline. It may slide a millimetre or two along the profile.
POINT_WEIGHT, POINT_TOLERANCE_MM = 0.5, 1.0


class Outline:
    def __init__(self, places: FloatArray) -> None:
        along = np.gradient(places, axis=0) @ [1, 1j] if len(places) > 1 else np.zeros(len(places))
        known = (np.abs(along) > 0) & np.isfinite(places[:, 0])
        self.places, self.normals = places[known] @ [1, 1j], 1j * along[known] / np.abs(along[known])
        self._tree = spatial.KDTree(places[known])

    def __len__(self) -> int:
        return len(self.places)

    def misses(self, places: np.ndarray) -> tuple[FloatArray, FloatArray, np.ndarray]:
        """For complex places: how far each is from the outline, its signed way across it, and the normal there."""
        apart, nearest = self._tree.query(np.column_stack([places.real, places.imag]))
        across = ((places - self.places[nearest]) * self.normals[nearest].conj()).real
        # Between two of its places the outline is nearer than either. Beyond an end it is not.
        return np.maximum(np.abs(across), apart - 0.3), across, self.normals[nearest]


def fit_outlines(source: FloatArray, target: Outline, points: FloatArray, target_points: FloatArray) -> Transform:
    """Return the similarity that brings an outline, which is already near, onto the target, and its landmarks along.

    Iterative closest points with distances to the tangent, and Cauchy's weights.
    """
    places = source[np.isfinite(source[:, 0])] @ [1, 1j]
    centre = places.mean()
    places, own, goals = places - centre, points @ [1, 1j] - centre, target_points @ [1, 1j]
    factor, shift = 1 + 0j, centre
    for tolerance in TOLERANCES_MM:
        apart, across, normals = target.misses(factor * places + shift)
        miss = factor * own + shift - goals
        held = POINT_WEIGHT / (1 + (np.abs(miss) / max(tolerance, POINT_TOLERANCE_MM)) ** 2)
        # A landmark's miss is two such distances, along x and along y.
        at = np.concatenate([places, own, own])
        towards = np.concatenate([normals, np.ones(len(own)), np.full(len(own), 1j)]).conj()
        weights = np.sqrt(np.concatenate([1 / (1 + (apart / tolerance) ** 2), held, held]))
        slopes = (np.column_stack([at, 1j * at, np.ones(len(at)), np.full(len(at), 1j)]) * towards[:, None]).real
        misses = np.concatenate([across, miss.real, miss.imag])
        step = np.linalg.lstsq(slopes * weights[:, None], -misses * weights)[0]
        factor, shift = factor + complex(*step[:2]), shift + complex(*step[2:])
    turn, shift = factor / abs(factor), shift - factor * centre
    rotation = np.array([[turn.real, turn.imag], [-turn.imag, turn.real]])
    return Transform(rotation, np.array([shift.real, shift.imag]), np.asarray(abs(factor)))
