"""The values at each vertex of the mask that a colour map can show."""

from dataclasses import dataclass

import numpy as np

from analytics.arrays import FloatArray
from landmarking.asymmetry.change import Change
from landmarking.asymmetry.face import DEFAULT_METHOD, METHODS, FaceAsymmetry, Frame


@dataclass(frozen=True)
class Layer:
    """`ends` names the low and the high end of a signed scale. Without them the values start at zero."""

    key: str
    label: str
    values: FloatArray
    ends: tuple[str, str] | None = None


@dataclass(frozen=True)
class FaceMap:
    """A mask in its head frame, with its reference planes and layers. The first layer is the one to start with."""

    points: FloatArray
    frame: Frame
    layers: list[Layer]
    has_scale: bool = True


def asymmetry_map(face: FaceAsymmetry) -> FaceMap:
    mapping, fuller = face.mapping, ("Flatter than the other side", "Fuller")
    x, y, z = mapping.vectors.T
    layers = [
        Layer("outward", "Fuller or flatter", mapping.outward, fuller),
        Layer("distance", "Distance to the mirrored twin", mapping.distance),
        Layer("x", "Sideways, x", x, ("To the subject's right", "To the left")),
        Layer("y", "Vertical, y", y, ("Lower than the other side", "Higher")),
        Layer("z", "Depth, z", z, ("Behind the other side", "In front")),
    ]
    label = f"Closest point, by {METHODS[face.method]}"
    closest = Layer("closest", label, face.alignments[face.method].distances, fuller)
    layers = [*layers, closest] if face.method == DEFAULT_METHOD else [closest, *layers]
    return FaceMap(mapping.points, face.frame, layers, face.has_scale)


def change_map(change: Change) -> FaceMap:
    x, y, z = change.vectors.T
    layers = [
        Layer("outward", "Filled out or receded", change.outward, ("Receded", "Filled out")),
        Layer("distance", "Distance moved", np.linalg.norm(change.vectors, axis=1)),
        Layer("x", "Sideways, x", x, ("To the subject's right", "To the left")),
        Layer("y", "Vertical, y", y, ("Down", "Up")),
        Layer("z", "Depth, z", z, ("Back", "Forward")),
        Layer("asymmetry", "Asymmetry", change.after.distance - change.before.distance, ("Less asymmetric", "More")),
    ]
    return FaceMap(change.before.points, Frame(np.eye(3), np.zeros(3)), layers)
