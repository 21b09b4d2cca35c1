"""Compare a person's placement with the protocol's template, to catch slips. Real faces may fail these checks."""

from dataclasses import dataclass

import numpy as np

from analytics.arrays import FloatArray
from analytics.geometry.procrustes import Transform, centre, fit
from landmarking.protocols import Protocol

LEAST_POINTS = 5
# How far a point may lie from its place on a typical face of the same size. Faces differ more towards their edges.
ALLOWED_MM = {"mesh": 8.0, "image": 11.0}  # an image adds the turn of the head
ALLOWED_SHARE = 0.12  # of the distance from the middle of the landmarks


@dataclass(frozen=True)
class Doubt:
    code: str
    message: str
    landmarks: tuple[str, ...]


def onto_template(points: FloatArray, protocol: Protocol) -> tuple[Transform, FloatArray]:
    """The similarity that takes the points to the template, unmoved by a few wrong ones, and each one's miss in mm.

    points: (..., n_landmarks, 2 or 3). A profile may face either way, so its transform may reflect.
    """
    template = protocol.template
    is_profile = template.shape[1] == 2 and not {"frontal_photo", "video"} & set(protocol.scan_kinds)
    flips = np.array([[1, 1], [-1, 1]]) if is_profile else np.ones((1, template.shape[1]))
    candidates = points[..., None, :, :] * flips[:, None]
    weights = np.ones(candidates.shape[:-1])
    for _ in range(8):
        # Fitted from the template, since the other way round a bad placement is best fitted by shrinking it away.
        back = fit(template, candidates, weights=weights, scale=True)
        scale = np.maximum(back.scale, 1e-12)
        miss_mm = np.linalg.norm(back.apply(template) - candidates, axis=-1) / scale[..., None]
        weights = 1 / (1 + np.nan_to_num(miss_mm / 5) ** 2)
    flip = np.argmin(np.nansum(miss_mm, axis=-1), axis=-1)
    best = (*np.indices(flip.shape), flip)
    rotation = back.rotation[best].swapaxes(-1, -2)
    shift = -np.einsum("...i,...ij->...j", back.shift[best], rotation) / scale[best][..., None]
    return Transform(flips[flip][..., None] * rotation, shift, np.asarray(1 / scale[best])), miss_mm[best]


def doubts(points: FloatArray, protocol: Protocol) -> list[Doubt]:
    """points: (n_landmarks, 2 or 3) in any frame and unit, NaN where there is none."""
    template, names = protocol.template, protocol.names
    if np.isfinite(points + template).all(axis=1).sum() < LEAST_POINTS:
        return []
    if not np.nanstd(points, axis=0).any():
        return [Doubt("shape", "All the points lie in one place.", names)]
    pairs = protocol.pair_positions
    found = []
    transform, miss_mm = onto_template(points, protocol)
    if pairs:
        exchanged = points[protocol.mirror_order]
        other_miss_mm = onto_template(exchanged, protocol)[1]
        if np.isfinite(other_miss_mm).sum() >= LEAST_POINTS and np.nanmean(other_miss_mm) < 0.7 * np.nanmean(miss_mm):
            paired = tuple(names[index] for pair in pairs for index in pair)
            found.append(
                Doubt("sides", "Left and right seem to be swapped throughout. They are the subject's own.", paired)
            )
            return found
    fitted = transform.apply(points)
    swapped = set()
    for left, right in pairs:
        if (fitted[left] - fitted[right]) @ (template[left] - template[right]) < 0:
            swapped |= {left, right}
            pair = (names[left], names[right])
            found.append(Doubt(f"sides:{pair[0]}", f"{pair[0]} and {pair[1]} seem to be swapped.", pair))
    allowed_mm = ALLOWED_SHARE * np.linalg.norm(centre(template), axis=1)
    allowed_mm += ALLOWED_MM["mesh" if "mesh" in protocol.scan_kinds else "image"]
    for index in np.flatnonzero(miss_mm > allowed_mm):
        if index not in swapped:
            message = f"{names[index]} lies about {miss_mm[index]:.0f} mm from its usual place."
            found.append(Doubt(f"shape:{names[index]}", message, (names[index],)))
    return found
