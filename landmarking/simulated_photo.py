"""A frontal photograph of someone who does not exist, with its true points. It is drawn from the built-in mask."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFilter

from analytics import lazy
from analytics.arrays import ByteArray, FloatArray, IntArray
from analytics.geometry.surface import Surface, interpolate, unit, vertex_normals
from landmarking.mask import load_mask
from landmarking.protocols import load_protocol

HEIGHT_MM, MIDDLE_MM = 300, 8  # what the picture takes in, and the height on the head that it is centred on
# Where the points of the subject's right, and of the midline, lie on the mask as seen from the front, in mm.
PLACES = {
    0: (-70, 21), 1: (-69, 3), 2: (-66.5, -15), 3: (-62, -32), 4: (-54.5, -48), 5: (-44, -61), 6: (-31, -71),
    7: (-16, -77.5), 8: (0, -79.5), 17: (-55, 47), 18: (-46, 55), 19: (-34, 57), 20: (-22, 55), 21: (-13, 48.5),
    27: (0, 39), 28: (0, 26.5), 29: (0, 14), 30: (0, 1.5), 31: (-13, -9), 32: (-6.5, -10), 33: (0, -11),
    36: (-44.8, 34), 37: (-36.6, 39.4), 38: (-26.6, 39), 39: (-17.9, 32.7), 40: (-27, 30.6), 41: (-36.5, 30.3),
    48: (-24.7, -35.1), 49: (-15, -28), 50: (-6, -24.1), 51: (0, -25.6), 57: (0, -42.5), 58: (-10, -41.7),
    59: (-18, -39), 60: (-22.5, -34.8), 61: (-7, -33), 62: (0, -33.2), 66: (0, -33.2), 67: (-7, -33), 68: (-31.6, 35.6),
}  # fmt: skip
DOWN = np.array([0, 1])
IRIS_COLOURS = ((62, 40, 28), (96, 66, 38), (92, 112, 128), (92, 100, 72))
HAIR_COLOURS = ((32, 26, 24), (66, 46, 34), (104, 76, 50), (96, 92, 90))


@dataclass(frozen=True)
class SimulatedPhoto:
    image: ByteArray  # RGB
    points: FloatArray  # (70, 2) in the order of `multipie68`
    circle_radii: FloatArray  # (70,); NaN but for the irises
    mm_per_pixel: float


def simulate_photograph(seed: int, height: int = 600) -> SimulatedPhoto:
    """An adult at rest, lit evenly, in a picture that is four fifths as wide as it is high."""
    mask, rng, px_per_mm = load_mask(), np.random.default_rng(seed), height / HEIGHT_MM
    size = np.array([round(0.8 * height), height])
    shape = mask.vertices + np.tensordot(rng.normal(0, 0.7, len(mask.identity)).astype(np.float32), mask.identity, 1)

    def in_pixels(places: FloatArray) -> FloatArray:
        return (places[..., :2] - [0, MIDDLE_MM]) * [px_per_mm, -px_per_mm] + (size - 1) / 2

    places, nearest = _places()
    points = in_pixels(places + (shape - mask.vertices)[nearest].mean(axis=1)[:, :2])
    tone = rng.uniform(0.7, 1.25) ** np.array([1, 1.1, 1.2])
    light = unit(np.array([rng.normal(0, 0.15), 0.35, 1]))
    colours = mask.colours * tone * (0.72 + 0.32 * (vertex_normals(shape, mask.triangles) @ light).clip(0))[:, None]
    skin = np.median(colours, axis=0)

    # The skin is smooth, so a ray a millimetre is enough. What has edges is then drawn over it.
    rays = np.dstack(np.meshgrid(np.arange(-120, 120) + 0.5, MIDDLE_MM + 149.5 - np.arange(HEIGHT_MM), 200.0))
    hits = Surface(shape, mask.triangles).cast(rays, np.array([0, 0, -1.0]))
    seen = interpolate(colours, mask.triangles[hits.triangle], hits.weights)
    seen[~hits.found] = 0.8 * skin
    face = Image.fromarray(seen.clip(0, 255).astype(np.uint8)).resize(tuple(2 * size), Image.Resampling.BICUBIC)
    iris_radius = rng.normal(5.9, 0.15) * px_per_mm
    image = _Drawing(face, points, px_per_mm, skin, rng).finish(iris_radius)
    radii = np.r_[np.full(68, np.nan), iris_radius, iris_radius]
    return SimulatedPhoto(np.array(image), points, radii, 1 / px_per_mm)


@cache
def _places() -> tuple[FloatArray, IntArray]:
    """All 70 points on the mask, and the vertices that each moves with."""
    mask, places = load_mask(), np.zeros((70, 2))
    for index, (x, y) in PLACES.items():
        places[load_protocol("multipie68").mirror_order[index]], places[index] = (-x, y), (x, y)
    facing = np.flatnonzero(vertex_normals(mask.vertices, mask.triangles)[:, 2] > 0)
    return places, facing[lazy.spatial.KDTree(mask.vertices[facing, :2]).query(places, k=4)[1]]


def _curve(points: FloatArray) -> FloatArray:
    return lazy.interpolate.CubicSpline(np.linspace(0, 1, len(points)), points)(np.linspace(0, 1, 12 * len(points)))


class _Drawing:
    """At twice the final size, so that edges come out smooth."""

    def __init__(self, face: Image.Image, points: FloatArray, px_per_mm: float, skin: FloatArray, rng: Generator):
        self.face, self.points, self.mm, self.skin, self.rng = face, 2 * points + 0.5, 2 * px_per_mm, skin, rng
        self.hair = HAIR_COLOURS[rng.integers(len(HAIR_COLOURS))]

    def finish(self, iris_radius: float) -> Image.Image:
        iris = IRIS_COLOURS[self.rng.integers(len(IRIS_COLOURS))]
        self._eye([36, 37, 38, 39], [39, 40, 41, 36], 68, 2 * iris_radius, iris)
        self._eye([42, 43, 44, 45], [45, 46, 47, 42], 69, 2 * iris_radius, iris)
        for brow in (self.points[17:22], self.points[26:21:-1]):
            under = brow + np.outer([0.5, 5, 6.5, 7, 2], [0, self.mm])
            self._fill(self.face, np.r_[_curve(brow), _curve(under[::-1])], self.hair, 0.7, 0.75)
        seam = _curve(self.points[[48, 61, 62, 63, 54]])
        ImageDraw.Draw(self.face).line(seam.ravel().tolist(), self._shade(0.42, 0.3), max(round(0.7 * self.mm), 1))
        return self._head().reduce(2)

    def _shade(self, red: float, others: float) -> tuple[int, ...]:
        return tuple((self.skin * [red, others, others]).astype(int).tolist())

    def _fill(
        self,
        image: Image.Image,
        outline: FloatArray,
        paint: Image.Image | tuple[int, ...],
        soft_mm: float,
        cover: float = 1,
    ) -> None:
        margin = 3 * soft_mm * self.mm + 1
        left, top, right, bottom = (
            np.r_[outline.min(axis=0) - margin, outline.max(axis=0) + margin].astype(int).tolist()
        )
        mask = Image.new("L", (right - left, bottom - top))
        ImageDraw.Draw(mask).polygon((outline - [left, top] + 0.5).ravel().tolist(), round(255 * cover))
        if soft_mm:
            mask = mask.filter(ImageFilter.BoxBlur(soft_mm * self.mm))
        image.paste(
            paint.crop((left, top, right, bottom)) if isinstance(paint, Image.Image) else paint, (left, top), mask
        )

    def _eye(self, upper: list[int], lower: list[int], centre: int, radius: float, iris: tuple[int, ...]) -> None:
        top, bottom, (x, y) = _curve(self.points[upper]), _curve(self.points[lower]), self.points[centre]
        ball = Image.new("RGB", self.face.size, (208, 198, 194))
        draw = ImageDraw.Draw(ball)
        draw.circle((x, y), radius, tuple(value // 2 for value in iris))
        draw.circle((x, y), 0.86 * radius, iris)
        draw.circle((x, y), 0.36 * radius, (14, 12, 12))
        draw.circle((x - 0.25 * radius, y - 0.25 * radius), 0.12 * radius, (240, 240, 240))
        self._fill(ball, np.r_[top + 1.2 * self.mm * DOWN, top[::-1] - 5 * self.mm * DOWN], (50, 35, 32), 1.2, 0.5)
        self._fill(self.face, np.r_[top, bottom], ball, 0)
        lashes = top - np.outer(np.sin(np.linspace(0.25, np.pi - 0.25, len(top))), [0, 1.3 * self.mm])
        self._fill(self.face, np.r_[top, lashes[::-1]], (36, 26, 24), 0.25, 0.9)

    def _head(self) -> Image.Image:
        """The face, with hair, ears, a neck and shoulders, before a plain wall."""
        rng, points, mm = self.rng, self.points, self.mm
        image = Image.new("RGB", self.face.size, tuple(rng.integers([195, 205, 210], [215, 222, 232]).tolist()))
        middle, half = (points[0] + points[16]) / 2, (points[16, 0] - points[0, 0]) / 2
        turns = np.linspace(0, np.pi, 40)
        dome = np.sign(np.c_[np.cos(turns), -np.sin(turns)]) * np.abs(np.c_[np.cos(turns), np.sin(turns)]) ** 0.75
        neck = np.array([[-48, -50], [-47, 10], [-55, 32], [-30, 75], [30, 75], [55, 32], [47, 10], [48, -50]])
        shirt = np.array([[-150, 80], [-55, 28], [-30, 52], [0, 58], [30, 52], [55, 28], [150, 80]])
        self._fill(image, points[8] + neck * mm, self._shade(0.92, 0.92), 0)
        self._fill(
            image,
            _curve(points[2:15] + 7 * mm * DOWN) * [0.7, 1] + [0.3 * middle[0], 0],
            self._shade(0.5, 0.46),
            4,
            0.8,
        )
        cloth = np.r_[points[8] + shirt * mm, points[8] + np.array([[150, 140], [-150, 140]]) * mm]
        self._fill(image, cloth, tuple(rng.integers([50, 70, 90], [110, 130, 160]).tolist()), 0)
        self._fill(image, middle + dome * [half + 9 * mm, rng.uniform(108, 118) * mm], self.hair, 0.6)
        for ear in (points[0], points[16]):
            oval = np.c_[np.cos(2 * turns), np.sin(2 * turns)] * mm
            self._fill(image, ear + [0, 12 * mm] + oval * [10, 27], self._shade(1, 0.95), 0)
            self._fill(image, ear + [0, 12 * mm] + oval * [5.5, 18], self._shade(0.62, 0.54), 1.5)
        forehead = middle + dome * [half, rng.uniform(66, 72) * mm]
        self._fill(image, np.r_[_curve(points[:17]), forehead], self.face, 0.4)
        return image
