import numpy as np
import pytest

from analytics.analyses import analyses
from facedb.actions.datasets import freeze
from facedb.models import Visit
from facedb.queries.analyses_cohort import load_cohort, load_dataset
from facedb.queries.cohort_criteria import Criteria
from facedb.queries.cohort_flow import select
from facedb.queries.measurements import measure_subject
from facedb.queries.palsy_cohort import load_palsy_cohort
from facedb.queries.subject_report import SubjectReport
from tests.palsy import planted


@pytest.mark.parametrize(
    "in_time",
    [
        {"month3": {}, "month12": {}},
        {"baseline": {}, "6 months": {"date": "2024-06-01"}},
        {"school": {"age_years": 8}, "adult": {"age_years": 20}},
        {"pre-surgery": {}, "post-surgery": {}},
        {"2": {"date": "2023-01-01"}, "1": {"date": "2024-01-01"}},
        {"z": {"date": "2023-01-01"}, "a": {"date": "2024-01-01"}, "zz": {}},
        {"school": {"age_years": 8}, "adult": {"age_years": 20}, "unknown": {}},
        {"2 weeks before": {}, "3 weeks": {}, "6 months": {}, "1 year": {}, "18 months": {}},
    ],
)
def test_an_analysis_takes_a_subjects_earliest_visit_first(cast, in_time):
    subject = cast.subject()
    for label in sorted(in_time):
        Visit.objects.create(subject=subject, label=label, **in_time[label])
        cast.annotation(cast.scan(subject, visit=label))

    cohort = load_cohort(cast.statistician, cast.study, [cast.a], "mesh").cohort

    assert cohort.scans.factors["visit"].tolist() == list(in_time)


@pytest.mark.parametrize("is_dated", [True, False])
def test_recovery_ignores_an_empty_undated_visit_and_says_where_the_order_is_a_guess(cast, is_dated):
    for n in range(3):
        subject = cast.subject(f"p{n}", affected_side="left")
        for label, strength, date in (("well", 0.8 + 0.02 * n, "2024-07-01"), ("ill", 0.2, "2024-01-01")):
            Visit.objects.create(subject=subject, label=label, date=date if is_dated else None)
            planted.photo_set(cast, subject, planted.eight(strength), visit=label)
            Visit.objects.get_or_create(subject=subject, label="empty")

    result = analyses()["palsy"].run(load_palsy_cohort(cast.coordinator, cast.study, [cast.a]).cohort)

    assert f"changed by {62 if is_dated else -62} points" in result.sections[1].answer
    assert any("3 subjects" in each and "order of upload" in each for each in result.cautions) != is_dated


def test_a_dataset_remembers_that_its_order_was_a_guess(cast):
    for label in ("clinic", "home"):
        cast.annotation(cast.scan("007", visit=label), points=cast.protocol.template)
    dataset = freeze(cast.study, "guessed", by=cast.coordinator)
    live = load_cohort(cast.coordinator, cast.study, [cast.a], "mesh")
    Visit.objects.filter(label="home").update(date="2020-01-01")
    Visit.objects.filter(label="clinic").update(date="2021-01-01")

    for loaded in (live, load_dataset(cast.coordinator, dataset)):
        assert "visits of 1 subject (007)" in analyses()["symmetry"].run(loaded.cohort).cautions[0]
        assert not analyses()["symmetry"].run(loaded.cohort, visit="home").cautions


def test_a_subjects_report_goes_by_dates_before_ages(cast):
    subject = cast.subject()
    for label, date, age in (("a", "2024-01-01", 9), ("b", "2024-02-01", 8.6)):
        Visit.objects.create(subject=subject, label=label, date=date, age_years=age)
        cast.annotation(cast.scan(subject, visit=label))

    report = SubjectReport(cast.coordinator, subject, measure_subject(cast.coordinator, subject))

    assert [column.label for column in report.columns] == ["Visit a", "Visit b"]


def test_a_retake_stands_in_for_an_unusable_baseline_and_a_follow_up_never(cast):
    rng = np.random.default_rng(0)
    for n in range(8):
        for index, visit in enumerate(["pre", *["pre"] * (n == 1), "post"]):
            points = cast.protocol.template + rng.normal(0, 0.5, cast.protocol.template.shape)
            points[: 10 * (n < 2 and index == 0)] = np.nan
            cast.annotation(cast.scan(f"s{n}", visit=visit), points=points)
    cohort = load_cohort(cast.coordinator, cast.study, [cast.a], "mesh").cohort

    for name in ("symmetry", "pca"):
        used = analyses()[name].run(cohort).sections[0].used
        assert "7 subjects" in used
        assert "later visits of 1 subject (s0)" in used
    dataset = freeze(cast.study, "first", Criteria(first_scan=True, complete=True), by=cast.coordinator)
    assert load_dataset(cast.coordinator, dataset).cohort.scans.factors["visit"].tolist() == ["pre"] * 7


@pytest.mark.parametrize(("least_age", "n_subjects"), [(18, 2), (5, 1)])
def test_a_rejected_first_scan_costs_a_subject_only_if_the_cohort_would_take_it(cast, least_age, n_subjects):
    for name in ("P1", "P2"):
        for age in (10, 20):
            cast.annotation(
                cast.scan(name, visit=str(age), quality="rejected" if (name, age) == ("P1", 10) else "good")
            )
            Visit.objects.filter(label=str(age)).update(age_years=age)

    criteria = Criteria(ranges={"age_years": (least_age, None)}, first_scan=True)
    assert len(select(cast.statistician, cast.study, criteria).records.scans) == n_subjects
