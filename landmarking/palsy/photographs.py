"""A set of expressions from files: photographs, or the landmark files that stand for them."""

from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Literal

import numpy as np

from analytics.arrays import ByteArray, FloatArray
from analytics.errors import BadParameter
from analytics.palsy.expressions import EXPRESSIONS, SLOT, expression_named
from analytics.palsy.face import IRISES, NAMES, SIDES, eye_frame
from analytics.palsy.measures import HUMAN_IRIS_MM, is_human_iris
from analytics.palsy.sets import Sets
from landmarking import engines
from landmarking.engines.base import Engine
from landmarking.errors import NoFace, UnreadableFile
from landmarking.formats import IMAGE_SUFFIXES
from landmarking.formats.image import read_image
from landmarking.formats.landmarks import read_landmarks
from landmarking.protocols import load_protocol


@dataclass(frozen=True)
class Face:
    """In pixels. reasons: why the model doubts it."""

    points: FloatArray
    iris_radii: FloatArray
    reasons: tuple[str, ...] = ()


def palsy(
    photographs: Mapping[str, str | PathLike[str]],
    affected: Literal["right", "left"] | None = None,
    *,
    iris_mm: float | None = None,
    mm_per_pixel: float | None = None,
) -> Sets:
    """Measure one subject's frontal photographs or landmark files, given by expression. The answer holds one set.

    The scale is an iris of the usual size, unless its diameter or the first photograph's pixel was measured.
    Raises `UnreadableFile`, `NoFace` or `BadParameter`.
    """
    faces = {}
    for name, file in photographs.items():
        if not (expression := expression_named(name)) or SLOT[expression] in faces:
            raise BadParameter(f"Give each expression once, as one of {', '.join(EXPRESSIONS)}; not '{name}'.")
        if (path := Path(file)).suffix.lower() in IMAGE_SUFFIXES:
            faces[SLOT[expression]] = find_face(read_image(path.read_bytes()), engines.builtin_engine("frontal_photo"))
        else:
            faces[SLOT[expression]] = read_face(path)
    return set_of(faces, affected, iris_mm, mm_per_pixel)


def find_face(image: ByteArray, engine: Engine) -> Face:
    found = engine.predict(image, load_protocol("multipie68"))
    if found.circle_radii is None:
        raise NoFace("The model does not find the irises.")
    return Face(found.points, found.circle_radii[IRISES], found.reasons)


def read_face(path: Path) -> Face:
    read = read_landmarks(path.name, path.read_bytes())
    if len(read.ids) != 1 or read.n_dimensions != 2 or not set(NAMES) <= set(read.landmarks):
        raise UnreadableFile("It must hold one face in 2D, with the points 1 to 68, iris_r and iris_l.")
    order = [list(read.landmarks).index(name) for name in NAMES]
    points = read.points[0, order]
    if eye_frame(points[[36, 45]]).apply(points)[57, 1] < 0:
        raise UnreadableFile("Its face is mirrored: y runs upwards, or left and right are the viewer's.")
    return Face(points, np.full(2, np.nan) if read.radii is None else read.radii[0, order][IRISES])


def check_scale(iris_mm: float | None, mm_per_pixel: float | None) -> None:
    if iris_mm is not None and not is_human_iris(iris_mm):
        raise BadParameter("The iris is given by its diameter, from {} to {} mm.".format(*HUMAN_IRIS_MM))
    if mm_per_pixel is not None and not 0 < mm_per_pixel < 100:
        raise BadParameter("A pixel must be above 0 and below 100 mm.")


def set_of(faces: Mapping[int, Face], affected: str | None, iris_mm: float | None, mm_per_pixel: float | None) -> Sets:
    """faces: by the position of their expression."""
    check_scale(iris_mm, mm_per_pixel)
    if not faces or affected not in (*SIDES, None):
        raise BadParameter("A set needs a photograph, and its affected side is right, left or None.")
    sets = Sets.empty(1)
    for slot, face in faces.items():
        sets.faces[0, slot], sets.iris_radii[0, slot] = face.points, face.iris_radii
    sets.mm_per_pixel[0, min(faces)], sets.iris_mm[0] = mm_per_pixel or np.nan, iris_mm or np.nan
    sets.affected[0] = SIDES.index(affected) if affected else -1
    return sets
