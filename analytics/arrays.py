"""Names for the kinds of array that the packages pass around, and what is done to all of them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.floating[Any]]
IntArray = NDArray[np.integer[Any]]
BoolArray = NDArray[np.bool_]
ByteArray = NDArray[np.uint8]


def slices(n: int, size: int) -> list[slice]:
    """Cut `n` rows into runs of `size`, or of one if that is 0."""
    size = max(size, 1)
    return [slice(start, min(start + size, n)) for start in range(0, n, size)]


def blocks(values: NDArray[Any], n_values: int = 200_000) -> list[slice]:
    """Cut the first axis into runs whose temporary arrays stay small, and so in the processor's cache."""
    return slices(len(values), n_values * len(values) // max(values.size, 1))


def lengths(vectors: FloatArray) -> FloatArray:
    """Along the last axis, several times as fast as `np.linalg.norm` where that is short."""
    return np.sqrt(np.einsum("...d,...d->...", vectors, vectors))
