"""Train the built-in frontal model: the two-stage engine, on portraits that are changed anew for every step."""

import logging
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from PIL import Image
from torch.nn import functional

from landmarking.engines.base import Example, Progress
from landmarking.engines.image.framing import Framing
from landmarking.engines.image.regions import to_crop, to_window
from landmarking.engines.twostage.engine import TwoStage, new_network
from landmarking.engines.twostage.learning import Crop, Schedule, train
from landmarking.protocols import load_protocol
from landmarking.training.photos.blends import blend
from landmarking.training.photos.camera import backdrop, expose, scene
from landmarking.training.photos.looks import dress
from landmarking.training.photos.movements import hide_covered_irises, move_eyes, open_mouth, random_warp, slide
from landmarking.training.photos.portraits import Portrait

log = logging.getLogger(__name__)
SIDE, N_LOOKS, N_SCENES, N_REPEATS = 160, 3, 300, 6
ZOOM = 0.95  # of the finder's window
# How often each source is drawn, and how far its labels are trusted.
SOURCES = {
    "neutral_front": (0.62, 1.0),
    "smiling_front": (0.18, 0.7),
    "neutral_left_3quarter": (0.03, 0.4),
    "neutral_right_3quarter": (0.03, 0.4),
    "render": (0.13, 0.4),
    "simulated_front": (0.04, 0.8),
}
# The outline can be placed only roughly along itself, and the measures rest on lids, lips and irises.
IMPORTANCE = np.repeat([0.25, 1.0, 0.4, 1.3], [17, 10, 9, 34])
IMPORTANCE[[18, 19, 20, 23, 24, 25, 55, 56, 58, 59]] = 1.8
IMPORTANCE[[8, 33, 36, 39, 42, 45, 48, 50, 51, 52, 54, 57]] = 2.4
IMPORTANCE[[37, 38, 43, 44]] = 3.5
# Brows, lids and the lower lip are what a network follows too little. Asked of corners too, it blunts them.
FOLLOWED = 7.0 * np.isin(np.arange(70), [18, 19, 20, 23, 24, 25, 37, 38, 40, 41, 43, 44, 46, 47, 55, 56, 58, 59])


class Crops:
    def __init__(self, portraits: Sequence[Portrait], framing: Framing) -> None:
        rng = np.random.default_rng(1)
        self._scenes, self._framing = [scene(rng) for _ in range(N_SCENES)], framing
        self._portraits = [each for each in portraits if each.source in SOURCES]
        sources = [each.source for each in self._portraits]
        chances = np.array([SOURCES[source][0] / sources.count(source) for source in sources])
        self._chances = chances / chances.sum()
        self._grid = to_window(np.indices((SIDE, SIDE))[::-1].transpose(1, 2, 0).astype(float), SIDE)

    def draw(self, rng: Generator) -> Crop:
        return self._crop(self._choose(rng), rng, rng, rng)

    def draw_twins(self, rng: Generator) -> Crop:
        """One face twice: mostly moved in another way, and otherwise seen by another camera."""
        portrait, seeds = self._choose(rng), rng.integers(2**62, size=3)
        crop = self._crop(portrait, *map(np.random.default_rng, seeds))
        seeds[0 if rng.random() < 0.7 else 2] += 1
        return replace(crop, twin=self._crop(portrait, *map(np.random.default_rng, seeds)))

    def _choose(self, rng: Generator) -> Portrait:
        portrait = self._portraits[rng.choice(len(self._portraits), p=self._chances)]
        return portrait.mirrored() if rng.random() < 0.5 else portrait

    def _crop(self, portrait: Portrait, moves: Generator, looks: Generator, camera: Generator) -> Crop:
        if portrait.source.endswith("front"):
            portrait = (slide if moves.random() < 0.55 else move_eyes)(portrait, moves)
        if portrait.source == "neutral_front" and moves.random() < 0.2:
            portrait = open_mouth(portrait, moves)
        portrait = dress(hide_covered_irises(portrait), looks)

        # The finder's window is rougher than the one that later looks take from the points.
        rough = 2.2 if camera.random() < 0.25 else 1
        dx, dy, zoom, turn = camera.normal(0, [0.014, 0.016, 0.035, 0.05]) * rough
        window = self._framing.around(portrait.points[:70]).moved(dx, dy, np.exp(zoom), turn)
        skew = np.eye(2) + camera.normal(0, [[0.03, 0.012], [0.012, 0.03]])
        before = to_crop(window.from_image(portrait.points) @ np.linalg.inv(skew), SIDE)
        while True:
            warp = random_warp(before, portrait.px_per_mm * SIDE / window.size, moves)
            points = warp.forward(before)
            if (np.isnan(points) == np.isnan(before)).all():
                break
        places = window.to_image((self._grid - warp.field(SIDE) / SIDE).reshape(-1, 2) @ skew)
        grid = torch.from_numpy((places + 0.5) * (2 / portrait.side) - 1).float().view(1, SIDE, SIDE, 2)
        source = torch.from_numpy(portrait.pixels).permute(2, 0, 1)[None].float()
        mode = "bicubic" if camera.random() < 0.4 else "bilinear"
        person = functional.grid_sample(source, grid, mode, "border", align_corners=False)[0].permute(1, 2, 0)
        cut_out = Image.fromarray(person.clamp_(0, 255).round_().byte().numpy())
        if portrait.source == "render" or camera.random() < 0.7:
            image = backdrop(self._scenes, SIDE, camera)
            image.paste(cut_out, mask=cut_out)
        else:
            image = cut_out.convert("RGB")
        pixels = expose(image, camera, blur_px=2.4)
        if camera.random() < 0.06:  # the edge of the photograph
            pixels = pixels.copy()
            np.rot90(pixels, int(camera.integers(4)))[: camera.integers(1, SIDE // 9)] = 0
        radii = np.r_[np.full(68, np.nan), np.linalg.norm(points[70::2] - points[71::2], axis=1) / 2]
        return Crop(pixels, points[:70], radii, IMPORTANCE * SOURCES[portrait.source][1])


def with_blends(portraits: Sequence[Portrait]) -> list[Portrait]:
    """Each neutral face is repeated, so that blends are two thirds of them."""
    rng = np.random.default_rng(4)
    neutral = [each for each in portraits if each.source == "neutral_front"]
    faces = neutral + [each.mirrored() for each in neutral]
    pairs = rng.integers(len(faces), size=(2 * N_REPEATS * len(neutral), 2))
    return [*portraits, *neutral * (N_REPEATS - 1), *(blend(faces[one], faces[other], rng) for one, other in pairs)]


def train_frontal(
    portraits: Sequence[Portrait],
    held_out: Sequence[Portrait],
    examples: Sequence[Example],
    *,
    n_steps: int,
    work: Path,
) -> tuple[TwoStage, TwoStage]:
    """Return a model that has not seen the `held_out` people, and one that has. Their `examples` calibrate both."""
    framing = framing_of(portraits)

    def report(progress: Progress) -> None:
        if progress.validation_loss is not None:
            log.info("frontal: %s", progress)

    crops, others = Crops(with_blends(portraits), framing), Crops(held_out, framing)
    checks = [others.draw(np.random.default_rng([2, index])) for index in range(48)]
    heatmaps, main = new_network(framing.layout), Schedule(n_steps, stops_early=False, report=report, work=work)
    train(heatmaps, crops.draw, checks, main)
    finish = replace(main, n_steps=n_steps // 3, batch_size=3, twin_weights=FOLLOWED, seed=1)
    finish = replace(finish, rate=0.6 * main.rate, trunk_rate=0.6 * main.trunk_rate)

    def finished(crops: Crops, name: str) -> TwoStage:
        shape = train(network := deepcopy(heatmaps), crops.draw_twins, checks, replace(finish, work=work / name))
        return TwoStage(load_protocol("multipie68"), framing, network, shape, (SIDE, SIDE), N_LOOKS)

    checked = finished(crops, "twins")
    checked.calibrate(examples)
    engine = finished(Crops(with_blends([*portraits, *held_out]), framing), "everyone")
    engine.factors, engine.usual_vagueness = checked.factors, checked.usual_vagueness
    return checked, engine


def correct_irises(engine: TwoStage, examples: Sequence[Example]) -> None:
    """Millimetres rest on the iris, and training leaves it about 1% wide on the very photographs that it learned."""
    found = np.array([engine.predict(each.load(), engine.protocol).circle_radii for each in examples])  # type: ignore[arg-type]
    engine.circle_factor /= float(np.nanmean(found / np.array([each.circle_radii for each in examples])))


def framing_of(portraits: Sequence[Portrait]) -> Framing:
    at_rest = [each.face.from_image(each.points[:70]) for each in portraits if each.source == "neutral_front"]
    mean = np.mean(at_rest, axis=0)
    layout = (mean + mean[load_protocol("multipie68").mirror_order] * [-1, 1]) / 2
    return replace(Framing.of_face("frontal_photo"), box=(0.0, 0.0, ZOOM), layout=layout / ZOOM)
