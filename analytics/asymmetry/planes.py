"""Planes of symmetry, from points that each have a twin on the other side.

`twins` gives each point's partner, or its own index on the midline. A pair with a NaN takes no part in a fit.
"""

from dataclasses import dataclass

import numpy as np

from analytics.arrays import FloatArray, IntArray
from analytics.errors import NotEstimable

MAX_ROUNDS = 60
# A pair that misses by this many times the median miss has no say in a robust fit.
CUT_OFF = 3.0


@dataclass(frozen=True)
class Plane:
    """The points x with `x @ normal == offset`."""

    normal: FloatArray
    offset: float

    def distance(self, points: FloatArray) -> FloatArray:
        """Positive on the side that the normal points to."""
        return points @ self.normal - self.offset

    def reflect(self, points: FloatArray) -> FloatArray:
        return points - 2 * self.distance(points)[..., None] * self.normal

    def project(self, points: FloatArray) -> FloatArray:
        return points - self.distance(points)[..., None] * self.normal

    def facing(self, direction: FloatArray) -> "Plane":
        return self if self.normal @ direction >= 0 else Plane(-self.normal, -self.offset)

    def degrees_from(self, other: "Plane") -> float:
        sine = np.linalg.norm(np.cross(self.normal, other.normal))
        return float(np.degrees(np.arctan2(sine, abs(self.normal @ other.normal))))


def procrustes_plane(points: FloatArray, twins: IntArray, weights: FloatArray | None = None) -> Plane:
    """Return the plane of the Procrustes fit of (n, 3) points to their mirrored, relabelled copy.

    That fit is always a pure reflection, so it has a closed form (Mardia, Bookstein & Moreton 2000).
    """
    weight = np.ones(len(points)) if weights is None else np.minimum(weights, weights[twins])
    used = np.isfinite(points + points[twins]).all(axis=1) & (weight > 0)
    if used.sum() < 3 or (twins == np.arange(len(twins)))[used].all():
        raise NotEstimable("A mirror alignment needs a left and right pair, and at least one more point.")
    return _reflection(points[used], points[twins[used]], weight[used])


def robust_plane(points: FloatArray, twins: IntArray, start: Plane) -> Plane:
    """Refit a plane, each time giving less weight to the pairs that fit it badly (Claes, Walters et al. 2011)."""
    used = np.isfinite(points + points[twins]).all(axis=1)
    own, other = points[used], points[twins[used]]
    plane, size = start, float(np.linalg.norm(own.std(axis=0)))
    for _ in range(MAX_ROUNDS):
        miss = np.linalg.norm(plane.reflect(other) - own, axis=1)
        previous, plane = plane, _reflection(own, other, biweights(miss, size))
        if np.abs(plane.facing(previous.normal).distance(own) - previous.distance(own)).max() < 1e-5 * size:
            break
    return plane


def biweights(miss: FloatArray, size: float) -> FloatArray:
    """Tukey's weights, on the scale of the median miss. `size` is the object's, and sets what counts as no miss."""
    limit = CUT_OFF * max(float(np.median(miss)), 1e-4 * size)
    return np.maximum(1 - (miss / limit) ** 2, 0) ** 2


def _reflection(own: FloatArray, other: FloatArray, weights: FloatArray) -> Plane:
    centre = weights @ own / weights.sum()
    normal = np.linalg.eigh(((own - centre).T * weights) @ (other - centre))[1][:, 0]
    return Plane(normal, float(centre @ normal))
