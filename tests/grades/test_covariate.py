from facedb.actions.sessions import close_session
from facedb.queries.protocols import current_protocol
from facedb.queries.records_live import live_records
from tests.grades.test_sessions import give, rating_session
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
