"""The 3D pipeline as a study has taught it. The built-in stages fit the mask; the study's places and network follow."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import torch
from scipy.spatial.distance import cdist

from analytics.arrays import FloatArray
from landmarking.engines import BUILTIN_VERSIONS, ENGINES, builtin_engine
from landmarking.engines.base import Example, Learner, MeshPrediction, State, Training, positions
from landmarking.engines.calibration import radius_factors
from landmarking.engines.mesh3d import tuning
from landmarking.engines.mesh3d.examples import surveyed
from landmarking.engines.mesh3d.networks import Refiner, StudyRefiner
from landmarking.engines.mesh3d.pipeline import Survey
from landmarking.engines.mesh3d.places import Places
from landmarking.engines.mesh3d.refinement import KINDS, REFINED, Patches
from landmarking.engines.mesh3d.views import Subject
from landmarking.engines.run import Run
from landmarking.errors import UnreadableFile
from landmarking.mask import load_mask
from landmarking.mesh import Mesh
from landmarking.protocols import MAX_LANDMARKS, Protocol

SAME_POINT_MM = 4.0  # a head that was learned this near to a place is a good start for it
MOST_PATCHES, MOST_LOOKS = 60_000, 4
ANNOTATORS_SPREAD_MM = 2.0  # the part of a radius that does not depend on the scan


@dataclass(frozen=True)
class Corrector:
    """The fine-tuned network, its mean miss, and the share of its move that each landmark makes."""

    network: Refiner
    aims: Patches
    bias: FloatArray
    gains: FloatArray

    @classmethod
    def load(cls, state: State, n_landmarks: int) -> "Corrector":
        network = tuning.load_weights(StudyRefiner(n_landmarks), state.part("network"))
        aims = _aims(state.array("aims", n_landmarks, 3))
        return cls(network, aims, state.array("bias", n_landmarks, 3), state.array("gains", n_landmarks))

    def save(self) -> State:
        arrays = {"aims": self.aims.places, "bias": self.bias, "gains": self.gains}
        return State(arrays, {}).with_part("network", tuning.weights_of(self.network))

    def moves(self, subject: Subject, survey: Survey, points: FloatArray) -> FloatArray:
        looks = tuning.take_looks(self.aims, subject, survey.found.pose, points, points, 0, np.random.default_rng(0))
        offsets = tuning.answers(self.network, torch.from_numpy(looks.arrays["patches"]))
        return self.gains[:, None] * (tuning.in_mm(self.aims, offsets) - self.bias)


@dataclass(frozen=True)
class TunedPipeline(Learner):
    name = "mesh3d"
    scan_kinds = ("mesh",)

    # With no names it has learned nothing, and answers as the built-in model does.
    names: tuple[str, ...] = ()
    places: Places | None = None
    factors: FloatArray | None = None
    corrector: Corrector | None = None

    def predict(self, scan: Mesh, protocol: Protocol) -> MeshPrediction:
        pipeline = builtin_engine()
        if self.places is None or self.factors is None:
            return pipeline.predict(scan, protocol)
        wanted, subject = positions(self.names, protocol), Subject(scan)
        survey = pipeline.survey(subject)
        points = self.places.on(pipeline.mask, survey.dense)
        if self.corrector:
            points = points + self.corrector.moves(subject, survey, points)
        points = subject.onto(points, survey.found.pose)
        radii_mm = self.factors * _spreads_mm(survey, self.places)
        return pipeline.describe(
            survey, protocol.names, points[wanted], self.places.on_mask[wanted], radii_mm=radii_mm[wanted]
        )

    @classmethod
    def fit(cls, training: Training) -> Self:
        run, mask, names = Run(training), load_mask(), training.protocol.names
        parent = training.start if isinstance(training.start, cls) else cls()
        validation = _survey_all(training, training.validation, run, "validation", (0, 0.15))
        train = _survey_all(training, training.train, run, "train", (0.15, 0.55))
        before = training.protocol.template
        for index, name in enumerate(names):
            if parent.places and name in parent.names:
                before[index] = parent.places.on_mask[parent.names.index(name)]
        if (lacking := np.isnan(_truths(train)[..., 0]).all(axis=0) & np.isnan(before[:, 0])).any():
            raise ValueError(f"No usable training scan has the landmark '{names[lacking.argmax()]}'.")
        places = Places.learn(mask, [each.survey.dense for each in train], _truths(train), before)

        def misses(scans: Sequence[_Scan]) -> FloatArray:
            return np.array([places.on(mask, each.survey.dense) for each in scans]) - _truths(scans)

        losses = (np.nanmean(np.linalg.norm(misses(scans), axis=-1)) for scans in (train, validation))
        run.report("places on the mask", 1, 0.55, *map(float, losses))
        left, corrector = misses(validation), None
        if tuned := parent._tune(training, places, train, validation, run):
            corrector = Corrector.load(tuned, len(names))
            left = left + tuned.arrays["moves"]
        spreads = np.array([_spreads_mm(each.survey, places) for each in validation])
        factors = radius_factors(np.linalg.norm(left, axis=-1), spreads, [each.example.subject for each in validation])
        # Nothing is left to choose, so the validation scans may now sharpen the places too.
        places = Places.learn(
            mask, [each.survey.dense for each in train + validation], _truths(train + validation), before
        )
        run.report("done", 1, 1.0)
        return cls(names, places, factors, corrector)

    def _tune(
        self, training: Training, places: Places, train: list["_Scan"], validation: list["_Scan"], run: Run
    ) -> State | None:
        """Fine-tune this model's network, unless none is wanted or the time is gone."""
        n_epochs = ENGINES[self.name].options(training.parameters)["epochs"]
        aims, n_landmarks = _aims(places.on_mask), len(places.on_mask)
        train = train[: MOST_PATCHES // (tuning.N_FIXED * n_landmarks)]
        n_more = int(np.clip(MOST_PATCHES // (len(train) * n_landmarks) - tuning.N_FIXED, 0, MOST_LOOKS))

        def look(scan: _Scan, n_random: int) -> State:
            mesh, points = scan.example.load(), places.on(load_mask(), scan.survey.dense)
            assert isinstance(mesh, Mesh)
            rng = np.random.default_rng([training.seed, scan.index])
            return tuning.take_looks(aims, Subject(mesh), scan.survey.found.pose, points, scan.truth, n_random, rng)

        looks = []
        for split, scans, n_random in (("validation", validation, 0), ("train", train, n_more)):
            taken: list[State] = []
            for scan in scans:
                if not n_epochs or (run.spent > 0.8 and not run.recall("best")):
                    return None
                run.report("rendering patches", scan.index, 0.55 + 0.1 * (split == "train") * len(taken) / len(scans))
                taken.append(run.once(f"looks-{split}-{scan.index}", partial(look, scan, n_random)))
            looks.append(
                tuning.Looks(
                    *(
                        torch.from_numpy(np.stack([each.arrays[key] for each in taken]))
                        for key in ("patches", "offsets")
                    )
                )
            )

        if self.corrector:
            parent, known, kinds = self.corrector.network, self.corrector.aims.places, np.arange(len(self.names))
        else:
            parent, known, kinds = builtin_engine().refiner, REFINED.template, KINDS
        distances = cdist(places.on_mask + places.beyond, known)
        network = tuning.inherit(parent, kinds[distances.argmin(axis=1)], distances.min(axis=1) < SAME_POINT_MM)
        best = tuning.fine_tune(network, aims, looks[1], looks[0], n_epochs, training.seed, run)
        return replace(best, arrays={**best.arrays, "aims": places.on_mask})

    def save(self) -> State:
        state = State({}, {"names": list(self.names), "builtin": BUILTIN_VERSIONS["mesh"]})
        if self.places and self.factors is not None:
            state = replace(state, arrays={**vars(self.places), "factors": self.factors})
        return state.with_part("corrector", self.corrector.save()) if self.corrector else state

    @classmethod
    def load(cls, state: State) -> Self:
        if state.settings["builtin"] != BUILTIN_VERSIONS["mesh"]:
            raise UnreadableFile("It builds on another version of the built-in 3D model than this FaceDB has.")
        names = tuple(map(str, state.settings["names"][:MAX_LANDMARKS]))
        if not names:
            return cls()
        places = Places(
            *(state.array(key, len(names), 3).astype(float).clip(-1000, 1000) for key in ("on_mask", "beyond"))
        )
        corrector = Corrector.load(state.part("corrector"), len(names)) if "corrector" in state.settings else None
        return cls(names, places, state.array("factors", len(names)), corrector)


@dataclass(frozen=True)
class _Scan:
    index: int
    example: Example
    survey: Survey

    @property
    def truth(self) -> FloatArray:
        return self.survey.found.pose.undo(self.example.points)


def _survey_all(
    training: Training, examples: Sequence[Example], run: Run, split: str, shares: tuple[float, float]
) -> list[_Scan]:
    kept = surveyed(training, examples, lambda example, subject, survey: survey.save(), run, split, shares)
    return [_Scan(index, example, Survey.load(state)) for index, (example, state) in enumerate(kept)]


def _truths(scans: Sequence[_Scan]) -> FloatArray:
    return np.array([each.truth for each in scans])


def _aims(places: FloatArray) -> Patches:
    """Every landmark has one side: the study's midline points need not be symmetric, so none is seen mirrored too."""
    places = places.astype(float).clip(-200, 200)
    kinds = KINDS[cdist(places, REFINED.template).argmin(axis=1)]
    return Patches(load_mask(), places, kinds, np.where(places[:, 0] < -3, -1.0, 1.0))


def _spreads_mm(survey: Survey, places: Places) -> FloatArray:
    return np.hypot(builtin_engine().calibration.radii_mm(survey.covariance, places.on_mask), ANNOTATORS_SPREAD_MM)
