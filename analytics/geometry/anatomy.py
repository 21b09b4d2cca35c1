"""Tell left from right and up from down, from the landmarks themselves.

The head frame has +x to the subject's left, +y up and +z forward.
"""

from collections.abc import Sequence

import numpy as np

from analytics.arrays import FloatArray, IntArray
from analytics.geometry.procrustes import align

# A rough adult face in the head frame, in mm from nasion; pairs are given on the left. It settles directions only.
SKETCH = {
    "g": (0, 13, 3), "n": (0, 0, 0), "se": (0, -3, 0), "prn": (0, -41, 21), "cm": (0, -48, 15), "sn": (0, -53, 7),
    "ls": (0, -67, 9), "sto": (0, -74, 4), "li": (0, -82, 6), "sl": (0, -90, -1), "pg": (0, -103, -1),
    "gn": (0, -115, -8), "me": (0, -119, -17), "ex_l": (43, -7, -22), "en_l": (17, -7, -15), "ps_l": (30, -1, -12),
    "pi_l": (30, -11, -14), "al_l": (17, -45, 2), "ac_l": (18, -47, -6), "sbal_l": (12, -52, 0), "cph_l": (6, -65, 9),
    "ch_l": (24, -74, -8), "zy_l": (66, -22, -55), "go_l": (54, -85, -80), "t_l": (72, -22, -95),
}  # fmt: skip
# The bones of a lateral radiograph beneath that face, as (forward, up), with the Frankfort plane level.
SKULL_SKETCH = {
    "S": (-75, -5), "N": (-7, 3), "Or": (-19, -24), "Po": (-98, -24), "A": (-8, -57), "B": (-13, -94),
    "Pog": (-12, -107), "Gn": (-14, -112), "Me": (-19, -114), "Go": (-83, -82), "ANS": (-4, -50), "PNS": (-56, -49),
    "Ar": (-91, -36), "U1": (-4, -78), "L1": (-7, -76),
}  # fmt: skip


def sketch(landmarks: Sequence[str]) -> FloatArray:
    """Return (n_landmarks, 3) rough positions in the head frame; NaN for a name that is not a usual one."""
    known = SKETCH | {name[:-1] + "r": (-x, y, z) for name, (x, y, z) in SKETCH.items() if name.endswith("_l")}
    return np.array([known.get(name.casefold(), (np.nan,) * 3) for name in landmarks], dtype=float)


def lateral_sketch(landmarks: Sequence[str]) -> FloatArray:
    """Return (n_landmarks, 2) rough positions seen from the side, as (forward, up)."""
    soft = sketch([name if name.casefold() in SKETCH else f"{name}_l" for name in landmarks])[:, [2, 1]]
    return np.array([SKULL_SKETCH.get(name, place) for name, place in zip(landmarks, soft, strict=True)], dtype=float)


def pairs_by_suffix(landmarks: Sequence[str]) -> list[tuple[int, int]]:
    """Return the (left, right) positions of the landmarks that differ only in `_l` and `_r`."""
    position = {name[:-2] + name[-2:].casefold(): index for index, name in enumerate(landmarks)}
    return [
        (index, position[name[:-1] + "r"])
        for name, index in position.items()
        if name.endswith("_l") and name[:-1] + "r" in position
    ]


def swapped_order(n_landmarks: int, pairs: Sequence[tuple[int, int]]) -> IntArray:
    """Return the order that exchanges left and right: `points[..., order, :]`."""
    order = np.arange(n_landmarks)
    for left, right in pairs:
        order[left], order[right] = right, left
    return order


def handedness(points: FloatArray, landmarks: Sequence[str], *, reference: FloatArray | None = None) -> IntArray:
    """Return +1 for each configuration whose left is the subject's, -1 where it is mirrored, 0 where that is unclear.

    points: (..., n_landmarks, 3), in any frame and unit. In 2D a face seen from behind cannot be ruled out: all are 0.
    reference: (n_landmarks, 3) of a correctly labelled face, for landmarks whose names are not the usual ones.
    """
    if points.shape[-1] != 3:
        return np.zeros(points.shape[:-2], dtype=int)
    return matching_side(points, sketch(landmarks) if reference is None else reference)


def mirror(points: FloatArray) -> FloatArray:
    return points * np.array([-1, 1, 1][: points.shape[-1]])


def matching_side(points: FloatArray, face: FloatArray) -> IntArray:
    """Return +1 where points clearly fit a face in mm better than their mirror image does, -1 where worse, else 0."""
    direct, mirrored = (
        np.nansum((align(each, face, scale=True) - face) ** 2, axis=(-2, -1)) for each in (points, mirror(points))
    )
    # Points near one plane fit a face and its mirror image about equally well.
    margin = np.isfinite(points.sum(axis=-1) + face.sum(axis=-1)).sum(axis=-1)
    return (mirrored > 2 * direct + margin).astype(int) - (direct > 2 * mirrored + margin)
