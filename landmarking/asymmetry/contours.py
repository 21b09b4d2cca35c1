"""A face's contour map from the front, which is what a symmetry scorer looks at (after Lin et al. 2019, 2021)."""

import numpy as np

from analytics.arrays import BoolArray, FloatArray
from analytics.geometry.surface import Surface
from landmarking.asymmetry.mapping import mirror_map
from landmarking.mask import load_mask

N_PIXELS, SPAN_MM, CONTOUR_MM = 48, 176, 24


def contour_map(dense: FloatArray, seen: BoolArray) -> FloatArray:
    """Return (2, N_PIXELS, N_PIXELS): bands of equal depth, and how far they miss those of the mirrored face.

    dense: a fitted mask, in any frame and unit. It is brought to the template's size, as raters see no scale either.
    A hole shows as no mismatch. Raises `NotEstimable` on half a face.
    """
    mask = load_mask()
    points = mirror_map(dense * np.sqrt(mask.vertices.var(axis=0).sum() / dense.var(axis=0).sum()), seen).points
    steps = (np.arange(N_PIXELS) - (N_PIXELS - 1) / 2) * SPAN_MM / N_PIXELS
    x, y = np.meshgrid(steps, points[:, 1].mean() - steps)
    origins = np.stack([x, y, np.full_like(x, points[:, 2].max() + 1)], axis=-1)
    hits = Surface(points, mask.triangles).cast(origins, np.array([0, 0, -1.0]))
    phase = 2 * np.pi * hits.distance / CONTOUR_MM
    shown = hits.found & seen[mask.triangles[hits.triangle]].all(axis=-1)
    mismatch = np.where(shown & shown[:, ::-1], np.abs(phase - phase[:, ::-1]).clip(max=np.pi), 0)
    # An outline that is wider on one side is the plainest asymmetry of all.
    mismatch[(hits.found != hits.found[:, ::-1]) & (shown | shown[:, ::-1])] = np.pi / 2
    return np.stack([np.where(shown, np.cos(phase), 0), mismatch]).astype(np.float32)
