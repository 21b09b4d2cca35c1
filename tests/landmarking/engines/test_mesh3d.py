from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import trimesh
from scipy.spatial.transform import Rotation

from landmarking import landmark
from landmarking.errors import NoFace
from landmarking.mask import load_mask, simulate_face
from landmarking.mesh import Mesh
from landmarking.protocols import Landmark, load_protocol

FACE20 = load_protocol("face20")


@pytest.fixture(scope="module")
def face():
    return simulate_face(11)[0]


@pytest.fixture(scope="module")
def found(face):
    return landmark(face)


def apart(first, second):
    return np.linalg.norm(first - second, axis=-1)


def joined(mesh, *others):
    whole = trimesh.util.concatenate([trimesh.Trimesh(mesh.vertices, mesh.triangles, process=False), *others])
    return Mesh(np.array(whole.vertices), np.array(whole.faces))


def without(mesh, gone):
    return replace(mesh, triangles=mesh.triangles[~gone[mesh.triangles].any(axis=1)])


def test_a_simulated_face_gets_its_planted_landmarks_and_dense_points(face, found):
    dense = simulate_face(11)[1]
    truth = load_mask().transfer(dense, None, FACE20.template)

    assert apart(found.points, truth).mean() < 0.9
    assert (apart(found.points, truth) < found.radius95).all()
    assert apart(found.dense, dense).mean() < 1.2
    assert (found.mm_per_unit, found.doubtful, found.reasons) == (1, False, ())


def test_landmarks_lie_on_the_surface(face, found):
    corners = face.vertices[face.triangles]
    for point in found.points:
        assert apart(trimesh.triangles.closest_point(corners, np.tile(point, (len(corners), 1))), point).min() < 1e-3


def test_the_head_frame_has_x_to_the_left_y_up_and_z_forward(found):
    local = dict(zip(found.names, (found.points - found.origin) @ found.head_axes.T, strict=True))

    assert local["ex_l"][0] > 35 > -35 > local["ex_r"][0]
    assert local["g"][1] > local["prn"][1] > local["pg"][1]
    assert local["prn"][2] > local["ex_l"][2] + 20
    assert np.linalg.det(found.head_axes) == pytest.approx(1)


@pytest.mark.parametrize(("seed", "mm_per_unit"), [(0, 1), (1, 10), (2, 1000), (3, None)])
def test_pose_and_unit_do_not_change_the_answer(face, found, seed, mm_per_unit):
    turn, shift, size = Rotation.random(rng=seed), np.array([500, -300, 900]), mm_per_unit or 47

    again = landmark(replace(face, vertices=(turn.apply(face.vertices) + shift) / size))

    assert apart(turn.inv().apply(again.points * size - shift), found.points).mean() < 0.15
    assert again.radius95 * size == pytest.approx(found.radius95, rel=0.05)
    assert again.mm_per_unit == mm_per_unit


def test_a_mirrored_scan_gives_the_mirrored_answer(face, found):
    again = landmark(replace(face, vertices=face.vertices * [-1, 1, 1]))

    assert apart(again.points[FACE20.mirror_order] * [-1, 1, 1], found.points).mean() < 0.1


def test_unwelded_triangles_with_mixed_winding_give_the_same_answer(face, found):
    flipped = np.random.default_rng(0).random((len(face.triangles), 1)) < 0.5
    corners = np.where(flipped, face.triangles[:, ::-1], face.triangles).ravel()

    again = landmark(Mesh(face.vertices[corners], np.arange(len(corners)).reshape(-1, 3), face.colours[corners]))

    assert apart(again.points, found.points).max() < 0.05


def test_colour_is_not_needed(face, found):
    assert apart(landmark(replace(face, colours=None)).points, found.points).mean() < 0.7


@pytest.mark.parametrize("height_mm", [250, 1500])
def test_the_face_is_found_on_a_body_among_debris(face, found, height_mm):
    body = trimesh.creation.icosphere(4).apply_scale([230, height_mm / 2, 120])
    body.apply_translation(found["gn"] - [0, height_mm / 2 + 30, 100])
    speck = trimesh.creation.box([15, 15, 2]).apply_translation(found["prn"] + [900, 2000, 400])
    spiky = face.vertices.copy()
    spiky[3000::900] += [10, 5, 25]

    again = landmark(joined(replace(face, vertices=spiky), body, speck))

    assert apart(again.points, found.points).mean() < 0.9


def test_a_scanners_marker_for_no_data_does_not_hide_the_face(face, found):
    marked = face.vertices.copy()
    marked[[3000, 5000]] = 1e6

    assert apart(landmark(replace(face, vertices=marked)).points, found.points).mean() < 0.2


@pytest.mark.parametrize("place_mm", [(190, -90, 60), (900, 0, -200)])
def test_a_second_face_sends_the_scan_to_a_person(face, place_mm):
    child = simulate_face(12)[0]

    both = landmark(joined(face, trimesh.Trimesh(0.7 * child.vertices + place_mm, child.triangles)))

    assert both.doubtful and "second face" in both.reasons[0]


def test_a_small_hole_is_bridged(face, found):
    again = landmark(without(face, apart(face.vertices, found["ex_l"]) < 3))

    assert apart(again["ex_l"], found["ex_l"]) < 2.5


def test_a_chin_that_the_scan_lacks_is_not_invented(face, found):
    height = (face.vertices - found["li"]) @ found.head_axes[1]

    again = landmark(without(face, height < -6))

    assert np.isnan(again["gn"]).all() and np.isnan(again["pg"]).all()
    assert apart(again["prn"], found["prn"]) < 1
    assert again.doubtful and "pg, gn" in again.reasons[0]


@pytest.mark.parametrize("size_mm", [3, 9])
def test_a_one_sided_droop_is_followed(face, found, size_mm):
    down = -found.head_axes[1]
    fade = np.exp(-(apart(face.vertices, found["ch_l"])[:, None] ** 2) / (2 * 15**2))

    again = landmark(replace(face, vertices=face.vertices + fade * size_mm * down))

    assert (again["ch_l"] - found["ch_l"]) @ down == pytest.approx(size_mm, rel=0.15)
    assert apart(again["ch_r"], found["ch_r"]) < 0.15 * size_mm


def test_the_mask_follows_a_swelling(face, found):
    cheek = apart(load_mask().vertices, [48, -5, 88]).argmin()
    outwards = np.array([0.7, 0, 0.7]) @ found.head_axes
    fade = np.exp(-(apart(face.vertices, found.dense[cheek])[:, None] ** 2) / (2 * 12**2))

    again = landmark(replace(face, vertices=face.vertices + fade * 15 * outwards))

    assert (again.dense[cheek] - found.dense[cheek]) @ outwards > 0.9 * 15


def test_a_landmark_defined_on_the_template_is_found_and_changes_no_other(face, found):
    vertex = apart(load_mask().vertices, [35, 5, 97]).argmin()
    extra = Landmark("malar_l", "Malar, left", "The cheek's prominence.", tuple(load_mask().vertices[vertex]))

    again = landmark(face, replace(FACE20, landmarks=(*FACE20.landmarks, extra)))

    assert apart(again["malar_l"], simulate_face(11)[1][vertex]) < 1.5
    assert again.points[:-1] == pytest.approx(found.points)


@pytest.mark.parametrize(
    "shape",
    [
        trimesh.creation.icosphere(3).apply_scale([80, 110, 95]),
        trimesh.creation.torus(80, 30),
        trimesh.Trimesh([[0, 0, 0], [1, 0, 0], [0, 1, 0]], [[0, 1, 2]]),
        trimesh.Trimesh(np.zeros((3, 3)), [[0, 1, 2]], process=False),
    ],
)
def test_what_is_not_a_face_is_refused(shape):
    with pytest.raises(NoFace, match="No face"):
        landmark(Mesh(np.array(shape.vertices, dtype=float), np.array(shape.faces)))


def test_real_scans_are_within_reach_of_their_reference_points(reference_data):
    table = pd.read_csv(reference_data / "scans" / "landmarks.csv").query("landmark in @FACE20.names")
    errors_mm = []
    for file, rows in table.groupby("file"):
        found = landmark(reference_data / "scans" / file)
        errors_mm += list(apart(np.array([found[name] for name in rows["landmark"]]), rows[["x", "y", "z"]].to_numpy()))
        assert not found.doubtful

    assert len(errors_mm) == 48
    assert np.mean(errors_mm) < 1.3
