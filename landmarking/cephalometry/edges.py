"""Follow the edge between a face, on the left of an image, and the empty space in front of it."""

import numpy as np

from analytics.arrays import BoolArray, FloatArray
from analytics.lazy import ndimage

SMOOTHING_MM = 0.6
# A gradient counts for half at these multiples of that in empty space and of the grain, and never for more than one.
# So faint skin weighs nearly as much as bright bone.
HALF_WEIGHT, GRAIN = 4, 0.7
LENGTH_COST = 0.8
# Per millimetre of width: what leaving structure outside costs, and what taking in empty space does.
STRUCTURE, EMPTINESS = 0.8, 0.03
SEARCH_MM, LOCAL_MM = 1.0, 16


def follow_edge(values: FloatArray, allowed: BoolArray, mm_per_pixel: float) -> FloatArray:
    """Return (n, 2) places, from the top row to the bottom one, where `values` fall outwards for the last time.

    The path gathers as much of that fall as it can, and leaves as little structure outside it as it can: the edge of
    a bone has skin in front of it, and the skin has nothing. Stretches that show no edge are NaN.
    """
    sigma = SMOOTHING_MM / mm_per_pixel
    down, right = (ndimage.gaussian_filter(values, sigma, order=order) for order in ((1, 0), (0, 1)))
    # A filter in the beam, or uneven light, puts a slope under the image that can be steeper than the skin's edge.
    down, right = (each - _local_median(each, mm_per_pixel) for each in (down, right))
    size = np.hypot(down, right)
    grain = _local_median(ndimage.uniform_filter(np.abs(values - ndimage.uniform_filter(values, 3))), mm_per_pixel)
    faintest = max(HALF_WEIGHT * np.quantile(size[allowed], 0.1), 0.015 * size[allowed].max(), 1e-9)
    half = np.maximum(faintest, GRAIN * grain)
    weight = allowed * size / (size**2 + half**2)
    structure = np.maximum(-right * weight - 0.5, 0) + np.maximum(np.abs(down) * weight - 0.5, 0)
    inside = np.cumsum(mm_per_pixel * (STRUCTURE * structure - EMPTINESS) * allowed, axis=1)
    path = _best_path(np.where(allowed, inside - right * weight, -1e3), down * weight)
    # The path runs along the outer foot of a strong edge, further from its crest than one step may go.
    for _ in range(3):
        path, fall = _towards_the_crest(path, down, right, mm_per_pixel)
    is_edge = fall > 0.6 * ndimage.map_coordinates(np.where(allowed, half, 1e9), path.T[::-1], order=0, cval=1e9)
    return np.where(is_edge[:, None], path, np.nan)


def _local_median(values: FloatArray, mm_per_pixel: float) -> FloatArray:
    step = max(round(LOCAL_MM / 9 / mm_per_pixel), 1)
    coarse = ndimage.median_filter(values[::step, ::step], size=9)
    return ndimage.zoom(coarse, np.divide(values.shape, coarse.shape), order=1)


def _best_path(downward: FloatArray, rightward: FloatArray) -> FloatArray:
    """The steps down, left and right that gain most. A step left gains what a step right would lose."""
    columns = np.arange(downward.shape[1])
    score, came_from = np.zeros(len(columns)), np.empty(downward.shape, dtype=int)
    for row, run in enumerate(np.cumsum(rightward, axis=1)):
        to_right, start_left = _running_best(score - run + LENGTH_COST * columns)
        to_left, start_right = (each[::-1] for each in _running_best((score - run - LENGTH_COST * columns)[::-1]))
        to_right, to_left = to_right + run - LENGTH_COST * columns, to_left + run + LENGTH_COST * columns
        came_from[row] = np.where(to_right >= to_left, start_left, columns[-1] - start_right)
        score = np.maximum(to_right, to_left) + downward[row]
    column, path = int(score.argmax()), []
    for row in reversed(range(len(downward))):
        start = came_from[row, column]
        step = 1 if start >= column else -1
        path += [(x, row) for x in range(column, start + step, step)]
        column = start
    return np.array(path[::-1], dtype=float)


def _running_best(values: FloatArray) -> tuple[FloatArray, np.ndarray]:
    best = np.maximum.accumulate(values)
    return best, np.maximum.accumulate(np.where(values == best, np.arange(len(values)), 0))


def _towards_the_crest(
    path: FloatArray, down: FloatArray, right: FloatArray, mm_per_pixel: float
) -> tuple[FloatArray, FloatArray]:
    """Move each place across the path to where the fall is steepest, to a fraction of a pixel, and give that fall."""
    path = ndimage.gaussian_filter1d(path, 0.7 / mm_per_pixel, axis=0, mode="nearest")
    along = np.gradient(path, axis=0)
    outward = along[:, ::-1] * [1, -1] / np.maximum(np.hypot(*along.T), 1e-9)[:, None]
    reach = np.linspace(-SEARCH_MM, SEARCH_MM, 21) / mm_per_pixel
    x, y = (path[:, None] + reach[:, None] * outward[:, None]).transpose(2, 0, 1)
    gradient = np.stack([ndimage.map_coordinates(part, [y, x], order=1) for part in (right, down)], axis=-1)
    fall = -np.einsum("nrd,nd->nr", gradient, outward)
    crest = np.maximum(fall - 0.75 * fall.max(axis=1, keepdims=True), 0)
    shift = ndimage.gaussian_filter1d(crest @ reach / np.maximum(crest.sum(axis=1), 1e-12), 0.3 / mm_per_pixel)
    return path + shift[:, None] * outward, fall.max(axis=1)
