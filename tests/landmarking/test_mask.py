import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from landmarking.engines import MESH_FILES
from landmarking.mask import BUILTIN, load_mask
from landmarking.protocols import load_protocol

FLIP = np.array([-1, 1, 1])


def test_the_template_is_one_symmetric_sheet():
    mask = load_mask()
    edges = np.unique(np.sort(mask.triangles[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)), axis=0)

    assert np.array_equal(mask.vertices[mask.mirror] * FLIP, mask.vertices)
    assert len(mask.vertices) - len(edges) + len(mask.triangles) == 1  # Euler's number for a disc
    assert np.array_equal(mask.regions["cheek_l"][mask.mirror], mask.regions["cheek_r"])
    assert (mask.vertices[mask.regions["eye_l"], 0] > 0).all()


def test_no_mode_of_the_shape_model_favours_a_side():
    mask = load_mask()
    for mode in np.concatenate([mask.identity, mask.variation]):
        mirrored = mode[mask.mirror] * FLIP
        assert min(np.abs(mirrored - mode).max(), np.abs(mirrored + mode).max()) < 1e-2


@pytest.mark.parametrize(
    ("first", "second", "mean_mm", "sd_mm"),
    [
        # The 41 adults of White et al. 2019.
        ("ex_l", "ex_r", 86.8, 3.2),
        ("en_l", "en_r", 34.4, 2.7),
        ("ch_l", "ch_r", 46.8, 4.1),
        ("sbal_l", "sbal_r", 23.8, 3.6),
        ("cph_l", "cph_r", 11.9, 1.5),
        ("g", "n", 13.9, 2.6),
        ("n", "sn", 53.2, 3.4),
        ("sn", "pg", 50.8, 3.9),
    ],
)
def test_the_definitions_give_an_ordinary_adults_distances(first, second, mean_mm, sd_mm):
    protocol = load_protocol("face20")
    place = dict(zip(protocol.names, protocol.template, strict=True))

    assert np.linalg.norm(place[first] - place[second]) == pytest.approx(mean_mm, abs=sd_mm)


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.integers(0, 2**31))
def test_a_point_moves_with_the_mask(seed):
    mask, rng = load_mask(), np.random.default_rng(seed)
    point = rng.dirichlet([1, 1, 1]) @ mask.vertices[rng.choice(mask.triangles)]
    turn = Rotation.random(rng=rng)

    moved = mask.transfer(2 * turn.apply(mask.vertices) + 7, None, point[None])

    assert moved[0] == pytest.approx(2 * turn.apply(point) + 7)


def test_the_built_in_3d_models_stay_under_25_mb():
    assert sum((BUILTIN / name).stat().st_size for name in MESH_FILES) < 25e6
