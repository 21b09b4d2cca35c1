"""A palsy that is planted in a face at rest: its eight expressions and a clip, with their true points."""

import io
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from analytics.arrays import ByteArray, FloatArray
from analytics.lazy import ndimage
from analytics.palsy.face import SIDES
from landmarking.formats.video import ClipWriter
from landmarking.palsy.droop import EYE_WIDTH_MM, LIDS, Part, plant_droop

# At full effort, on a healthy side.
BROW_MM, LOWER_LIP_MM, SMILE_MM, PUCKER_MM = 7.0, 6.0, (8.0, -5.0), (-7.0, 0.0)
# At rest, on a side that does not move at all.
FLACCID_MM: dict[Part, float] = {"mouth": 6.0, "brow": 4.0, "lower_lid": 1.5}


@dataclass(frozen=True)
class Effort:
    """Each from 0 to 1."""

    brow: float = 0
    lids: float = 0
    smile: float = 0
    pucker: float = 0
    lower_lip: float = 0


EFFORTS = {
    "rest": Effort(),
    "brow_raise": Effort(brow=1),
    "gentle_closure": Effort(lids=1),
    "tight_closure": Effort(lids=1.15, brow=-0.4, smile=0.1),
    "small_smile": Effort(smile=0.55),
    "large_smile": Effort(smile=1, lids=0.1),
    "pucker": Effort(pucker=1),
    "eee": Effort(lower_lip=1),
}


@dataclass(frozen=True)
class Palsy:
    """An upright face whose `side` makes `function`, from 0 to 1, of each movement.

    synkinesis: the share of that side's eye that closes in a full smile or pucker.
    """

    image: ByteArray
    points: FloatArray
    side: str
    function: float
    synkinesis: float = 0

    def show(self, effort: Effort) -> tuple[ByteArray, FloatArray]:
        image, points = self.image, self.points
        for part, mm in FLACCID_MM.items():
            image, points = plant_droop(image, points, part, self.side, mm * (1 - self.function))
        px = np.linalg.norm(points[45] - points[36]) / EYE_WIDTH_MM
        for side, outwards, corner, lip in zip(SIDES, (-1, 1), (48, 54), ([58, 59], [55, 56]), strict=True):
            share, stray = (self.function, self.synkinesis) if side == self.side else (1, 0)
            upper, lower = (points[lid[1:3], 1].mean() for lid in LIDS[side])
            closed = min(share * effort.lids + stray * max(effort.smile, effort.pucker), 1)
            image, points = plant_droop(image, points, "upper_lid", side, closed * (lower - upper) / px)
            image, points = plant_droop(image, points, "brow", side, -share * effort.brow * BROW_MM)
            move = effort.smile * np.array(SMILE_MM) + effort.pucker * np.array(PUCKER_MM)
            image, points = _pull(image, points, points[corner], share * move * [outwards, 1] * px, 26 * px)
            down = np.array([0, share * effort.lower_lip * LOWER_LIP_MM * px])
            image, points = _pull(image, points, points[lip].mean(axis=0), down, 15 * px)
        return image, points

    def frames(self, rate: int = 30) -> Iterator[tuple[float, ByteArray, FloatArray]]:
        """Three seconds: a blink at 0.6 s, a smile that peaks at 1.4 s, and a brow raise at 2.5 s."""

        def bump(time_s: float, at_s: float, half_s: float) -> float:
            return float(np.cos(np.pi / 2 * min(abs(time_s - at_s) / half_s, 1)) ** 2)

        for number in range(3 * rate):
            at = number / rate
            yield at, *self.show(Effort(lids=bump(at, 0.6, 0.12), smile=bump(at, 1.4, 0.55), brow=bump(at, 2.5, 0.4)))

    def clip(self) -> bytes:
        """The frames, as WebM."""
        with closing(ClipWriter(out := io.BytesIO())) as writer:
            for time_s, image, _ in self.frames():
                writer.add(image, time_s)
        return out.getvalue()


def _pull(
    image: ByteArray, points: FloatArray, start: FloatArray, move: FloatArray, reach: float
) -> tuple[ByteArray, FloatArray]:
    """Take the skin at `start` along by `move`, and the skin within `reach` of its new place less and less."""
    if np.abs(move).max() < 0.01:
        return image, points

    def come(places: FloatArray) -> FloatArray:
        return np.maximum(1 - ((places - start - move) ** 2).sum(axis=-1, keepdims=True) / reach**2, 0) ** 3 * move

    moved = points
    for _ in range(40):
        moved = points + come(moved)
    (left, top), (right, bottom) = np.clip([start + move - reach, start + move + reach], 0, image.shape[1::-1]).astype(
        int
    )
    places = np.dstack(np.meshgrid(np.arange(left, right), np.arange(top, bottom)))
    source, warped = (places - come(places)).transpose(2, 0, 1)[::-1], image.copy()
    for channel in range(3):
        warped[top:bottom, left:right, channel] = ndimage.map_coordinates(image[..., channel], source, order=1)
    return warped, moved
