"""A symmetry score that a small CNN learns from people's ratings of contour maps (after Lin et al. 2019, 2021)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import nn

from analytics.arrays import BoolArray, FloatArray, IntArray
from analytics.errors import NotEstimable
from analytics.geometry.surface import Surface

N_PIXELS, SPAN_MM, CONTOUR_MM = 48, 176, 24
N_STEPS, BATCH_SIZE = 300, 24


def contour_map(points: FloatArray, seen: BoolArray, triangles: IntArray) -> FloatArray:
    """Return (2, N_PIXELS, N_PIXELS): bands of equal depth, and how far they miss those of the mirrored face.

    points: in mm, with x = 0 as the plane of symmetry, +y up and +z forward. A hole shows as no mismatch.
    """
    steps = (np.arange(N_PIXELS) - (N_PIXELS - 1) / 2) * SPAN_MM / N_PIXELS
    x, y = np.meshgrid(steps, points[:, 1].mean() - steps)
    origins = np.stack([x, y, np.full_like(x, points[:, 2].max() + 1)], axis=-1)
    hits = Surface(points, triangles).cast(origins, np.array([0, 0, -1.0]))
    phase = 2 * np.pi * hits.distance / CONTOUR_MM
    shown = hits.found & seen[triangles[hits.triangle]].all(axis=-1)
    mismatch = np.where(shown & shown[:, ::-1], np.abs(phase - phase[:, ::-1]).clip(max=np.pi), 0)
    # An outline that is wider on one side is the plainest asymmetry of all.
    mismatch[(hits.found != hits.found[:, ::-1]) & (shown | shown[:, ::-1])] = np.pi / 2
    return np.stack([np.where(shown, np.cos(phase), 0), mismatch]).astype(np.float32)


def _network() -> nn.Module:
    widths = ((2, 8), (8, 16), (16, 16))
    layers = [layer for n_in, n_out in widths for layer in (nn.Conv2d(n_in, n_out, 3, 2, 1), nn.ReLU())]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(3), nn.Flatten(), nn.Dropout(0.1), nn.Linear(144, 1))


@dataclass(frozen=True)
class SymmetryScorer:
    network: nn.Module
    mean: float
    sd: float
    bounds: tuple[float, float]

    @classmethod
    def fit(
        cls, maps: FloatArray, ratings: FloatArray, *, seed: int = 0, on_step: Callable[[], None] = lambda: None
    ) -> "SymmetryScorer":
        torch.manual_seed(seed)
        network = _network()
        scorer = cls(network, float(ratings.mean()), float(ratings.std()) or 1, (ratings.min(), ratings.max()))
        inputs, targets = torch.tensor(maps), torch.tensor((ratings - scorer.mean) / scorer.sd).float()
        optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.1)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 6e-3, total_steps=N_STEPS)
        for _ in range(N_STEPS):
            rows = torch.randint(len(inputs), (BATCH_SIZE,))
            batch = torch.where(torch.rand(BATCH_SIZE, 1, 1, 1) < 0.5, inputs[rows], inputs[rows].flip(3))
            # Another face's contours, half the time, keep it from knowing each rated face by heart.
            batch[::2, 0] = batch[1::2, 0]
            optimiser.zero_grad()
            nn.functional.huber_loss(
                network(batch.roll(int(torch.randint(-2, 3, ())), 2))[:, 0], targets[rows]
            ).backward()
            optimiser.step()
            schedule.step()
            on_step()
        network.eval()
        return scorer

    @torch.no_grad()
    def predict(self, maps: FloatArray) -> FloatArray:
        """A face and its mirror image get the same score."""
        scores = [self.network(batch) + self.network(batch.flip(3)) for batch in torch.tensor(maps).split(256)]
        return np.clip(self.mean + self.sd * torch.cat(scores)[:, 0].double().numpy() / 2, *self.bounds)


def save_scorers(scorers: Sequence[SymmetryScorer]) -> bytes:
    """Return one safetensors file, which holds no map and no identifier."""
    weights = nn.ModuleList(each.network for each in scorers).state_dict()
    scales = torch.tensor([[each.mean, each.sd, *each.bounds] for each in scorers], dtype=torch.float64)
    return save({**weights, "scales": scales}, {"format": "1"})


def load_scorers(content: bytes) -> list[SymmetryScorer]:
    try:
        weights = load(content)
        scales = weights.pop("scales").reshape(len(weights) // len(_network().state_dict()), 4).tolist()
        networks = nn.ModuleList(_network() for _ in scales).eval()
        networks.load_state_dict(weights)
    except (SafetensorError, KeyError, RuntimeError) as error:
        raise NotEstimable("This is not a symmetry scorer that FaceDB wrote.") from error
    return [
        SymmetryScorer(net, mean, sd, (low, high)) for net, (mean, sd, low, high) in zip(networks, scales, strict=True)
    ]
