from facedb.actions.datasets import freeze
from facedb.actions.scans import review
from facedb.actions.sessions import close_session
from facedb.models import Scan
from facedb.queries.cohort_criteria import Criteria
from facedb.queries.grades import load_grades
from facedb.queries.protocols import current_protocol
from facedb.queries.records_live import live_records
from tests.grades.test_sessions import give, rating_session, values
from tests.palsy import planted
from tests.sessions.work import queue, session_of


def test_a_grade_given_again_in_a_later_session_does_not_weigh_twice(cast):
    one, other = cast.annotator_a, cast.annotator_a2
    first = rating_session(cast, [one, other])
    give(*queue(one), 2), give(*queue(other), 5)
    close_session(first, by=cast.coordinator)
    session_of(cast, [first.cases.get().scan], [one], mode="rating", rating_scales=["house_brackmann"])
    give(*queue(one), 2)

    records = live_records(cast.statistician, current_protocol(cast.study, "frontal_photo"), [cast.a])

    assert set(records.covariates["house_brackmann"]) == {3.5}


def test_a_visits_grade_goes_once_every_photograph_that_was_graded_is_rejected(cast):
    by, session = cast.coordinator, rating_session(cast, [cast.annotator_a])
    give(*queue(cast.annotator_a), 6)
    close_session(session, by=by)
    *others, last = Scan.objects.all()
    for scan in others:
        review(scan, "rejected", "Another patient", by=by)
    assert values(by) == [6]
    before = freeze(cast.study, "Before", Criteria(kind="frontal_photo"), by=by)

    review(last, "rejected", "Another patient", by=by)
    planted.photograph(cast, last.visit.subject, number=9)

    assert values(by) == [] and "house_brackmann" not in live_records(by, cast.frontal, [cast.a]).covariates
    after = freeze(cast.study, "After", Criteria(kind="frontal_photo"), by=by)
    assert [len(load_grades(by, cast.study, [cast.a], each).cohort) for each in (before, after)] == [1, 0]
