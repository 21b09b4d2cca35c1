import numpy as np
import pytest
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st

from analytics.geometry.surface import Surface, interpolate, neighbour_average, unit, vertex_normals

BOX = trimesh.creation.box([2, 2, 2])
SURFACE = Surface(BOX.vertices, BOX.faces)
outside = st.tuples(*[st.floats(-5, 5)] * 3).map(np.array).filter(lambda point: np.abs(point).max() > 1.01)


@settings(derandomize=True, deadline=None)
@given(outside)
def test_the_closest_point_of_a_cube_is_the_clamped_point(point):
    assert SURFACE.closest(point[None])[0][0] == pytest.approx(point.clip(-1, 1), abs=1e-9)


@settings(derandomize=True, deadline=None)
@given(outside)
def test_a_ray_towards_the_centre_of_a_cube_meets_its_wall(point):
    aim = np.array([0.0123, 0.0456, 0.0789])
    hits = SURFACE.cast(point[None], unit(aim - point))

    place = interpolate(SURFACE.vertices, SURFACE.triangles[hits.triangle], hits.weights)[0]
    assert np.abs(place).max() == pytest.approx(1)
    assert place == pytest.approx(point + hits.distance[0] * unit(aim - point), abs=1e-6)


@pytest.mark.parametrize("radius", [1e-7, 1e-3, 1e6])
def test_rays_meet_a_fine_mesh_in_any_unit(radius):
    sphere = trimesh.creation.icosphere(4)
    outwards = unit(np.random.default_rng(0).normal(size=(200, 3)))

    hits = Surface(sphere.vertices * radius, sphere.faces).cast(3 * radius * outwards, -outwards)

    assert hits.distance / radius == pytest.approx(2, abs=0.005)


def test_a_ray_that_misses_has_no_distance():
    hits = SURFACE.cast(np.array([[0, 3.0, 5]]), np.array([0, 0, -1.0]))

    assert not hits.found[0] and np.isnan(hits.distance[0])


def test_a_spheres_normals_point_outwards_and_its_neighbours_average_inwards():
    sphere = trimesh.creation.icosphere(3)

    assert vertex_normals(sphere.vertices, sphere.faces) == pytest.approx(sphere.vertices, abs=0.02)
    assert neighbour_average(sphere.faces) @ sphere.vertices == pytest.approx(0.99 * sphere.vertices, abs=0.02)
