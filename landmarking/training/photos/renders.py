"""Portraits of the face model, with the poses, ages and one-sided expressions that the photographs lack."""

from collections.abc import Iterator
from copy import copy
from pathlib import Path

import numpy as np
from numpy.random import Generator
from scipy import ndimage
from scipy.interpolate import RBFInterpolator
from scipy.spatial import KDTree

from analytics.arrays import ByteArray, FloatArray
from analytics.geometry.surface import Surface, interpolate, unit
from landmarking.engines.image.regions import Region, face_region
from landmarking.protocols import load_protocol
from landmarking.training.heads import Head, HeadModel
from landmarking.training.photos import london
from landmarking.training.photos.renderer import FIRST_SOCKET, Camera, HeadRenderer, render
from landmarking.training.skins import PLACES, Skins

# The blend shapes of the eight-expression set, each with its greatest weight, and of speech.
POSES: tuple[dict[str, float], ...] = (
    {},
    {"browInnerUp": 1.2, "browOuterUp": 1.2, "eyeWide": 0.7},
    {"eyeBlink": 1.3},
    {"eyeBlink": 1.4, "eyeSquint": 1, "cheekSquint": 1, "browDown": 1, "noseSneer": 0.5},
    {"mouthSmile": 0.8},
    {"mouthSmile": 1.1, "mouthUpperUp": 0.7, "mouthLowerDown": 0.6, "cheekRaiser": 0.8, "jawOpen": 0.2},
    {"mouthPucker": 1.1, "mouthFunnel": 0.4},
    {"mouthPucker": 1.1},
    {"mouthStretch": 0.8, "mouthLowerDown": 1, "mouthUpperUp": 0.6, "mouthSmile": 0.4},
    {"jawOpen": 0.7, "mouthFunnel": 0.4},
)
# These lie on edges of the head itself. The others lie where the photograph that colours it has them.
ON_EDGES = [37, 38, 40, 41, 43, 44, 46, 47, 48, 54, *range(60, 68)]
View = tuple[ByteArray, Region, FloatArray, FloatArray, float, str]  # RGBA, face, points, iris radii, yaw, source


class Renders:
    def __init__(self, data: Path) -> None:
        self._model = model = HeadModel(data)
        skins = Skins(data, model, "train")
        self._pictures, self._skin = skins.pictures, copy(skins)
        self._renderer = HeadRenderer(model, self._skin)
        with np.load(data / "face-model" / "ict.npz") as stored:
            self._shapes = dict(zip(stored["expression_names"].tolist(), stored["expression"], strict=True))
        front, self._bound = Surface(model.neutral, model.skin), []
        for subject in london.people(data, "train"):
            marks = london.read_marks(london.path_of(data, subject))
            flat = RBFInterpolator(marks[list(PLACES)], np.array(list(PLACES.values())))(london.from_marks(marks)[0])
            # Rays aimed just outside the eye's corners meet the lids, and not the socket.
            flat[[36, 39, 42, 45], 0] += [-0.4, 0.4, -0.4, 0.4]
            hits = front.cast(np.c_[flat, np.full(70, 200)], np.array([0, 0, -1.0]))
            self._bound.append((model.skin[hits.triangle], hits.weights))
        face37 = load_protocol("face37")
        named = [name if name in face37.names else f"{name}_r" for name in load_protocol("profile").names]
        self._profile = KDTree(model.neutral).query(face37.template[[face37.names.index(name) for name in named]])[1]

        # Each point of the outline is the outermost of a band of vertices that ends at the ear or the neck.
        jaw, face = model.neutral[model.multipie68[:17]], model.neutral[:FIRST_SOCKET]
        drawn = load_protocol("multipie68").template[:17] * [1, -1]
        along = unit(np.gradient(drawn, axis=0))
        self._outwards = along[:, ::-1]
        self._bands = [
            np.flatnonzero((np.abs((face[:, :2] - place) @ way) < 2.5) & (face[:, 2] > depth - 3) & (face[:, 1] > -90))
            for place, way, depth in zip(drawn, along, jaw[:, 2], strict=True)
        ]

    def views(self, n_frontal: int, n_lateral: int) -> Iterator[View]:
        for index in range(n_frontal + n_lateral):
            rng = np.random.default_rng([3, index])
            yield self._frontal(rng) if index < n_frontal else self._lateral(rng)

    def _head(self, rng: Generator) -> Head:
        head = self._model.vary(self._model.adult(rng, rng.uniform(0.5, 1.1)), rng)
        pose, effort = POSES[rng.integers(len(POSES))], rng.uniform(0.55, 1)
        if not pose:
            return head
        weak, left = rng.choice(["_L", "_R", "neither"], p=[0.3, 0.3, 0.4]), rng.uniform(0, 0.7)
        vertices = head.at_rest.copy()
        for name, shape in self._shapes.items():
            weight = min(pose.get(name.split("_")[0], 0) * effort, 1.05)
            if name.endswith(weak):
                weight = weight * left + (name.startswith(("mouthFrown", "browDown"))) * rng.uniform(0, 0.8)
            if weight:
                vertices += weight * shape
        return Head(vertices, head.at_rest)

    def _frontal(self, rng: Generator) -> View:
        head, person = self._head(rng), rng.integers(len(self._pictures))
        yaw, pitch = rng.normal(0, [16, 12]).clip(-35, 35)
        camera = Camera(np.array([0, 0, 70.0]), yaw, pitch, 350, 1.2, rng.uniform(330, 1200))
        self._skin.pictures = [self._pictures[person]]
        gaze = np.radians([-yaw, pitch]) * rng.random() + rng.normal(0, [0.12, 0.06])
        rendered = self._renderer.render(head, camera, rng, (gaze[0], gaze[1]))
        places = interpolate(head.vertices, *self._bound[person])
        places[ON_EDGES], places[68:] = head.vertices[self._model.multipie68[ON_EDGES]], rendered.iris_centres
        points, projected = camera.project(places), camera.project(head.vertices)
        for row, (band, outwards) in enumerate(zip(self._bands, self._outwards, strict=True)):
            points[row] = projected[band[(projected[band] @ outwards).argmax()]]
        edges = camera.project(rendered.iris_centres + rendered.iris_radius_mm * camera.axes[0])
        radii = np.linalg.norm(edges - points[68:], axis=1)
        return _smoothed(rendered.pixels), face_region(points, "frontal_photo"), points, radii, yaw, "render"

    def _lateral(self, rng: Generator) -> View:
        head, camera = self._head(rng), Camera(np.array([0, -10, 20.0]), rng.normal(86, 8), rng.normal(0, 5), 190, 0.55)
        self._skin.pictures = self._pictures
        if rng.random() < 0.35:
            colour = rng.uniform(110, 235) * np.array([1, 0.8, 0.7]) ** rng.uniform(0, 1.2)
            surface = Surface(head.vertices, self._model.triangles)
            pixels = render(surface, lambda hits: np.tile(colour, (len(hits.triangle), 1)), camera, rng)
        else:
            pixels = self._renderer.render(head, camera, rng).pixels
        face = face_region(camera.project(head.vertices[self._profile]), "lateral_photo")
        return _smoothed(pixels), face, np.full((70, 2), np.nan), np.full(2, np.nan), camera.yaw, "lateral_render"


def _smoothed(pixels: ByteArray) -> ByteArray:
    return ndimage.gaussian_filter(pixels, (0.45, 0.45, 0))
