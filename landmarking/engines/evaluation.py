"""Score a model on scans that it has not seen. Subjects weigh equally, and a failure is never dropped."""

import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from analytics import inference
from analytics.accuracy.errors import Errors
from analytics.arrays import FloatArray
from landmarking.engines.base import Engine, Example, Prediction
from landmarking.engines.model_file import Model
from landmarking.errors import NoFace, UnreadableFile
from landmarking.protocols import Protocol

THRESHOLDS = {"mm": (0.5, 1, 2, 4), "px": (1, 2, 5, 10), "points": (0.5, 1), "units": ()}


class AlreadySeen(ValueError):
    def __init__(self, subjects: Collection[str]) -> None:
        self.subjects = sorted(subjects)
        super().__init__(
            f"The model, or one that it came from, has seen {len(subjects)} of these subjects. "
            "Its error on them would look smaller than it is."
        )


@dataclass(frozen=True)
class Evaluation:
    """A row per scan. unit: "mm" where every scan has a scale; otherwise "px" or "units", the scans' own.

    A symmetry rating is in "points" of its scale.
    """

    names: tuple[str, ...]
    subjects: tuple[str, ...]
    predictions: tuple[Prediction | None, ...]  # in each scan's own unit
    failures: tuple[str, ...]  # why a scan has no prediction; "" where it has one
    errors: Errors  # in `unit`
    radius95: FloatArray  # (n_scans, n_landmarks), in `unit`
    unit: str
    seconds_per_scan: float  # of CPU, without reading

    @cached_property
    def covered(self) -> FloatArray:
        """1 where the true point lies within the radius, 0 where not, and NaN where either is missing."""
        distance = self.errors.distance
        return np.where(np.isnan(distance + self.radius95), np.nan, distance <= self.radius95)

    def summary(self) -> dict[str, Any]:
        """Return the figures as JSON can hold them, without any subject's name."""
        nrmse = self.errors.nrmse(self.names)
        return {
            "unit": self.unit,
            "n_subjects": len(set(self.errors.subject.tolist())),
            "n_scans": len(self.subjects),
            "n_failed_scans": sum(map(bool, self.failures)),
            "n_doubtful_scans": sum(bool(each and each.doubtful) for each in self.predictions),
            "seconds_per_scan": self.seconds_per_scan,
            "nrmse": None if nrmse is None else self._mean(nrmse[:, None]),
            "overall": self._figures(slice(None)),
            "landmarks": {name: self._figures(slice(k, k + 1)) for k, name in enumerate(self.names)},
        }

    def _figures(self, columns: slice) -> dict[str, Any]:
        """A failed point has no error, but counts as beyond every threshold."""
        errors = self.errors
        distance = errors.distance[:, columns]
        known = distance[np.isfinite(distance)]
        return {
            "n_points": int(errors.scored[:, columns].sum()),
            "n_failed": int(errors.failed[:, columns].sum()),
            "mean": self._mean(distance),
            "median": float(np.median(known)) if len(known) else None,
            "p95": float(np.quantile(known, 0.95)) if len(known) else None,
            "within": {f"{limit:g}": self._mean(errors.hits(limit)[:, columns]) for limit in THRESHOLDS[self.unit]},
            "mean_radius95": self._mean(self.radius95[:, columns]),
            "coverage95": self._mean(self.covered[:, columns]),
        }

    def _mean(self, values: FloatArray) -> float | None:
        mean = float(inference.mean(self.errors.overall(values)))
        return mean if np.isfinite(mean) else None


def seen_subjects(model: Model, examples: Sequence[Example], known: Collection[str] = ()) -> set[str]:
    """Return the subjects of whom the model has seen any of these files, or who are `known` to have been seen."""
    return {each.subject for each in examples if each.subject in known or model.about.has_seen(each.sha256)}


def evaluate(
    model: Model,
    protocol: Protocol,
    examples: Sequence[Example],
    *,
    seen: Collection[str] = (),
    progress: Callable[[int, int], None] = lambda n_done, n_total: None,
) -> Evaluation:
    """Raises AlreadySeen. seen: the subjects that the caller's own records say the model or an ancestor has seen."""
    if familiar := seen_subjects(model, examples, seen):
        raise AlreadySeen(familiar)
    if not examples:
        raise ValueError("There are no scans to evaluate the model on.")
    outcomes: list[tuple[Prediction | None, str, float]] = []
    for example in examples:
        progress(len(outcomes), len(examples))
        outcomes.append(attempt(model.engine, example, protocol))
    predictions, failures, seconds = zip(*outcomes, strict=True)
    truth = np.array([each.points for each in examples], dtype=float)
    nothing = np.full(truth.shape[1:], np.nan)
    placed = np.array([each.points if each else nothing for each in predictions])
    radius95 = np.array([each.radius95 if each else nothing[:, 0] for each in predictions])
    unit, scales = ("points", np.ones(len(examples))) if protocol.is_rating else _scales(examples, predictions)
    subjects = tuple(each.subject or f"scan {row + 1}" for row, each in enumerate(examples))
    rows = np.arange(len(examples))
    errors = Errors(
        rows,
        np.unique(subjects, return_inverse=True)[1],
        0 * rows,
        placed * scales[:, None, None],
        truth * scales[:, None, None],
        np.isnan(placed[..., 0]) & np.isfinite(truth[..., 0]),
    )
    radius95 = radius95 * scales[:, None]
    return Evaluation(protocol.names, subjects, predictions, failures, errors, radius95, unit, float(np.mean(seconds)))


def attempt(engine: Engine, example: Example, protocol: Protocol) -> tuple[Prediction | None, str, float]:
    """Return a prediction or why there is none, and the CPU seconds that it took."""
    started = time.process_time()
    try:
        scan = example.load()
        started = time.process_time()
        return engine.predict(scan, protocol), "", time.process_time() - started
    except (NoFace, UnreadableFile) as error:
        return None, str(error), time.process_time() - started


def _scales(examples: Sequence[Example], predictions: Sequence[Prediction | None]) -> tuple[str, FloatArray]:
    """Millimetres are never pooled with anything else. A mesh without a scale takes the one that its face suggests."""
    scales = [
        example.mm_per_unit or (getattr(found, "mm_per_unit", None) if found else 1.0)
        for example, found in zip(examples, predictions, strict=True)
    ]
    is_mesh = examples[0].points.shape[1] == 3
    if all(scales) and (any(predictions) or all(each.mm_per_unit for each in examples)):
        return "mm", np.array(scales, dtype=float)
    if is_mesh and any(scale for scale, found in zip(scales, predictions, strict=True) if found):
        raise ValueError("Some of the meshes have no scale, so their errors cannot be pooled with the others'.")
    return "units" if is_mesh else "px", np.ones(len(examples))
