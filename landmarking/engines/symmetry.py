"""The learned symmetry score: small CNNs on a scan's contour map give the rating that a study's annotators would."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from analytics.arrays import BoolArray, FloatArray
from analytics.errors import NotEstimable
from landmarking.asymmetry.contours import contour_map
from landmarking.engines import builtin_engine
from landmarking.engines.base import Example, Learner, Prediction, State, Training, positions
from landmarking.engines.calibration import radius_factors
from landmarking.engines.mesh3d.examples import surveyed
from landmarking.engines.mesh3d.pipeline import Survey
from landmarking.engines.mesh3d.views import Subject
from landmarking.engines.run import Run
from landmarking.errors import NoFace
from landmarking.mesh import Mesh
from landmarking.protocols import RATING, RATING_RANGE, Protocol, load_protocol

N_NETWORKS, N_STEPS, BATCH_SIZE = 3, 100, 24
RATE, PATIENCE = 6e-3, 3
MIDDLE = sum(RATING_RANGE) / 2
# How far through the training each stage must be done.
TRAIN_READ, ALL_READ = 0.6, 0.8


class Rated(NamedTuple):
    maps: Tensor
    ratings: Tensor
    subjects: list[str]


def _network() -> nn.Module:
    widths = ((2, 8), (8, 16), (16, 16))
    layers = [layer for n_in, n_out in widths for layer in (nn.Conv2d(n_in, n_out, 3, 2, 1), nn.ReLU())]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(3), nn.Flatten(), nn.Dropout(0.1), nn.Linear(144, 1))


class SymmetryScorer(Learner):
    """Its protocol is `RATING`, so a score is a point of one coordinate, and its radius is in points of the scale."""

    name = "symmetry"
    scan_kinds = ("mesh",)

    def __init__(self) -> None:
        self.networks = nn.ModuleList(_network() for _ in range(N_NETWORKS)).eval()
        self.factors: FloatArray = np.full(1, np.ptp(RATING_RANGE), float)

    def predict(self, scan: Mesh, protocol: Protocol) -> Prediction:
        positions(RATING.names, protocol)
        fitted = builtin_engine().predict(scan, load_protocol("face20"))
        try:
            score = np.array([[self.score(fitted.dense, fitted.dense_seen)]])
        except NotEstimable as reason:
            raise NoFace(str(reason)) from reason
        doubt, reasons = fitted.doubt, fitted.reasons
        return Prediction(names=RATING.names, points=score, radius95=self.factors, doubt=doubt, reasons=reasons)

    def score(self, dense: FloatArray, seen: BoolArray) -> float:
        """Score a mask that is fitted already. Raises `NotEstimable` on half a face."""
        return self._scores(torch.from_numpy(contour_map(dense, seen))[None]).item()

    @torch.no_grad()
    def _scores(self, maps: Tensor) -> Tensor:
        """A face and its mirror image get the same score."""
        scores = [
            torch.cat([network(way) for network in self.networks for way in (batch, batch.flip(3))], dim=1).mean(dim=1)
            for batch in maps.split(256)
        ]
        return (MIDDLE + torch.cat(scores)).clamp(*RATING_RANGE)

    def _errors(self, rated: Rated) -> Tensor:
        return (self._scores(rated.maps) - rated.ratings).abs()

    @classmethod
    def fit(cls, training: Training) -> Self:
        ratings = [each.points.item() for each in training.train]
        if not np.ptp(ratings):
            raise ValueError(f"Every training scan is rated {ratings[0]:g}, so there is nothing to learn.")
        run, n_rounds = Run(training), training.parameters["rounds"]
        learned = _rated(training, training.train, run, "training", (0, TRAIN_READ))
        checked = _rated(training, training.validation, run, "validation", (TRAIN_READ, ALL_READ))
        torch.manual_seed(training.seed)
        scorer = best = cls.load(training.start.save()) if isinstance(training.start, cls) else cls()
        # Fine-tuning must not end worse than it began.
        least, best_round = scorer._errors(checked).mean().item() if training.start else np.inf, 0
        for number in range(1, n_rounds + 1):
            rate = RATE / np.sqrt(number) / (3 if training.start else 1)
            taught = partial(scorer._taught, learned, rate, training.seed * 1000 + number, run)
            scorer = cls.load(run.once(f"round-{number}", taught))
            loss, error = (scorer._errors(each).mean().item() for each in (learned, checked))
            run.report("rounds", number, ALL_READ + (1 - ALL_READ) * number / n_rounds, loss, error)
            if error < least:
                best, least, best_round = scorer, error, number
            if number - best_round >= PATIENCE or run.spent >= 1:
                break
        errors = best._errors(checked).double().numpy()[:, None]
        best.factors = radius_factors(errors, np.ones(1), checked.subjects).clip(max=np.ptp(RATING_RANGE))
        return best

    def _taught(self, rated: Rated, rate: float, seed: int, run: Run) -> State:
        """Return its state after one more round. Each has its own optimiser, so the weights are a whole checkpoint."""
        pupil = self.load(self.save())
        torch.manual_seed(seed)
        for network in pupil.networks.train():
            optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.1)
            schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, total_steps=N_STEPS)
            for _ in range(N_STEPS):
                rows = torch.randint(len(rated.maps), (BATCH_SIZE,))
                batch = torch.where(torch.rand(BATCH_SIZE, 1, 1, 1) < 0.5, rated.maps[rows], rated.maps[rows].flip(3))
                # Another face's contours, half the time, keep it from knowing each rated face by heart.
                batch[::2, 0] = batch[1::2, 0]
                scores = MIDDLE + network(batch.roll(int(torch.randint(-2, 3, ())), 2))[:, 0]
                optimiser.zero_grad()
                nn.functional.huber_loss(scores, rated.ratings[rows]).backward()
                optimiser.step()
                schedule.step()
            run.pulse()
        return pupil.save()

    def save(self) -> State:
        weights = {name: each.numpy() for name, each in self.networks.state_dict().items()}
        return State(weights | {"factors": self.factors}, {})

    @classmethod
    def load(cls, state: State) -> Self:
        scorer = cls()
        names = scorer.networks.state_dict()
        scorer.networks.load_state_dict({name: torch.tensor(state.arrays[name]) for name in names})
        scorer.factors = state.array("factors", 1)
        return scorer


def _rated(training: Training, examples: Sequence[Example], run: Run, split: str, shares: tuple[float, float]) -> Rated:
    def keep(example: Example, subject: Subject, survey: Survey) -> State:
        try:
            return State({"map": contour_map(survey.dense.points, survey.dense.seen)}, {})
        except NotEstimable as reason:
            return State({}, {"fault": str(reason)})

    usable, states = zip(*surveyed(training, examples, keep, run, split, shares), strict=True)
    maps = torch.from_numpy(np.stack([state.arrays["map"] for state in states]))
    return Rated(maps, torch.tensor([each.points.item() for each in usable]), [each.subject for each in usable])
