"""Sums, means and pairings within groups of rows. A group is named by an integer code."""

from __future__ import annotations

import numpy as np

from analytics.arrays import FloatArray, IntArray
from analytics.lazy import sparse


def codes(*keys: IntArray) -> tuple[IntArray, IntArray]:
    """Number the distinct combinations of non-negative keys from 0, in sorted order.

    Returns each row's number, and the first row that has each number.
    """
    combined = np.zeros(len(keys[0]), dtype=np.int64)
    for key in keys:
        combined = combined * (int(key.max(initial=0)) + 1) + key
    if (size := int(combined.max(initial=-1)) + 1) > 20 * len(combined):
        _, first, number = np.unique(combined, return_index=True, return_inverse=True)
        return number, first
    # Where the keys are nearly dense, a look-up table beats sorting several times over.
    first = np.full(size, len(combined))
    np.minimum.at(first, combined, np.arange(len(combined)))
    present = first < len(combined)
    return (np.cumsum(present) - 1)[combined], first[present]


def n_distinct(key: IntArray) -> int:
    return int(np.count_nonzero(np.bincount(key)))


def membership(group: IntArray, n_groups: int | None = None) -> sparse.csc_array:
    """Return the (n_groups, n_rows) matrix that sums rows by group."""
    n_groups = int(group.max(initial=-1)) + 1 if n_groups is None else n_groups
    return sparse.csc_array((np.ones(len(group)), group, np.arange(len(group) + 1)), shape=(n_groups, len(group)))


def sums_and_counts(values: FloatArray, group: IntArray, n_groups: int | None = None) -> tuple[FloatArray, FloatArray]:
    """Return the sum and the number of the values that are not NaN, for each group of (n_rows, ...) values."""
    members = membership(group, n_groups)
    flat = values.reshape(len(values), int(np.prod(values.shape[1:])))
    gaps = np.isnan(flat)
    counts = np.repeat(np.bincount(group, minlength=members.shape[0])[:, None].astype(float), flat.shape[1], axis=1)
    if gaps.any():
        flat = np.where(gaps, 0, flat)
        gappy = np.flatnonzero(gaps.any(axis=1))
        counts -= members[:, gappy] @ gaps[gappy].astype(float)
    shape = (members.shape[0], *values.shape[1:])
    return np.asarray(members @ flat).reshape(shape), counts.reshape(shape)


def means(values: FloatArray, group: IntArray, n_groups: int | None = None) -> FloatArray:
    """Return each group's mean, skipping NaN. A group with no value gets NaN."""
    return ratio(*sums_and_counts(values, group, n_groups))


def means_of_each(values: FloatArray, key: IntArray) -> FloatArray:
    """As `means`, with a row only for the keys that occur."""
    return means(values, codes(key)[0])


def ratio(above: FloatArray | IntArray, below: FloatArray | IntArray | float) -> FloatArray:
    """Divide, with NaN for 0/0 and infinity for x/0, and no warning."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(np.divide(above, below))


def matches(left: IntArray, right: IntArray) -> tuple[IntArray, IntArray]:
    """Return the positions (i, j) of every pair with left[i] == right[j]."""
    order = np.argsort(right, kind="stable")
    start, stop = np.searchsorted(right[order], left, "left"), np.searchsorted(right[order], left, "right")
    i = np.repeat(np.arange(len(left)), stop - start)
    return i, order[np.arange(len(i)) + np.repeat(stop - np.cumsum(stop - start), stop - start)]


def positions(group: IntArray) -> IntArray:
    """Return how many earlier rows share each row's group."""
    order = np.argsort(group, kind="stable")
    position = np.empty(len(group), dtype=np.int64)
    position[order] = np.arange(len(group)) - np.searchsorted(group[order], group[order])
    return position


def columns_by_gaps(values: FloatArray) -> list[tuple[IntArray, IntArray]]:
    """Return (rows, columns) for each set of columns that is known on the same rows."""
    known = ~np.isnan(values)
    sets: dict[bytes, list[int]] = {}
    for column, pattern in enumerate(np.packbits(known, axis=0).T):
        sets.setdefault(pattern.tobytes(), []).append(column)
    return [(np.flatnonzero(known[:, columns[0]]), np.array(columns)) for columns in sets.values()]
