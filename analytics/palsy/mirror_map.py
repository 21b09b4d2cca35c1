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
    mirrored = np.pad(detail[:, ::-1], ((REACH_DOWN,) * 2, (REACH_ACROSS,) * 2))
    down, across = (_weights(n, 0, STRIDE) for n in detail.shape)
    mean = down @ detail @ across.T
    variance = np.maximum(down @ detail**2 @ across.T - mean**2, 0)
    # A patch of the mirror image is the same whichever shift leads to it, so each is summed once.
    near_down, near_across = map(_weights, detail.shape, (REACH_DOWN, REACH_ACROSS), (1, 1))
    means, squares = (near_down @ each[:, ::-1] @ near_across.T for each in (detail, detail**2))
    reaches = (2 * REACH_DOWN + 1, 2 * REACH_ACROSS + 1)
    other_mean, other_variance = (
        sliding_window_view(each, reaches)[::STRIDE, ::STRIDE].transpose(2, 3, 0, 1)
        for each in (means, np.maximum(squares - means**2, 0))
    )
    products = [down @ (others * detail) @ across.T for others in sliding_window_view(mirrored, detail.shape)]
    covariance = np.stack(products) - mean * other_mean
    scores = covariance / np.sqrt((variance + PLAIN**2) * (other_variance + PLAIN**2))
    unshifted = REACH_DOWN, REACH_ACROSS
    correlation = covariance[unshifted] / np.sqrt(variance * other_variance[unshifted] + 1e-14)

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


def _weights(n_pixels: int, margin: int, stride: int) -> FloatArray:
    """(n_patches, n_pixels), for patches up to `margin` beyond the cells. What lies outside the picture is plain."""
    centres = np.arange(-margin, n_pixels - STRIDE + 1 + margin, stride) + (STRIDE - 1) / 2
    away = (np.arange(n_pixels) - centres[:, None]) / PATCH_SIGMA
    weights = np.exp(-0.5 * away**2) * (np.abs(away) < 4)
    return (weights / (PATCH_SIGMA * np.sqrt(2 * np.pi))).astype(np.float32)


def _vertex(before: FloatArray, at: FloatArray, after: FloatArray) -> FloatArray:
    return ((after - before) / np.maximum(2 * (2 * at - before - after), 1e-6)).clip(-0.5, 0.5)
