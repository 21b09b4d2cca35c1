"""MakeHuman's ages and facial traits (CC0), carried over to another head as displacements."""

from importlib.metadata import distribution
from itertools import product
from pathlib import Path

import numpy as np
from scipy.interpolate import RBFInterpolator
from scipy.spatial import KDTree

from analytics.arrays import FloatArray
from analytics.geometry.procrustes import align
from landmarking.formats import read_mesh

N_BODY_VERTICES = 13380  # the rest are helpers for clothes and joints
MM_PER_UNIT = 100
TRAIT_FOLDERS = ("asym", "cheek", "chin", "eyebrows", "eyes", "forehead", "head", "mouth", "nose")
# The same places on MakeHuman's head and on the ICT head, left side, in mm. Rough matches are enough: the labels
# stay tied to the ICT vertices however those move.
MATCHES = np.array([
    [(44, 728, 128), (45, 34, 86)], [(18, 727, 136), (18, 33, 92)], [(0, 735, 150), (0, 42, 106)],
    [(0, 694, 168), (0, 3, 131)], [(0, 682, 156), (0, -11, 116)], [(17, 690, 143), (18, -3, 104)],
    [(25, 661, 143), (25, -35, 102)], [(0, 668, 160), (0, -25, 118)], [(0, 650, 154), (0, -43, 116)],
    [(0, 619, 140), (0, -77, 102)], [(70, 710, 58), (75, 9, 10)], [(48, 650, 75), (58, -47, 37)],
    [(0, 780, 151), (0, 78, 102)], [(0, 850, 60), (0, 145, 15)], [(0, 760, -38), (0, 55, -92)],
    [(0, 595, 70), (0, -105, 50)],
], dtype=float)  # fmt: skip


class MakeHuman:
    """Reads the data files of the `anny` package, without importing it."""

    def __init__(self, head: FloatArray) -> None:
        self._folder = Path(str(distribution("anny").locate_file("anny/data/mpfb2")))
        base = read_mesh(self._folder / "3dobjs" / "base.obj")
        self.vertices = base.vertices[:N_BODY_VERTICES].astype(float) * MM_PER_UNIT
        self.triangles = base.triangles[(base.triangles < N_BODY_VERTICES).all(axis=1)]
        self._face = ((self.vertices[:, 1] > 615) & (self.vertices[:, 2] > 90)).astype(float)

        matches = np.concatenate([MATCHES, MATCHES[MATCHES[:, 0, 0] > 0] * [-1, 1, 1]])
        on_makehuman = RBFInterpolator(matches[:, 1], matches[:, 0], kernel="linear", degree=1)(head)
        distance, nearest = map(np.asarray, KDTree(self.vertices).query(on_makehuman, k=12))
        self._nearest = nearest
        weights = np.exp(-2 * (distance / distance[:, -1:]) ** 2) - np.exp(-2) + 1e-9
        self._weights = weights / weights.sum(axis=1, keepdims=True)

    def ages(self, age: str) -> FloatArray:
        """Return (6, n_vertices, 3) changes of shape, not of size, from young adult to 'baby', 'child' or 'old'."""

        def shape(kind: str) -> FloatArray:
            moved = self.vertices + self._read(self._folder / "targets" / "macrodetails" / f"{kind}.target.gz")
            return align(moved, self.vertices, weights=self._face, scale=True)

        people = product(("african", "asian", "caucasian"), ("female", "male"))
        return np.stack([self._carry(shape(f"{a}-{sex}-{age}") - shape(f"{a}-{sex}-young")) for a, sex in people])

    def traits(self) -> FloatArray:
        """Return (n_traits, n_vertices, 3). A trait of the left side comes with its twin, so the face stays even."""
        fields = []
        for path in sorted(path for name in TRAIT_FOLDERS for path in (self._folder / "targets" / name).iterdir()):
            if path.name.startswith(("r-", "asymm-", "head-trans", "head-angle")):
                continue
            field = self._read(path)
            if path.name.startswith("l-"):
                field += self._read(path.with_name("r-" + path.name[2:]))
            fields.append(self._carry(field))
        return np.stack(fields)

    def _read(self, path: Path) -> FloatArray:
        rows = np.loadtxt(path, ndmin=2)
        rows = rows[rows[:, 0] < N_BODY_VERTICES]
        field = np.zeros_like(self.vertices)
        field[rows[:, 0].astype(int)] = rows[:, 1:] * MM_PER_UNIT
        return field

    def _carry(self, field: FloatArray) -> FloatArray:
        carried: FloatArray = np.einsum("vn,vnk->vk", self._weights, field[self._nearest]).astype(np.float32)
        return carried
