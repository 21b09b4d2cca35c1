"""Whatever the recipe does to a portrait's pixels, it must do to its points."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from landmarking.engines.image.regions import face_region
from landmarking.simulated_photo import simulate_photograph
from landmarking.training.photos.blends import blend
from landmarking.training.photos.movements import open_mouth, random_warp
from landmarking.training.photos.portraits import Portrait

PHOTO = simulate_photograph(0, 300)
PORTRAIT = Portrait.cut(
    np.dstack([PHOTO.image, PHOTO.image[..., 0]]),
    face_region(PHOTO.points, "frontal_photo"),
    PHOTO.points,
    PHOTO.circle_radii[68:],
    (250, 1.0),
    0,
    "simulated_front",
)
seeds = st.integers(0, 2**32).map(np.random.default_rng)


def read(plane, points):
    return ndimage.map_coordinates(plane, points.T[::-1], float, order=1)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(seeds)
def test_a_warp_takes_points_where_it_takes_pixels(rng):
    warp = random_warp(PORTRAIT.points, 1, rng)

    moved = warp.forward(PORTRAIT.points)

    kept = np.isfinite(moved[:, 0])
    shifts = np.column_stack([read(plane, moved[kept]) for plane in warp.field(250).transpose(2, 0, 1)])
    assert kept.mean() > 0.8
    assert moved[kept] - shifts == pytest.approx(PORTRAIT.points[kept], abs=0.15)


@settings(max_examples=10, deadline=None, derandomize=True)
@given(seeds)
def test_an_opened_mouth_takes_the_lips_and_chin_with_their_skin(rng):
    pixels = PORTRAIT.pixels.copy()
    pixels[..., 3] = np.arange(250)[:, None]

    opened = open_mouth(replace(PORTRAIT, pixels=pixels), rng)

    on_skin = [5, 8, 33, 50, 51, 57, 58]
    assert read(opened.pixels[..., 3], opened.points[on_skin]) == pytest.approx(PORTRAIT.points[on_skin, 1], abs=1.1)
    assert opened.points[66, 1] > opened.points[62, 1]


def test_a_mirrored_portrait_keeps_each_point_on_its_own_side():
    mirrored = PORTRAIT.mirrored()

    assert np.abs(mirrored.points - PORTRAIT.points).max() < 5
    assert read(mirrored.pixels[..., 0], mirrored.points[[36]]) == pytest.approx(
        read(PORTRAIT.pixels[..., 0], PORTRAIT.points[[45]])
    )


@settings(max_examples=4, deadline=None, derandomize=True)
@given(seeds)
def test_a_blend_of_a_face_and_its_shifted_copy_keeps_the_points_on_their_skin(rng):
    pixels = PORTRAIT.pixels.copy()
    pixels[..., 0], pixels[..., 1] = np.arange(250), np.arange(250)[:, None]
    one = replace(PORTRAIT, pixels=pixels)
    other = replace(one, pixels=np.roll(pixels, (7, -5), (0, 1)), points=one.points + np.array([-5, 7]))

    mixed = blend(one, other, rng)

    shown = np.column_stack([read(mixed.pixels[..., axis], mixed.points) for axis in range(2)])
    assert shown == pytest.approx(one.points, abs=0.7)
