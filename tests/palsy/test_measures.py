"""One face, and a set of eight."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.interpolate import CubicSpline

from analytics.palsy import scores
from analytics.palsy.expressions import SLOT, split_name
from analytics.palsy.face import IRISES, NAMES, Curve, turn_degrees
from analytics.palsy.measures import COLUMN, measure
from landmarking.formats.landmarks import read_landmarks
from tests.palsy.planted import IRIS_RADIUS, PROTOCOL, as_sets, eight, face, moved

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
quick = settings(max_examples=15, deadline=None, derandomize=True)
poses = st.tuples(st.floats(-180, 180), st.floats(0.2, 30), st.tuples(st.floats(-5000, 5000), st.floats(-5000, 5000)))


def ratio(sets, key):
    return sets.ratios[0, scores.POSITION[key]]


def test_the_measures_are_those_that_emotrics_gives(reference_data):
    path = reference_data / "landmark-files/emotrics/Normal1_1.txt"
    read = read_landmarks(path.name, path.read_bytes())
    points = read.points[0, [read.landmarks.index(name) for name in NAMES]]

    found = as_sets({"rest": points}, radius=104).measures[0, 0]

    # Emotrics lets the curves of brows and lips miss their points by up to a pixel, which is 0.057 mm here.
    for key, expected, within in (
        ("brow_height", (14.865, 17.804), 0.02),
        ("mrd1", (2.868, 3.181), 5e-4),
        ("mrd2", (5.972, 5.288), 5e-4),
        ("fissure_height", (8.845, 8.480), 5e-4),
        ("commissure_excursion", (28.465, 26.294), 0.01),
        ("smile_angle", (96.220, 101.811), 0.07),
        ("dental_show", (0, 0), 0),
    ):
        assert found[COLUMN[key]] == pytest.approx(expected, abs=within), key
    assert np.diff(found[COLUMN["commissure_height"]]) == pytest.approx(2.298, abs=5e-4)


def test_the_lips_of_a_face_drawn_with_straight_lines_give_what_a_ruler_would():
    points = face()
    # The upper lip is level. The lower lip and the gap between the lips grow by 1 in 10 towards the left.
    points[48:55] = [(x, 40) for x in np.linspace(-24, 24, 7)]
    points[60:65] = [(x, 42) for x in np.linspace(-20, 20, 5)]
    points[[67, 66, 65]] = [(x, 42 + 4 * (1 - (x / 20) ** 2) * (1 + x / 40)) for x in (-10, 0, 10)]
    points[59:54:-1] = [(x, 40 + 10 * (1 - (x / 24) ** 2) * (1 + x / 60)) for x in (-16, -8, 0, 8, 16)]

    found = measure(points)

    # U is at x = ±12, and the irises are at y = -34.
    assert found[COLUMN["upper_lip_height"]] == pytest.approx([-74, -74])
    assert found[COLUMN["lower_lip_height"]] == pytest.approx([-74 - 7.5 * 0.8, -74 - 7.5 * 1.2])
    assert found[COLUMN["dental_show"]] == pytest.approx([2.56 * 0.7, 2.56 * 1.3])
    assert found[COLUMN["commissure_excursion"]] == pytest.approx([26, 26])


@quick
@given(st.integers(0, 10**6), st.integers(4, 7))
def test_a_curve_is_scipys_cubic_spline(seed, n):
    rng = np.random.default_rng(seed)
    points = np.column_stack([np.cumsum(rng.uniform(1, 3, n)), rng.normal(0, 0.3, n)])
    x = rng.uniform(points[0, 0], points[-1, 0], 9)

    assert Curve.through(points, range(n)).at(x) == pytest.approx(CubicSpline(*points.T)(x))


def test_a_curve_through_crowded_points_stays_among_them():
    points = np.array([[0, 0], [5, 2], [5.3, 3], [10, 0.0]])

    assert Curve.through(points, range(4)).at(np.array([-1, 2.5, 10])) == pytest.approx([0, 1, 0])


@quick
@given(st.lists(poses, min_size=8, max_size=8), st.integers(0, 10**6))
def test_nothing_changes_when_each_photograph_is_moved_rolled_and_scaled(how, seed):
    rng = np.random.default_rng(seed)
    faces = {key: points + rng.normal(0, 0.4, points.shape) for key, points in eight().items()}
    before = as_sets(faces)
    after = as_sets({key: moved(faces[key], *pose) for key, pose in zip(faces, how, strict=True)})
    after.iris_radii[0] *= np.array([[zoom] for _, zoom, _ in how])

    for name in ("measures", "movement", "ratios", "turns"):
        np.testing.assert_allclose(getattr(after, name), getattr(before, name), atol=1e-4)


def test_a_mirrored_face_swaps_its_sides():
    points = face() + np.random.default_rng(0).normal(0, 0.5, (70, 2))

    assert measure(points[PROTOCOL.mirror_order] * [-1, 1]) == pytest.approx(measure(points)[:, ::-1], abs=1e-5)


@pytest.mark.parametrize(("affected", "side"), [(0, "right"), (1, "left")])
def test_the_scores_find_the_planted_weakness_on_the_subjects_own_side(affected, side):
    sets = as_sets(eight(0.4, affected, synkinesis=0.3), affected)

    for key in ("brow_elevation", "gentle_closure", "tight_closure", "small_smile", "large_smile", "pucker"):
        assert ratio(sets, key) == pytest.approx(40, abs=0.01), key
    assert ratio(sets, "lower_lip") == pytest.approx(40, abs=3)
    assert [ratio(sets, f"synkinesis_{key}") for key in ("smile", "pucker")] == pytest.approx([70, 70])
    assert sets.sides[0, scores.POSITION["large_smile"], 1 - affected] == pytest.approx(8)
    assert (sets.overall[0], sets.weaker[0], sets.warnings(0)) == (pytest.approx(40, abs=0.01), side, [])
    assert f"the {side} looks weaker" in as_sets(eight(0.4, affected), 1 - affected).warnings(0)[0]


def test_a_droop_is_marked_and_a_slightly_lopsided_smile_is_not():
    lopsided = as_sets({"rest": face(), "large_smile": face(smile=(5, 2.5))}, affected=-1)
    drooping = as_sets({"rest": face(brow=(0, -4))})

    assert not lopsided.is_marked.any() and not scores.is_marked(lopsided.sides).any() and lopsided.weaker == [""]
    assert np.flatnonzero(drooping.is_marked[0, 0]).tolist() == [COLUMN["brow_height"]] and drooping.weaker == ["left"]


def test_there_is_no_ratio_without_a_healthy_side_that_moves():
    sets = as_sets(eight() | {"brow_raise": face(brow=(1.5, 0.5))})

    assert np.isnan([ratio(sets, "brow_elevation"), sets.overall[0]]).all()
    assert ratio(sets, "large_smile") == pytest.approx(50)
    assert np.isnan(as_sets(eight(), affected=-1).ratios).all()


def test_a_glance_aside_is_no_movement_and_closed_eyes_borrow_their_irises():
    faces = eight(1)
    faces["large_smile"][IRISES] += [3, -2]
    faces["gentle_closure"][IRISES] = np.nan

    sets = as_sets(faces)

    assert sets.sides[0, scores.POSITION["large_smile"]] == pytest.approx([8, 8])
    shut = sets.measures[0, SLOT["gentle_closure"]]
    assert shut[COLUMN["mrd1"]] == pytest.approx(-sets.measures[0, 0, COLUMN["mrd2"]])


def test_one_iris_is_enough_and_none_is_said():
    one = as_sets({"rest": face(closed=(0, 1))})
    assert one.measures[0, 0, COLUMN["brow_height"]] == pytest.approx(measure(face())[COLUMN["brow_height"]])

    none = as_sets({"rest": face(closed=(1, 1))})
    assert np.isnan(none.measures).all() and "No photograph shows an iris" in none.warnings(0)[0]


def test_one_scale_serves_the_set_and_says_where_it_came_from():
    assumed, by_iris, by_ruler, wrong = (as_sets(eight()) for _ in range(4))
    by_iris.iris_mm[0] = by_ruler.iris_mm[0] = 2.2 * IRIS_RADIUS
    by_ruler.faces[0, 5] *= 2
    by_ruler.mm_per_pixel[0, 5] = 0.45
    wrong.mm_per_pixel[0, 0] = 10

    assert [each.scale_basis(0) for each in (assumed, by_iris, by_ruler)] == ["assumed", "measured", "measured"]
    assert by_iris.scales[0] == pytest.approx([1.1] * 8)
    assert by_ruler.scales[0] == pytest.approx([0.9] * 5 + [0.45] + [0.9] * 2)
    assert "pupils are 640 mm apart" in wrong.warnings(0)[0]


def test_a_missing_view_and_a_turned_head_are_named(reference_data):
    with np.load(reference_data / "face-model/ict.npz") as model:
        head = model["neutral"][model["multipie68"]]
    angle = np.radians(15)
    turned = np.column_stack([head[:, 0] * np.cos(angle) + head[:, 2] * np.sin(angle), -head[:, 1]])
    faces = eight() | {"pucker": np.vstack([turned, turned[36:42].mean(axis=0), turned[42:48].mean(axis=0)])}
    del faces["eee"]

    sets = as_sets(faces)

    assert turn_degrees(faces["pucker"]) == pytest.approx(15, abs=1)
    assert sets.missing(0) == ["eee"]
    assert np.isnan(ratio(sets, "pucker")) and sets.overall[0] == pytest.approx(50)
    assert "about 15° to the subject's left in pucker" in sets.warnings(0)[0]


@pytest.mark.parametrize(
    ("stem", "parts"),
    [
        ("P7_large_smile", ("P7", "large_smile")),
        ("P7 Small Smile", ("P7", "small_smile")),
        ("007-BrowRaise", ("007", "brow_raise")),
        ("neutral", ("", "rest")),
        ("forest", ("forest", None)),
        ("IMG_0012", ("IMG_0012", None)),
    ],
)
def test_an_expression_is_told_from_the_end_of_a_name(stem, parts):
    assert split_name(stem) == parts


@pytest.mark.parametrize(
    ("hidden", "words"), [([16], "about 11°"), ([1, 28], "about 11°"), ([15, 16], "cannot be told")]
)
def test_hiding_points_of_the_outline_does_not_make_a_turned_head_straight(hidden, words):
    faces = eight(1)
    smile = faces["large_smile"]
    smile[[0, 1, 15, 16], 0] -= 0.91 * (smile[45, 0] - smile[36, 0]) * np.tan(np.radians(11))
    smile[hidden] = faces["pucker"][16] = np.nan

    sets = as_sets(faces)

    assert np.isnan([ratio(sets, "large_smile"), sets.overall[0]]).all() and words in sets.warnings(0)[0]
    assert ratio(sets, "pucker") == pytest.approx(100)
