"""Move the parts of a portrait, each side by itself: lids, gaze, lips and jaw, and smooth warps of anything."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from analytics.arrays import ByteArray, FloatArray
from landmarking.palsy.droop import plant_droop
from landmarking.training.photos.portraits import BROWS, IRISES, LOWER_LIDS, UPPER_LIDS, Portrait

SIDES = ("right", "left")
SHUT_MM = 2.2  # through a narrower opening no iris can be placed


def move_eyes(portrait: Portrait, rng: Generator) -> Portrait:
    """Turn the gaze, lower or close one upper lid or both, and slide a brow."""
    pixels, points = portrait.pixels.copy(), portrait.points.copy()
    if rng.random() < 0.45 and np.isfinite(points[68:]).all():
        turn, widen = rng.normal(0, 2.2) * portrait.px_per_mm, rng.normal(0, 0.05)
        for side in range(2):
            _turn_eye(pixels, points, side, turn, widen)
    both = rng.choice([0, rng.uniform(0, 6), 20], p=[0.68, 0.18, 0.14])
    weak = rng.integers(3)
    for side, name in enumerate(SIDES):
        lowered = rng.choice([rng.uniform(1, 5), rng.uniform(2, 9), 20], p=[0.6, 0.3, 0.1]) if side == weak else both
        sag = rng.uniform(-2, 3) if rng.random() < 0.15 else 0
        if rng.random() < 0.2:
            pixels, points = plant_droop(pixels, points, "brow", name, rng.uniform(-6, 7))
        if sag:
            pixels, points = plant_droop(pixels, points, "lower_lid", name, sag)
        if lowered:
            pixels, points = plant_droop(pixels, points, "upper_lid", name, lowered)
        if lowered > 5:
            _lashes(pixels, points[UPPER_LIDS[side]], portrait.px_per_mm, rng)
    return replace(portrait, pixels=pixels, points=points)


def slide(portrait: Portrait, rng: Generator) -> Portrait:
    """Lower or raise either brow, and lower either lid a little."""
    pixels, points = portrait.pixels, portrait.points
    for side in SIDES:
        if rng.random() < 0.6:
            pixels, points = plant_droop(pixels, points, "brow", side, rng.uniform(-4, 8))
        if rng.random() < 0.45:
            pixels, points = plant_droop(pixels, points, "upper_lid", side, rng.uniform(1, 6))
    return replace(portrait, pixels=pixels, points=points)


def hide_covered_irises(portrait: Portrait) -> Portrait:
    points = portrait.points.copy()
    for upper, lower, iris in zip(UPPER_LIDS, LOWER_LIDS, IRISES, strict=True):
        if (points[lower] - points[upper])[1:3, 1].mean() < SHUT_MM * portrait.px_per_mm:
            points[iris] = np.nan
    return replace(portrait, points=points)


def _curve(points: FloatArray, x: FloatArray) -> FloatArray:
    inside = (x.clip(points[0, 0], points[-1, 0]) - points[0, 0]) / 20
    return np.polyval(np.polyfit((points[:, 0] - points[0, 0]) / 20, points[:, 1], 3), inside)


def _box(pixels: ByteArray, points: FloatArray, margin: float) -> tuple[ByteArray, FloatArray, FloatArray]:
    """A view of the pixels around the points, its columns' x, and its rows' y as a column."""
    left, top = np.maximum(points.min(axis=0) - margin, 0).astype(int)
    right, bottom = np.minimum(points.max(axis=0) + margin + 2, len(pixels)).astype(int)
    return pixels[top:bottom, left:right], np.arange(left, right) * 1.0, np.arange(top, bottom)[:, None] * 1.0


def _turn_eye(pixels: ByteArray, points: FloatArray, side: int, turn: float, widen: float) -> None:
    upper, lower, iris = points[UPPER_LIDS[side]], points[LOWER_LIDS[side]], points[IRISES[side], 0]
    moved = iris[1] + turn + (iris - iris[1]) * (1 + widen)
    if not upper[0, 0] + 1 < min(moved[0], iris[0]) < max(moved[2], iris[2]) < upper[-1, 0] - 1:
        return
    part, x, y = _box(pixels, np.r_[upper, lower], 1)
    knots = [np.r_[upper[0, 0], each[0] - 0.8, each[2] + 0.8, upper[-1, 0]] for each in (moved, iris)]
    source = (np.interp(x, *knots) - x[0]).clip(0, len(x) - 1.001)
    top, bottom = _curve(upper, x), _curve(lower, x)
    # Each column is read between its own lids, so that no lash or skin is dragged into the eye.
    rows = y.clip(np.interp(source + x[0], x, top) + 1, np.interp(source + x[0], x, bottom) - 0.5)
    rows = (np.rint(rows) - y[0]).astype(int).clip(0, len(y) - 1)
    columns, share = source.astype(int), (source % 1)[:, None]
    turned = part[rows, columns] * (1 - share) + part[rows, columns + 1] * share
    inside = np.minimum(y - top, bottom - y).clip(0, 1)[..., None]
    part[:] = part + inside * (turned - part)
    points[IRISES[side], 0] = moved


def _lashes(pixels: ByteArray, lid: FloatArray, px_per_mm: float, rng: Generator) -> None:
    """The lashes of a lowered lid hang down over its margin."""
    part, x, y = _box(pixels, lid, 4 * px_per_mm)
    arch = np.sin(np.pi * ((x - lid[0, 0]) / np.ptp(lid[:, 0])).clip(0, 1)).clip(0) ** 0.5
    length = rng.uniform(0.5, 2.6) * px_per_mm * rng.uniform(0.6, 1.3, len(x))
    below = y - _curve(lid, x)
    shade = arch * np.exp(-((below / np.where(below > 0, length, 0.8 * px_per_mm)) ** 2)) * rng.uniform(0.1, 0.85)
    part[..., :3] = part[..., :3] * (1 - shade[..., None])


def open_mouth(portrait: Portrait, rng: Generator) -> Portrait:
    """Part closed lips, drop the jaw, and paint teeth and a tongue in the gap."""
    pixels, points, mm = portrait.pixels.copy(), portrait.points.copy(), portrait.px_per_mm
    seam = np.array([points[48], *(points[61:64] + points[67:64:-1]) / 2, points[54]])
    jaw, bared = rng.choice([0, rng.uniform(0, 6), rng.uniform(4, 24)]) * mm, rng.uniform([0, 0.5], [3.5, 5]) * mm
    lean, roundness = rng.normal(0, 0.35), rng.uniform(0.55, 1)
    left, width = seam[0, 0], np.ptp(seam[:, 0])

    def drop(x: FloatArray, y: FloatArray, lower: bool) -> FloatArray:
        """How far down the skin goes that starts at (x, y), below or above the seam."""
        u = 2 * (x - left) / width - 1
        arch = (1 - (u / 0.94) ** 2).clip(0) ** roundness * (1 + lean * u).clip(0.1)
        away = np.abs(y - np.interp(x, *seam.T)) / mm
        at_corners = 0.4 * jaw * np.exp(-((u / 2.2) ** 4))
        if not lower:
            return (at_corners * (1 - arch) - bared[0] * arch) * np.exp(-((away / 16) ** 2))
        lip = np.exp(-((away / 22) ** 2))
        return lip * (at_corners + (0.6 * jaw + bared[1]) * arch) + (1 - lip) * jaw * np.exp(-((u / 2.6) ** 4))

    part, x, y = _box(pixels, np.array([seam[0] - [45 * mm, 28 * mm], seam[-1] + [45 * mm, 120 * mm]]), 0)
    line = np.interp(x, *seam.T)
    top, bottom = line + drop(x, line, False), line + drop(x, line, True)
    above, under = line - np.linspace(60, 0, 16)[:, None] * mm, line + np.linspace(0.01, 140, 24)[:, None] * mm
    before = np.concatenate([above, under])
    after = before + np.concatenate([drop(x, above, False), drop(x, under, True)])
    source = np.array([np.interp(y[:, 0], *knots) for knots in zip(after.T, before.T, strict=True)]).T
    source = source.clip(0, len(pixels) - 1.001)
    rows, share, columns = source.astype(int), (source % 1).astype(np.float32)[..., None], x.astype(int)
    part[:] = pixels[rows, columns] * (1 - share) + pixels[rows + 1, columns] * share

    gap = np.s_[max(int(top.min() - y[0, 0]), 0) : int(bottom.max() - y[0, 0]) + 2]
    inside = (np.minimum(y[gap] - top, bottom - y[gap]) + 0.5).clip(0, 1) * (bottom - top).clip(0, 1)
    cavity = _cavity((x - seam[2, 0]) / mm, (y[gap] - seam[2, 1]) / mm, jaw / mm, rng)
    cavity *= (0.55 + (y[gap] - top) / (4 * mm)).clip(0.5, 1)[..., None]
    part[gap, :, :3] = part[gap, :, :3] + inside[..., None] * (cavity - part[gap, :, :3])

    points[61:64] = points[67:64:-1] = seam[1:4]
    is_lower = points[:, 1] > np.interp(points[:, 0], *seam.T)
    is_lower[48:68] = np.isin(np.arange(48, 68), [55, 56, 57, 58, 59, 65, 66, 67])
    points[:, 1] += np.where(is_lower, drop(*points.T, True), drop(*points.T, False))  # type: ignore[call-arg]
    return replace(portrait, pixels=pixels, points=points)


def _cavity(x: FloatArray, y: FloatArray, jaw: float, rng: Generator) -> FloatArray:
    """The inside of a mouth; x and y are millimetres from where the lips met."""
    dark, tongue = rng.uniform(0.3, 1.3) * np.array([50, 22, 24]), rng.uniform(0.5, 1.2) * np.array([165, 85, 90])
    colours = dark + (tongue - dark) * ((y - jaw * rng.uniform(0.3, 1) - x**2 / 60) / 3).clip(0, 1)[..., None]
    enamel = rng.uniform(0.65, 1.05) * np.array([235, 225, rng.uniform(175, 220)])
    bite = rng.uniform(-1.5, 3.5)
    for edge, sign, tooth_mm in ((bite + jaw * 0.9 + rng.uniform(0, 1.5), -1, 5.5), (bite, 1, 8)):
        if rng.random() < 0.85:
            between = np.abs(np.sin(np.pi * x * (1 + np.abs(x) / 70) / tooth_mm)) ** 0.2
            depth = sign * (edge - x**2 / 300 - y) + 2 * (between - 1)
            lit = (0.45 + 0.55 * between) * np.exp(-((x / rng.uniform(20, 34)) ** 2))
            colours += (depth + 0.5).clip(0, 1)[..., None] * (lit[:, None] * enamel - colours)
    return colours


@dataclass(frozen=True)
class Warp:
    """A sum of Gaussian bumps. What shows at `p` came from `p - shift(p)`."""

    centres: FloatArray  # (n, 2)
    widths: FloatArray  # (n, 2)
    moves: FloatArray  # (n, 2)

    def field(self, side: int) -> FloatArray:
        """The shift at every pixel: (side, side, 2)."""
        steps = np.arange(side)[:, None, None]
        across, down = np.exp(-(((steps - self.centres) / self.widths) ** 2).clip(0, 60) / 2).transpose(2, 0, 1)
        return np.dstack([(down * move) @ across.T for move in self.moves.T])

    def forward(self, points: FloatArray) -> FloatArray:
        """Where the points go; NaN for any at which the warp folds."""
        moved = points
        for _ in range(16):
            last, away = moved, (moved[:, None] - self.centres) / self.widths
            moved = points + np.exp(-(away[..., 0] ** 2 + away[..., 1] ** 2) / 2) @ self.moves
        return np.where(np.abs(moved - last).max(axis=1, keepdims=True) < 0.05, moved, np.nan)


def random_warp(points: FloatArray, px_per_mm: float, rng: Generator) -> Warp:
    """Another person's proportions, an expression, and a weakness of either side. points: the first 68, or more."""
    bumps = []

    def bump(rows: list[int], width_mm: float, move_mm: FloatArray | list[float], stretch: float = 1) -> None:
        move = np.array(move_mm, dtype=float)
        move *= min(1, 0.95 * width_mm / (np.hypot(*move) + 1e-9))
        centre = points[rows].mean(axis=0) / px_per_mm + move * rng.random() + rng.normal(0, 0.12 * width_mm, 2)
        if np.isfinite(centre).all():
            bumps.append([centre, [width_mm * stretch, width_mm], move])

    for _ in range(rng.integers(1, 5)):
        width = rng.uniform(18, 50)
        bump([int(rng.integers(68))], width, rng.normal(0, 0.08 * width, 2))
    for _ in range(rng.integers(6)):
        width = rng.uniform(4, 12)
        bump([int(rng.integers(17, 68))], width, rng.normal(0, 0.16 * width, 2))
    if rng.random() < 0.5:
        bump([8], rng.uniform(14, 28), rng.normal(0, [1.5, 3.5]), 1.5)
    if rng.random() < 0.35:  # thinner or fuller lips
        thinner = rng.uniform(-1.5, 3)
        bump([51], 4.5, [0, thinner * rng.uniform(0.5, 1)], 3.5)
        bump([57], 5.5, [0, -thinner], 3)
    if rng.random() < 0.25:  # the mouth pulled to the healthy side
        bump([62], rng.uniform(16, 26), rng.normal(0, [4, 1.5]), 1.3)
    for half in ([55, 56], [58, 59]):
        if rng.random() < 0.3:
            bump(half, rng.uniform(5, 12), rng.normal([0, 2.5], [1, 2.5]))
    outwards, lift = rng.choice([0, rng.uniform(-9, 6)]), rng.choice([0, rng.uniform(-3, 7)], p=[0.7, 0.3])
    brows, wide = rng.choice([0, rng.uniform(-9, 4)], p=[0.65, 0.35]), rng.choice([0, rng.uniform(-1, 2)])
    for sign, corner, brow, upper, lower in zip((-1, 1), (48, 54), BROWS, UPPER_LIDS, LOWER_LIDS, strict=True):
        weak = rng.random(4) < [0.4, 0.35, 0.25, 0.15]
        sag = rng.normal([0, 3], [2.5, 4.5]) if weak[0] else [sign * outwards, -lift]
        bump([corner], rng.uniform(8, 22), sag, rng.uniform(0.8, 1.3))
        if weak[1]:
            bump([rng.choice(brow[1:4])], rng.uniform(6, 16), rng.normal([0, 1], [1, 4]), rng.uniform(1, 2.5))
        else:
            bump(brow[1:4], 10, [0, brows], 2.2)
        bump(upper[1:3], rng.uniform(3, 9), [0, rng.normal(0.8, 2) if weak[2] else -wide], rng.uniform(1, 2.5))
        if weak[3]:
            bump(lower[1:3], rng.uniform(3, 8), [0, rng.normal(0.8, 1.5)], rng.uniform(1, 2.5))
    centres, widths, moves = np.array(bumps).transpose(1, 0, 2) * px_per_mm
    return Warp(centres, widths, moves)
