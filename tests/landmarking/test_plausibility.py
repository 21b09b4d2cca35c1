import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from landmarking.protocols import builtin_protocols, load_protocol
from landmarking.protocols.plausibility import doubts, onto_template


def codes(points, protocol):
    return [doubt.code for doubt in doubts(points, protocol)]


@pytest.mark.parametrize("name", builtin_protocols())
def test_the_built_in_protocols_are_consistent(name):
    load_protocol(name).check()


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.sampled_from(["face20", "face37", "multipie68"]), st.integers(0, 10_000), st.floats(0.001, 50))
def test_slips_are_named_in_any_frame_and_unit(name, seed, scale):
    protocol, rng = load_protocol(name), np.random.default_rng(seed)
    n = protocol.template.shape[1]
    turn = Rotation.random(rng=rng) if n == 3 else Rotation.from_euler("z", rng.uniform(-3, 3))
    points = scale * (protocol.template + rng.normal(0, 1, protocol.template.shape)) @ turn.as_matrix()[:n, :n] + 500
    assert codes(points, protocol) == []
    assert codes(points[protocol.mirror_order], protocol) == ["sides"]

    left, right = protocol.pairs[rng.integers(len(protocol.pairs))]
    both = [protocol.names.index(left), protocol.names.index(right)]
    swapped = points.copy()
    swapped[both] = points[both[::-1]]
    assert codes(swapped, protocol) == [f"sides:{left}"]

    points[both[0]] += scale * turn.as_matrix()[1, :n] * 30
    assert codes(points, protocol) == [f"shape:{left}"]


@pytest.mark.parametrize("facing", [1, -1])
def test_a_profile_may_face_either_way(facing):
    protocol = load_protocol("profile")
    points = protocol.template * [3 * facing, 3] + 700
    assert codes(points, protocol) == []
    np.testing.assert_allclose(onto_template(points, protocol)[0].apply(points), protocol.template, atol=1e-6)


def test_points_all_in_one_place_are_doubted():
    assert codes(np.ones((20, 3)), load_protocol("face20"))


def test_real_raters_are_left_in_peace_once_their_sides_are_right(reference_data):
    protocol, table = load_protocol("face20"), pd.read_csv(reference_data / "tables/two_raters_41.csv")
    for _, rows in table[(table.rater == "A") & (table["repeat"] == 1)].groupby("subject"):
        points = rows.set_index("landmark").reindex(protocol.names)[["x", "y", "z"]].to_numpy()
        assert codes(points, protocol) == ["sides"]  # as published, they are mirror-handed
        assert codes(points[protocol.mirror_order], protocol) == []
