"""What every way of finding landmarks offers, and what it returns."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from analytics.arrays import BoolArray, FloatArray
from landmarking.mesh import Mesh
from landmarking.protocols import Protocol


@dataclass(frozen=True)
class Prediction:
    """The landmarks of one scan. Positions and radii are in the scan's own frame and unit."""

    names: tuple[str, ...]
    points: FloatArray  # (n_landmarks, 3); NaN where the scan does not show the place
    radius95: FloatArray  # (n_landmarks,); the true point is this near 95 times in 100
    # 1, 10 or 1000 where the face has a human size in mm, cm or m; otherwise None.
    mm_per_unit: float | None
    # Rows are the head's axes: `(points - origin) @ head_axes.T` has +x to the subject's left, +y up, +z forward.
    head_axes: FloatArray
    origin: FloatArray
    # Orders the review queue: at 1 or more a person should look, and `reasons` says why.
    doubt: float
    reasons: tuple[str, ...]
    dense: FloatArray  # (n_mask_vertices, 3); the fitted mask, whose triangles are the template's
    dense_seen: BoolArray  # (n_mask_vertices,); False where the fit spans a hole or leaves the scan

    @property
    def doubtful(self) -> bool:
        return self.doubt >= 1

    def __getitem__(self, name: str) -> FloatArray:
        return self.points[self.names.index(name)]


class Engine(ABC):
    """A loaded model."""

    name: ClassVar[str]
    scan_kinds: ClassVar[tuple[str, ...]]

    @abstractmethod
    def predict(self, scan: Mesh, protocol: Protocol) -> Prediction:
        """Find the protocol's landmarks, or raise `NoFace` with the reason."""
