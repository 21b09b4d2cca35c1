from dataclasses import replace

import numpy as np
import pytest

from analytics.accuracy.comparisons import kruskal_wallis, wilcoxon
from analytics.analyses import analyses
from analytics.analyses.accuracy import band_of
from analytics.cohort import Cohort, Scans, Source
from analytics.figures.face import ELLIPSE_95, _ellipses
from analytics.geometry.anatomy import pairs_by_suffix, sketch
from tests.analytics.studies import NAMES, Y, Z, moved, shifted, simulate

accuracy, comparison = analyses()["accuracy"], analyses()["comparison"]


def exact(placements, kinds=("person", "person", "tool"), subjects=None):
    """A cohort of (scan, source, offset of every landmark along y), on one and the same face."""
    scan, source, offset = (np.array(column) for column in zip(*placements, strict=True))
    subjects = np.arange(scan.max() + 1) if subjects is None else np.array(subjects)
    points = sketch(NAMES) + offset[:, None, None] * np.array([0, 1, 0])
    sources = tuple(Source(name, name, kind) for name, kind in zip("ABT", kinds, strict=False))
    scans = Scans(subjects, list(map(str, subjects)))
    return moved(Cohort(scans, sources, scan, source, points, NAMES, tuple(pairs_by_suffix(NAMES))))


def row(result, table, landmark="All"):
    return next(each for each in result.tables[table].rows if each["landmark"] == landmark)


def test_error_is_signed_along_the_faces_axes_however_the_scan_lies():
    cohort = simulate(models=(0.01,))
    cohort = moved(shifted(cohort, cohort.source == 3, ["pg"], Z, -2))

    result = accuracy.run(cohort)

    signed = row(result, "signed_error", "pg")
    assert [signed[f"signed_{axis}"] for axis in "xyz"] == pytest.approx([0, 0, -2], abs=0.25)
    assert [(r["landmark"], r["biased"]) for r in result.tables["absolute_error"].rows if r["biased"]] == [("pg", "z")]
    assert "further back" in result.sections[1].answer


def test_the_consensus_weighs_annotators_equally_and_leaves_the_source_out():
    cohort = exact([(0, 0, 0), (0, 0, 0), (0, 0, 0), (0, 1, 4), (0, 2, 3)])

    assert row(accuracy.run(cohort), "error")["mean_error"] == pytest.approx(1)
    assert row(accuracy.run(cohort, source="B"), "error")["mean_error"] == pytest.approx(4)
    assert row(accuracy.run(cohort, reference="A"), "error")["mean_error"] == pytest.approx(3)


def test_annotators_together_have_a_size_of_error_but_no_sign():
    result = accuracy.run(exact([(s, a, y) for s in range(3) for a, y in ((0, 0), (1, 2))]), source="annotators")

    assert (row(result, "absolute_error", "n")["absolute_y"], row(result, "absolute_error", "n")["p_y"]) == (
        pytest.approx(2),
        None,
    )
    assert "not estimable" in result.sections[1].answer


def test_a_subject_with_many_scans_counts_once():
    offsets = [1, 1, 1, 3]
    cohort = exact([p for s, y in enumerate(offsets) for p in ((s, 0, 0), (s, 2, y))], subjects=[0, 0, 0, 1])

    found = row(accuracy.run(cohort), "error")

    # Two subjects, at 1 and 3 mm: 2 ± 12.706 standard errors of 1.
    assert (found["n_subjects"], found["mean_error"], found["mean_error_upper"]) == pytest.approx(
        (2, 2, 14.706), abs=1e-3
    )
    assert (found["within_0.5"], found["within_1"]) == (0, 0.5)


def test_nrmse_is_a_share_of_the_outer_eye_width():
    result = accuracy.run(exact([(0, 0, 0), (0, 2, 4.3)]))

    assert result.tables["nrmse"].rows[0]["nrmse_percent"] == pytest.approx(100 * 4.3 / 86)


@pytest.mark.parametrize(("kind", "failure"), [("tool", []), ("model", [(3, 2, np.nan)])])
def test_failures_count_as_failures(kind, failure):
    placed = [(scan, 0, 0) for scan in range(4)] + [(scan, 2, 0.1) for scan in range(3)]

    result = accuracy.run(exact(placed + failure, ("person", "person", kind)))

    assert (row(result, "error")["n_failed"], row(result, "error")["within_2"]) == (20, 0.75)
    assert result.sections[2].figures[0].plot["data"][0]["y"][-1] == 75
    assert "nothing for 1 scan of 4" in result.alerts[0]
    assert result.tables["outliers"].rows[0]["scan"] == "3"


def test_what_a_source_was_never_asked_for_is_no_failure():
    cohort = exact([(scan, 0, 0) for scan in range(4)] + [(scan, 2, 0.1) for scan in range(3)])
    cohort.points[cohort.source == 2, NAMES.index("gn")] = np.nan

    result = accuracy.run(cohort, absent="ignored")

    assert (row(result, "error")["n_failed"], row(result, "error")["within_2"]) == (0, 1)
    assert "has no gn" in result.sections[0].used


def test_the_bands_have_the_papers_edges():
    assert band_of(np.array([0.5, 0.51, 1, 1.5, 1.51, 2, 2.99, 3])).tolist() == [0, 1, 1, 2, 3, 4, 4, 5]


def test_an_ellipse_holds_95_per_cent():
    covariance = np.array([[4, 1.5], [1.5, 1]])
    outline, points = (
        _ellipses(covariance[None])[0],
        np.random.default_rng(0).multivariate_normal([0, 0], covariance, 9999),
    )

    def radius(vectors):
        return np.sqrt((vectors @ np.linalg.inv(covariance) * vectors).sum(axis=1))

    assert radius(outline) == pytest.approx(ELLIPSE_95)
    assert (radius(points) < ELLIPSE_95).mean() == pytest.approx(0.95, abs=0.01)


def test_rank_tests_match_the_examples_in_rs_manual():
    # Hollander & Wolfe's data, as in ?kruskal.test and ?wilcox.test; the latter's one-sided p is 0.01953.
    rates = np.array([2.9, 3.0, 2.5, 2.6, 3.2, 3.8, 2.7, 4.0, 2.4, 2.8, 3.4, 3.7, 2.2, 2.0])
    test = kruskal_wallis(rates, np.repeat([0, 1, 2], [5, 4, 5]))
    assert (test.statistic, test.p, test.effect_size) == pytest.approx((0.77143, 0.68, 0.77143 / 13), abs=1e-4)

    before = np.array([1.83, 0.50, 1.62, 2.48, 1.68, 1.88, 1.55, 3.06, 1.30])
    test = wilcoxon(before - [0.878, 0.647, 0.598, 2.05, 1.06, 1.29, 1.06, 3.14, 1.29])
    assert (test.statistic, test.p, test.effect_size) == pytest.approx((40, 2 * 0.01953, (40 - 5) / 45), abs=1e-4)


def test_error_that_grows_with_severity_and_differs_by_sex_is_found():
    cohort = simulate(n_subjects=80)
    severity, model = np.random.default_rng(1).uniform(0, 1, 80), cohort.source == 3
    cohort = shifted(cohort, model, NAMES, Y, 2 * severity + (cohort.scans.factors["sex"] == "male"))
    cohort = replace(cohort, scans=replace(cohort.scans, numbers={**cohort.scans.numbers, "severity": severity}))

    section = accuracy.run(cohort).sections[-1]

    assert section.answer.startswith("Error depends on sex and severity ")
    assert section.figures[0].title == "Error against severity"


def test_model_and_person_meet_the_same_consensus():
    cohort = exact([placement for scan in range(3) for placement in ((scan, 0, 0), (scan, 1, 2), (scan, 2, 0.5))])

    rows = {r["person"]: r for r in comparison.run(cohort).tables["non_inferiority"].rows}

    assert (rows["A"]["source_error"], rows["A"]["person_error"]) == pytest.approx((1.5, 2))
    assert (rows["B"]["source_error"], rows["B"]["person_error"]) == pytest.approx((0.5, 2))


@pytest.mark.parametrize(
    ("sd", "margin", "verdict"), [(0.6, 0.5, "is as good as"), (1.5, 0.5, "is worse than"), (1.5, 2, "is as good as")]
)
def test_non_inferiority_follows_the_margin(sd, margin, verdict):
    assert f"M0 {verdict} a person" in comparison.run(simulate(models=(sd,)), margin=margin).sections[0].answer


def test_a_model_cannot_win_by_failing():
    cohort = simulate(models=(0.2, 0.5))
    assert comparison.run(cohort).sections[1].answer.startswith("M0 is more accurate than M1")

    cohort.points[(cohort.source == 3) & (cohort.scan < 25)] = np.nan
    result = comparison.run(cohort)

    assert result.sections[1].answer.startswith("M1 is more accurate than M0")
    assert "is worse than a person" in result.sections[0].answer


def test_the_comparison_with_repeats_uses_each_annotators_own():
    placed = ((0, 0), (0, 1), (1, 5), (2, 3))
    cohort = exact([(scan, source, offset) for scan in range(3) for source, offset in placed])

    found = row(comparison.run(cohort, reference="B"), "own_repeat")

    assert (found["source_error"], found["repeat_error"]) == pytest.approx((2, 1))


def test_a_model_that_is_mostly_closer_but_sometimes_far_off_is_not_called_more_accurate():
    cohort = simulate(n_subjects=60, models=(0.3, 0.6))

    result = comparison.run(shifted(cohort, (cohort.source == 3) & (cohort.scan < 4), NAMES, Z, 25))

    assert result.sections[1].answer.startswith("M0 is usually closer than M1, but its mean error is 1.")
    assert result.sections[1].answer.endswith("mm larger.")
