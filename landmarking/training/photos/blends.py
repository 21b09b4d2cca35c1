"""New people from pairs of photographed ones. A network that sees only 62 faces learns their labels' slips by heart."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator
from scipy import ndimage
from scipy.interpolate import RBFInterpolator

from landmarking.training.photos.portraits import Portrait

# The points that lay one face on another. Those left out lie so near others that the warp would fold between them.
GUIDES = [*range(60), 61, 62, 63, 70, 71, 72, 73]
N_CELLS = 72


def blend(one: Portrait, other: Portrait, rng: Generator) -> Portrait:
    """Warp both to a shape between theirs, and mix them: by one share above the cheeks, and by another below."""
    side = one.side
    shape = one.points + rng.random() * (other.points - one.points)
    border = np.array([(x, y) for x in (0, 0.5, 1) for y in (0, 0.5, 1) if (x, y) != (0.5, 0.5)]) * (side - 1)
    steps = np.linspace(0, side - 1, N_CELLS)
    cells = np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2)
    first_share = np.interp(np.arange(side), shape[[28, 30], 1], rng.random(2))
    pixels, points = np.zeros((side, side, 4)), np.zeros_like(shape)
    for portrait, share in ((one, first_share), (other, 1 - first_share)):
        source = RBFInterpolator(np.r_[shape[GUIDES], border], np.r_[portrait.points[GUIDES], border], smoothing=20)
        xs, ys = (ndimage.zoom(each, side / N_CELLS, order=1) for each in source(cells).T.reshape(2, N_CELLS, N_CELLS))
        layers = portrait.pixels.transpose(2, 0, 1).astype(np.float32)
        warped = np.dstack([ndimage.map_coordinates(layer, [ys, xs], order=2, mode="nearest") for layer in layers])
        pixels += share[:, None, None] * warped
        # The warp is smoothed, so it brings each point near its place in the shape, and not onto it.
        points += np.interp(shape[:, 1], np.arange(side), share)[:, None] * (shape + portrait.points - source(shape))
    return replace(one, pixels=(pixels + 0.5).clip(0, 255).astype(np.uint8), points=points)
