"""What is compared or predicted may go with the centre."""

import numpy as np
import pytest

from analytics.analyses import analyses
from tests.analytics.shapes import faces, moving, noise

IS_CASE = np.arange(80) % 2


def study(n_apart, *, case_mm=0, centre_mm=0):
    """The first subjects are at centre B if they are cases, and the others if they are controls."""
    at_b = np.where(np.arange(80) < n_apart, IS_CASE, 1 - IS_CASE)
    changes = case_mm * IS_CASE[:, None, None] * moving("pg", "gn") + centre_mm * at_b[:, None, None] * moving("n")
    return faces(
        noise(np.random.default_rng(0), 80) + changes,
        diagnosis=np.array(["control", "syndrome"])[IS_CASE],
        centre=np.array(["A", "B"])[at_b],
    )


def section(name, cohort, **options):
    return analyses()[name].run(cohort, **options).sections[0]


def test_classification_refuses_to_adjust_a_diagnosis_away():
    cohort = study(80, case_mm=8)

    refused, plain = (section("classification", cohort, permutations=19, usual=usual) for usual in ("yes", "no"))

    assert "cannot be told apart from centre" in refused.not_estimable
    assert "accuracy of 100.0%" in plain.answer and "the data cannot tell" in plain.alerts[0]
    assert "may understate" in section("classification", study(72, case_mm=8), permutations=19).alerts[0]
    assert not section("classification", study(40, case_mm=8), permutations=19).alerts


def test_a_centres_habit_does_not_pass_for_a_diagnosis():
    cohort = study(72, centre_mm=4)

    adjusted, plain = (section("differences", cohort, centres=each) for each in ("adjusted", "ignored"))

    assert "adjusted for centre" in adjusted.answer and "No outcome shows" in adjusted.answer
    assert "clear effect on symmetric shape" in plain.answer
    assert "clear effect on symmetric shape" in section("differences", study(72, case_mm=4)).answer
    for unadjusted in (plain, section("edma", cohort), section("differences", study(80, centre_mm=4))):
        assert "the data cannot tell" in unadjusted.alerts[0]


def test_age_is_predicted_within_a_childrens_centre_and_an_adults():
    rng = np.random.default_rng(0)
    age = rng.uniform(5, 20, 80) + 30 * IS_CASE
    cohort = faces(
        noise(rng, 80, 0.5) + 0.4 * age[:, None, None] * moving("pg", "gn"),
        age=age,
        centre=np.array(["A", "B"])[IS_CASE],
    )

    linear, *_, guess = analyses()["prediction"].run(cohort).tables["prediction_error"].rows

    assert linear["r_squared"] > 0.8 and guess["r_squared"] == pytest.approx(0, abs=0.15)
