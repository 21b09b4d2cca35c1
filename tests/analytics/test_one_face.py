"""The statistics of one face, against worked examples and the published definitions."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from analytics.asymmetry.landmarks import form_difference, plane_distances
from analytics.asymmetry.planes import Plane, procrustes_plane, weighted_procrustes_plane
from analytics.asymmetry.surfaces import MirroredSurface
from analytics.errors import NotEstimable
from analytics.geometry.anatomy import mirror

SAGITTAL = Plane(np.array([1.0, 0, 0]), 0)
TWINS = np.array([4, 5, 6, 7, 0, 1, 2, 3, 8, 9])


def symmetric_points(rng):
    left = rng.uniform([20, -40, -30], [60, 40, 30], (4, 3))
    return np.concatenate([left, mirror(left), rng.uniform(-40, 40, (2, 3)) * [0, 1, 1]])


def test_the_index_and_rate_of_a_worked_example():
    points = np.array([[25.0, -70, -10], [-20, -74, -2], [-3, -100, 0]])

    found = plane_distances(points, [(0, 1)], [2])

    # The sides differ by 5, 4 and 8 from the three planes, and (25 - 20) / 25 is 20%.
    assert found.index == pytest.approx([np.sqrt(25 + 16 + 64), 3])
    assert found.rate == pytest.approx([0.2, np.nan], nan_ok=True)


def test_a_pair_on_either_side_of_the_horizontal_plane_is_not_symmetric():
    assert plane_distances(np.array([[40.0, 2, 0], [-40, -2, 0]]), [(0, 1)], []).index == pytest.approx([4])


def test_the_form_difference_matrix_of_a_worked_example():
    # Two pairs, two midline points, and a pair that is missing on one side.
    points = np.array([[3.0, 4, 0], [-3, 4, 0], [3, -4, 0], [-3, -6, 0], [0, 0, 0], [0, 4, 0], [9, 9, 9], [np.nan] * 3])

    form = form_difference(points, [(0, 1), (2, 3), (6, 7)], [4, 5])

    expected = {(0, 2): 8 / 10, (0, 4): 1, (0, 5): 1, (2, 4): 5 / 45**0.5, (2, 5): (73 / 109) ** 0.5}
    assert dict(zip(form.lines, form.ratios, strict=True)) == pytest.approx(expected)
    assert form.share_outside == pytest.approx(3 / 5)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 10**6))
def test_the_closed_form_is_the_weighted_rigid_fit_of_the_relabelled_mirror_image(seed):
    rng = np.random.default_rng(seed)
    points = Rotation.random(rng=rng).apply(symmetric_points(rng) + rng.normal(0, 3, (10, 3))) + rng.normal(0, 200, 3)
    weights = rng.uniform(0.1, 1, 10)
    weights += weights[TWINS]

    copy = mirror(points[TWINS])
    centre, copy_centre = (np.average(each, axis=0, weights=weights) for each in (points, copy))
    turn = Rotation.align_vectors(points - centre, copy - copy_centre, weights)[0]

    plane = procrustes_plane(points, TWINS, weights)
    assert plane.reflect(points[TWINS]) == pytest.approx(turn.apply(copy - copy_centre) + centre, abs=1e-7)


def test_weighting_discounts_the_one_landmark_that_is_out_of_place():
    points = symmetric_points(np.random.default_rng(1))
    points[9, 0] += 8

    assert np.abs(procrustes_plane(points, TWINS).distance(points[8:]))[1] < 7.5
    assert np.abs(weighted_procrustes_plane(points, TWINS).distance(points[8:])) == pytest.approx([0, 8], abs=0.01)


def test_midline_points_alone_give_no_mirror_alignment():
    with pytest.raises(NotEstimable, match="pair"):
        procrustes_plane(np.eye(3), np.arange(3))


def test_distances_to_the_mirror_image_are_signed_and_stop_at_its_edge():
    # A flat sheet that faces forward, 1 mm higher on the left, and longer there.
    xs = np.array([-20.0, -10, -1, 1, 10, 40])
    vertices = np.array([(x, y, x > 0) for x in xs for y in (-10, 10)], dtype=float)
    triangles = np.array([each for k in range(0, 10, 2) for each in ((k, k + 2, k + 1), (k + 1, k + 2, k + 3))])

    distances = MirroredSurface(vertices, triangles).distances(
        np.array([[15.0, 0, 1], [-15, 0, 0], [30, 0, 1]]), SAGITTAL
    )

    assert distances == pytest.approx([1, -1, np.nan], nan_ok=True)
