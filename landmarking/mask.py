"""The anthropometric mask: a symmetric template whose vertices mean the same place on every fitted face."""

import atexit
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from analytics.arrays import BoolArray, ByteArray, FloatArray, IntArray
from analytics.geometry.surface import Surface, interpolate
from analytics.lazy import spatial
from landmarking.mesh import Mesh

BUILTIN = Path(__file__).parent / "builtin"
MASK_FILE = "mask.safetensors"
REGIONS = (
    "forehead", "eye_r", "eye_l", "nose", "cheek_r", "cheek_l", "upper_lip", "lower_lip", "chin", "jaw_r", "jaw_l"
)  # fmt: skip
# The fit is trusted this far into a hole or past the scan's edge.
BRIDGE_MM = 8


@dataclass(frozen=True)
class Mask:
    """The template is in millimetres, in the head frame."""

    vertices: FloatArray  # (n_vertices, 3)
    triangles: IntArray
    mirror: IntArray  # each vertex's twin on the other side; its own index on the midline
    region: IntArray  # into REGIONS
    roughness_mm: FloatArray  # how far scans stray from the true skin: most in creases and at the eyes
    colours: ByteArray  # an average of many people
    # Displacements of one standard deviation, (n_modes, n_vertices, 3):
    identity: FloatArray  # between adults at rest
    variation: FloatArray  # by age, expression and deformity

    @property
    def regions(self) -> dict[str, BoolArray]:
        return {name: self.region == index for index, name in enumerate(REGIONS)}

    @cached_property
    def surface(self) -> Surface:
        # Once an optimiser has run, torch keeps this module alive to the end, and libigl would report a leak.
        atexit.register(vars(self).pop, "surface", None)
        return Surface(self.vertices, self.triangles)

    def transfer(self, dense: FloatArray, dense_seen: BoolArray | None, template_points: FloatArray) -> FloatArray:
        """Carry (n, 3) places on the template to a fitted mask. They are NaN where the scan shows nothing near."""
        nearest, triangle = self.surface.closest(np.asarray(template_points, dtype=float))
        points = interpolate(dense, self.triangles[triangle], self.surface.weights_at(nearest, triangle))
        if dense_seen is not None:
            points[spatial.KDTree(self.vertices[dense_seen]).query(nearest)[0] > BRIDGE_MM] = np.nan
        return points


@cache
def load_mask(folder: Path = BUILTIN) -> Mask:
    arrays = load_file(folder / MASK_FILE)
    for name, precision in (("vertices", "float64"), ("identity", "float32"), ("variation", "float32")):
        arrays[name] = arrays[name].astype(precision)
    return Mask(**arrays)


def simulate_face(seed: int) -> tuple[Mesh, FloatArray]:
    """Draw an adult who does not exist from the shape model, posed as in a scanner.

    Returns the scan, in millimetres, and the true place of each mask vertex in it.
    """
    mask, rng = load_mask(), np.random.default_rng(seed)
    shape = mask.vertices + np.tensordot(rng.normal(0, 0.85, len(mask.identity)).astype(np.float32), mask.identity, 1)
    dense = spatial.transform.Rotation.from_rotvec(rng.normal(0, 0.12, 3)).apply(shape) + rng.normal(0, 25, 3)
    colours = mask.colours * rng.uniform(0.55, 1.1) * rng.uniform(0.96, 1.04, 3)
    noisy = dense + rng.normal(0, 0.03, dense.shape)
    return Mesh(noisy, mask.triangles, colours=colours.clip(0, 255).astype(np.uint8)), dense
