"""Colour for synthetic heads, from frontal photographs of the Face Research Lab London Set."""

from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.interpolate import RBFInterpolator

from analytics.arrays import ByteArray, FloatArray
from landmarking.training.heads import Head, HeadModel
from landmarking.training.photos import london

# Points of the photographs' 189-point scheme, on the subject's right and left, and where the left one lies on the
# neutral head as seen from the front, in mm.
MATCHES = (
    (18, 27, 44.8, 34.0), (22, 23, 17.9, 32.7), (20, 25, 32.0, 40.0), (29, 32, 32.0, 30.0), (55, 55, 0.0, -10.5),
    (62, 67, 18.7, -1.0), (87, 93, 25.0, -35.2), (89, 91, 6.0, -24.1), (90, 90, 0.0, -25.5), (88, 92, 15.0, -28.0),
    (96, 96, 0.0, -33.2), (106, 106, 0.0, -42.5), (105, 107, 10.0, -41.7), (104, 108, 18.0, -39.0),
    (71, 82, 54.0, 47.0), (76, 77, 14.0, 48.0), (84, 85, 33.0, 52.0), (129, 129, 0.0, -80.0), (111, 114, 70.0, -15.0),
    (126, 131, 48.0, -58.0),
)  # fmt: skip
PLACES = {right: (-x, y) for right, _, x, y in MATCHES} | {left: (x, y) for _, left, x, y in MATCHES}
# Each skin is this square of the head's front, in mm.
LEFT_MM, TOP_MM, WIDTH_MM, N_PIXELS = -90, 95, 180, 300


class Skins:
    """Photographs warped onto the neutral head, so that lids and lips lie where its landmarks are."""

    def __init__(self, data: Path, model: HeadModel, split: str) -> None:
        self.pictures = [_warped(london.path_of(data, person)) for person in london.people(data, split)]
        self.images = [_encoded(picture) for picture in self.pictures]
        self._model = model

    def uv(self, head: Head) -> FloatArray:
        """Return where each vertex lies in any of the skins."""
        model = self._model
        front = model.neutral[:, :2].copy()
        # An eyeball slides behind its lids from person to person; the painted eye must stay in the opening.
        for eyeball, lids in zip(model.eyeballs, (model.multipie68[42:48], model.multipie68[36:42]), strict=True):
            to_neutral = RBFInterpolator(head.at_rest[lids, :2], front[lids], kernel="linear", degree=1)
            front[eyeball] = to_neutral(head.at_rest[eyeball, :2])
        return front_uv(front)


def front_uv(points: FloatArray) -> FloatArray:
    return np.clip((points[:, :2] - [LEFT_MM, TOP_MM - WIDTH_MM]) / WIDTH_MM, 0.005, 0.995)


def _warped(photograph: Path) -> ByteArray:
    marked = london.read_marks(photograph)
    to_photograph = RBFInterpolator(np.array(list(PLACES.values())), marked[list(PLACES)])
    steps = (np.arange(N_PIXELS) + 0.5) * WIDTH_MM / N_PIXELS
    grid = np.stack(np.meshgrid(LEFT_MM + steps, TOP_MM - steps), axis=-1).reshape(-1, 2)
    # Beyond the face's outline, fade to plain skin rather than show the background.
    reach = np.linalg.norm(np.abs(grid / [62, 76]) ** 1.3, axis=1, keepdims=True) ** (1 / 1.3)
    with Image.open(photograph) as image:
        pixels = np.asarray(image.convert("RGB").reduce(2))
    x, y = (to_photograph(grid / np.maximum(reach, 1)) / 2).astype(int).T
    colours = pixels[y, x].astype(float)
    colours += np.clip((reach - 0.92) / 0.14, 0, 1) * (np.median(colours[reach[:, 0] < 1], axis=0) - colours)
    picture: ByteArray = colours.astype(np.uint8).reshape(N_PIXELS, N_PIXELS, 3)
    return picture


def _encoded(picture: ByteArray) -> bytes:
    buffer = BytesIO()
    Image.fromarray(picture).save(buffer, "JPEG", quality=92)
    return buffer.getvalue()
