"""Fits between dense corresponding points that lie on a surface."""

from collections.abc import Sequence

import numpy as np

from analytics.arrays import FloatArray
from analytics.geometry.procrustes import align
from analytics.lazy import spatial

MAX_ROUNDS = 40
# A fit has settled when it moves by less than this share of the object's size: about 0.003 mm on a face.
SETTLED = 4e-5
# A point that misses by this many times the median miss has no say in a robust fit.
CUT_OFF = 2.0
# The weight of a miss along the surface beside one across it. A fitted mask lies on the skin far more exactly than it
# lies at the right place on the skin, and two scans of one piece of skin agree better than a face's two sides do.
ALONG_OTHER_SIDE, ALONG_SAME_SKIN = 0.01, 0.001


def size_of(points: FloatArray) -> float:
    """The root mean square distance of the known points from their centre."""
    return float(np.linalg.norm(points[np.isfinite(points[:, 0])].std(axis=0)))


def surface_step(
    moves: Sequence[FloatArray],
    gaps: FloatArray,
    normals: FloatArray,
    weights: FloatArray,
    least: float,
    *,
    along: float | None,
) -> FloatArray:
    """Return how much of each small (n, 3) move best closes the gaps across a surface, by least squares.

    With `along`, the gaps' part along the surface has that weight, and the step is robust: it is reweighted by
    Tukey's biweight until it changes by less than the length `least`.
    """
    terms = np.stack([*moves, gaps], axis=1)
    across = terms @ normals[..., None]
    # Each point's squared miss, as a quadratic form in (step, 1).
    forms = across * across.swapaxes(1, 2)
    if along:
        forms = (1 - along) * forms + along * terms @ terms.swapaxes(1, 2)
    rows, step = forms.reshape(len(gaps), -1), np.append(np.zeros(len(moves)), 1)
    for _ in range(MAX_ROUNDS if along else 1):
        fitting = np.ones(len(gaps))
        if along:
            squares = rows @ np.outer(step, step).ravel()
            limit = CUT_OFF**2 * max(float(np.median(squares)), (4 * least) ** 2)
            fitting = np.maximum(1 - squares / limit, 0) ** 2
        total = ((weights * fitting) @ rows).reshape(forms.shape[1:])
        previous, step = step, np.append(-np.linalg.lstsq(total[:-1, :-1], total[:-1, -1])[0], 1)
        if np.abs(step - previous).max() < least:
            break
    return step[:-1]


def robust_align(source: FloatArray, target: FloatArray, normals: FloatArray, weights: FloatArray) -> FloatArray:
    """Move (n, 3) points rigidly onto the surface at their targets, ignoring those that fit much worse than most."""
    source, used = align(source, target, weights=weights), weights > 0
    pivot, size = target[used].mean(axis=0), size_of(target[used])
    arms = (target[used] - pivot) / size
    moves = [np.cross(axis, arms) for axis in np.eye(3)] + [np.broadcast_to(axis, arms.shape) for axis in np.eye(3)]
    for _ in range(3):
        step = surface_step(
            moves, (source - target)[used], normals[used], weights[used], SETTLED * size, along=ALONG_SAME_SKIN
        )
        source = spatial.transform.Rotation.from_rotvec(step[:3] / size).apply(source - pivot) + pivot + step[3:]
    return source
