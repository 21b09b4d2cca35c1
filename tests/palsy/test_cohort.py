"""Which visits the dashboard takes as each subject's first."""

import pytest

from analytics.analyses import analyses
from facedb.actions.datasets import freeze
from facedb.models import Scan
from facedb.queries.cohort_criteria import Criteria
from facedb.queries.palsy_cohort import load_palsy_cohort
from tests.palsy import planted


@pytest.mark.parametrize("fault", ["doubtful", "rejected", "turned"])
def test_a_follow_up_never_stands_in_for_an_unusable_first_visit(cast, fault):
    for name in ("P0", "P1", "P2"):
        subject = cast.subject(name, affected_side="left")
        for visit, function in (("1", 0.1), ("2", 0.7), ("3", 0.9)):
            faces = planted.scored(function)
            if (name, visit, fault) == ("P0", "1", "turned"):
                faces["rest"][27:36, 0] += 20
            planted.photo_set(cast, subject, faces, visit)
    if fault != "turned":
        Scan.objects.filter(visit__subject__pseudonym="P0", visit__label="1").update(quality=fault)
    cohort = load_palsy_cohort(cast.coordinator, cast.study, [cast.a]).cohort

    result = analyses()["palsy"].run(cohort)

    first, change = result.tables["palsy_ratios"].rows[0], result.tables["palsy_change"].rows[0]
    assert (first["n"], first["ratio_percent"], change["n"], change["change"]) == pytest.approx(
        (2, 10, 2, 80), abs=0.01
    )
    assert [row["overall"] for row in result.tables["palsy_by_visit"].rows] == pytest.approx([10, 70, 90], abs=0.01)
    assert all("1 subject (P0)" in section.alerts[0] for section in result.sections[:2])
    assert "n = 3" in analyses()["palsy"].run(cohort, visit="2").sections[0].answer
    if fault == "rejected":
        dataset = freeze(cast.study, "Sets", Criteria(kind="frontal_photo"), by=cast.coordinator)
        assert "1 subject (P0)" in load_palsy_cohort(cast.coordinator, cast.study, [cast.a], dataset).cohort.cautions[0]
