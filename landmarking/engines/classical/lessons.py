"""Turn examples into pictures that all lie alike, with their true shapes."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from analytics import groups
from analytics.arrays import BoolArray, ByteArray, FloatArray, IntArray
from analytics.geometry.procrustes import mean_shape
from landmarking.engines import builtin_engine
from landmarking.engines.base import Example, State, Training
from landmarking.engines.classical.projection import Projection, to_pixels
from landmarking.engines.classical.shapes import ShapeModel
from landmarking.engines.classical.window import Window
from landmarking.engines.image.framing import Framing
from landmarking.engines.image.regions import Region
from landmarking.engines.mesh3d.examples import surveyed
from landmarking.engines.mesh3d.pipeline import Survey
from landmarking.engines.mesh3d.views import Subject
from landmarking.engines.run import OUT_OF_TIME, Run
from landmarking.errors import NoFace
from landmarking.mesh import Mesh

# Whatever a model keeps of faces' appearance is an average over this many subjects or more, who weigh equally in it.
LEAST_AVERAGED = 5
MOST_SCANS, FRAMING_SCANS, MOST_CHECKS = 4000, 40, 150


@dataclass(frozen=True)
class Flat:
    """An example as an image. For a mesh that is its projection, and `solid` its points in the head frame."""

    example: Example
    projection: Projection | None = None
    solid: FloatArray | None = None

    def image(self) -> ByteArray:
        image = self.example.load()
        assert isinstance(image, np.ndarray)
        return image

    def errors(self, pixels: FloatArray) -> FloatArray:
        """How far these are from the true points: in pixels, or for a mesh in the template's millimetres."""
        if self.projection and self.solid is not None:
            return np.asarray(np.linalg.norm(self.projection.lift(pixels) - self.solid, axis=1))
        return np.asarray(np.linalg.norm(pixels - self.example.points, axis=1))


@dataclass(frozen=True)
class Lessons:
    """A circle adds two points, left and right on its rim, after the protocol's."""

    pictures: ByteArray  # (n, n_planes, height, width)
    shapes: FloatArray  # (n, n_points, 2) in the pictures' pixels; NaN where unplaced
    subjects: IntArray


@dataclass(frozen=True)
class Course:
    """All that an engine learns from."""

    window: Window
    model: ShapeModel
    train: Lessons  # each in the window that its true points give
    filled: FloatArray  # those shapes without gaps
    validation: Lessons  # each in the window that prediction would start from
    checks: list[Flat]  # the validation scans themselves
    places: FloatArray | None  # for meshes, the mean points in the template's frame


def equal_shares(subjects: IntArray, known: BoolArray) -> FloatArray:
    """Weigh the pictures in which something is known so that each subject's add up to 1."""
    return known / np.maximum(groups.sums_and_counts(known * 1.0, subjects)[0], 1)[subjects]


def prepare(training: Training, n_pixels: int, run: Run, until: float) -> Course:
    """Read the examples. `until` is the share of the whole training that this takes."""
    order = np.random.default_rng(training.seed).permutation(len(training.train))
    checks = _flats(training, training.validation[:MOST_CHECKS], run, "validation", (0, until / 4))
    for row in order[MOST_SCANS:]:
        training.left_out(training.train[row], f"This engine learns from {MOST_SCANS:,} scans at most.")
    flats = _flats(
        training, [training.train[row] for row in order[:MOST_SCANS]], run, "train", (until / 4, until * 0.9)
    )
    # Every landmark must be among the scans that the framing learns from.
    firsts = np.isfinite([each.example.points[:, 0] for each in flats]).argmax(axis=0).tolist()
    sample = [_watched(flats[row].example, run) for row in sorted({*range(min(FRAMING_SCANS, len(flats))), *firsts})]
    framing = run.once("framing", lambda: State({}, Framing.learn(training.scan_kind, sample)[0].to_dict()))
    window = Window(Framing.from_dict(dict(framing.settings)), n_pixels)

    circles = [index for index, each in enumerate(training.protocol.landmarks) if each.has_radius]
    # A face seen from the front teaches twice.
    is_frontal = training.scan_kind in ("mesh", "frontal_photo")
    mirror, taken, n_read = window.framing.mirror_order(training.protocol) if is_frontal else None, [], 0
    # A later attempt must read the very same scans, whatever the time, or its checkpoints would not suit them.
    earlier = run.recall("read")
    for row, flat in enumerate(flats):
        run.report("reading the scans", row, until * (row + 1) / len(flats))
        is_late = row >= earlier.settings["n_scans"] if earlier else run.spent > 0.55
        if is_late and row >= FRAMING_SCANS and row > max(firsts) and not flat.projection:
            training.left_out(flat.example, OUT_OF_TIME)
            continue
        image, example, n_read = flat.image(), flat.example, row + 1
        taken.append(_lesson(window, image, window.framing.around(example.points), example, circles))
        if mirror:
            radii = None if example.circle_radii is None else example.circle_radii[mirror]
            twin = replace(example, points=example.points[mirror], circle_radii=radii)
            region = Region.fitting(window.framing.layout, twin.points, mirrored=True)
            taken.append(_lesson(window, image, region, twin, circles))
    run.keep("read", State({}, {"n_scans": n_read}))
    train = _gathered(taken)
    _check_enough(training, train)
    thumbnails = np.array([window.thumbnail(picture) for picture in train.pictures])
    shares = equal_shares(train.subjects, np.ones(len(thumbnails), bool))
    window = replace(window, average=np.average(thumbnails, axis=0, weights=shares).astype(np.float32))

    started = []
    for flat in checks:
        run.pulse()
        with suppress(NoFace):
            image = flat.image()
            started.append(_lesson(window, image, window.locate(image), flat.example, circles))
    if not started:
        raise ValueError("No face was found on any validation scan.")
    model, filled = ShapeModel.learn(train.shapes, int(train.subjects.max()) + 1)
    places = mean_shape(np.array([each.solid for each in flats])) if training.scan_kind == "mesh" else None
    return Course(window, model, train, filled, _gathered(started), checks, places)


def _flats(
    training: Training, examples: Sequence[Example], run: Run, split: str, shares: tuple[float, float]
) -> list[Flat]:
    if training.scan_kind != "mesh":
        return [Flat(example) for example in examples]
    flats = []
    for example, state in surveyed(training, examples, _project, run, split, shares):
        projection, solid = Projection(state.arrays["image"], state.arrays["radius_mm"]), state.arrays["solid"]
        flat = replace(example, load=partial(np.asarray, projection.image), points=to_pixels(solid), circle_radii=None)
        flats.append(Flat(flat, projection, solid))
    return flats


def _project(example: Example, subject: Subject, survey: Survey) -> State:
    pose = survey.head_pose(builtin_engine().mask)
    return State(vars(Projection.of(subject, pose)) | {"solid": pose.undo(example.points)}, {})


def _check_enough(training: Training, lessons: Lessons) -> None:
    marks = training.protocol.landmarks
    parts = [f"'{each.name}'" for each in marks] + [
        f"the radius of '{each.name}'" for each in marks if each.has_radius for _ in "lr"
    ]
    for part, is_placed in zip(parts, np.isfinite(lessons.shapes[..., 0]).T, strict=True):
        if len(set(lessons.subjects[is_placed])) < LEAST_AVERAGED:
            raise ValueError(
                f"This engine needs {part} on usable scans of {LEAST_AVERAGED} training subjects or more, "
                "so that the model keeps only averages, and no one person's face."
            )


def _watched(example: Example, run: Run) -> Example:
    def load() -> Mesh | ByteArray:
        run.report("reading the scans", 0, 0)
        return example.load()

    return replace(example, load=load)


def _lesson(
    window: Window, image: ByteArray, region: Region, example: Example, circles: list[int]
) -> tuple[ByteArray, FloatArray, str]:
    shape = window.to_picture(region, example.points)
    radii = np.full(len(shape), np.nan) if example.circle_radii is None else example.circle_radii
    reach = radii[circles, None, None] * window.shape()[0] / region.size
    rims = shape[circles, None] + reach * np.array([[-1, 0], [1, 0]])
    return window.picture(image, region), np.concatenate([shape, rims.reshape(-1, 2)]), example.subject


def _gathered(taken: list[tuple[ByteArray, FloatArray, str]]) -> Lessons:
    pictures, shapes, subjects = zip(*taken, strict=True)
    return Lessons(np.array(pictures), np.array(shapes), np.unique(subjects, return_inverse=True)[1])
