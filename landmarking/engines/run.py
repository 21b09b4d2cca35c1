"""One training's clock, reports and checkpoints. All three carry on after a kill."""

import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

import numpy as np
import safetensors.numpy
from safetensors import safe_open

from landmarking.engines.base import Progress, State

QUIET_S = 1.0
OUT_OF_TIME = "The time budget did not reach to it."


class Limits(Protocol):
    """What a run needs of a `Training`."""

    @property
    def budget_s(self) -> float: ...
    @property
    def report(self) -> Callable[[Progress], None]: ...
    @property
    def work(self) -> Path | None: ...


class Run:
    def __init__(self, training: Limits) -> None:
        self._training = training
        self._started, self._reported = time.monotonic(), -np.inf
        self._fraction, self._step = 0.0, ("", 0)
        if earlier := self.recall("clock"):
            self._started -= earlier.settings["spent_s"]

    @property
    def spent(self) -> float:
        """The share of the budget that is gone, counting earlier attempts."""
        return (time.monotonic() - self._started) / max(self._training.budget_s, 1e-9)

    def report(
        self,
        stage: str,
        step: int,
        fraction: float,
        training_loss: float | None = None,
        validation_loss: float | None = None,
    ) -> None:
        """Call this often: it is where a cancellation is raised. It passes on every loss, and the rest now and then."""
        now = time.monotonic()
        self._fraction = min(max(self._fraction, fraction), 1.0)
        has_loss = training_loss is not None or validation_loss is not None
        if has_loss or stage != self._step[0] or now - self._reported > QUIET_S or fraction >= 1:
            self._reported, self._step = now, (stage, step)
            self.keep("clock", State({}, {"spent_s": now - self._started}))
            self._training.report(Progress(stage, step, self._fraction, training_loss, validation_loss))

    def pulse(self) -> None:
        """Give a cancellation its chance in the middle of a step."""
        self.report(*self._step, min(self._fraction, 0.999))

    def once(self, name: str, make: Callable[[], State]) -> State:
        """Return what an earlier attempt made under this name, or make it and keep it."""
        state = self.recall(name)
        if state is None:
            self.keep(name, state := make())
        return state

    def keep(self, name: str, state: State) -> None:
        if path := self._path(name):
            arrays = {key: np.asarray(each, order="C") for key, each in state.arrays.items()}
            path.parent.mkdir(parents=True, exist_ok=True)
            # Written whole or not at all.
            safetensors.numpy.save_file(arrays, path.with_suffix(".part"), {"settings": json.dumps(state.settings)})
            path.with_suffix(".part").replace(path)

    def recall(self, name: str) -> State | None:
        path = self._path(name)
        if not path or not path.exists():
            return None
        with safe_open(path, "numpy") as file:
            names = file.keys()
            return State({key: file.get_tensor(key) for key in names}, json.loads(file.metadata()["settings"]))

    def _path(self, name: str) -> Path | None:
        return self._training.work / f"{name}.safetensors" if self._training.work else None
