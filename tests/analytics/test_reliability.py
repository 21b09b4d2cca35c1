from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from analytics.analyses import analyses
from analytics.errors import NotEstimable
from analytics.reliability.icc import icc
from analytics.reliability.likelihood import COMPONENTS, Likelihood
from analytics.reliability.sample_size import n_raters_for_mean, n_subjects_for_width
from analytics.reliability.variance_components import variance_components
from tests.analytics import coverage
from tests.analytics.studies import design, moved, simulate


def test_a_constant_offset_lowers_agreement_but_not_consistency():
    widths_mm = np.array([30.0, 32.0, 34.0])

    forms = icc(np.stack([widths_mm, widths_mm + 2], axis=1)[..., None]).forms

    # MS subjects 8, MS raters 6, MS error 0, so 8 / (8 + 2 * 6 / 3).
    assert forms["ICC2"].icc.estimate == pytest.approx(2 / 3)
    assert forms["ICC3"].icc.estimate == pytest.approx(1)


def test_icc_is_not_truncated_at_zero_and_is_absent_for_a_constant():
    ratings = np.array([[[1, 0.1], [3, 0.1]], [[3, 0.1], [1, 0.1]], [[2, 0.1], [2, 0.1]]])

    assert icc(ratings).forms["ICC1"].icc.estimate == pytest.approx([-1, np.nan], nan_ok=True)


@pytest.mark.parametrize("ratings", [np.ones((1, 2, 1)), np.ones((5, 1, 1)), np.full((3, 2, 1), np.nan)])
def test_icc_refuses_too_few_ratings_and_gaps(ratings):
    with pytest.raises(NotEstimable):
        icc(ratings)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(1, 3), st.integers(1, 3))
def test_the_likelihood_equals_the_textbook_formula_on_any_design(seed, most_scans, per_scan):
    rng = np.random.default_rng(seed)
    subject, scan, annotator, cell = design(rng, 7, 4, per_scan, 0.5, most_scans)
    kept = rng.random(len(scan)) < 0.8
    keys = [key[kept] for key in (subject[scan] % 3, annotator, subject[scan], scan, cell, np.arange(len(scan)))]
    y, variances = rng.normal(size=kept.sum()), rng.uniform(0.1, 3, 6)

    determinant, squares = Likelihood(y[:, None], np.array(keys[:4]))(variances[None, None], np.array([0]))

    covariance = sum(variance * (key[:, None] == key) for variance, key in zip(variances, keys, strict=True))
    inverse = np.linalg.inv(covariance)
    residual = y - (inverse @ y).sum() / inverse.sum()
    assert determinant.item() == pytest.approx(np.linalg.slogdet(covariance)[1] + np.log(inverse.sum()))
    assert squares.item() == pytest.approx(residual @ inverse @ residual)


def test_planted_variances_are_recovered_from_an_uneven_design():
    rng = np.random.default_rng(0)
    subject, scan, annotator, cell = design(rng, 3_000, 60, most_scans=3)
    keys = (subject[scan] % 60, annotator, subject[scan], scan, cell, np.arange(len(scan)))
    effects = [rng.normal(0, sd, key.max() + 1) for key, sd in zip(keys, (1, 0.7, 2, 0.8, 0.6, 0.5), strict=True)]
    values = sum(effect[key] for effect, key in zip(effects, keys, strict=True))[:, None]

    (fit,) = variance_components(values, centre=keys[0], annotator=annotator, subject=keys[2], scan=scan)

    assert [fit.quantities[name][0] for name in COMPONENTS] == pytest.approx([e.var() for e in effects], rel=0.12)


def test_each_variable_keeps_the_ratings_it_has_and_says_why_it_has_no_estimate():
    rng = np.random.default_rng(0)
    subject, annotator = np.divmod(np.arange(40), 2)
    values = np.column_stack([rng.normal(size=(40, 3)), np.ones(40), subject * 1.0])
    values[:7, 1], values[3:, 2] = np.nan, np.nan

    fits = variance_components(values, subject=subject, annotator=annotator)

    assert [(fit.n_ratings, fit.n_subjects) for fit in fits[:3]] == [(40, 20), (33, 17), (3, 2)]
    assert [bool(fit.quantities) for fit in fits] == [True, True, False, False, False]
    for fit, reason in zip(fits[2:], ("rated at least twice", "do not vary", "agree exactly"), strict=True):
        assert reason in fit.not_estimable


@pytest.mark.parametrize(
    "simulation", [coverage.classical_icc, coverage.reml, coverage.bland_altman, coverage.accuracy]
)
def test_intervals_cover_about_95_per_cent(simulation):
    shares = dict(simulation(np.random.default_rng(0), 500))

    assert shares == pytest.approx(dict.fromkeys(shares, 0.95), abs=0.035)


def test_sample_sizes_follow_bonetts_example_and_give_the_width_asked_for():
    # Bonett (2002) needs 20 subjects for a width of 0.2 about 0.85, with 4 raters.
    assert n_subjects_for_width(0.85, 0.2, 4) == 20
    rng, n = np.random.default_rng(0), n_subjects_for_width(0.8, 0.15, 2)
    found = icc(rng.normal(0, 2, (n, 1, 500)) + rng.normal(0, 1, (n, 2, 500))).forms["ICC2"].icc
    assert (found.upper - found.lower).mean() == pytest.approx(0.15, abs=0.01)
    # The mean of 4 has 4 * 0.5 / (1 + 3 * 0.5).
    assert n_raters_for_mean(0.5, 0.8) == 4


def rows(result, table, key="variable"):
    return {row[key]: row for row in result.tables[table].rows}


def test_icc_measures_faces_and_not_where_people_sat():
    result = analyses()["variance-components"].run(moved(simulate(0, 300)))

    # Faces vary by 2² + 0.4², readings by 0.3² and repeats by 0.5². The fit takes a little from the faces.
    assert rows(result, "reliability")["sn y"]["icc_between"] == pytest.approx(4.16 / 4.5, abs=0.02)
    precision = rows(result, "measurement_precision")["sn y"]
    assert (precision["sem_within"], precision["sem_between"]) == pytest.approx((0.5, np.sqrt(0.34)), rel=0.1)
    assert precision["mdc_within"] == pytest.approx(2.772 * precision["sem_within"], rel=1e-3)


def test_only_partial_procrustes_hides_a_shift_of_a_whole_placement():
    cohort = simulate(models=())
    cohort = replace(cohort, points=cohort.points + 5 * (cohort.source == 0)[:, None, None])

    by_fit = [analyses()["reliability"].run(cohort, fit=fit) for fit in ("scan", "partial-procrustes")]

    whole, hidden = (rows(result, "distances_by_landmark", "landmark")["All"]["between"] for result in by_fit)
    assert whole > 5 and hidden < 1.4
    assert "partial Procrustes" in by_fit[1].methods


def test_removing_an_annotators_work_shows_in_what_each_estimate_used():
    cohort = simulate(n_annotators=2, repeat_share=0, models=())

    result = analyses()["reliability"].run(cohort.select((cohort.source == 0) | (cohort.subject >= 10)))

    used = {section.key: section.used for section in result.sections}
    assert "70 placements on 40 scans of 40 subjects" in used["icc"]
    assert "60 placements on 30 scans of 30 subjects" in used["icc_forms"]
    assert "10 more were left out" in used["icc_forms"]


def test_models_and_assisted_work_stay_out_of_reliability():
    cohort = simulate(models=(5, 5))
    cohort = replace(cohort, sources=(*cohort.sources[:-1], replace(cohort.sources[-1], kind="assisted")))

    mixed, alone = (analyses()["variance-components"].run(each) for each in (cohort, cohort.select(cohort.is_person)))

    assert rows(mixed, "reliability")["sn y"] == pytest.approx(rows(alone, "reliability")["sn y"])
    assert "Left out 80" in mixed.sections[1].used
