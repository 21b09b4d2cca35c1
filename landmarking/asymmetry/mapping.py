"""Template mapping: each vertex of a fitted mask against the mirror image of its twin."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from analytics.arrays import BoolArray, FloatArray, IntArray
from analytics.asymmetry.planes import Plane, robust_plane
from analytics.errors import NotEstimable
from analytics.geometry.anatomy import mirror
from analytics.geometry.procrustes import fit
from analytics.geometry.surface import area_vectors, unit, vertex_normals
from landmarking.mask import load_mask
from landmarking.protocols import load_protocol

# Most asymmetry lies in the lower face, so at the mouth's height on the template a pair starts with a tenth of the
# weight that it has at the eyes.
TRUST_BY_HEIGHT = ((-40, 15), (0.1, 1))
# With less of the face seen on both sides, a plane is a guess.
LEAST_SHARE = 0.25


@dataclass(frozen=True)
class MirrorMap:
    """A face in its own head frame, in the unit it came in.

    The origin is nasion on the midsagittal plane x = 0; +x is to the subject's left, +y up and +z forward.
    """

    axes: FloatArray  # rows, in the scan's frame
    origin: FloatArray
    points: FloatArray  # (n_vertices, 3), also where the scan showed nothing
    # From the mirrored twin to each vertex; NaN unless both were seen. A positive x means that the pair sits to the
    # subject's left; a positive y or z, that this vertex is higher or further forward than its twin.
    vectors: FloatArray

    @property
    def plane(self) -> Plane:
        """The midsagittal plane in the scan's frame."""
        return Plane(self.axes[0], float(self.axes[0] @ self.origin))

    @cached_property
    def distance(self) -> FloatArray:
        return np.asarray(np.linalg.norm(self.vectors, axis=1))

    @cached_property
    def outward(self) -> FloatArray:
        """The part of each vector that is across the skin: positive where this side is fuller than the other."""
        mask = load_mask()
        normals = vertex_normals(self.points + mirror(self.points[mask.mirror]), mask.triangles)
        return np.asarray(np.einsum("nk,nk->n", self.vectors, normals))

    def rms(self, where: BoolArray | None = None) -> float:
        """The root mean square distance over the face or a part of it, by area. NaN if none of it was seen."""
        return float(np.sqrt(area_mean(self.distance**2, where)))


def mirror_map(dense: FloatArray, seen: BoolArray | None = None) -> MirrorMap:
    """Compare a fitted mask, in any frame and unit, with its mirror image. Raises `NotEstimable` on half a face."""
    mask = load_mask()
    dense = np.asarray(dense, dtype=float)
    both = np.ones(len(dense), dtype=bool) if seen is None else seen & seen[mask.mirror]
    if vertex_areas() @ both < LEAST_SHARE * vertex_areas().sum():
        raise NotEstimable("The scan shows too little of the face on both sides to compare them.")
    sample, twins = paired_sample()
    known = np.where(both[sample, None], dense[sample], np.nan)
    trust = np.interp(mask.vertices[sample, 1], *TRUST_BY_HEIGHT)
    plane = robust_plane(known, vertex_normals(dense, mask.triangles)[sample], twins, trust)

    axes = axes_of(plane, fit(mask.vertices[sample], dense[sample], weights=trust).rotation)
    origin = plane.project(dense[nasion_vertex()])
    points = (dense - origin) @ axes.T
    return MirrorMap(axes, origin, points, np.where(both[:, None], points - mirror(points[mask.mirror]), np.nan))


def axes_of(plane: Plane, upright: FloatArray) -> FloatArray:
    """Turn a head's axes a little, so that the first is the plane's normal."""
    across = plane.facing(upright[0]).normal
    forward = unit(np.cross(across, upright[1]))
    return np.array([across, np.cross(forward, across), forward])


def area_mean(values: FloatArray, where: BoolArray | None = None) -> float:
    """Average a value per vertex over the skin, leaving out NaN."""
    used = np.isfinite(values) & (True if where is None else where)
    return float(np.average(values[used], weights=vertex_areas()[used])) if used.any() else np.nan


@cache
def vertex_areas() -> FloatArray:
    """The skin that each vertex stands for on the template, in mm². The mask is finer round the eyes and lips."""
    mask = load_mask()
    areas = np.linalg.norm(area_vectors(mask.vertices, mask.triangles), axis=1)
    return np.bincount(mask.triangles.ravel(), np.repeat(areas, 3)) / 3


@cache
def paired_sample() -> tuple[IntArray, IntArray]:
    """1,400 vertices and their twins among them. After the landmarks and the edge, any run is evenly spread."""
    mask = load_mask()
    left = np.flatnonzero(mask.vertices[:, 0] > 0)[150:850]
    return np.concatenate([left, mask.mirror[left]]), np.roll(np.arange(2 * len(left)), len(left))


@cache
def nasion_vertex() -> int:
    protocol = load_protocol("face20")
    return int(np.linalg.norm(load_mask().vertices - protocol.template[protocol.names.index("n")], axis=1).argmin())
