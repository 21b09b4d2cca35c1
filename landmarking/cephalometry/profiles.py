"""The soft-tissue profile in the pixels of a radiograph or a photograph, looked for near where it is expected."""

from collections.abc import Mapping
from functools import cache

import numpy as np

from analytics.arrays import BoolArray, ByteArray, FloatArray
from analytics.lazy import ndimage
from landmarking.cephalometry.edges import follow_edge
from landmarking.engines.image.regions import Region, in_colour, to_crop, to_window
from landmarking.protocols import load_protocol

Points = Mapping[str, FloatArray]

# The window on a typical face, in its millimetres with y down: from the forehead to below the chin.
CENTRE, HEIGHT_MM = np.array([112.0, 6.0]), 160.0
ROWS, COLUMNS = 440, 250
MM_PER_PIXEL = HEIGHT_MM / ROWS
RADIOGRAPH_REACH_MM = 14
ANCHORS = ("N", "prn", "sn", "ls", "li", "sl", "Gn")


@cache
def typical_places() -> dict[str, FloatArray]:
    """Where the usual lateral landmarks lie in the window."""
    protocols = map(load_protocol, ("profile", "ceph31"))
    return {
        name: (place - CENTRE) / HEIGHT_MM
        for protocol in protocols
        for name, place in zip(protocol.names, protocol.template, strict=True)
    }


def window_of(points: Points) -> Region | None:
    """The window in which this face looks right and stands upright; None with fewer than three usual landmarks."""
    names = [name for name in points if name in typical_places()]
    own = np.array([points[name] for name in names]).reshape(-1, 2)
    if len(np.unique(own, axis=0)) < 3:
        return None
    return Region.fitting(np.array([typical_places()[name] for name in names]), own, mirrored=None)


def expected_profile(window: Region, points: Points) -> FloatArray:
    """The typical profile in the image's pixels, bent towards this face's landmarks."""
    upper, lower = load_protocol("ceph31").drawing[:2]
    corners = (np.array([*upper, *lower[1:6]]) * [1, -1] - CENTRE) / HEIGHT_MM
    steps = np.linspace(0, len(corners) - 1, 30 * len(corners))
    curve = np.column_stack([np.interp(steps, range(len(corners)), axis) for axis in corners.T])
    if anchors := [name for name in ANCHORS if name in points]:
        typical = np.array([typical_places()[name] for name in anchors])
        moves = window.from_image(np.array([points[name] for name in anchors])) - typical
        curve += np.column_stack([np.interp(curve[:, 1], typical[:, 1], axis) for axis in moves.T])
    return window.to_image(curve)


def radiograph_profile(image: ByteArray, window: Region, points: Points) -> FloatArray:
    """Return (n, 2) pixels from the forehead to the chin, NaN across stretches that show no edge."""
    near, _ = _band(image, window, expected_profile(window, points), RADIOGRAPH_REACH_MM)
    # Absorption multiplies, so in the logarithm the skin is as plain behind a dense filter as beside it.
    return _follow(np.log(in_colour(window.crop(image, ROWS, COLUMNS)).mean(axis=2) + 12), near, window)


def photograph_profile(image: ByteArray, window: Region, expected: FloatArray, reach_mm: float) -> FloatArray:
    """The same for a face against a plain background of any colour. expected: (n, 2) pixels."""
    near, ahead = _band(image, window, expected, reach_mm)
    if not ahead.any():
        return np.zeros((0, 2))
    pixels = in_colour(window.crop(image, ROWS, COLUMNS)).astype(float)
    return _follow(np.linalg.norm(pixels - np.median(pixels[ahead], axis=0), axis=2), near, window)


def _band(image: ByteArray, window: Region, expected: FloatArray, reach_mm: float) -> tuple[BoolArray, BoolArray]:
    """The window's pixels that are within reach of a curve, and the foremost of those."""
    places = to_crop(window.from_image(expected[np.isfinite(expected[:, 0])]), ROWS, COLUMNS)
    x, y = np.rint(places[((places >= 0) & (places <= [COLUMNS - 1, ROWS - 1])).all(axis=1)]).astype(int).T
    off_curve = np.ones((ROWS, COLUMNS), dtype=bool)
    off_curve[y, x] = False
    grid = window.to_image(to_window(np.indices((COLUMNS, ROWS), float).T, ROWS, COLUMNS))
    margin = 2 * window.size / HEIGHT_MM  # the image's own border is an edge too
    inside = ((grid > margin) & (grid < np.array(image.shape[1::-1]) - margin)).all(axis=2)
    near = inside & (ndimage.distance_transform_edt(off_curve) * MM_PER_PIXEL < reach_mm) & bool(len(x))
    return near, near & (np.cumsum(near[:, ::-1], axis=1)[:, ::-1] <= 5)


def _follow(values: FloatArray, near: BoolArray, window: Region) -> FloatArray:
    if not near.any():
        return np.zeros((0, 2))
    return window.to_image(to_window(follow_edge(values, near, MM_PER_PIXEL), ROWS, COLUMNS))
