from dataclasses import replace
from unittest.mock import ANY

import numpy as np
import pytest

from analytics.analyses import analyses
from analytics.geometry.anatomy import mirror, sketch, swapped_order
from analytics.population.linear import Model
from tests.analytics.studies import NAMES, X, moved, shifted, simulate

symmetry = analyses()["symmetry"]


def landmark(result, name):
    return next(row for row in result.tables["asymmetry"].rows if row["landmark"] == name)


def test_symmetric_faces_have_none():
    cohort = simulate(n_subjects=10)
    twins = mirror(cohort.points)[:, swapped_order(20, cohort.pairs)]

    rows = symmetry.run(moved(replace(cohort, points=(cohort.points + twins) / 2))).tables["procrustes_anova"].rows

    assert (rows[1]["ss"], rows[2]["ss"], rows[1]["p_permutation"]) == (0, 0, 1)


def test_a_deviated_nose_is_found_on_its_side_and_on_the_other_in_a_mirror():
    cohort = shifted(simulate(n_subjects=200), slice(None), ["prn"], X, 3)
    mirrored = replace(cohort, points=mirror(cohort.points)[:, swapped_order(20, cohort.pairs)])

    result, reversed_result = symmetry.run(moved(cohort)), symmetry.run(moved(mirrored))

    # The fit spreads a part of it over the other landmarks.
    assert 2.2 < landmark(result, "prn")["directional_x"] < 3.2
    assert landmark(reversed_result, "prn")["directional_x"] == pytest.approx(-landmark(result, "prn")["directional_x"])
    assert "has directional asymmetry" in result.sections[0].answer and "largest at prn" in result.sections[0].answer


def test_a_perfect_twin_of_everyone_adds_no_certainty():
    alone = simulate(n_subjects=12, n_annotators=1, per_scan=1, repeat_share=0, models=())
    twins = simulate(n_subjects=24, n_annotators=1, per_scan=1, repeat_share=0, models=())
    family = {"family": (np.arange(24) // 2).astype(str), "centre": np.full(24, "A")}
    points = alone.points[np.argsort(alone.scan)][twins.scan // 2]
    twins = replace(twins, points=points, scans=replace(twins.scans, factors=twins.scans.factors | family))

    once, twice = symmetry.run(alone), symmetry.run(twins)

    assert landmark(twice, "ch_l") == pytest.approx(landmark(once, "ch_l") | {"n_subjects": 24, "fluctuating": ANY})
    p_once, p_twice = (each.tables["procrustes_anova"].rows[1]["p_permutation"] for each in (once, twice))
    assert p_twice == pytest.approx(p_once, abs=0.07)
    assert "Relatives were taken together" in twice.sections[0].methods


def test_an_annotators_own_reading_does_not_pass_for_fluctuating_asymmetry():
    cohort, rng = simulate(n_subjects=300, n_annotators=2, repeat_share=1, models=()), np.random.default_rng(0)
    readings = rng.normal(0, 1, (600, 20, 3))[2 * cohort.scan + cohort.source]
    cohort = replace(cohort, points=sketch(NAMES) + readings + rng.normal(0, 0.1, cohort.points.shape))

    rows = symmetry.run(cohort).tables["procrustes_anova"].rows

    assert rows[2]["f"] == pytest.approx(1, abs=0.06)


def test_fluctuating_asymmetry_is_told_from_error():
    cohort = simulate(n_subjects=400, n_annotators=1, per_scan=1, repeat_share=1, models=())

    found = landmark(symmetry.run(cohort), "sto")

    # A midline landmark is asymmetric only along x: faces by 2, 0.4 and 0.3 mm, repeats by 0.5; the fit takes about 4%.
    assert (found["fluctuating"], found["error"]) == pytest.approx((0.96 * np.sqrt(4.25), 0.96 * 0.5), rel=0.08)


def test_the_permutation_test_holds_its_level_where_landmarks_vary_together():
    rng = np.random.default_rng(0)
    samples = rng.normal(size=(400, 20, 1)) + rng.normal(0, 0.1, (400, 20, 10))

    p = np.array([Model.of_mean(20).test(sample[..., None], n_flips=199, seed=0).p for sample in samples])

    assert (p <= 0.05).mean() == pytest.approx(0.05, abs=0.025)


def test_gaps_doubts_and_later_scans_are_dropped_and_counted():
    cohort = simulate(most_scans=2)
    model = np.flatnonzero(cohort.source == 3)
    cohort.points[model[:30], NAMES.index("ch_l")] = np.nan
    cohort.points[model[0], NAMES.index("n")] = np.nan

    used = symmetry.run(replace(cohort, doubted=np.arange(len(cohort)) == model[-1]), source="M0").sections[0].used

    for words in ("1 placement that the model doubted", "1 placement with gaps", "later scans", "ch_r and ch_l"):
        assert words in used


def test_a_landmark_that_lost_its_twin_is_not_taken_for_one_on_the_midline():
    result = symmetry.run(simulate(), without=["ex_r"])

    assert "ex_l" not in [row["landmark"] for row in result.tables["asymmetry"].rows]
