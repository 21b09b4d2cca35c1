"""How a face changed between two scans, after alignment on a stable region."""

from dataclasses import dataclass

import numpy as np

from analytics.arrays import BoolArray, FloatArray
from analytics.errors import NotEstimable
from analytics.geometry.surface import area_vectors, unit, vertex_normals
from analytics.geometry.surface_fit import robust_align
from landmarking.asymmetry.mapping import LEAST_SHARE, MirrorMap, mirror_map, vertex_areas
from landmarking.asymmetry.regions import DEFAULT_STABLE, is_stable
from landmarking.mask import load_mask


@dataclass(frozen=True)
class Change:
    """In millimetres, along the axes of the earlier scan's head frame. NaN where either scan shows nothing."""

    before: MirrorMap
    after: MirrorMap
    stable: str
    vectors: FloatArray  # from each vertex of the earlier mask to the same vertex of the later one
    outward: FloatArray  # their part across the skin: positive where the face has filled out
    volumes_mm3: FloatArray  # each vertex's share of the space between the two surfaces, with the same sign
    residual_mm: float  # the median gap between the surfaces over the stable region


def change(
    before_mm: FloatArray,
    before_seen: BoolArray,
    after_mm: FloatArray,
    after_seen: BoolArray,
    stable: str = DEFAULT_STABLE,
) -> Change:
    """Compare two fitted masks of one person. The later is moved rigidly, and never scaled: growth is change."""
    mask, seen = load_mask(), before_seen & after_seen
    region = is_stable(stable, mask.vertices)
    if vertex_areas() @ (region & seen) < LEAST_SHARE * vertex_areas() @ region:
        raise NotEstimable("The two scans share too little of the stable region. Choose another region.")
    before, after = mirror_map(before_mm, before_seen), mirror_map(after_mm, after_seen)
    # The fit is robust, so that a blink or a frown within the region does not tilt the rest.
    normals = vertex_normals(before.points, mask.triangles)
    moved = robust_align(after.points, before.points, normals, vertex_areas() * (region & seen))
    vectors = np.where(seen[:, None], moved - before.points, np.nan)
    # Halfway between the two surfaces, area times displacement gives the volume to second order.
    areas = np.zeros_like(moved)
    np.add.at(areas, mask.triangles, area_vectors((moved + before.points) / 2, mask.triangles)[:, None] / 3)
    outward, volumes = (np.einsum("nk,nk->n", vectors, each) for each in (unit(areas), areas))
    residual_mm = float(np.median(np.abs(outward[region & seen])))
    return Change(before, after, stable, vectors, outward, volumes, residual_mm)
