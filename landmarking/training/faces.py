"""Synthetic scans with their true mask, from one seed each."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.random import Generator

from analytics.arrays import BoolArray, FloatArray
from analytics.geometry.surface import Surface
from landmarking.engines.mesh3d.views import Subject
from landmarking.mask import Mask
from landmarking.mesh import Mesh
from landmarking.training import scanner
from landmarking.training.heads import Head, HeadModel
from landmarking.training.skins import Skins
from landmarking.training.template import bind


@dataclass(frozen=True)
class Face:
    """In millimetres, roughly in the head frame."""

    mesh: Mesh  # without holes, so that a true point can be brought onto its surface
    dense: FloatArray


class Faces:
    def __init__(self, data: Path, mask: Mask, split: str) -> None:
        """split: whose photographs give the colour, 'train' or 'dev'."""
        self.model = HeadModel(data)
        self._skins = Skins(data, self.model, split)
        self._mask = mask
        self._binding = bind(self.model, mask.vertices)

    def draw(self, rng: Generator, *, spacing_mm: float, plain: bool = False, whole: bool = False) -> Face:
        """plain: an adult at rest, rather than anyone with any expression or deformity."""
        adult = self.model.adult(rng, 1 if plain else rng.uniform(0.4, 1.2))
        head = Head(adult, adult) if plain else self.model.vary(adult, rng)
        skin = self._skins.images[rng.integers(len(self._skins.images))], self._skins.uv(head)
        surface = Surface(head.vertices, self.model.triangles)
        mesh = scanner.scan(surface, rng, spacing_mm=spacing_mm, whole=whole, skin=skin)
        return Face(mesh, self._mask.vertices + self._binding @ (head.vertices - self.model.neutral))


def true_points(subject: Subject, points: FloatArray) -> tuple[FloatArray, BoolArray]:
    """Bring true points onto the scan, which has rounded their creases, and say which of them it shows."""
    nearest, _ = subject.surface.closest(points)
    return nearest, np.linalg.norm(nearest - points, axis=1) < 3
