import pytest

from facedb.models import Visit
from facedb.queries.analyses_cohort import load_cohort


@pytest.mark.parametrize(
    "in_time",
    [
        {"month3": {}, "month12": {}},
        {"baseline": {}, "6 months": {"date": "2024-06-01"}},
        {"school": {"age_years": 8}, "adult": {"age_years": 20}},
        {"pre-surgery": {}, "post-surgery": {}},
        {"2": {"date": "2023-01-01"}, "1": {"date": "2024-01-01"}},
    ],
)
def test_an_analysis_takes_a_subjects_earliest_visit_first(cast, in_time):
    subject = cast.subject()
    for label in sorted(in_time):
        Visit.objects.create(subject=subject, label=label, **in_time[label])
        cast.annotation(cast.scan(subject, visit=label))

    cohort = load_cohort(cast.statistician, cast.study, [cast.a], "mesh").cohort

    assert cohort.scans.factors["visit"].tolist() == list(in_time)
