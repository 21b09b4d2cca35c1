import pytest

from facedb.actions import sessions
from facedb.errors import Refused
from tests.sessions.work import (
    TRUTH,
    also_annotator,
    hand_in,
    holds_a_point,
    model_points,
    queue,
    scans,
    session_of,
    shifted,
)


def test_a_coordinator_cannot_learn_which_of_their_own_scans_are_repeated(cast, client_of):
    me = also_annotator(cast, cast.coordinator)
    session = session_of(cast, scans(cast, 2), [me, cast.annotator_a], repeat_share=0.5)
    for user, points in ((me, TRUTH), (cast.annotator_a, shifted(prn=[0, 5, 0]))):
        for turn in queue(user):
            hand_in(turn, points)
    client = client_of(me)
    assert client.get("/api/v1/cases/").json()["count"] == 0
    assert not client.get(f"/sessions/{session.pk}/").context["page"]
    for by in (me, cast.coordinator_a):
        with pytest.raises(Refused, match="annotate blind"):
            sessions.adjudicate(session.cases.all(), me, by=by)

    sessions.close_session(session, by=me)
    assert client.get("/api/v1/cases/").json()["count"] == 2
    assert len(sessions.adjudicate(session.cases.all(), me, by=me)) == 2


def test_a_new_blind_round_withholds_earlier_feedback_results_and_adjudications_on_that_scan(cast, client_of):
    (scan,), me = scans(cast), cast.annotator_a
    practice = session_of(cast, [scan], [me], mode="qualification", reference=model_points(cast, scan).source)
    urls = [f"/annotate/{hand_in(queue(me)[0]).pk}/feedback/"]
    sessions.close_session(practice, by=cast.coordinator)
    earlier = session_of(cast, [scan], [me, cast.annotator_a2], repeat_gap_days=0)
    hand_in(queue(me)[0])
    hand_in(queue(cast.annotator_a2)[0], shifted(prn=[0, 5, 0]))
    sessions.close_session(earlier, by=cast.coordinator)
    (turn,) = sessions.adjudicate(earlier.cases.all(), me, by=cast.coordinator)
    urls += [f"/sessions/{earlier.pk}/my-results/", f"/api/v1/assignments/{turn.pk}/"]
    client = client_of(me)
    assert [client.get(url).status_code for url in urls] == [200] * 3

    session_of(cast, [scan], [me], repeat_gap_days=0)
    assert [client.get(url).status_code for url in urls] == [404] * 3


def test_submitted_work_and_a_repeat_that_is_not_due_cannot_be_fetched(cast, client_of):
    session_of(cast, scans(cast), [cast.annotator_a], repeat_share=1)
    hand_in(queue(cast.annotator_a)[0])
    client = client_of(cast.annotator_a)
    for turn in cast.annotator_a.assignments.all():
        url = f"/api/v1/assignments/{turn.pk}/"
        assert [client.get(url + part).status_code for part in ("", "scan/")] == [404, 404]
        # An outdated save is answered with the saved draft, but not once that is submitted.
        answer = client.put(url + "draft/", {"version": 0, "draft": {"marks": {}}}, content_type="application/json")
        assert answer.status_code == (409 if turn.submitted_at else 404)
        assert not holds_a_point(answer.content, [TRUTH])
