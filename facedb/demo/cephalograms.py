"""Drawings of a radiograph and a profile photograph of someone who does not exist, with their true points."""

import io
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from analytics.arrays import FloatArray
from analytics.lazy import interpolate
from landmarking.cephalometry.superimposition import moved
from landmarking.protocols import load_protocol

MM_PER_PIXEL, SIZE, OVERSAMPLING = 0.35, (600, 640), 3
# From the template's millimetres, with y down, to the radiograph's pixels.
ONTO_FILM = np.array([[1, 0, 40], [0, 1, 115]]) / MM_PER_PIXEL
RULER = np.array([[150, -100], [150, -50]])
# What moves with the lower jaw, and by what share of its shift.
JAW = dict.fromkeys(("B", "Pog", "Gn", "Me", "L1a", "sl", "pg", "gn", "me"), 1.0) | {"L1": 0.6, "li": 0.6, "Go": 0.5}
BONES = (("Ar", "Go", "Me", "Gn", "Pog", "B", "L1", "OPp"), ("PNS", "ANS", "A", "U1", "OPp"), ("S", "N", "Or", "Po"))


@dataclass(frozen=True)
class DrawnPair:
    """Points are pixels, of ceph31 on the radiograph and of profile on the photograph. The images are PNG."""

    radiograph: bytes
    traced: FloatArray
    photograph: bytes
    seen: FloatArray
    matrix: FloatArray  # from the radiograph's pixels to the photograph's


def drawn_pair(seed: int, jaw_mm: float = 0, *, faces_left: bool = False) -> DrawnPair:
    """jaw_mm: how far the lower jaw stands forward of a class I face's."""
    rng, (skull, profile) = np.random.default_rng(seed), map(load_protocol, ("ceph31", "profile"))
    typical = dict(zip((*skull.names, *profile.names), (*skull.template, *profile.template), strict=True))
    at = {name: place + rng.normal(0, 0.7, 2) + [jaw_mm * JAW.get(name, 0), 0] for name, place in typical.items()}
    bridge = (at["n"] + at["prn"]) / 2 + [rng.normal(0, 1), 0]
    upper = [(30, -112), (86, -100), (103, -78), at["g"], at["n"], bridge, *(at[n] for n in ("prn", "cm", "sn", "ls"))]
    lower = [*(at[name] for name in ("sto", "li", "sl", "pg", "gn", "me")), (62, 86), (50, 130)]
    skin = np.vstack([_curve([*upper, at["sto"]]), _curve(lower), [(-100, 130), (-100, -112)]])

    film = _Sheet(ONTO_FILM, "L", 22)
    film.fill(skin, 48)
    film.fill(np.array([at["N"], at["g"] - [6, 0], (90, -88), (30, -105), (-100, -105), (-100, -10), at["S"]]), 170)
    for grey, names in zip((185, 165, 110), BONES, strict=True):
        film.fill(np.array([at[name] for name in names]), grey)
    for tip, apex in (("U1", "U1a"), ("L1", "L1a")):
        middle = (at[tip] + at[apex]) / 2
        film.fill(np.array([at[tip], middle + np.array([3.5, 0]), at[apex], middle - np.array([3.5, 0])]), 240)
    for y in range(RULER[0, 1], RULER[1, 1] + 1, 10):
        film.fill(np.array([(146, y - 0.4), (154, y - 0.4), (154, y + 0.4), (146, y + 0.4)]), 240)

    turn, zoom = np.radians(rng.uniform(-8, 8)), rng.uniform(0.8, 0.95)
    linear = zoom * np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]]) * [1 - 2 * faces_left, 1]
    matrix = np.column_stack([linear, np.divide(SIZE, 2) + rng.uniform(-10, 10, 2) - linear @ np.divide(SIZE, 2)])
    onto_paper = matrix @ np.vstack([ONTO_FILM, [0, 0, 1]])
    paper = _Sheet(onto_paper, "RGB", (205, 218, 230))
    paper.fill(skin, (206, 160, 132))
    paper.fill(
        np.array([(30, -112), (80, -102), (50, -60), (5, -45), (-30, 20), (-100, 20), (-100, -112)]), (70, 50, 38)
    )
    paper.fill(
        at["t"] + _curve([(0, 0), (-3, -15), (-15, -22), (-26, -8), (-20, 18), (-7, 32), (0, 0)]), (184, 132, 108)
    )
    paper.fill(at["ex"] + np.array([(0, 0), (11, -4), (11, 3)]), (60, 44, 38))
    paper.fill(np.array([at["ch"], at["sto"] - [1, 1], at["sto"] - [1, -1]]), (130, 70, 66))
    traced = moved(np.array([at[name] for name in skull.names]), ONTO_FILM)
    seen = moved(np.array([at[name] for name in profile.names]), onto_paper)
    return DrawnPair(film.png(rng), traced, paper.png(rng), seen, matrix)


def _curve(places: list) -> FloatArray:
    along = np.cumsum(np.append(0, np.linalg.norm(np.diff(np.array(places, dtype=float), axis=0), axis=1) ** 0.5))
    return interpolate.make_interp_spline(along, np.array(places, dtype=float), k=2)(
        np.linspace(0, along[-1], 30 * len(places))
    )


class _Sheet:
    def __init__(self, onto: FloatArray, mode: str, background: int | tuple[int, ...]) -> None:
        self.onto, self.image = onto, Image.new(mode, (SIZE[0] * OVERSAMPLING, SIZE[1] * OVERSAMPLING), background)

    def fill(self, outline_mm: FloatArray, paint: int | tuple[int, ...]) -> None:
        ImageDraw.Draw(self.image).polygon(
            ((moved(outline_mm, self.onto) + 0.5) * OVERSAMPLING).ravel().tolist(), paint
        )

    def png(self, rng: np.random.Generator) -> bytes:
        pixels = np.asarray(self.image.reduce(OVERSAMPLING).filter(ImageFilter.BoxBlur(0.7)))
        image = Image.fromarray(pixels + rng.integers(0, 4, pixels.shape, dtype=np.uint8))
        ImageDraw.Draw(image).text((12, SIZE[1] - 28), "Simulated", "white", font_size=16)
        image.save(out := io.BytesIO(), "PNG", compress_level=1)
        return out.getvalue()
