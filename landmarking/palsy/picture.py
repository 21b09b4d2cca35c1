"""A face cut out upright from its photograph, the lines that show what was measured, and its asymmetry map."""

from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw

from analytics.arrays import ByteArray, FloatArray
from analytics.errors import NotEstimable
from analytics.lazy import ndimage, spatial
from analytics.palsy import face
from analytics.palsy.face import IRISES, Curve
from analytics.palsy.measures import lip_points
from analytics.palsy.mirror_map import STRIDE, MirrorMap, mirror_map
from landmarking.engines.image.regions import Region, to_crop, to_window

# A picture's size, in units that are a millimetre on a face whose pupils are PUPILS apart.
WIDTH, HEIGHT, PUPILS, EYE_LEVEL = 160, 192, 64, 64
MAP_LIMIT_MM = 6.0
LOWER, HIGHER, UNLIKE = (213, 94, 0), (0, 114, 178), (204, 40, 140)
# The points of the subject's left half that each region lies around, and how far from them it reaches.
REGIONS = {
    "Brow": ([22, 23, 24, 25, 26], 6),
    "Eye": ([42, 43, 44, 45, 46, 47], 6),
    "Nose": ([28, 29, 30, 33, 34, 35], 12),
    "Corner of the mouth": ([53, 54, 55], 7),
    "Cheek and jaw": ([9, 10, 11, 12, 13, 14, 15], 30),
}


def window_of(points: FloatArray) -> Region | None:
    """Level, and with the midline down its middle. Without irises, the corners of the eyes give both."""
    centres = points[face.UPPER_LIDS][:, [0, 3]].mean(axis=1)
    eyes = points[IRISES] if np.isfinite(points[IRISES]).all() else centres
    if not np.linalg.norm(eyes[1] - eyes[0]) > 1:
        return None
    return Region.fitting(np.array([[side * PUPILS / 2, EYE_LEVEL - HEIGHT / 2] for side in (-1, 1)]) / HEIGHT, eyes)


@dataclass(frozen=True)
class Overlay:
    """In a picture's units from its top left corner. A line is (n, 2)."""

    points: FloatArray
    curves: list[FloatArray]
    guides: list[FloatArray]  # the line through the irises, and the midline
    measured: list[FloatArray]
    circles: list[tuple[float, float, float]]


def overlay(points: FloatArray, iris_radii: FloatArray, window: Region) -> Overlay:
    level = window.from_image(points) * HEIGHT + [0, HEIGHT / 2 - EYE_LEVEL]
    curves = []
    for indices in face.CURVES:
        curve = Curve.through(level, indices)
        x = np.linspace(curve.x[0], curve.x[-1], 25)
        curves.append(np.column_stack([x, curve.at(x)]))
    irises, (m, _) = level[IRISES], lip_points(level)
    brows = Curve.through(level, face.BROWS).at(irises[:, :1])[:, 0]
    measured = [np.array([iris, [iris[0], brow]]) for iris, brow in zip(irises, brows, strict=True)]
    measured += [np.array([m, corner]) for corner in level[face.COMMISSURES]]
    guides = [np.array([[-WIDTH / 2, 0], [WIDTH / 2, 0]]), np.array([[0, -EYE_LEVEL], [0, HEIGHT - EYE_LEVEL]])]
    corner = np.array([WIDTH / 2, EYE_LEVEL])
    circles = np.column_stack([irises + corner, iris_radii * HEIGHT / window.size])
    curves, guides, measured = (
        [line + corner for line in lines if np.isfinite(line).all()] for lines in (curves, guides, measured)
    )
    placed = level[:68][np.isfinite(level[:68, 0])] + corner
    return Overlay(placed, curves, guides, measured, [(x, y, r) for x, y, r in circles.tolist() if r > 0 and x == x])


def cut_out(image: ByteArray, window: Region, zoom: int) -> Image.Image:
    """`zoom` pixels to a unit."""
    return Image.fromarray(window.crop(image, HEIGHT * zoom, WIDTH * zoom)).convert("RGB")


def _drawn(picture: Image.Image, lines: Overlay, zoom: int) -> Image.Image:
    """The lines are drawn at twice the size, which smooths them."""
    picture = picture.resize((2 * picture.width, 2 * picture.height), Image.Resampling.NEAREST)
    pen, size = ImageDraw.Draw(picture), 2 * zoom
    for group, colour in ((lines.guides, "#ffffff"), (lines.curves, "#56e0ff"), (lines.measured, "#ffd21f")):
        for line in group:
            pen.line((line * size).ravel().tolist(), colour, zoom // 2)
    for x, y, radius in lines.circles:
        pen.circle((x * size, y * size), radius * size, outline="#ffd21f", width=zoom // 2)
    for x, y in lines.points * size:
        pen.circle((x, y), zoom, "#56e0ff")
    return picture.reduce(2)


@dataclass(frozen=True)
class RegionAsymmetry:
    """How far the left side's features lie below, and outside, the right side's. NaN where the skin is too plain."""

    region: str
    correlation: float
    left_lower_mm: float
    left_outer_mm: float


@dataclass(frozen=True, eq=False)
class PhotoAsymmetry:
    """The mirror map of a face, within its outline. Lengths are NaN where the photograph has no scale."""

    found: MirrorMap
    inside: FloatArray  # 1 in the cells that are on the face on both sides, fading to 0
    regions: list[RegionAsymmetry]
    correlation: float
    mm_per_unit: float

    def height_layer(self) -> Image.Image:
        """RGBA. Orange lies lower than its twin on the other side, and blue higher."""
        lower_mm = self.found.lower * np.nan_to_num(self.mm_per_unit, nan=1)
        strength = np.minimum(np.abs(lower_mm) / MAP_LIMIT_MM, 1) * self.found.trust
        return self._layer(np.where(lower_mm[..., None] > 0, LOWER, HIGHER), strength)

    def mismatch_layer(self) -> Image.Image:
        """RGBA. Full colour is a correlation of 0 or less with the patch at the mirror place."""
        strength = (1 - self.found.correlation.clip(0, 1)) * np.minimum(
            self.found.contrast, self.found.contrast[:, ::-1]
        )
        return self._layer(np.broadcast_to(UNLIKE, (*strength.shape, 3)), strength)

    def _layer(self, colours: np.ndarray, strength: FloatArray) -> Image.Image:
        cells = np.dstack([colours, 230 * strength * self.inside]).astype(np.uint8)
        return Image.fromarray(cells).resize((WIDTH * 2, HEIGHT * 2), Image.Resampling.BICUBIC)


def photo_asymmetry(image: ByteArray, points: FloatArray, mm_per_pixel: float) -> PhotoAsymmetry:
    """points: (70, 2). They give only the midline, the outline and the regions: the map comes from the pixels."""
    window = window_of(points)
    if window is None or np.isnan(points[:27]).any():
        raise NotEstimable("The map needs the points of the eyes, the brows and the outline of the face.")
    found = mirror_map(np.asarray(cut_out(image, window, 1).convert("L"), dtype=float))
    n_rows, n_columns = found.lower.shape
    level = to_crop(window.from_image(points), n_rows, n_columns)
    cells = np.dstack(np.meshgrid(np.arange(n_columns), np.arange(n_rows))).astype(float)

    # The outline itself is left out, since hair, ears and the background would count as the face's asymmetry.
    outline = np.vstack([level[:17], level[17:27] - [0, 16 / STRIDE]])
    edges = spatial.ConvexHull(0.92 * outline + 0.08 * outline.mean(axis=0)).equations
    inside = (cells @ edges[:, :2].T + edges[:, 2] <= 0).all(axis=-1)
    pixels = window.to_image(to_window(cells, n_rows, n_columns))
    inside &= ((pixels >= 0) & (pixels < image.shape[1::-1])).all(axis=-1)
    inside &= inside[:, ::-1]

    anchors = [(name, index) for name, (own, _) in REGIONS.items() for index in own if np.isfinite(level[index, 0])]
    away, nearest = spatial.KDTree(level[[index for _, index in anchors]]).query(cells)
    names, on_left = np.array([name for name, _ in anchors])[nearest], inside & (cells[..., 0] >= n_columns / 2)
    mm_per_unit, regions = mm_per_pixel * window.size / HEIGHT, []
    for name in REGIONS:
        here = on_left & (names == name) & (away * STRIDE <= REGIONS[name][1])
        shifts = (_median(shift, here * found.trust**2) * mm_per_unit for shift in (found.lower, found.outer))
        regions.append(RegionAsymmetry(name, _mean(found.correlation, here * found.contrast), *shifts))
    correlation = _mean(found.correlation, inside * found.contrast)
    return PhotoAsymmetry(found, ndimage.gaussian_filter(inside.astype(float), 1), regions, correlation, mm_per_unit)


def sheet(image: ByteArray, window: Region, lines: Overlay, found: PhotoAsymmetry, zoom: int = 4) -> Image.Image:
    """Side by side: the overlay, the map of heights and the map of mismatch."""
    picture = cut_out(image, window, zoom)
    grey = picture.convert("L").convert("RGBA")
    layers = (found.height_layer(), found.mismatch_layer())
    maps = [Image.alpha_composite(grey, layer.resize(grey.size)).convert("RGB") for layer in layers]
    return Image.fromarray(np.hstack([np.asarray(each) for each in (_drawn(picture, lines, zoom), *maps)]))


def _median(values: FloatArray, weights: FloatArray) -> float:
    """Not the mean, since a few patches match some other feature."""
    return float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf")) if weights.sum() > 3 else np.nan


def _mean(values: FloatArray, weights: FloatArray) -> float:
    return float(np.average(values, weights=weights)) if weights.sum() > 3 else np.nan
