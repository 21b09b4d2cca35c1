"""A simulated scanner: turns a head into the kind of mesh that people upload."""

import numpy as np
from numpy.random import Generator
from scipy import ndimage
from scipy.interpolate import PchipInterpolator
from scipy.spatial.transform import Rotation

from analytics.arrays import BoolArray, FloatArray, IntArray
from analytics.geometry.surface import Surface, interpolate, unit
from landmarking.mesh import Mesh, Texture

# The rays pass through a rough head, this profile revolved: height, distance from the axis, and the rays' pitch.
# They tilt to see beneath the nose and the chin, and straight between the lips.
PROFILE = np.array([
    (-92, 30, -75), (-84, 68, -62), (-72, 90, -38), (-52, 96, -10), (-33, 99, -5), (-11, 100, -22), (5, 98, -16),
    (40, 88, 0), (90, 82, 20), (125, 55, 50), (145, 5, 88),
])  # fmt: skip
AXIS = np.array([0.0, 0.0, 15.0])
REACH_MM = 60
EYES_AND_BROWS = np.array([(32, 35, 94), (-32, 35, 94), (32, 53, 100), (-32, 53, 100)])


def scan(
    head: Surface,
    rng: Generator,
    *,
    spacing_mm: float,
    whole: bool = False,
    skin: tuple[bytes, FloatArray] | None = None,
) -> Mesh:
    """Sample the head's range from all sides, then blur, roughen and crop it.

    whole: scan the back of the head too. skin: an image, and each head vertex's place in it.
    """
    base, direction = _rays(rng, spacing_mm, whole)
    hits = head.cast(base + REACH_MM * direction, -direction)
    height = REACH_MM - hits.distance
    seen = height > -50
    height = height[tuple(ndimage.distance_transform_edt(~seen, return_distances=False, return_indices=True))]
    if rng.random() < 0.6:
        seen = ndimage.binary_fill_holes(seen)

    # No scanner sees far into a nostril or between the lips, and surface reconstruction rounds every edge.
    lid = ndimage.grey_closing(height, size=(max(round(rng.uniform(5, 11) / spacing_mm), 3) | 1,) * 2)
    deepest_mm = np.exp(rng.uniform(0.4, 1.9))
    height = lid - deepest_mm * np.tanh((lid - height) / deepest_mm)
    height = ndimage.gaussian_filter(height, np.exp(rng.uniform(-1, 0.4)) / spacing_mm)
    points = base + height[..., None] * direction
    # Wet eyes, lashes, brows and beards scan worst.
    eyes = sum(_near(points, place, 9) for place in EYES_AND_BROWS)
    melted = rng.uniform(0, 1) ** 2 * np.minimum(1.5 * eyes, 1)
    height += melted * (ndimage.gaussian_filter(height, 2.5 / spacing_mm) - height)
    height += rng.uniform(0, 0.8) * eyes * _noise(rng, height.shape, rng.uniform(1.5, 4) / spacing_mm)
    if rng.random() < 0.12:
        beard = np.maximum(_near(points, np.array([0, -75, 95]), 22), _near(points, np.array([0, -17, 115]), 7))
        height += beard * rng.uniform(0.3, 1.2) * (2 + _noise(rng, height.shape, 1.5 / spacing_mm))
    for grain_mm, greatest_mm in ((0.3, 0.15), (2.5, 0.25)):
        height += rng.uniform(0, 1) ** 2 * greatest_mm * _noise(rng, height.shape, grain_mm / spacing_mm)
    if rng.random() < 0.4:
        hair = np.clip((points[..., 1] - rng.uniform(60, 100) - 0.8 * np.minimum(points[..., 2] - 65, 0)) / 12, 0, 1)
        height += hair * rng.uniform(3, 20) * (1 + 0.3 * _noise(rng, height.shape, rng.uniform(3, 9) / spacing_mm))
    points = base + height[..., None] * direction

    if not whole:
        ragged = 1 + rng.uniform(0, 0.05) * _noise(rng, height.shape, 6 / spacing_mm)
        extent = rng.uniform(1, 1.7) * np.array([75, 82, 75]) * rng.uniform(0.92, 1.1, 3)
        seen &= np.linalg.norm((points - [0, rng.normal(0, 4), 95]) / extent, axis=-1) < ragged
    triangles = _grid_triangles(seen, rng)
    texture = None
    if skin:
        uv = interpolate(skin[1], head.triangles[hits.triangle], hits.weights).reshape(-1, 2)
        texture = Texture((skin[0],), uv + rng.normal(0, 0.0015, 2), triangles, np.zeros(len(triangles), int))
    return Mesh(points.reshape(-1, 3), triangles, texture=texture)


def with_holes(mesh: Mesh, rng: Generator, n_holes: int) -> Mesh:
    front = mesh.vertices[mesh.triangles[:, 0]]
    front = front[front[:, 2] > 70]
    gone = np.zeros(len(mesh.vertices), bool)
    for centre in rng.choice(front, n_holes):
        gone |= np.linalg.norm((mesh.vertices - centre) * rng.uniform(0.6, 1.4, 3), axis=1) < rng.uniform(1.5, 8)
    kept = ~gone[mesh.triangles].any(axis=1)
    texture = mesh.texture
    if texture:
        texture = Texture(texture.images, texture.uv, texture.triangle_uv[kept], texture.triangle_image[kept])
    return Mesh(mesh.vertices, mesh.triangles[kept], texture=texture)


def with_clutter(mesh: Mesh, rng: Generator) -> Mesh:
    """Add shoulders, loose fragments and spikes. Colour is dropped."""
    vertices = mesh.vertices.copy()
    spikes = rng.choice(mesh.triangles[:, 0], rng.choice([0, 0, 12]))
    vertices[spikes] += rng.normal(0, 12, (len(spikes), 3))
    parts = [Mesh(vertices, mesh.triangles)]
    if rng.random() < 0.6:
        parts.append(blob(rng, rng.normal([0, -220, -10], 15), rng.normal([200, 100, 100], 15), lumpiness=0.05))
    for _ in range(rng.integers(0, 5)):
        place = AXIS + unit(rng.normal(0, 1, 3) * [1, 1, 0.4]) * rng.uniform(130, 260)
        parts.append(blob(rng, place, rng.uniform(2, 50, 3), lumpiness=0.2))
    starts = np.cumsum([0] + [len(part.vertices) for part in parts[:-1]])
    triangles = [part.triangles + start for part, start in zip(parts, starts, strict=True)]
    return Mesh(np.concatenate([part.vertices for part in parts]), np.concatenate(triangles))


def blob(rng: Generator, centre: FloatArray, radii: FloatArray, *, lumpiness: float, n_rows: int = 20) -> Mesh:
    direction = _heading(*np.meshgrid(np.linspace(-np.pi, np.pi, 2 * n_rows), np.linspace(-1.5, 1.5, n_rows)))
    radius = np.exp(lumpiness * _noise(rng, direction.shape[:2], rng.uniform(0.02, 0.08) * n_rows))
    points = centre + radii * radius[..., None] * direction
    return Mesh(points.reshape(-1, 3), _grid_triangles(np.ones(radius.shape, bool), rng))


def _rays(rng: Generator, spacing_mm: float, whole: bool) -> tuple[FloatArray, FloatArray]:
    """Return a grid of points near the head's surface, and an outward direction at each."""
    length = np.append(0, np.linalg.norm(np.diff(PROFILE[:, :2], axis=0), axis=1).cumsum())
    around, up = (3.22, length[-1]) if whole else (1.9, length[-3] + 15)
    grid = np.stack(np.meshgrid(np.arange(-around * 85, around * 85, spacing_mm), np.arange(0, up, spacing_mm)))
    across, along = grid + rng.uniform(-0.15, 0.15, grid.shape) * spacing_mm
    y, distance, pitch = np.moveaxis(PchipInterpolator(length, PROFILE)(along), -1, 0)
    base = AXIS + distance[..., None] * _heading(across / 85, 0 * y) * [0.82, 1, 1] + y[..., None] * [0, 1, 0]
    turn = Rotation.from_rotvec(rng.normal(0, [0.02, 0.03, 0.06])).as_matrix()
    return base @ turn, _heading(across / 85, np.radians(pitch + rng.normal(0, 4))) @ turn


def _heading(azimuth: FloatArray, elevation: FloatArray) -> FloatArray:
    level = np.cos(elevation)
    return np.stack([level * np.sin(azimuth), np.sin(elevation), level * np.cos(azimuth)], axis=-1)


def _grid_triangles(kept: BoolArray, rng: Generator) -> IntArray:
    index = np.arange(kept.size).reshape(kept.shape)
    quads = np.stack([index[:-1, :-1], index[:-1, 1:], index[1:, 1:], index[1:, :-1]], axis=-1).reshape(-1, 4)
    quads = np.where(rng.random((len(quads), 1)) < 0.5, quads, np.roll(quads, 1, axis=1))
    triangles = np.concatenate([quads[:, [0, 1, 2]], quads[:, [0, 2, 3]]])
    complete: IntArray = triangles[kept.ravel()[triangles].all(axis=1)]
    return complete


def _noise(rng: Generator, shape: tuple[int, ...], grain: float) -> FloatArray:
    noise = ndimage.gaussian_filter(rng.standard_normal(shape), grain)
    scaled: FloatArray = noise / noise.std()
    return scaled


def _near(points: FloatArray, place: FloatArray, radius_mm: float) -> FloatArray:
    """Return 1 at the place, fading over the radius vertically and twice that sideways."""
    offset = (points - place) * [0.55, 1, 0.3] / radius_mm
    nearness: FloatArray = np.exp(-np.einsum("...k,...k->...", offset, offset))
    return nearness
