"""Every measure of one face's asymmetry, side by side."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from analytics.arrays import BoolArray, FloatArray
from analytics.asymmetry import planes
from analytics.asymmetry.landmarks import FormDifference, PlaneDistances, form_difference, plane_distances
from analytics.asymmetry.planes import Plane
from analytics.asymmetry.surfaces import MirroredSurface
from analytics.errors import BadParameter, NotEstimable
from analytics.geometry.procrustes import centroid_size
from landmarking.asymmetry.mapping import axes_of, mirror_map, nasion_vertex, paired_sample, vertex_areas
from landmarking.asymmetry.regions import DEFAULT_STABLE, is_stable
from landmarking.mask import load_mask
from landmarking.protocols import load_protocol

METHODS = {
    "template": "Template mapping",
    "exocanthia": "Nasion and exocanthia",
    "midline": "Midline landmarks",
    "procrustes": "Procrustes",
    "regional_procrustes": "Regional Procrustes",
    "weighted_procrustes": "Weighted Procrustes",
    "global_icp": "Global ICP",
    "regional_icp": "Regional ICP",
}
DEFAULT_METHOD = "template"
DEFAULT_PLANE = Plane(np.array([1.0, 0, 0]), 0)
PROTOCOL = "face37"


@dataclass(frozen=True)
class Alignment:
    """One method's plane, and the signed distance from each vertex of the mask to the face's mirror image in it."""

    plane: Plane
    distances: FloatArray
    not_estimable: str = ""


@dataclass(frozen=True)
class Frame:
    """The sagittal, horizontal and coronal planes: their normals as rows, and the point at nasion where they meet."""

    axes: FloatArray
    origin: FloatArray

    def apply(self, points: FloatArray) -> FloatArray:
        return (points - self.origin) @ self.axes.T


class FaceAsymmetry:
    """Measures a fitted mask, each part when it is first asked for. Planes and points are in the face's head frame.

    Lengths are millimetres where `has_scale`. Otherwise the face is brought to an average adult's size, and they may
    be compared with each other but not reported.
    """

    def __init__(
        self,
        dense: FloatArray,
        seen: BoolArray,
        mm_per_unit: float | None,
        *,
        method: str = DEFAULT_METHOD,
        stable: str = DEFAULT_STABLE,
    ) -> None:
        """method: whose plane the landmarks are measured from. stable: what the regional methods rest on."""
        if method not in METHODS:
            raise BadParameter(f"There is no method '{method}'. Choose from {', '.join(METHODS)}.")
        mask, protocol = load_mask(), load_protocol(PROTOCOL)
        self._stable_vertices, self._stable_landmarks = (
            is_stable(stable, each) for each in (mask.vertices, protocol.template)
        )
        self.method, self.stable, self.seen, self.has_scale = method, stable, seen, mm_per_unit is not None
        self._factor = mm_per_unit or float(centroid_size(mask.vertices) / centroid_size(dense))
        self.mapping = mirror_map(dense * self._factor, seen)
        self.names, self._twins = protocol.names, np.array(protocol.mirror_order)
        self.pairs = protocol.pair_positions
        self.midline = [index for index, twin in enumerate(self._twins) if index == twin]

    @cached_property
    def landmarks(self) -> FloatArray:
        return load_mask().transfer(self.mapping.points, self.seen, load_protocol(PROTOCOL).template)

    @cached_property
    def alignments(self) -> dict[str, Alignment]:
        return {method: self._align(method) for method in METHODS}

    @cached_property
    def frame(self) -> Frame:
        """The chosen method's reference planes. They are NaN where that method is not estimable."""
        plane = self.alignments[self.method].plane
        return Frame(axes_of(plane, np.eye(3)), plane.project(self.mapping.points[nasion_vertex()]))

    @property
    def frame_in_scan(self) -> Frame:
        """The same planes in the scan's own frame and unit."""
        head = self.mapping
        return Frame(self.frame.axes @ head.axes, (head.origin + self.frame.origin @ head.axes) / self._factor)

    @cached_property
    def from_planes(self) -> PlaneDistances:
        return plane_distances(self.frame.apply(self.landmarks), self.pairs, self.midline)

    @cached_property
    def form(self) -> FormDifference:
        return form_difference(self.landmarks, self.pairs, self.midline)

    @cached_property
    def _surface(self) -> MirroredSurface:
        triangles = load_mask().triangles
        return MirroredSurface(self.mapping.points, triangles[self.seen[triangles].all(axis=1)])

    def _align(self, method: str) -> Alignment:
        distances = np.full(len(self.seen), np.nan)
        try:
            plane = self._plane(method).facing(DEFAULT_PLANE.normal)
        except NotEstimable as reason:
            return Alignment(Plane(np.full(3, np.nan), np.nan), distances, str(reason))
        distances[self.seen] = self._surface.distances(self.mapping.points[self.seen], plane)
        return Alignment(plane, distances)

    def _plane(self, method: str) -> Plane:
        points = self.landmarks
        match method:
            case "exocanthia":
                return planes.perpendicular_plane(*(points[self.names.index(name)] for name in ("n", "ex_l", "ex_r")))
            case "midline":
                return planes.midline_plane(points[self.midline])
            case "procrustes":
                return planes.procrustes_plane(points, self._twins)
            case "regional_procrustes":
                return planes.procrustes_plane(points, self._twins, self._stable_landmarks * 1.0)
            case "weighted_procrustes":
                return planes.weighted_procrustes_plane(points, self._twins)
            case "global_icp":
                return self._icp(self.seen)
            case "regional_icp":
                return self._icp(self.seen & self._stable_vertices)
        return DEFAULT_PLANE

    def _icp(self, where: BoolArray) -> Plane:
        sample = paired_sample()[0]
        sample = sample[where[sample]]
        return self._surface.icp_plane(self.mapping.points[sample], vertex_areas()[sample], DEFAULT_PLANE)
