"""Planes of symmetry, from points that each have a twin on the other side.

`twins` gives each point's partner, or its own index on the midline. A pair with a NaN takes no part in a fit.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from analytics.arrays import FloatArray, IntArray
from analytics.errors import NotEstimable
from analytics.geometry.surface import unit
from analytics.geometry.surface_fit import ALONG_OTHER_SIDE, MAX_ROUNDS, SETTLED, size_of, surface_step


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

    def reflect_directions(self, directions: FloatArray) -> FloatArray:
        return Plane(self.normal, 0).reflect(directions)

    def project(self, points: FloatArray) -> FloatArray:
        return points - self.distance(points)[..., None] * self.normal

    def facing(self, direction: FloatArray) -> "Plane":
        return self if self.normal @ direction >= 0 else Plane(-self.normal, -self.offset)

    def degrees_from(self, other: "Plane") -> float:
        sine = np.linalg.norm(np.cross(self.normal, other.normal))
        return float(np.degrees(np.arctan2(sine, abs(self.normal @ other.normal))))


def midline_plane(points: FloatArray) -> Plane:
    """Return the plane that passes closest to (n, 3) midline points."""
    known = points[np.isfinite(points).all(axis=1)]
    if len(known) < 3:
        raise NotEstimable("A plane needs three midline landmarks.")
    normal = np.linalg.svd(known - known.mean(axis=0))[2][-1]
    return Plane(normal, float(known.mean(axis=0) @ normal))


def perpendicular_plane(through: FloatArray, left: FloatArray, right: FloatArray) -> Plane:
    """Return the plane through one point, at right angles to the line between a pair."""
    if not np.isfinite(through + left + right).all():
        raise NotEstimable("A landmark that defines the plane is missing.")
    normal = unit(left - right)
    return Plane(normal, float(through @ normal))


def procrustes_plane(points: FloatArray, twins: IntArray, weights: FloatArray | None = None) -> Plane:
    """Return the plane of the Procrustes fit of (n, 3) points to their mirrored, relabelled copy.

    That fit is always a pure reflection, so it has a closed form.
    """
    weight = np.ones(len(points)) if weights is None else np.minimum(weights, weights[twins])
    used = np.isfinite(points + points[twins]).all(axis=1) & (weight > 0)
    if used.sum() < 3 or (twins == np.arange(len(twins)))[used].all():
        raise NotEstimable("A mirror alignment needs a left and right pair, and at least one more point.")
    own, other, weight = points[used], points[twins[used]], weight[used]
    centre = weight @ own / weight.sum()
    normal = np.linalg.eigh(((own - centre).T * weight) @ (other - centre))[1][:, 0]
    return Plane(normal, float(centre @ normal))


def weighted_procrustes_plane(points: FloatArray, twins: IntArray) -> Plane:
    """Refit by Procrustes until it settles, each time weighing a landmark by how well it met its mirror image."""

    def refit(plane: Plane) -> Plane:
        miss = np.linalg.norm(plane.reflect(points[twins]) - points, axis=1)
        typical = max(float(np.nanmedian(miss)), SETTLED * size_of(points))
        return procrustes_plane(points, twins, 1 / (1 + (miss / typical) ** 2))

    return settle(refit, procrustes_plane(points, twins), points)


def robust_plane(points: FloatArray, normals: FloatArray, twins: IntArray, trust: FloatArray) -> Plane:
    """Fit dense pairs on a surface, giving no weight to those that fit much worse than most.

    trust: (n,) each point's weight before its fit is known, the same as its twin's.
    """
    first = np.flatnonzero(np.isfinite(points + points[twins]).all(axis=1) & (np.arange(len(twins)) <= twins))
    own, other = points[first], points[twins[first]]
    plane = procrustes_plane(points, twins, trust)
    # A step is linear in the tilt. The second removes what that left over.
    for _ in range(2):
        across = unit(normals[first] + plane.reflect_directions(normals[twins[first]]))
        plane = improve(plane, own, other, across, trust[first], along=ALONG_OTHER_SIDE)
    return plane


def improve(
    plane: Plane,
    own: FloatArray,
    other: FloatArray,
    normals: FloatArray,
    weights: FloatArray,
    *,
    along: float | None = None,
) -> Plane:
    """Take one Gauss-Newton step that mirrors `other` closer to the surface at `own`, whose normals are given."""
    middles, spans = (own + other) / 2, (own - other) @ plane.normal
    pivot, size = plane.project(middles.mean(axis=0)), size_of(own)
    tilts = np.linalg.svd(plane.normal[None])[2][1:] / size
    moves = [2 * np.outer((middles - pivot) @ tilt, plane.normal) - np.outer(spans, tilt) for tilt in tilts]
    moves.append(np.broadcast_to(-2 * plane.normal, middles.shape))
    step = surface_step(moves, own - plane.reflect(other), normals, weights, SETTLED * size, along=along)
    normal = unit(plane.normal + step[:2] @ tilts)
    return Plane(normal, float(pivot @ normal + step[2]))


def settle(refit: Callable[[Plane], Plane], plane: Plane, points: FloatArray) -> Plane:
    """Refit a plane until it stops moving among the points."""
    known, size = points[np.isfinite(points).all(axis=1)], size_of(points)
    for _ in range(MAX_ROUNDS):
        previous, plane = plane, refit(plane).facing(plane.normal)
        if np.abs(plane.distance(known) - previous.distance(known)).max() < SETTLED * size:
            break
    return plane
