"""What the mesh readers share: limits, and turning polygons and loose corners into indexed triangles."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

from analytics.arrays import ByteArray, IntArray
from landmarking.errors import UnreadableFile

MAX_MESH_BYTES = 1_000_000_000
MAX_VERTICES = 10_000_000
MAX_TRIANGLES = 20_000_000


def check_count(count: int, limit: int, what: str, advice: str = "") -> None:
    if count > limit:
        raise UnreadableFile(f"It has more than {limit:,} {what}, which is the limit. {advice}".strip())


def parse_numbers(text: bytes, dtype: type = np.float64) -> NDArray[Any]:
    """The numbers in text, separated by white space. Raises ValueError if it holds anything else."""
    if not text or text.isspace():
        return np.empty(0, dtype)
    with warnings.catch_warnings():
        # NumPy before 2.3 only warns, and returns the numbers so far.
        warnings.simplefilter("error", DeprecationWarning)
        try:
            return np.fromstring(text, dtype, sep=" ")
        except DeprecationWarning as warning:
            raise ValueError(str(warning)) from None


def fan(n_corners: IntArray) -> tuple[IntArray, IntArray]:
    """Split polygons whose corners are listed one after another.

    Returns each triangle's three places in that list, and the polygon that it came from.
    """
    if (n_corners == 3).all():
        return np.arange(3 * len(n_corners)).reshape(-1, 3), np.arange(len(n_corners))
    n_triangles = np.maximum(n_corners - 2, 0)
    check_count(int(n_triangles.sum()), MAX_TRIANGLES, "triangles")
    polygon = np.repeat(np.arange(len(n_corners)), n_triangles)
    first = (np.cumsum(n_corners) - n_corners)[polygon]
    second = first + 1 + np.arange(len(polygon)) - (np.cumsum(n_triangles) - n_triangles)[polygon]
    return np.stack([first, second, second + 1], axis=1), polygon


def weld(points: NDArray[np.floating]) -> tuple[IntArray, IntArray]:
    """Merge identical points. Returns the first of each, in their order, and every point's place among those."""
    bits = (points + 0.0).view(f"u{points.itemsize}")  # adding zero turns -0.0 into 0.0
    # Sorting a hash is several times faster than sorting rows. A collision only leaves a point unmerged.
    key = np.zeros(len(points), np.uint64)
    for column in bits.T:
        key ^= column
        key ^= key >> np.uint64(29)
        key *= np.uint64(0x9E3779B97F4A7C15)
    order = np.argsort(key)
    del key
    starts = np.zeros(len(points), bool)
    starts[:1] = True
    for column in bits.T:
        ordered = column[order]
        starts[1:] |= ordered[1:] != ordered[:-1]
    first = np.minimum.reduceat(order, np.flatnonzero(starts)) if len(order) else order
    rank = np.empty_like(first)
    rank[np.argsort(first)] = np.arange(len(first))
    place = np.empty_like(order)
    place[order] = rank[np.cumsum(starts) - 1]
    return np.sort(first), place


def colour_bytes(values: NDArray[Any], *, full: float | None = None) -> ByteArray:
    """Colours as bytes. Text formats do not say whether they run to 1 or to 255, so by default the values tell."""
    values = np.nan_to_num(values.astype(np.float32))
    full = full or (255 if values.max(initial=0) > 1.5 else 1)
    return np.rint(np.clip(values / full, 0, 1) * 255).astype(np.uint8)
