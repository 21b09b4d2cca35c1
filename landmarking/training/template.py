"""The recipe for the mask: a symmetric template on the neutral head, and its shape model."""

from pathlib import Path

import igl
import numpy as np
from numpy.random import Generator
from safetensors.numpy import save_file
from scipy import ndimage, sparse
from scipy.interpolate import PchipInterpolator
from scipy.spatial import Delaunay, KDTree

from analytics.arrays import FloatArray, IntArray
from analytics.geometry.procrustes import align
from analytics.geometry.surface import Surface, area_vectors, neighbour_average, unit
from landmarking.mask import REGIONS
from landmarking.protocols import load_protocol
from landmarking.training.heads import HeadModel
from landmarking.training.scanner import scan
from landmarking.training.skins import N_PIXELS, Skins, front_uv

N_HALF_VERTICES = 3560
N_IDENTITY_MODES, N_VARIATION_MODES, N_SAMPLES, N_SCANS = 112, 72, 700, 80
# The face is mapped from here, high in the head, so that the undersides of the nose and chin are in sight.
CENTRE, REACH_MM = np.array([0.0, 30.0, 15.0]), 260
FLIP = np.array([-1, 1, 1])
# The left edge of the mask, from the hairline past the tragus to beneath the chin.
OUTLINE = np.array([
    (0, 92, 95), (20, 91, 91), (40, 85, 80), (62, 60, 55), (73, 30, 25), (76, 17, 9), (76, 6, 7), (74, -5, 17),
    (68, -25, 24), (58, -52, 28), (42, -72, 50), (20, -82, 66), (0, -84, 68),
], dtype=float)  # fmt: skip
# A vertex belongs to the region of the nearest of these places on the left half.
REGION_SEEDS: dict[str, list[tuple[float, float, float]]] = {
    "forehead": [(0, 58, 108), (20, 62, 105), (45, 62, 92), (62, 55, 60), (0, 85, 98), (40, 85, 80)],
    "eye": [(21, 35, 93), (33, 40, 95), (46, 35, 86), (33, 28, 93)],
    "nose": [(0, 38, 107), (6, 25, 110), (10, 10, 112), (0, 3, 131), (15, -3, 110), (5, -8, 116)],
    "cheek": [(24, 12, 100), (40, 14, 93), (28, -6, 101), (38, -24, 95), (60, 18, 72), (58, -15, 72), (74, 10, 25)],
    "upper_lip": [(0, -16, 115), (13, -17, 111), (0, -30, 117), (10, -30.5, 114), (21, -31, 105)],
    "lower_lip": [(0, -36.5, 115), (10, -36.5, 113), (21, -38, 103), (0, -46, 113), (14, -45, 107)],
    "chin": [(0, -57, 110), (16, -57, 104), (0, -78, 100), (15, -78, 85)],
    "jaw": [(38, -55, 85), (50, -50, 58), (63, -35, 35), (35, -73, 58)],
}


def build_mask(model: HeadModel, skins: Skins, rng: Generator, out: Path) -> None:
    head = Surface(model.neutral, model.triangles)
    protocol = load_protocol("face37")
    landmarks = np.array([mark.template_point for mark in protocol.landmarks if not mark.name.endswith("_r")])
    half = _spread_points(head, landmarks)
    triangles = _triangulate(half)
    used, triangles = np.unique(triangles, return_inverse=True)
    half = half[used]
    paired = np.flatnonzero(half[:, 0] > 0)
    mirror = np.concatenate([np.arange(len(half)), paired])
    mirror[paired] = len(half) + np.arange(len(paired))
    vertices = np.concatenate([half, half[paired] * FLIP])
    triangles = np.concatenate([triangles, mirror[triangles[:, ::-1]]])
    # Vertices fall either side of each crease, which leaves it jagged. Taubin's smoothing does not shrink.
    average = neighbour_average(triangles)
    free = KDTree(np.concatenate([landmarks, landmarks * FLIP])).query(vertices)[0] > 1e-6
    free &= ~np.array(igl.is_border_vertex(triangles))
    for step in (0.6, -0.62) * 4:
        vertices += step * free[:, None] * (average @ vertices - vertices)
    vertices = (vertices + vertices[mirror] * FLIP) / 2

    binding = bind(model, vertices)
    adults = [model.adult(rng) for _ in range(N_SAMPLES)]
    plain = np.stack([binding @ (adult - model.neutral) for adult in adults]) + vertices
    varied = np.stack([binding @ (model.vary(adult, rng).vertices - model.neutral) for adult in adults]) + vertices

    gaps = []
    for _ in range(N_SCANS):
        person = model.vary(model.adult(rng), rng).vertices
        scanned = scan(Surface(person, model.triangles), rng, spacing_mm=rng.uniform(1, 2.5))
        true = vertices + binding @ (person - model.neutral)
        gaps.append(np.linalg.norm(Surface(scanned.vertices, scanned.triangles).closest(true)[0] - true, axis=1))
    gap_mm = np.array(gaps)
    # Beyond 3 mm the scan was cropped there, which says nothing of how well the place scans.
    roughness_mm = np.sqrt(np.average(gap_mm.clip(max=3) ** 2, axis=0, weights=(gap_mm < 3) + 1e-9))

    u, v = (front_uv(vertices) * N_PIXELS).astype(int).T
    colours = np.mean(skins.pictures, axis=0)[N_PIXELS - 1 - v, u]
    arrays = {
        "vertices": vertices.astype(np.float32),
        "triangles": triangles.astype(np.int32),
        "mirror": mirror.astype(np.int32),
        "region": _regions(vertices).astype(np.uint8),
        "roughness_mm": ((roughness_mm + roughness_mm[mirror]) / 2).astype(np.float32),
        "colours": ((colours + colours[mirror]) / 2).astype(np.uint8),
        "identity": _modes(align(plain, vertices) - vertices, mirror, N_IDENTITY_MODES),
        "variation": _modes(align(varied, plain, scale=True) - plain, mirror, N_VARIATION_MODES),
    }
    save_file({name: np.ascontiguousarray(array) for name, array in arrays.items()}, out)


def bind(model: HeadModel, vertices: FloatArray) -> sparse.csr_array:
    """Return the matrix that turns displacements of the head's vertices into those of the template's."""
    skin = Surface(model.neutral, model.skin)
    nearest, triangle = skin.closest(vertices)
    binding = _rows(skin.weights_at(nearest, triangle), model.skin[triangle], len(model.neutral))
    # The mask runs across the open eye. That part follows the lids, so that it closes with them.
    on_skin = np.flatnonzero(np.linalg.norm(nearest - vertices, axis=1) < 0.5)
    distance, neighbours = map(np.asarray, KDTree(vertices[on_skin]).query(vertices, k=30))
    weights = 1 / (distance + 1e-6) ** 3
    return _rows(weights / weights.sum(axis=1, keepdims=True), on_skin[neighbours], len(vertices)) @ binding


def _rows(weights: FloatArray, columns: IntArray, n_columns: int) -> sparse.csr_array:
    starts = np.arange(0, weights.size + 1, weights.shape[1])
    return sparse.csr_array((weights.ravel(), columns.ravel(), starts), shape=(len(weights), n_columns))


def _flatten(points: FloatArray) -> FloatArray:
    """Project stereographically from inside the head, which keeps angles and so gives well-shaped triangles."""
    direction = unit(points - CENTRE)
    flat: FloatArray = direction[:, :2] / (1 + direction[:, 2:])
    return flat


def _lift(head: Surface, flat: FloatArray) -> FloatArray:
    direction = unit(np.concatenate([2 * flat, 1 - (flat**2).sum(axis=-1, keepdims=True)], axis=-1))
    hits = head.cast(CENTRE + REACH_MM * direction, -direction)
    points: FloatArray = CENTRE + (REACH_MM - hits.distance[..., None]) * direction
    return points


def _edge_radius(angle: FloatArray) -> FloatArray:
    x, y = _flatten(OUTLINE).T
    return PchipInterpolator(np.arctan2(x, y), np.hypot(x, y))(angle)


def _spread_points(head: Surface, landmarks: FloatArray) -> FloatArray:
    """Choose the left half's vertices: the landmarks, the edge and the midline, then always the farthest point."""
    flat = np.stack(np.meshgrid(np.arange(0, 1.2, 0.003), np.arange(-0.75, 0.45, 0.003)), axis=-1)
    points = _lift(head, flat)
    radius = np.nan_to_num(np.linalg.norm(points - CENTRE, axis=-1))
    # Scanners do not see into the nostrils or between the lips, so the mask spans them.
    shallow = ndimage.grey_closing(radius, size=(9, 9)) - radius < 2
    inside = np.linalg.norm(flat, axis=-1) < _edge_radius(np.arctan2(flat[..., 0], flat[..., 1])) - 0.01
    usable = shallow & inside & np.isfinite(points[..., 0])
    angle = np.linspace(0, np.pi, 1500)
    edge = _lift(head, _edge_radius(angle)[:, None] * np.column_stack([np.sin(angle).round(12), np.cos(angle)]))

    features = KDTree(landmarks[(landmarks[:, 0] < 50) & (landmarks[:, 1] > -55) & (landmarks[:, 1] < 50)])
    chosen = np.concatenate([landmarks, edge[[0, -1]]])
    for candidates, least_mm in ((edge, 1.2), (points[:, 0][usable[:, 0]], 1.1), (points[:, 2:][usable[:, 2:]], 0)):
        spacing = np.interp(features.query(candidates)[0], [8, 30], [1, 1.9])
        room = KDTree(chosen).query(candidates)[0] / spacing
        added: list[FloatArray] = []
        while room.max() > least_mm and len(chosen) + len(added) < N_HALF_VERTICES:
            added.append(candidates[room.argmax()])
            room = np.minimum(room, np.linalg.norm(candidates - added[-1], axis=1) / spacing)
        chosen = np.concatenate([chosen, added])
    return chosen


def _triangulate(half: FloatArray) -> IntArray:
    flat = _flatten(half)
    triangles = Delaunay(flat).simplices
    x, y = flat[triangles].mean(axis=1).T
    triangles = triangles[np.hypot(x, y) < _edge_radius(np.arctan2(x, y)) - 0.001]
    outward = np.einsum("tk,tk->t", area_vectors(half, triangles), half[triangles[:, 0]] - CENTRE) > 0
    return np.where(outward[:, None], triangles, triangles[:, ::-1])


def _regions(vertices: FloatArray) -> IntArray:
    names = [name for name, seeds in REGION_SEEDS.items() for _ in seeds]
    on_left = np.where(vertices[:, :1] < 0, vertices * FLIP, vertices)
    nearest = np.asarray(KDTree(np.concatenate(list(REGION_SEEDS.values()))).query(on_left)[1])
    sided = [
        (names[seed], names[seed] + ("_l" if x > 0 else "_r")) for seed, x in zip(nearest, vertices[:, 0], strict=True)
    ]
    return np.array([REGIONS.index(whole if whole in REGIONS else side) for whole, side in sided])


def _modes(displacements: FloatArray, mirror: IntArray, n_modes: int) -> FloatArray:
    """Return principal components, scaled to one standard deviation about zero.

    Each is exactly symmetric or exactly antisymmetric, so the model cannot favour a side.
    """
    mirrored = displacements[:, mirror] * FLIP
    modes = []
    for part in ((displacements + mirrored) / 2, (displacements - mirrored) / 2):
        rows = part.reshape(len(part), -1) / np.sqrt(len(part))
        modes.append(np.linalg.eigh(rows @ rows.T)[1][:, -n_modes:].T @ rows)
    both = np.concatenate(modes)
    largest = np.argsort(-np.linalg.norm(both, axis=1))[:n_modes]
    scaled: FloatArray = both[largest].reshape(n_modes, -1, 3).astype(np.float16)
    return scaled
