"""The training loop of both stages, on any stream of crops."""

import time
from collections import deque
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from analytics.arrays import ByteArray, FloatArray
from landmarking.engines.base import Progress, State
from landmarking.engines.image.regions import to_window
from landmarking.engines.run import Run
from landmarking.engines.twostage.network import STRIDE, Found, HeatmapNetwork, ShapeNetwork, cell_centres

HEAT_SD_CELLS = 0.7
N_CHECKS, PATIENCE, COOLING = 20, 7, 3
REPORT_S, CHECKPOINT_S = 3, 30
N_REMEMBERED = 4000  # of the first stage's latest outputs, from which the second learns
HEAT_SHARE = 0.93  # of the time


@dataclass(frozen=True)
class Crop:
    """One input with its truth, in its own pixels."""

    pixels: ByteArray  # (height, width, 3)
    points: FloatArray  # (n_landmarks, 2); NaN where unlabelled
    circle_radii: FloatArray | None = None  # (n_landmarks,); NaN but for circles
    weights: FloatArray | None = None  # (n_landmarks,); below 1 for labels that are trusted less
    # The same face, changed. Its labels have the same slips, so the moves between the two are exact.
    twin: "Crop | None" = None


@dataclass(frozen=True)
class Schedule:
    """The rate falls to zero at whichever limit comes first."""

    n_steps: int
    budget_s: float = float("inf")
    batch_size: int = 4
    rate: float = 2e-3
    trunk_rate: float = 4e-3  # as a share of each layer's typical weight
    stops_early: bool = True  # and keeps the best weights rather than the last
    # For each landmark, how much its move from a crop to its twin counts. Every crop then needs a twin.
    twin_weights: FloatArray | None = None
    seed: int = 0
    report: Callable[[Progress], None] = lambda progress: None
    work: Path | None = None


class Batch(NamedTuple):
    pixels: Tensor
    points: Tensor  # in the window
    circles: Tensor
    weights: Tensor  # 0 for points that are unlabelled or outside


def device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def train(
    heatmaps: HeatmapNetwork, draw: Callable[[Generator], Crop], checks: Sequence[Crop], schedule: Schedule
) -> ShapeNetwork:
    """Train `heatmaps` in place, keep its weights that did best on `checks`, and return the second stage for them."""
    run = Run(schedule)
    heatmaps.to(device())
    optimiser = _optimiser(heatmaps, schedule)
    tally: dict[str, Any] = {
        "step": 0,
        "n_checks": 0,
        "best": None,
        "least": np.inf,
        "best_check": 0,
        "last_check": N_CHECKS,
    }
    outputs: deque[Tensor] = deque(maxlen=N_REMEMBERED // schedule.batch_size)
    if saved := run.recall("heatmaps"):
        tally = _restore(saved, heatmaps, optimiser, outputs)
    else:
        # Fine-tuning must not end worse than it began.
        _check(heatmaps, checks, tally)

    def done() -> float:
        return min(1.0, max(tally["step"] / schedule.n_steps, run.spent / HEAT_SHARE))

    losses, reported_at, saved_at = [], time.monotonic(), time.monotonic()
    while tally["n_checks"] < tally["last_check"]:
        # Each step has its own seed, so that a resumed run draws what an unbroken one would.
        rng = np.random.default_rng([schedule.seed, tally["step"]])
        torch.manual_seed(int(rng.integers(2**62)))
        falling = min(1.6 * (1 - done()), (tally["last_check"] - done() * N_CHECKS) / COOLING)
        for group in optimiser.param_groups:
            group["lr"] = group["peak"] * min((tally["step"] + 1) / 20, 1, max(falling, 0.01))
        drawn = [draw(rng) for _ in range(schedule.batch_size)]
        batch = _batch(drawn + [crop.twin for crop in drawn if crop.twin])
        found = heatmaps.train()(batch.pixels)
        optimiser.zero_grad()
        (_loss(found, batch) + _twin_loss(found, batch, schedule.twin_weights)).backward()
        nn.utils.clip_grad_norm_(heatmaps.parameters(), 5.0)
        optimiser.step()
        tally["step"] += 1
        outputs.append(_remembered(found, batch))
        losses.append(_error(outputs[-1][..., :2], outputs[-1]).item())

        fraction, validation_loss = done(), None
        if fraction * N_CHECKS >= tally["n_checks"] + 1:
            tally["n_checks"] = int(fraction * N_CHECKS)
            validation_loss = _check(heatmaps, checks, tally)
            # Much of the gain comes as the rate falls, so an early stop lets it fall first.
            if schedule.stops_early and tally["n_checks"] - tally["best_check"] >= PATIENCE:
                tally["last_check"] = min(tally["last_check"], tally["n_checks"] + COOLING)
        if schedule.work and (validation_loss is not None or time.monotonic() - saved_at > CHECKPOINT_S):
            run.keep("heatmaps", _checkpoint(heatmaps, optimiser, outputs, tally))
            saved_at = time.monotonic()
        if validation_loss is not None or time.monotonic() - reported_at > REPORT_S:
            loss = float(np.mean(losses))
            run.report("heatmaps", tally["step"], fraction * HEAT_SHARE, loss, validation_loss)
            losses, reported_at = [], time.monotonic()

    if schedule.stops_early:
        heatmaps.load_state_dict(tally["best"])
    # Early outputs have errors that the finished network no longer makes.
    latest = torch.cat(list(outputs)[-max(tally["step"] // 3, 1) :])
    checked = _outputs(heatmaps, checks)
    heatmaps.cpu().eval()
    return _train_shape(heatmaps.layout, latest, checked, schedule)


def _checkpoint(
    heatmaps: HeatmapNetwork, optimiser: torch.optim.Optimizer, outputs: Sequence[Tensor], tally: dict[str, Any]
) -> State:
    moments = {str(index): each for index, each in optimiser.state_dict()["state"].items()}
    settings = {"tally": tally | {"best": None}, "moments": list(moments)}
    state = State({"outputs": torch.stack(list(outputs)).numpy()}, settings)
    for name, tensors in {"now": heatmaps.state_dict(), "best": tally["best"], **moments}.items():
        state = state.with_part(name, State({key: each.cpu().numpy() for key, each in tensors.items()}, {}))
    return state


def _restore(
    state: State, heatmaps: HeatmapNetwork, optimiser: torch.optim.Optimizer, outputs: deque[Tensor]
) -> dict[str, Any]:
    """Undo `_checkpoint` in place, and return its tally."""

    def tensors(name: str) -> dict[str, Tensor]:
        return {key: torch.tensor(each) for key, each in state.part(name).arrays.items()}

    heatmaps.load_state_dict(tensors("now"))
    moments = {int(name): tensors(name) for name in state.settings["moments"]}
    # A fused step pairs a weight and its moments by their place in memory, and a file keeps no layout.
    weights = [each for group in optimiser.param_groups for each in group["params"]]
    for index, own in moments.items():
        own |= {key: torch.empty_like(weights[index]).copy_(each) for key, each in own.items() if key != "step"}
    optimiser.load_state_dict(optimiser.state_dict() | {"state": moments})
    outputs.extend(torch.tensor(state.arrays["outputs"]))
    return {**state.settings["tally"], "best": tensors("best")}


def _optimiser(heatmaps: HeatmapNetwork, schedule: Schedule) -> torch.optim.Optimizer:
    groups = []
    for layer in heatmaps.trunk.modules():
        if isinstance(layer, nn.Conv2d) and layer.weight.requires_grad:
            typical = layer.weight.detach().abs().mean().item()
            groups.append({"params": list(layer.parameters()), "peak": schedule.trunk_rate * typical})
    others = [value for name, value in heatmaps.named_parameters() if not name.startswith("trunk.")]
    groups.append({"params": others, "peak": schedule.rate})
    return torch.optim.AdamW(groups, betas=(0.9, 0.99), weight_decay=0.02, fused=True)


def _batch(crops: Sequence[Crop]) -> Batch:
    height, width = crops[0].pixels.shape[:2]
    points = to_window(np.array([crop.points for crop in crops]), height, width)
    nothing = np.full(points.shape[1], np.nan)
    circles = np.array([nothing if crop.circle_radii is None else crop.circle_radii for crop in crops]) / height
    weights = np.array([np.ones(len(nothing)) if crop.weights is None else crop.weights for crop in crops])
    weights = weights * (np.abs(points) < [width / height / 2, 0.5]).all(axis=2)
    truths = (torch.tensor(array, dtype=torch.float32) for array in (np.nan_to_num(points), circles, weights))
    pixels = torch.from_numpy(np.stack([crop.pixels for crop in crops]))
    return Batch(*(tensor.to(device()) for tensor in (pixels, *truths)))


def _distance(points: Tensor, truth: Tensor) -> Tensor:
    return ((points - truth).square().sum(dim=-1) + 1e-8).sqrt()


def _loss(found: Found, batch: Batch) -> Tensor:
    _, height, width, _ = batch.pixels.shape
    across, down = (
        (-(((centres - batch.points[..., axis, None]) * height / STRIDE / HEAT_SD_CELLS) ** 2) / 2).softmax(dim=2)
        for axis, centres in enumerate(cell_centres(height, width, batch.points.device))
    )
    loss = -(down[:, :, None] @ found.log_heat @ across[..., None])[..., 0, 0]
    # The logarithm keeps a point that is far off, or wrongly labelled, from outweighing the near ones.
    for points in (found.peaks, found.points):
        loss = loss + (1 + _distance(points, batch.points) * height / STRIDE).log() * 2
    error = _distance(found.points, batch.points).detach()
    loss = loss + 0.2 * (found.log_spread + 3 * (1 + error / found.log_spread.exp() / 2).log())
    is_circle = batch.circles > 0
    circle_loss = (found.log_circle - torch.where(is_circle, batch.circles, 1).log()).abs() * is_circle
    return ((loss + 10 * circle_loss) * batch.weights).sum() / batch.weights.sum().clamp(min=1)


def _twin_loss(found: Found, batch: Batch, twin_weights: FloatArray | None) -> Tensor | int:
    """How far each point's move from a crop to its twin is from the true move. Twins are the batch's second half."""
    if twin_weights is None:
        return 0
    weights = torch.minimum(*batch.weights.chunk(2))
    cells = _distance(*(found.points - batch.points).chunk(2)) * batch.pixels.shape[1] / STRIDE
    return ((1 + cells).log() * weights * weights.new_tensor(twin_weights)).sum() / weights.sum().clamp(min=1)


def _remembered(found: Found, batch: Batch) -> Tensor:
    """(batch, n_landmarks, 6): the found point, its spread, the true point, its weight."""
    parts = [found.points, found.log_spread.exp()[..., None], batch.points, batch.weights[..., None]]
    return torch.cat(parts, dim=2).detach().cpu()


def _error(points: Tensor, outputs: Tensor) -> Tensor:
    """The mean distance from the truth, in per cent of the window's height."""
    weights = outputs[..., 5]
    return 100 * (_distance(points, outputs[..., 3:5]) * weights).sum() / weights.sum().clamp(min=1)


@torch.no_grad()
def _outputs(heatmaps: HeatmapNetwork, crops: Sequence[Crop]) -> Tensor:
    batches = (_batch(crops[start : start + 4]) for start in range(0, len(crops), 4))
    return torch.cat([_remembered(heatmaps.eval()(batch.pixels), batch) for batch in batches])


def _check(heatmaps: HeatmapNetwork, checks: Sequence[Crop], tally: dict[str, Any]) -> float:
    outputs = _outputs(heatmaps, checks)
    error = _error(outputs[..., :2], outputs).item()
    # A few checks are noisy, and the later weights are the more settled: they win a near tie.
    if error < tally["least"] * 1.02:
        tally["best"], tally["best_check"] = deepcopy(heatmaps.state_dict()), tally["n_checks"]
    tally["least"] = min(tally["least"], error)
    return error


def _train_shape(layout: Tensor, outputs: Tensor, checked: Tensor, schedule: Schedule) -> ShapeNetwork:
    """It starts by moving nothing, and stays so unless moving does better on the checks."""
    torch.manual_seed(schedule.seed)
    shape = ShapeNetwork(layout)
    optimiser = torch.optim.AdamW(shape.parameters(), 1e-3, weight_decay=0.3)
    n_steps = int(np.clip(len(outputs), 50, 1000))
    best, least = deepcopy(shape.state_dict()), _error(checked[..., :2], checked).item()
    for step in range(1, n_steps + 1):
        optimiser.param_groups[0]["lr"] = 1e-3 * (1 - (step - 1) / n_steps)
        some = outputs[torch.randint(len(outputs), (64,))]
        loss = _error(shape.train()(some[..., :2], some[..., 2]), some)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        if step % (n_steps // 10) == 0:
            with torch.no_grad():
                error = _error(shape.eval()(checked[..., :2], checked[..., 2]), checked).item()
            if error < least:
                best, least = deepcopy(shape.state_dict()), error
            fraction = HEAT_SHARE + (1 - HEAT_SHARE) * step / n_steps
            schedule.report(Progress("shape", step, fraction, loss.item(), error))
    shape.load_state_dict(best)
    return shape.eval()
