"""The engine: how it is trained on a study's examples, how it looks at an image, and what it stores."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from numpy.random import Generator
from safetensors.torch import load_file
from threadpoolctl import threadpool_limits

from analytics.arrays import ByteArray, FloatArray
from landmarking.engines import IMAGE_KINDS
from landmarking.engines.base import Example, Learner, Prediction, Progress, State, Training, positions
from landmarking.engines.calibration import radius_factors
from landmarking.engines.image.eyes import without_covered_irises
from landmarking.engines.image.finder import NothingFound
from landmarking.engines.image.framing import Framing
from landmarking.engines.image.regions import Region, crops, in_colour
from landmarking.engines.twostage.augmentation import Picture
from landmarking.engines.twostage.learning import Crop, Schedule, train
from landmarking.engines.twostage.network import Found, HeatmapNetwork, ShapeNetwork
from landmarking.errors import NoFace
from landmarking.mask import BUILTIN
from landmarking.protocols import Protocol

TRUNK_FILE = BUILTIN / "imagenet-trunk.safetensors"
MAX_SIDE, MAX_LOOKS, MAX_CHECKS = 1024, 9, 40
# An image is doubtful where its points' spread is this many times the usual, and shows no face from the second.
DOUBTFUL_SPREAD, HOPELESS_SPREAD = 1.9, 6
# Where the finder fails, these windows are tried, as shift and size, and a face must be plainer than this in one.
SEARCHED = [
    (0, 0, 1.05),
    *((dx, 0, 0.72) for dx in (-0.1, 0.1)),
    *((dx, dy, 0.5) for dx in (-0.1, 0.1) for dy in (-0.1, 0.1)),
]
PLAIN_SPREAD = 1.5


@dataclass(frozen=True)
class Look:
    """What one pass made of a window, in the image's pixels."""

    points: FloatArray
    spread: FloatArray
    circles: FloatArray
    window_size: float

    @property
    def vagueness(self) -> float:
        return float(np.exp(np.log(self.spread).mean()) / self.window_size)


def new_network(layout: FloatArray, *, seed: int = 0) -> HeatmapNetwork:
    """Untrained but for its trunk, which has general image features from ImageNet."""
    torch.manual_seed(seed)
    network = HeatmapNetwork(torch.tensor(layout))
    network.trunk.load_state_dict(load_file(TRUNK_FILE))
    network.trunk.freeze_edges()
    return network


class TwoStage(Learner):
    name = "twostage"
    scan_kinds = IMAGE_KINDS

    def __init__(
        self,
        protocol: Protocol,
        framing: Framing,
        heatmaps: HeatmapNetwork,
        shape: ShapeNetwork,
        size: tuple[int, int],
        n_looks: int = 3,
    ) -> None:
        """size: the height and width of the network's input. Call `calibrate` before trusting radii or doubt."""
        self.protocol, self.framing, self.size, self.n_looks = protocol, framing, size, n_looks
        self.mirror_order = framing.mirror_order(protocol)
        self.heatmaps, self.shape = heatmaps.eval(), shape.eval()
        # As stored, so that a model predicts the same before and after it is saved.
        self.heatmaps.half().float()
        self.heatmaps.layout = self.shape.layout = torch.tensor(framing.layout).float().nan_to_num()
        self.factors: FloatArray = np.full(len(protocol.names), 2.0)
        self.usual_vagueness = self.circle_factor = 1.0

    def predict(self, scan: ByteArray, protocol: Protocol) -> Prediction:
        return self._report(self._look_closely(scan), scan, protocol)

    def follow(self, frame: ByteArray, protocol: Protocol, last: Prediction) -> Prediction:
        points = np.full_like(self.framing.layout, np.nan)
        points[positions(self.protocol.names, protocol)] = last.points
        if not last.doubtful and np.isfinite(points).mean() > 0.7:
            window = self.framing.around(points)
            look = self.look(frame, window)
            jump = np.abs(window.from_image(look.points).mean(axis=0) - self.framing.layout.mean(axis=0)).max()
            if jump < 0.08 and look.vagueness < DOUBTFUL_SPREAD * self.usual_vagueness:
                return self._report(look, frame, protocol)
        return self.predict(frame, protocol)

    def look(self, image: ByteArray, window: Region) -> Look:
        return self._looks(image, [window])[0]

    @torch.inference_mode()
    def _looks(self, image: ByteArray, windows: Sequence[Region]) -> list[Look]:
        """The windows must be of much the same place and size."""
        pixels = torch.from_numpy(np.stack([in_colour(crop) for crop in crops(image, windows, *self.size)]))
        # Two at a time is faster than one, and more would only take memory.
        found = Found(*map(torch.cat, zip(*map(self.heatmaps, pixels.split(2)), strict=True)))
        spreads = found.log_spread.exp()
        answers = (
            each.double().numpy() for each in (self.shape(found.points, spreads), spreads, found.log_circle.exp())
        )
        looks = []
        for window, points, spread, circles in zip(windows, *answers, strict=True):
            # In a mirrored window, what looks like the left of a pair is its right.
            order, size = (window.mirrored and self.mirror_order) or slice(None), window.size
            looks.append(Look(window.to_image(points)[order], spread[order] * size, circles[order] * size, size))
        return looks

    def _look_closely(self, image: ByteArray) -> Look:
        """Look once to centre the window, and then average further looks from slightly different windows."""
        try:
            windows = self.framing.candidates(image)[: 1 if self.mirror_order else None]
        except NothingFound:
            if self.framing.scan_kind != "lateral_photo" or not (windows := self._search(image)):
                raise
        first = min((self.look(image, window) for window in windows), key=lambda look: look.vagueness)
        centred, windows = self.framing.around(first.points), []
        for index in range(self.n_looks - 1):
            # Mirrored twins make the result the same for a face and its mirror image.
            turn, is_twin = divmod(index, 2) if self.mirror_order else (index, 0)
            dx, dy = 0.012 * bool(turn) * np.array([np.cos(2.4 * turn), np.sin(2.4 * turn)])
            window = centred.moved(dx, dy, 1 + 1.5 * dy, 2 * dx)
            windows.append(replace(window, mirrored=not window.mirrored) if is_twin else window)
        looks = self._looks(image, windows) if windows else [first]
        points, spread, circles = (
            np.array([getattr(each, key) for each in looks]) for key in ("points", "spread", "circles")
        )
        mean = np.average(points, axis=0, weights=np.broadcast_to(spread[..., None] ** -2, points.shape))
        disagreement = np.linalg.norm(points - mean, axis=2).mean(axis=0)
        return Look(mean, np.hypot(spread.mean(axis=0), disagreement), circles.mean(axis=0), centred.size)

    def _search(self, image: ByteArray) -> list[Region]:
        """The finder knows a profile by the whole head. Under a veil, or in a close crop, only the outline is left."""
        whole = replace(Region.whole(image), size=min(image.shape[:2]))
        starts = [replace(whole, mirrored=way).moved(*place) for way in (False, True) for place in SEARCHED]
        looks = [self.look(image, window) for window in starts]
        for n_kept in (6, 3, 2):
            looks.sort(key=lambda look: look.vagueness)
            looks = [self.look(image, self.framing.around(look.points)) for look in looks[:n_kept]]
        best = min(looks, key=lambda look: look.vagueness)
        return [self.framing.around(best.points)] if best.vagueness < PLAIN_SPREAD * self.usual_vagueness else []

    def _report(self, look: Look, image: ByteArray, protocol: Protocol) -> Prediction:
        times_usual = look.vagueness / self.usual_vagueness
        if times_usual > HOPELESS_SPREAD:
            raise NoFace("The image is too unlike those that the model learned from to place any point.")
        outside = ((look.points < -0.5) | (look.points > np.subtract(image.shape[1::-1], 0.5))).any(axis=1)
        hidden = np.where(outside, np.nan, 1)
        is_circle = np.array([landmark.has_radius for landmark in self.protocol.landmarks])
        wanted = positions(self.protocol.names, protocol)
        doubt, reasons = times_usual / DOUBTFUL_SPREAD, []
        if doubt >= 1:
            reasons.append(f"The model is {times_usual:.1f} times less sure of its points than usual.")
        if n_outside := int(np.isnan(hidden[wanted]).sum()):
            doubt = max(doubt, 1.0)
            reasons.append(f"The image is cut off: {n_outside} of the points would lie beyond its edge.")
        found = Prediction(
            names=protocol.names,
            points=(look.points * hidden[:, None])[wanted],
            radius95=(self.factors * look.spread * hidden)[wanted],
            doubt=doubt,
            reasons=tuple(reasons),
            circle_radii=np.where(is_circle, self.circle_factor * look.circles * hidden, np.nan)[wanted]
            if is_circle[wanted].any()
            else None,
        )
        return without_covered_irises(found)

    def calibrate(self, examples: Sequence[Example], training: Training | None = None) -> None:
        """Set the radii and the usual spread from images that the networks have not learned from."""
        errors, spreads = np.full((2, len(examples), len(self.protocol.names)), np.nan)
        vagueness = []
        for index, example in enumerate(examples):
            image = example.load()
            assert isinstance(image, np.ndarray)
            try:
                look = self._look_closely(image)
            except NoFace:
                continue
            errors[index], spreads[index] = np.linalg.norm(look.points - example.points, axis=1), look.spread
            vagueness.append(look.vagueness)
            if training and index % 5 == 4:
                training.report(Progress("calibration", index + 1, 1.0))
        self.factors = radius_factors(errors, spreads, [example.subject for example in examples])
        self.usual_vagueness = float(np.median(vagueness))

    @classmethod
    def fit(cls, training: Training) -> Self:
        started, options, protocol = time.monotonic(), training.parameters, training.protocol
        start = training.start if isinstance(training.start, TwoStage) else None
        examples = [*training.train, *training.validation[:: len(training.validation) // MAX_CHECKS + 1]]
        framing, firsts = Framing.learn(training.scan_kind, examples)
        is_alike = start and start.framing.scan_kind == training.scan_kind
        usual = start.size[0] if start and is_alike else 288 if training.scan_kind == "radiograph" else 176
        side = options["size"] or usual
        height, width = (
            16 * int(np.clip(round(each / 16), 3, MAX_SIDE // 16)) for each in (side, side * framing.aspect)
        )
        pictures = []
        for example, first in zip(examples, firsts, strict=True):
            pictures.append(Picture.of(example, first, framing.around(example.points), height, width))
            if len(pictures) % 20 == 0:
                training.report(Progress("reading", len(pictures), 0.0))
        learned, checked = pictures[: len(training.train)], pictures[len(training.train) :]
        mirror_order = framing.mirror_order(protocol)

        def draw(rng: Generator) -> Crop:
            return learned[rng.integers(len(learned))].varied(height, width, rng, mirror_order)

        heatmaps, is_familiar = new_network(framing.layout, seed=training.seed), False
        if start:
            is_familiar = start.lend(heatmaps, protocol) == len(protocol.names) and bool(is_alike)
        batch_size, gentle = 2 if height * width > 60_000 else 4, 0.35 if is_familiar else 1
        schedule = Schedule(
            n_steps=max(options["epochs"] * max(len(learned), 20) // batch_size, 1),
            budget_s=max(training.budget_s * 0.95 - (time.monotonic() - started), 1),
            batch_size=batch_size,
            rate=Schedule.rate * gentle,
            trunk_rate=Schedule.trunk_rate * gentle,
            seed=training.seed,
            report=training.report,
            work=training.work,
        )
        # NumPy's idle threads spin, and would take the cores from torch's.
        with threadpool_limits(1, "blas"):
            shape = train(heatmaps, draw, [picture.plain(height, width) for picture in checked], schedule)
            engine = cls(protocol, framing, heatmaps, shape, (height, width), options["looks"])
            engine.calibrate(examples[len(training.train) :], training)
        return engine

    def lend(self, network: HeatmapNetwork, protocol: Protocol) -> int:
        """Copy all that this model knows into a network for a protocol. Returns how many of its landmarks it knew."""
        shared = [name for name in protocol.names if name in self.protocol.names]
        weights = self.heatmaps.state_dict()
        for key, rows in network.each.items():
            known, weights[f"each.{key}"] = weights[f"each.{key}"], rows.detach().clone()
            for name in shared:
                weights[f"each.{key}"][protocol.names.index(name)] = known[self.protocol.names.index(name)]
        network.load_state_dict(weights)
        return len(shared)

    def save(self) -> State:
        arrays = {f"heatmaps.{name}": each.half().numpy() for name, each in self.heatmaps.state_dict().items()}
        arrays |= {f"shape.{name}": each.numpy() for name, each in self.shape.state_dict().items()}
        settings = {
            "protocol": self.protocol.to_dict(),
            "framing": self.framing.to_dict(),
            "size": list(self.size),
            "n_looks": self.n_looks,
            "usual_vagueness": self.usual_vagueness,
            "circle_factor": self.circle_factor,
        }
        return State(arrays | {"factors": self.factors}, settings)

    @classmethod
    def load(cls, state: State) -> Self:
        settings = state.settings
        protocol, framing = Protocol.from_dict(settings["protocol"]), Framing.from_dict(settings["framing"])
        protocol.check()
        (height, width), n_looks = map(int, settings["size"]), int(settings["n_looks"])
        sides_fit = all(0 < side <= MAX_SIDE and side % 16 == 0 for side in (height, width))
        if not sides_fit or not 1 <= n_looks <= MAX_LOOKS or framing.layout.shape != (len(protocol.names), 2):
            raise ValueError("Its settings are out of range.")
        heatmaps, shape = HeatmapNetwork(torch.tensor(framing.layout)), ShapeNetwork(torch.tensor(framing.layout))
        for part, network in (("heatmaps", heatmaps), ("shape", shape)):
            network.load_state_dict({key: torch.tensor(state.arrays[f"{part}.{key}"]) for key in network.state_dict()})
        engine = cls(protocol, framing, heatmaps, shape, (height, width), n_looks)
        engine.factors = state.array("factors", len(protocol.names))
        engine.usual_vagueness = max(float(settings["usual_vagueness"]), 1e-9)
        engine.circle_factor = float(np.clip(float(settings.get("circle_factor", 1)), 0.5, 2))
        return engine
