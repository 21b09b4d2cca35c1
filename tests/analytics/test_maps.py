"""Dense maps, on faces from the shape model with a planted swelling of the left cheek."""

import base64
import io
import json

import numpy as np
import plotly.graph_objects as go
import pytest
from PIL import Image

from analytics.analyses import analyses
from analytics.geometry.surface import vertex_normals
from landmarking.asymmetry.mapping import vertex_areas
from landmarking.mask import load_mask
from tests.analytics.populations import mapped, swelling

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def run(cohort, **options):
    return analyses()["maps"].run(cohort, permutations=199, **options)


def region(result, name, table="asymmetry_by_region"):
    return next(row for row in result.tables[table].rows if row["region"] == name)


@pytest.fixture(scope="module")
def swollen():
    return run(mapped([3] * 30))


def test_a_swollen_left_cheek_is_found_there_and_drawn_red_on_the_subjects_left(swollen):
    cheek, plot = region(swollen, "cheek"), swollen.sections[0].figures[0].plot

    assert (
        cheek["mean_lower"] > 0 and cheek["share_significant"] > 0.2 > region(swollen, "forehead")["share_significant"]
    )
    assert "largest at the cheek" in swollen.sections[0].answer
    picture = np.asarray(Image.open(io.BytesIO(base64.b64decode(plot["layout"]["images"][0]["source"][23:]))), int)
    redness, middle = picture[..., 0] - picture[..., 2], int(plot["layout"]["xaxis"]["tickvals"][1])
    # From the front, the subject's left is on the viewer's right.
    assert redness[:, middle : middle + 150].mean() > 3 and redness[:, middle - 150 : middle].mean() < -3
    assert go.Figure(plot).data


def test_a_mirrored_cohort_reverses_the_sign_and_recoding_turns_it_back(swollen):
    sides = np.tile(["left", "right"], 15)

    mirrored = run(mapped([3] * 30, mirrored=True))
    recoded = run(mapped([3] * 30, mirrored=sides == "right", affected_side=sides), sides="affected")

    expected = region(swollen, "cheek")
    assert region(mirrored, "cheek")["mean"] == pytest.approx(-expected["mean"], abs=1e-3)
    assert region(recoded, "cheek") == pytest.approx(expected, abs=5e-3)


def test_groups_differ_where_it_was_planted_despite_holes_and_not_once_its_cause_is_a_covariate():
    diagnosis, dose = np.repeat(["control", "swollen"], 15), np.repeat([0, 6], 15) + np.tile(np.linspace(-3, 3, 15), 2)
    mask, areas = load_mask(), vertex_areas() * load_mask().regions["cheek_l"]
    planted = np.average((6 * swelling() * vertex_normals(mask.vertices, mask.triangles)).sum(axis=1), weights=areas)
    cohort = mapped(dose, has_hole=True, n_faces=15, diagnosis=diagnosis, dose=dose)

    crude, adjusted = run(cohort), run(cohort, adjust=["dose"])

    found = region(crude, "cheek", "differences_by_region")
    assert found["contrast"] == "swollen − control"
    # On a face that is asymmetric anyway, even a robust plane gives way a little.
    assert 0.8 * planted < found["asymmetry"] < 1.02 * planted
    assert [result.tables["map_tests"].rows[1]["p"] < 0.05 for result in (crude, adjusted)] == [True, False]


def test_no_map_rests_on_few_subjects_and_none_holds_a_number_for_each_vertex(swollen):
    few = run(mapped([0] * 18, subject=np.arange(18) // 2))
    small_group = run(mapped([0] * 21, diagnosis=np.repeat(["control", "rare"], [12, 9])))
    one_outlier = run(mapped([0] * 20, age=np.append(np.linspace(20, 21, 19), 90)))

    assert all("would show their faces" in section.not_estimable for section in few.sections)
    assert "two groups of 10" in small_group.sections[2].not_estimable
    assert "would show their faces" in one_outlier.sections[2].not_estimable
    assert "the template" in small_group.sections[0].figures[0].caption
    stored = json.dumps(swollen.to_dict(), allow_nan=False)
    assert stored.count(",") < 2_000
