"""What the engines that work on a registered picture share: all but how they place the points in it."""

from abc import abstractmethod
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from analytics.arrays import ByteArray, FloatArray
from landmarking.engines import builtin_engine
from landmarking.engines.base import Learner, Prediction, Scan, State, Training, positions
from landmarking.engines.calibration import radius_factors
from landmarking.engines.classical.lessons import Course, prepare
from landmarking.engines.classical.projection import Projection
from landmarking.engines.classical.shapes import ShapeModel
from landmarking.engines.classical.window import Window
from landmarking.engines.image.eyes import without_covered_irises
from landmarking.engines.image.regions import Region
from landmarking.engines.mesh3d.views import Subject
from landmarking.engines.run import Run
from landmarking.errors import NoFace
from landmarking.mesh import Mesh
from landmarking.protocols import MAX_LANDMARKS, Protocol

# Likeness to the training pictures, as a share of the validation scans' usual one.
DOUBTFUL_LIKENESS, LEAST_LIKENESS = 0.6, 0.35
DOUBTFUL_SPREAD = 1.7  # times the validation scans' usual one
LEAST_SPREAD = 0.02  # of the shape's size; no engine knows the part of its error that is the annotators'


@dataclass(frozen=True)
class Found:
    """In the image's pixels."""

    points: FloatArray
    spread: FloatArray
    circle_radii: FloatArray
    likeness: float
    relative_spread: float


class PlanarEngine(Learner):
    N_PIXELS: ClassVar[int]
    N_PASSES: ClassVar[int] = 2  # each starts from the window that the last one's points give
    READING_SHARE: ClassVar[float] = 0.6  # of the training

    def __init__(self, state: State) -> None:
        self._state, settings = state, state.settings
        self.names = tuple(map(str, settings["names"][:MAX_LANDMARKS]))
        self.circles = [self.names.index(name) for name in settings["circles"][:MAX_LANDMARKS]]
        self.window = Window.load(state.part("window"), self.N_PIXELS)
        self.model = ShapeModel.load(state.part("shapes"), len(self.names) + 2 * len(self.circles))
        self.factors = state.array("factors", len(self.names))
        self.usual_likeness, self.usual_spread = state.array("usual", 2).clip(1e-3)
        self.is_solid = self.window.framing.scan_kind == "mesh"
        self.places = state.array("places", len(self.names), 3) if self.is_solid else None
        self.n_planes = 2 if self.is_solid else 1
        if self.window.framing.layout.shape != (len(self.names), 2) or np.isnan(self.window.framing.layout).any():
            raise ValueError("The layout does not suit the landmarks.")

    @classmethod
    @abstractmethod
    def learn(cls, course: Course, training: Training, run: Run) -> State:
        """Return what `place` needs. It becomes the part `learned` of the model's state."""

    @abstractmethod
    def place(self, picture: ByteArray) -> tuple[FloatArray, FloatArray]:
        """Return the points in a picture's pixels, and how unsure each is, in pixels too."""

    @classmethod
    def fit(cls, training: Training) -> Self:
        run, protocol = Run(training), training.protocol
        course = prepare(training, cls.N_PIXELS, run, cls.READING_SHARE)
        settings = {"names": list(protocol.names), "circles": [m.name for m in protocol.landmarks if m.has_radius]}
        arrays = {"factors": np.ones(len(protocol.names)), "usual": np.ones(2)}
        state = State(arrays if course.places is None else arrays | {"places": course.places}, settings)
        state = state.with_part("window", course.window.save()).with_part("shapes", course.model.save())
        state = state.with_part("learned", run.once("learned", lambda: cls.learn(course, training, run)))

        engine, founds, errors, subjects = cls(state), list[Found](), list[FloatArray](), list[str]()
        for flat in course.checks:
            run.report("calibrating", len(founds), 0.9 + 0.1 * len(founds) / len(course.checks))
            if run.spent > 1 and len(set(subjects)) >= 5:
                break
            with suppress(NoFace):
                founds.append(found := engine.find(flat.image()))
                errors.append(flat.errors(found.points))
                subjects.append(flat.example.subject)
        factors = radius_factors(np.array(errors), np.array([each.spread for each in founds]), subjects)
        usual = np.median([(each.likeness, each.relative_spread) for each in founds], axis=0)
        run.report("calibrating", len(founds), 1.0, validation_loss=float(np.nanmean(errors)))
        return cls(replace(state, arrays={**state.arrays, "factors": factors, "usual": usual}))

    def save(self) -> State:
        return self._state

    @classmethod
    def load(cls, state: State) -> Self:
        return cls(state)

    def predict(self, scan: Scan, protocol: Protocol) -> Prediction:
        wanted = positions(self.names, protocol)
        if isinstance(scan, Mesh) != self.is_solid:
            raise ValueError(f"This model is for a {self.window.framing.scan_kind.replace('_', ' ')}.")
        if isinstance(scan, Mesh):
            return self._predict_mesh(scan, protocol.names, wanted)
        found = self.find(scan)
        likeness = found.likeness / self.usual_likeness
        if likeness < LEAST_LIKENESS:
            raise NoFace("No face was found: the image is unlike those that the model was trained on.")
        is_inside = ((found.points > -0.5) & (found.points < np.array(scan.shape[1::-1]) - 0.5)).all(axis=1)[wanted]
        beyond = [name for name, inside in zip(protocol.names, is_inside, strict=True) if not inside]
        doubts = {
            "The image is only partly like those that the model was trained on.": (1 - likeness)
            / (1 - DOUBTFUL_LIKENESS),
            "The model is less sure of its points than usual.": found.relative_spread
            / self.usual_spread
            / DOUBTFUL_SPREAD,
            f"The image does not show {', '.join(beyond)}.": 1 + len(beyond) / 4 if beyond else 0,
        }
        shown = np.where(is_inside, 1, np.nan)
        prediction = Prediction(
            names=protocol.names,
            points=found.points[wanted] * shown[:, None],
            radius95=(self.factors * found.spread)[wanted] * shown,
            doubt=float(max(doubts.values())),
            reasons=tuple(reason for reason, doubt in doubts.items() if doubt >= 1),
            circle_radii=found.circle_radii[wanted] * shown if self.circles else None,
        )
        return without_covered_irises(prediction)

    def find(self, image: ByteArray) -> Found:
        window, n_landmarks = self.window, len(self.names)
        region = window.locate(image)
        for _ in range(self.N_PASSES):
            pixels, spread = self.place(window.picture(image, region))
            points, zoom = window.to_image(region, pixels), region.size / window.shape()[0]
            region = Region.fitting(window.framing.layout, points[:n_landmarks], mirrored=region.mirrored)
        circle_radii, rims = np.full(n_landmarks, np.nan), points[n_landmarks:]
        circle_radii[self.circles] = np.linalg.norm(rims[::2] - rims[1::2], axis=1) / 2
        spread = np.hypot(spread[:n_landmarks], LEAST_SPREAD * self.model.size)
        likeness = window.likeness(window.picture(image, region))
        return Found(points[:n_landmarks], spread * zoom, circle_radii, likeness, float(spread.mean()))

    def _predict_mesh(self, mesh: Mesh, names: tuple[str, ...], wanted: list[int]) -> Prediction:
        """The built-in pipeline gives the pose, the dense fit and the verdict, but has no say in the points."""
        assert self.places is not None
        pipeline, subject = builtin_engine(), Subject(mesh)
        survey = pipeline.survey(subject)
        pose = survey.head_pose(pipeline.mask)
        projection = Projection.of(subject, pose)
        found = self.find(projection.image)
        points = subject.onto(survey.found.pose.undo(pose.apply(projection.lift(found.points))), survey.found.pose)
        # The projection fills every hole, so the mask must say where the scan shows nothing.
        points = points + 0 * pipeline.mask.transfer(survey.dense.points, survey.dense.seen, self.places)
        radii_mm = self.factors * found.spread * pose.scale / survey.found.pose.scale
        return pipeline.describe(survey, names, points[wanted], self.places[wanted], radii_mm=radii_mm[wanted])
