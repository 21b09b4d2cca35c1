"""Which way a point is off, in terms of the subject's head."""

import numpy as np
from numpy.typing import ArrayLike

from analytics.arrays import FloatArray
from facedb.models import ProtocolVersion, ScanKind
from landmarking.protocols import Protocol
from landmarking.protocols.plausibility import onto_template

# For each axis, its negative and its positive way.
WAYS = {
    "left": ("to the subject's right", "to the subject's left"),
    "up": ("lower", "higher"),
    "forward": ("further back", "further forward"),
}


def axes_of(version: ProtocolVersion) -> list[str]:
    if version.scan_kind == ScanKind.MESH:
        return ["left", "up", "forward"]
    return ["left" if version.scan_kind == ScanKind.FRONTAL_PHOTO else "forward", "up"]


def along_head(offsets: FloatArray, face: FloatArray, protocol: Protocol) -> FloatArray:
    """Return offsets in a scan's frame along `axes_of`. The face's points, three or more, give its pose."""
    turned = offsets @ onto_template(face, protocol)[0].rotation
    return turned if face.shape[-1] == 3 else turned * [1, -1]  # an image's rows run downwards


def direction(offset: ArrayLike, axes: list[str]) -> str:
    """Name the way in which most of an offset lies."""
    along = np.asarray(offset)
    if not np.isfinite(along).all():
        return ""
    axis = int(np.abs(along).argmax())
    return WAYS[axes[axis]][int(along[axis] > 0)]
