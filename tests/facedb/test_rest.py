"""Rest is rest under any of its names."""

from analytics.analyses import analyses
from facedb.actions.datasets import freeze
from facedb.actions.sessions_planning import one_for_each_visit
from facedb.models import Scan
from facedb.queries.analyses_cohort import load_cohort, load_dataset
from facedb.queries.cohort_criteria import Criteria
from facedb.queries.measurements import measure_scans
from tests.datasets.studies import exported


def test_a_neutral_face_stands_for_its_subject_before_an_earlier_smile(cast):
    for expression in ("happy", "Neutral"):
        cast.annotation(cast.scan("007", expression=expression), points=cast.protocol.template)

    dataset = freeze(cast.study, "first", Criteria(first_scan=True), by=cast.coordinator)

    assert load_dataset(cast.coordinator, dataset).cohort.scans.factors["expression"].tolist() == ["Neutral"]
    assert exported(cast.coordinator, dataset, "plink")
    assert len(measure_scans(cast.coordinator, cast.study, [cast.a]).first_at_rest) == 1
    assert one_for_each_visit(Scan.objects.all()).get().expression == "Neutral"


def test_neutral_and_rest_are_one_expression_in_order_and_in_comparisons(cast):
    for n in range(4):
        for visit, expression in (("pre", "neutral"), ("post", "rest"), ("pre", "smile")):
            cast.annotation(cast.scan(f"s{n}", visit=visit, expression=expression), points=cast.protocol.template + n)

    cohort = load_cohort(cast.coordinator, cast.study, [cast.a], "mesh").cohort

    assert cohort.scans.factors["visit"][:2].tolist() == ["pre", "post"]
    answer = analyses()["differences"].run(cohort, compare="expression").sections[0].answer
    assert "rest (n = 4) and smile (n = 4)" in answer
    assert "neutral" not in answer
