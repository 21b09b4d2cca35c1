"""Whether points were placed on a given scan, told from how near they lie to it; and if not, what went wrong."""

from dataclasses import dataclass
from functools import cached_property
from itertools import permutations, product

import numpy as np

from analytics.arrays import FloatArray
from analytics.geometry.procrustes import fit
from analytics.geometry.surface import Surface, area_vectors, unit
from analytics.geometry.surface_fit import size_of, surface_step
from analytics.lazy import spatial
from facedb.models import Scan, ScanKind
from facedb.queries.scans import dense_arrays, stored_shape
from facedb.store import files
from landmarking.formats.image import exif_turn
from landmarking.isolation import isolated
from landmarking.mesh import Mesh

# The median gap, as a share of the points' own extent: about 0.25 mm, 2.5 mm and 10 mm on an adult's face.
EXACT, TOUCHING, NEAR = 0.002, 0.02, 0.08
SIGNS = [np.diag(signs) for signs in product((1.0, -1.0), repeat=3)]
TURNS = [np.eye(3)[:, order] @ signs for order in permutations(range(3)) for signs in SIGNS]
FACTORS = (1, 1000, 0.001, 10, 0.1, 100, 0.01)  # between metres, centimetres and millimetres
EXIF_BYTES = 2_000_000  # of a file's beginning
LEAST_TO_MOVE = 12  # a rigid move has six freedoms, and could bring fewer points onto any surface


@dataclass(frozen=True)
class Fix:
    """`points @ matrix + shift` puts the points on their scan."""

    matrix: FloatArray
    shift: FloatArray
    words: str

    def then(self, other: "Fix") -> "Fix":
        shift = self.shift @ other.matrix + other.shift
        return Fix(self.matrix @ other.matrix, shift, f"{self.words}, and {other.words}")


def _gaps(candidates: FloatArray, surface: Surface) -> FloatArray:
    """(n,) for (n, n_points, 3) finite points."""
    nearest = surface.closest(candidates)[0].reshape(candidates.shape)
    extents = np.linalg.norm(np.ptp(candidates, axis=1), axis=1)
    return np.median(np.linalg.norm(nearest - candidates, axis=2), axis=1) / extents


def _placed(points: FloatArray) -> FloatArray:
    """Empty where there are too few points to have an extent."""
    points = points[np.isfinite(points).all(axis=1)]
    return points if len(points) >= 3 and np.ptp(points, axis=0).any() else points[:0]


def extent(points: FloatArray) -> float:
    """What a gap is a share of."""
    return float(np.linalg.norm(np.ptp(_placed(points), axis=0)))


def gap_to_mesh(points: FloatArray, mesh: Mesh) -> float:
    """NaN, which is neither near nor far, for too few points."""
    points = _placed(points)
    return float(_gaps(points[None], Surface(mesh.vertices, mesh.triangles))[0]) if len(points) else np.nan


def gap_to_image(points: FloatArray, width: int, height: int) -> float:
    """All that can be told is whether they are inside it."""
    points = points[np.isfinite(points).all(axis=1)]
    return 0.0 if np.mean(((points >= -1) & (points <= (width, height))).all(axis=1)) > 0.5 else np.inf


class Contact:
    """One stored scan. Its dense fit is much quicker to load, but covers only the face, so it can only say yes."""

    def __init__(self, scan: Scan) -> None:
        self.scan = scan

    @property
    def mm_per_unit(self) -> float | None:
        return self.scan.scale.mm_per_unit if self.scan.scale else None

    @cached_property
    def _mesh(self) -> Surface:
        mesh = stored_shape(self.scan)
        return Surface(mesh.vertices, mesh.triangles)

    @cached_property
    def _face(self) -> Surface:
        dense = self.scan.dense_fits.first()
        return Surface(*dense_arrays(dense)[::2]) if dense else self._mesh

    @cached_property
    def rough_points(self) -> dict[str, FloatArray]:
        """Anyone's points on the scan, by name. They are never shown, so those of a blind round may serve."""
        annotation = self.scan.annotations.filter(superseded_by=None).order_by("created_at").first()
        names = annotation.protocol_version.protocol.names if annotation else ()
        return dict(zip(names, annotation.point_array if annotation else (), strict=True))

    @cached_property
    def exif_turn(self) -> FloatArray | None:
        with files.stream(self.scan.sha256) as original:
            return isolated(exif_turn, original.read(EXIF_BYTES))

    def gap(self, points: FloatArray) -> float:
        if self.scan.kind != ScanKind.MESH:
            return gap_to_image(points, self.scan.width_px or 0, self.scan.height_px or 0)
        if not len(points := _placed(points)):
            return np.nan
        gap = _gaps(points[None], self._face)[0]
        return float(gap if gap < TOUCHING else _gaps(points[None], self._mesh)[0])

    def turned(self, points: FloatArray, gap: float) -> Fix | None:
        """The change of axes or unit that puts the points far closer to the mesh, if there is one.

        A reversed axis can leave them near a head that is centred, so points that are merely near are tried too.
        """
        points = _placed(points)
        if not gap > EXACT or len(points) < (4 if gap > NEAR else 6):
            return None
        points = points[:: len(points) // 30 + 1]
        matrices = np.array([factor * turn for factor in FACTORS for turn in TURNS] if gap > NEAR else SIGNS)
        if gap < TOUCHING and not 1.5 * (on_face := _gaps(points @ matrices, self._face)).min() < on_face[0]:
            return None
        gaps = _gaps(points @ matrices, self._mesh)
        # A face is nearly its own mirror image, so a reflection has to do clearly better than a rotation.
        best = np.argmin((gaps + 1e-6) * np.where(np.linalg.det(matrices) < 0, 2, 1))
        if gaps[best] < min(TOUCHING, gaps[0] / 4):
            return axes_fix(matrices[best])
        return None

    def moved(self, points: FloatArray, guides: list[FloatArray], gap: float) -> Fix | None:
        """The rigid move that puts the points back on the mesh, for programs that align a scan before they measure it.

        guides: rough places on the scan for the same points, NaN where unknown. They only start the search. Where it
        ends depends on the surface alone, so the points are not drawn towards any other source's.
        """
        placed, best, least = _placed(points), None, min(EXACT, gap / 4)
        if not gap > EXACT or len(placed) < LEAST_TO_MOVE:
            return None
        for start in [placed, *(fit(points, guide).apply(placed) for guide in guides)]:
            if np.isfinite(start).all() and (left := _gaps((end := self._settled(start))[None], self._mesh)[0]) < least:
                best, least = fit(placed, end), left
        return (
            Fix(best.rotation, best.shift, "move them back onto the scan, without changing their shape")
            if best
            else None
        )

    def _settled(self, points: FloatArray) -> FloatArray:
        """Iterative closest points, across the surface, and robust once they are near (Chen & Medioni 1992)."""
        size, weights = size_of(points), np.ones(len(points))
        for round_ in range(30):
            nearest, triangle = self._mesh.closest(points)
            normals, pivot = (
                unit(area_vectors(self._mesh.vertices, self._mesh.triangles[triangle])),
                points.mean(axis=0),
            )
            arms = (points - pivot) / size
            moves = [*(np.cross(axis, arms) for axis in np.eye(3)), *(axis + 0 * arms for axis in np.eye(3))]
            step = surface_step(moves, points - nearest, normals, weights, 1e-6 * size, along=None)
            points = spatial.transform.Rotation.from_rotvec(step[:3] / size).apply(points - pivot) + pivot + step[3:]
            if round_ >= 5:
                misses = np.linalg.norm(points - nearest, axis=1)
                weights = 1 / (1 + (misses / (3 * np.median(misses) + 1e-9 * size)) ** 2)
        return points


def axes_fix(matrix: FloatArray) -> Fix:
    """matrix: a change of unit and of axes, in 3D."""
    factor = np.abs(matrix).max()
    sources = [f"{'−' * int(column.min() < 0)}{'xyz'[np.abs(column).argmax()]}" for column in matrix.T]
    steps = [] if sources == ["x", "y", "z"] else [f"take ({', '.join(sources)}) for (x, y, z)"]
    if sources == ["−x", "−y", "z"]:
        steps = ["negate x and y, which is the difference between Slicer's RAS and LPS"]
    if factor != 1:
        steps.append(f"multiply by {factor:g}" if factor > 1 else f"divide by {1 / factor:g}")
    return Fix(matrix, np.zeros(3), ", and ".join(steps))
