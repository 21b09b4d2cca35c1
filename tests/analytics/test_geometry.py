from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from analytics.geometry.anatomy import handedness, mirror, sketch, swapped_order
from analytics.geometry.common_frame import to_common_frame
from analytics.geometry.procrustes import align, fit
from analytics.measurements import Measurement
from landmarking.protocols import usual_measurements
from tests.analytics.studies import NAMES, moved, simulate

seeds = given(st.integers(0, 10**6))
quick = settings(max_examples=20, deadline=None, derandomize=True)


@quick
@seeds
def test_a_fit_undoes_any_motion_despite_gaps(seed):
    rng = np.random.default_rng(seed)
    target = rng.normal(0, 30, (8, 3))
    source = 0.1 * Rotation.random(rng=rng).apply(target) + rng.normal(0, 500, 3)
    gappy = np.where(np.arange(8)[:, None] < 3, np.nan, target)

    assert align(source, gappy, scale=True) == pytest.approx(target)
    assert fit(source, gappy).scale == 1


@quick
@seeds
def test_a_fit_never_reflects(seed):
    points = np.random.default_rng(seed).normal(size=(6, 3))

    assert np.linalg.det(fit(mirror(points), points).rotation) == pytest.approx(1)


def test_two_points_do_not_fix_a_fit_in_3d():
    assert np.isnan(align(np.eye(3), np.array([[0, 0, 0], [1, 0, 0], [np.nan] * 3]))).all()


def test_handedness_is_told_in_any_pose_and_unit_and_not_from_a_profile_line():
    cohort = moved(simulate(n_subjects=10))
    midline = [index for index, name in enumerate(NAMES) if "_" not in name]

    assert set(handedness(cohort.points / 1000, NAMES)) == {1}
    assert set(handedness(cohort.points[:, swapped_order(20, cohort.pairs)], NAMES)) == {-1}
    assert handedness(sketch(NAMES)[midline], [NAMES[index] for index in midline]) == 0


def test_the_common_frame_is_the_head_frame_and_keeps_every_distance_on_a_scan():
    cohort = moved(simulate(n_subjects=200))

    framed = to_common_frame(cohort)

    assert framed.frame.mean == pytest.approx(sketch(NAMES) - sketch(NAMES).mean(axis=0), abs=0.6)
    first, second = np.flatnonzero(cohort.scan == 0)[:2]
    before, after = (np.linalg.norm(each.points[first] - each.points[second], axis=1) for each in (cohort, framed))
    assert after == pytest.approx(before)


def test_mirrored_scans_are_noticed_and_keep_their_labels():
    cohort = simulate()
    flipped = replace(cohort, points=np.where((cohort.scan < 5)[:, None, None], mirror(cohort.points), cohort.points))

    framed = to_common_frame(flipped)

    assert framed.points == pytest.approx(to_common_frame(cohort).points)
    assert framed.cautions[0].startswith("5 of 40 scans are mirror-handed")


def test_a_models_gross_failure_does_not_move_the_annotators_points():
    cohort = simulate()
    wild = replace(cohort, points=cohort.points + 100 * (cohort.source == 3)[:, None, None] * np.eye(20, 3))

    people = cohort.is_person
    assert to_common_frame(wild).points[people] == pytest.approx(to_common_frame(cohort).points[people])


def test_measurements_match_a_worked_cephalogram():
    places = {"S": (0, 0), "N": (70, 8), "A": (69, -50), "B": (63, -88), "Go": (-8, -76), "Me": (57, -108)}
    usable = usual_measurements(places, 2)

    values = {each.name: each.of(np.array(list(places.values())), list(places)) for each in usable}

    assert values == pytest.approx({"SNA": 82.492, "SNB": 79.310, "ANB": 3.183, "Facial height index": 0.655}, abs=1e-3)
    with pytest.raises(ValueError, match="needs 3"):
        Measurement("bent", "angle", ("S", "N"))
