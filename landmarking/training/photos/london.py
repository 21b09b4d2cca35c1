"""Labels for the Face Research Lab London Set: its makers' points where it has them, and a teacher's elsewhere."""

import csv
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy import ndimage
from scipy.interpolate import CubicSpline

from analytics.arrays import ByteArray, FloatArray
from analytics.geometry.procrustes import fit
from landmarking.engines.face_landmarker import FaceLandmarker, iris_radii, multipie68
from landmarking.engines.image.regions import FACE_MM, Region, face_layout, face_region
from landmarking.formats.image import read_image
from landmarking.protocols import load_protocol
from landmarking.training.photos.portraits import Portrait

# Each view's yaw in degrees, positive where the face looks to the image's right.
TAUGHT_VIEWS = {"smiling_front": 0, "neutral_left_3quarter": -40, "neutral_right_3quarter": 40}
PROFILE_VIEWS = {
    f"{mood}_{side}_profile": yaw for mood in ("neutral", "smiling") for side, yaw in (("left", -90), ("right", 90))
}
BACKDROP = 215
# How much of the teacher's error on a person's neutral face it repeats on their other photographs: it draws much the
# same outline and brows on everyone, but follows lids and lips.
PERSONAL = np.repeat([0.7, 0.8, 0.6, 0.4, 0.3, 0.0], [17, 10, 9, 12, 20, 2])[:, None]
# The teacher's say in a neutral face's labels. Its errors and the labeller's are unrelated, so a mix has less of both.
SECOND_OPINION = np.repeat([0.15, 0.1, 0.2, 0.3, 0.3, 0.0], [17, 10, 9, 12, 20, 2])[:, None]


@dataclass(frozen=True)
class Photograph:
    subject: str
    view: str
    image: ByteArray
    face: Region
    yaw: float
    points: FloatArray  # (70, 2) in the order of `multipie68`; NaN where hidden, and throughout a profile
    iris_radii: FloatArray  # (2,)


def read_marks(photograph: Path) -> FloatArray:
    """The 189 points that the Face Research Lab placed on a photograph."""
    return np.loadtxt(photograph.with_suffix(".tem"), skiprows=1, max_rows=189)


def from_marks(marks: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The (70, 2) points of `multipie68`, and the radii of the irises."""

    def along(indices: list[int], n_points: int) -> FloatArray:
        lengths = np.r_[0, np.linalg.norm(np.diff(marks[indices], axis=0), axis=1).cumsum()]
        return CubicSpline(lengths, marks[indices], bc_type="natural")(np.linspace(0, lengths[-1], n_points))

    def between(one: int, other: int, share: float = 0.5) -> FloatArray:
        return marks[[one]] + share * (marks[[other]] - marks[[one]])

    tip = 0.6 * between(54, 60) + 0.4 * marks[55]
    parts = [
        along([109, 110, 111, 125, 126, 127, 128, 129], 9), along([129, 130, 131, 132, 133, 114, 113, 112], 9)[1:],
        along([71, 72, 73, 74, 75, 76], 5), along([77, 78, 79, 80, 81, 82], 5),
        np.linspace(between(50, 56)[0], tip[0], 4),
        marks[[64]], between(64, 55), marks[[55]], between(55, 69), marks[[69]],
        along([18, 19, 20, 21, 22], 4), along([22, 30, 29, 28, 18], 4)[1:3],
        along([23, 24, 25, 26, 27], 4), along([27, 33, 32, 31, 23], 4)[1:3],
        marks[87:94], marks[108:103:-1],
        between(87, 94, 0.25), marks[95:98], between(93, 98, 0.25), marks[102:99:-1],
        between(4, 8), between(12, 16),
    ]  # fmt: skip
    points = np.concatenate(parts)
    # The iris's sides are often marked below its centre, where they show, but its centre is marked as such.
    points[68:, 1] = marks[:2, 1]
    return points, np.linalg.norm(marks[[4, 12]] - marks[[8, 16]], axis=1) / 2


def people(data: Path, split: str) -> list[str]:
    with (data / "photos" / "london" / "people.csv").open(newline="", encoding="utf-8") as table:
        return [row["subject"] for row in csv.DictReader(table) if row["split"] == split]


def path_of(data: Path, subject: str, view: str = "neutral_front") -> Path:
    return next((data / "photos" / "london" / view).glob(f"{subject}_*.jpg"))


def photographs(data: Path) -> Iterator[Photograph]:
    """All eight views of everyone. The teacher's offsets are learned from the `train` people alone."""
    teacher = FaceLandmarker(data / "mediapipe" / "face_landmarker.task")
    training = people(data, "train")
    neutral = {}
    for subject in training + people(data, "dev"):
        path = path_of(data, subject)
        image, (points, radii) = read_image(path.read_bytes()), from_marks(read_marks(path))
        front = Photograph(subject, "neutral_front", image, face_region(points, "frontal_photo"), 0, points, radii)
        neutral[subject] = front, *_taught(teacher, image)
    offsets = {s: (front.points - taught[:, :2]) / front.face.size for s, (front, taught, _) in neutral.items()}
    habitual = np.mean([offsets[subject] for subject in training], axis=0)
    usual = (habitual + habitual[load_protocol("multipie68").mirror_order] * [-1, 1]) / 2
    excess = np.mean([neutral[subject][2] / neutral[subject][0].iris_radii for subject in training])

    for subject, (front, at_rest, _) in neutral.items():
        agreed = offsets[subject] - SECOND_OPINION * (offsets[subject] - habitual)
        yield replace(front, points=at_rest[:, :2] + agreed * front.face.size)
        offset = np.pad(usual + PERSONAL * (agreed - usual), ((0, 0), (0, 1))) * front.face.size
        for view, yaw in TAUGHT_VIEWS.items():
            image = read_image(path_of(data, subject, view).read_bytes())
            taught, radii = _taught(teacher, image)
            pose = fit(at_rest[:48], taught[:48], scale=True)
            points = (taught + pose.scale * offset @ pose.rotation)[:, :2]
            face = face_region(points, "frontal_photo")
            if yaw:
                # The teacher's outline goes round behind the far cheek, and its irises are no longer round.
                points[slice(9, 17) if yaw > 0 else slice(0, 8)] = radii[:] = np.nan
            yield Photograph(subject, view, image, face, yaw, points, radii / excess)
        for view, yaw in PROFILE_VIEWS.items():
            image = read_image(path_of(data, subject, view).read_bytes())
            face = _profile_face(image, front, yaw)
            yield Photograph(subject, view, image, face, yaw, np.full((70, 2), np.nan), np.full(2, np.nan))


def foreground(image: ByteArray) -> FloatArray:
    """From 0 on the studio's grey backdrop to 1 on skin and hair. White shirts mostly count as backdrop."""
    pixels = image.astype(np.float32)
    person = np.maximum((pixels[..., 0] - pixels[..., 2] - 7) / 10, (175 - pixels.mean(axis=2)) / 50).clip(0, 1)
    return np.maximum(person, ndimage.binary_erosion(ndimage.binary_fill_holes(person > 0.5), iterations=2))


def _taught(teacher: FaceLandmarker, image: ByteArray) -> tuple[FloatArray, FloatArray]:
    """(70, 3) points and the iris radii: the mean of a look at the photograph and one at its mirror image."""
    region = teacher.detect(image)
    plain = teacher.mesh(image, region)
    mirrored = teacher.mesh(image, Region(region.x, region.y, region.size, region.angle, mirrored=True))
    points = (multipie68(plain) + multipie68(mirrored)[load_protocol("multipie68").mirror_order]) / 2
    return points, (iris_radii(plain) + iris_radii(mirrored)[::-1]) / 2


def _profile_face(image: ByteArray, front: Photograph, yaw: float) -> Region:
    """The camera stood still, so a profile has the frontal view's size. Its place comes from the tip of the nose."""
    ratio = len(image) / len(front.image)
    size, expected = front.face.size * ratio, front.points[30, 1] * ratio
    rows = np.arange(expected - 35 * size / FACE_MM, expected + 35 * size / FACE_MM).astype(int)
    person = ndimage.binary_opening(foreground(image[rows]) > 0.5, iterations=4)
    reach = ndimage.gaussian_filter1d(np.where(person, np.arange(image.shape[1]) * np.sign(yaw), -1e4).max(axis=1), 2)
    tip = Region(abs(reach.max()), rows[reach.argmax()], size, mirrored=yaw < 0)
    return tip.moved(*-face_layout("lateral_photo")[load_protocol("profile").names.index("prn")])


def portrait_of(photograph: Photograph, shape: tuple[int, float]) -> Portrait:
    whole = np.dstack([photograph.image, np.full(photograph.image.shape[:2], 255, np.uint8)])
    labels = photograph.face, photograph.points, photograph.iris_radii
    portrait = Portrait.cut(whole, *labels, shape, photograph.yaw, photograph.view)
    colours, inside = portrait.pixels[..., :3], portrait.pixels[..., 3] > 250
    colours[~inside] = BACKDROP
    portrait.pixels[..., 3] = 255 * foreground(colours)
    return portrait
