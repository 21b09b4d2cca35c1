"""Every method on exact masks, where the truth is what was planted."""

from functools import cache

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from analytics.errors import NotEstimable
from analytics.geometry.anatomy import mirror
from analytics.geometry.surface import vertex_normals
from landmarking.asymmetry.change import change
from landmarking.asymmetry.face import METHODS, FaceAsymmetry
from landmarking.asymmetry.mapping import mirror_map
from landmarking.asymmetry.report import asymmetry_result, change_result, long_rows
from landmarking.mask import load_mask, simulate_face
from tests.deformities import deformed_template

MASK = load_mask()
ALL = np.ones(len(MASK.vertices), dtype=bool)
TURN, SHIFT = Rotation.from_euler("xyz", (170, 65, -40), degrees=True), np.array([500.0, -80, 30])


def moved(points):
    return TURN.apply(points) + SHIFT


def numbers(result):
    return {tuple(row[:-1]): row[-1] for row in long_rows(result) if row[0] != "planes"}


def measured(dense, seen=ALL, mm_per_unit=1.0, **options):
    return numbers(asymmetry_result(FaceAsymmetry(dense, seen, mm_per_unit, **options)))


@cache
def person():
    dense = simulate_face(3)[1]
    return dense, measured(dense)


def test_a_symmetric_face_scores_zero_by_every_method_even_with_a_hole_in_one_cheek():
    upright = mirror_map(person()[0]).points
    hole = np.linalg.norm(MASK.vertices - [45, -5, 90], axis=1) < 12

    found = measured(moved((upright + mirror(upright[MASK.mirror])) / 2), ~hole)

    not_scores = ("left_mm", "right_mm", "ratio", "n_lines", "share_seen")
    scores = {key: value for key, value in found.items() if key[-1] not in not_scores and value is not None}
    assert {key[1] for key in scores if key[0] == "alignment"} == set(METHODS)
    assert scores == pytest.approx(dict.fromkeys(scores, 0), abs=1e-6)
    assert [value for key, value in found.items() if key[-1] == "ratio"] == pytest.approx([1] * 222)


def test_a_rigid_motion_and_a_change_of_unit_change_nothing():
    dense, expected = person()

    assert expected["template", None, "face", "rms_mm"] > 0.5
    assert measured(moved(dense) / 1000, mm_per_unit=1000) == pytest.approx(expected, abs=1e-5)


def test_a_mirrored_face_is_as_asymmetric_towards_the_other_side():
    dense, expected = person()

    found = measured(mirror(dense[MASK.mirror]))

    sided = ("shift_left_mm", "left_fuller_mm", "pogonion_left_mm", "dx_mm", "dy_mm", "dz_mm")
    for key, value in expected.items():
        if key[0] in ("template", "alignment", "landmarks") and value is not None:
            assert found[key] == pytest.approx(-value if key[-1] in sided else value, abs=2e-3), key


def test_a_jaw_8_mm_to_the_left_leaves_the_default_and_regional_planes_where_they_were():
    face = FaceAsymmetry(moved(deformed_template("jaw")) / 10, ALL, 10)
    found, frame = numbers(asymmetry_result(face)), face.frame_in_scan

    assert frame.axes[0] == pytest.approx(TURN.apply([1, 0, 0]), abs=1e-4)
    assert np.degrees(np.arccos(frame.axes[1] @ TURN.apply([0, 1, 0]))) < 0.1
    assert frame.origin == pytest.approx(moved(np.array([0, 42.7, 106.4])) / 10, abs=0.05)
    for method in ("template", "exocanthia", "regional_procrustes", "weighted_procrustes", "regional_icp"):
        assert found["alignment", method, "face", "pogonion_left_mm"] == pytest.approx(8, abs=0.05)
    # A fit to the whole face turns after the jaw, and hides part of it.
    for method in ("procrustes", "global_icp"):
        assert found["alignment", method, "face", "pogonion_left_mm"] < 6.5
    assert found["landmarks", "template", "pg", "index_mm"] == pytest.approx(8, abs=0.05)
    assert found["template", None, "chin", "rms_x_mm"] > 14
    assert found["template", None, "chin", "rms_y_mm"] + found["template", None, "chin", "rms_z_mm"] < 0.05


def test_a_method_that_lacks_its_landmarks_says_so_and_the_others_go_on():
    eye = np.linalg.norm(MASK.vertices - [44.8, 34, 86.4], axis=1) < 15

    result = asymmetry_result(FaceAsymmetry(MASK.vertices, ~eye, 1, method="exocanthia"))

    assert [row["method"] for row in result.tables["alignment"].rows if row["rms_mm"] is None] == ["exocanthia"]
    assert "missing" in result.sections[2].not_estimable
    assert {row["index_mm"] for row in result.tables["landmarks"].rows} == {None}


def test_half_a_face_is_refused():
    with pytest.raises(NotEstimable, match="both sides"):
        mirror_map(MASK.vertices, MASK.vertices[:, 0] > -5)


def test_without_a_scale_millimetres_are_withheld_and_ratios_stay():
    dense, expected = person()

    result = asymmetry_result(FaceAsymmetry(dense * 0.037, ALL, None))

    kept = {key: value for key, value in numbers(result).items() if value is not None}
    assert {key[-1] for key in kept} >= {"rate", "ratio", "share_outside", "tilt_degrees"}
    assert not [key for key in kept if key[-1].endswith("_mm")]
    assert kept == pytest.approx({key: expected[key] for key in kept}, abs=1e-5)
    assert not [section for section in result.sections if " mm" in section.statement]


def test_change_finds_a_swelling_and_its_volume_despite_a_frown_in_the_stable_region():
    def bump(centre, radius_mm, height_mm):
        distance = np.linalg.norm(MASK.vertices - MASK.surface.closest(np.array([centre]))[0], axis=1)
        return (height_mm * np.exp(-(distance**2) / (2 * radius_mm**2)))[:, None]

    normals = vertex_normals(MASK.vertices, MASK.triangles)
    after = MASK.vertices + normals * (bump([55.0, -15, 78], 8, 3) + bump([0.0, 62, 108], 7, 2))

    found = numbers(change_result(change(MASK.vertices, ALL, moved(after), ALL)))

    # A Gaussian bump on a plane holds 2 pi r² h.
    volume_ml = sum(found["change", None, part, "volume_ml"] for part in ("cheek_l", "jaw_l"))
    assert volume_ml == pytest.approx(2 * np.pi * 8**2 * 3 / 1000, rel=0.08)
    assert found["change", None, "chin", "rms_mm"] < 0.02
    assert found["asymmetry_change", None, "cheeks", "before_mm"] < 1e-6
    assert found["asymmetry_change", None, "cheeks", "difference_mm"] > 0.4


def test_growth_is_change_and_not_scaled_away():
    found = numbers(change_result(change(MASK.vertices, ALL, MASK.vertices * 1.05, ALL)))

    height_mm = np.ptp([np.average(MASK.vertices[MASK.regions[part], 1]) for part in ("forehead", "chin")])
    apart_mm = found["change", None, "forehead", "y_mm"] - found["change", None, "chin", "y_mm"]
    assert apart_mm == pytest.approx(0.05 * height_mm, rel=0.15)
