"""The asymmetry of a photograph, by locally weighted correlation of mirrored patches (after Kalina 2012).

Each patch on one side is a template that is sought near its mirror place on the other side.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from analytics.arrays import FloatArray
from analytics.lazy import ndimage

# In pixels of the picture, which should be about a millimetre each.
PATCH_SIGMA = 4.0
REACH_DOWN, REACH_ACROSS = 13, 7
STRIDE = 2
# Light that falls from one side changes the skin slowly, and its features quickly.
SHADING_SIGMA = 6.0
# In log brightness. A patch with no more contrast than this is plain skin, which would match anywhere.
PLAIN = 0.025
# Along an edge every shift fits alike. This loss of correlation for a shift of ten pixels makes the shortest win.
SHIFT_COST = 0.1


@dataclass(frozen=True)
class MirrorMap:
    """Every array is (height, width) / STRIDE. A cell describes the patch at its centre.

    correlation: with the patch at the mirror place. lower, outer: how many pixels further down, and further from the
    midline, the patch lies than the one that best matches it. trust: from 0 to 1, how well that one matches.
    contrast: from 0 for plain skin to 1.
    """

    correlation: FloatArray
    lower: FloatArray
    outer: FloatArray
    trust: FloatArray
    contrast: FloatArray


def mirror_map(grey: FloatArray) -> MirrorMap:
    """grey: (height, width) brightness of an upright face whose midline runs down the middle."""
    light = np.log(grey.astype(np.float32) + 16)
    detail = ndimage.gaussian_filter(light, 0.7) - ndimage.gaussian_filter(light, SHADING_SIGMA)
    down, across = (_weights(n) for n in detail.shape)
    padded = np.pad(detail[:, ::-1], ((REACH_DOWN,) * 2, (REACH_ACROSS,) * 2))
    shifted = sliding_window_view(padded, detail.shape)

    def local_mean(values: FloatArray) -> FloatArray:
        return down @ values @ across.T

    mean = local_mean(detail)
    variance = np.maximum(local_mean(detail**2) - mean**2, 0)
    scores = np.empty((*shifted.shape[:2], *mean.shape), np.float32)
    for row, others in enumerate(shifted):
        # Smoothing down the rows is the same for every shift across.
        band = padded[row : row + len(detail)]
        other_mean, other_square = (
            sliding_window_view(down @ each, detail.shape[1], axis=1).swapaxes(0, 1).copy() @ across.T
            for each in (band, band**2)
        )
        other_variance = np.maximum(other_square - other_mean**2, 0)
        covariance = local_mean(others * detail) - mean * other_mean
        scores[row] = covariance / np.sqrt((variance + PLAIN**2) * (other_variance + PLAIN**2))
        if row == REACH_DOWN:
            correlation = covariance[REACH_ACROSS] / np.sqrt(variance * other_variance[REACH_ACROSS] + 1e-14)

    dy, dx = np.ogrid[-REACH_DOWN : REACH_DOWN + 1, -REACH_ACROSS : REACH_ACROSS + 1]
    scores -= (SHIFT_COST * (dy**2 + dx**2) / 100)[..., None, None]
    best = scores.reshape(-1, *mean.shape).argmax(axis=0)
    row, column = np.unravel_index(best, scores.shape[:2])
    cells = tuple(np.indices(mean.shape))
    top = scores[row, column, *cells]
    # A parabola through the best shift and its two neighbours places it between pixels.
    fine_row = _vertex(*(scores[(row + k).clip(0, 2 * REACH_DOWN), column, *cells] for k in (-1, 0, 1)))
    fine_column = _vertex(*(scores[row, (column + k).clip(0, 2 * REACH_ACROSS), *cells] for k in (-1, 0, 1)))
    outwards = np.sign(np.arange(mean.shape[1]) - (mean.shape[1] - 1) / 2)
    return MirrorMap(
        correlation=correlation.clip(-1, 1),
        lower=REACH_DOWN - row - fine_row,
        outer=(REACH_ACROSS - column - fine_column) * outwards,
        trust=((top - 0.35) / 0.35).clip(0, 1),
        contrast=variance / (variance + PLAIN**2),
    )


def _weights(n_pixels: int) -> FloatArray:
    """(n_cells, n_pixels): as a matrix, one product smooths all the shifts at once."""
    centres = np.arange(n_pixels // STRIDE) * STRIDE + (STRIDE - 1) / 2
    away = (np.arange(n_pixels) - centres[:, None]) / PATCH_SIGMA
    weights = np.exp(-0.5 * away**2) * (np.abs(away) < 4)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def _vertex(before: FloatArray, at: FloatArray, after: FloatArray) -> FloatArray:
    return ((after - before) / np.maximum(2 * (2 * at - before - after), 1e-6)).clip(-0.5, 0.5)
