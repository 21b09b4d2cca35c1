from collections import Counter
from datetime import timedelta

import pytest
from django.core.exceptions import PermissionDenied
from django.db import IntegrityError, transaction
from django.utils import timezone

from facedb.actions import annotate, sessions
from facedb.actions.sessions_planning import Selection, open_session
from facedb.errors import Refused
from facedb.models import Annotation, AnnotationSession, Assignment, Consent, Membership
from facedb.queries.sessions_progress import progress
from tests.sessions.work import TRIANGLE, also_annotator, hand_in, queue, scans, session_of


def days_later(monkeypatch, days):
    then = timezone.now() + timedelta(days=days)
    monkeypatch.setattr(timezone, "now", lambda: then)


def test_two_of_three_annotators_get_each_scan_evenly_with_a_fifth_repeated_in_their_own_order(cast):
    people = [cast.annotator_a, cast.annotator_a2, also_annotator(cast, cast.statistician)]
    session_of(cast, scans(cast, 15), people, n_annotators=2, repeat_share=0.2)

    turns = Counter(Assignment.objects.values_list("annotator", "turn"))
    assert turns == {(user.pk, turn): n for user in people for turn, n in (("first", 10), ("repeat", 2))}
    assert set(Counter(Assignment.objects.filter(turn="first").values_list("case")).values()) == {2}
    one, other = ([turn.case_id for turn in queue(user)] for user in people[:2])
    assert [case for case in one if case in other] != [case for case in other if case in one]


def test_without_random_order_the_queue_follows_the_pseudonyms(cast):
    session_of(cast, [cast.scan(name, mesh=TRIANGLE) for name in "cab"], [cast.annotator_a], random_order=False)
    assert [turn.case.scan.visit.subject.pseudonym for turn in queue(cast.annotator_a)] == ["a", "b", "c"]


def test_scans_go_only_to_annotators_of_their_centre(cast):
    both = scans(cast, 2) + scans(cast, 2, centre=cast.b)
    with pytest.raises(Refused, match="1 of those chosen may work at B"):
        session_of(cast, both, [cast.annotator_a, cast.annotator_a2, cast.annotator_b], n_annotators=2)
    session = session_of(cast, both, [cast.annotator_a, cast.annotator_b], n_annotators=1)
    assert {turn.case.scan.visit.subject.centre for turn in queue(cast.annotator_b)} == {cast.b}
    assert [row["name"] for row in progress(cast.coordinator_b, session)["annotators"]] == ["annotator_b"]
    with pytest.raises(PermissionDenied):
        sessions.close_session(session, by=cast.coordinator_b)


def test_a_centres_coordinator_cannot_take_another_centres_scans(cast):
    (theirs,) = scans(cast)
    with pytest.raises(Refused, match="cannot be annotated here"):
        open_session(
            cast.protocol_version, [cast.annotator_b], Selection(scans=[theirs.pk]), name="x", by=cast.coordinator_b
        )


def test_a_sample_takes_only_scans_that_may_be_shown(cast):
    good = scans(cast, 4)
    cast.scan()  # coordinates only
    scans(cast, quality="rejected")
    cast.scan(cast.subject(consent=()), mesh=TRIANGLE)
    for n_asked, n_taken, user in ((3, 3, cast.annotator_a), (9, 4, cast.annotator_a2)):
        selection = Selection(sample_size=n_asked)
        session = open_session(cast.protocol_version, [user], selection, name="x", n_annotators=1, by=cast.coordinator)
        assert session.cases.count() == session.cases.filter(scan__in=good).count() == n_taken


def test_a_withdrawal_or_a_lost_role_empties_the_queue(cast):
    session = session_of(cast, scans(cast, 2), [cast.annotator_a])
    Consent.objects.create(
        subject=queue(cast.annotator_a)[0].case.scan.visit.subject, purpose="analysis", granted=False
    )
    assert len(queue(cast.annotator_a)) == progress(cast.coordinator, session)["all"]["n_total"] == 1
    Membership.objects.filter(user=cast.annotator_a).delete()
    assert queue(cast.annotator_a) == []


def test_the_design_cannot_change_and_a_closed_session_stays_closed(cast):
    session = session_of(cast, scans(cast), [cast.annotator_a])
    sessions.close_session(session, by=cast.coordinator)
    assert queue(cast.annotator_a) == []
    for change in ({"repeat_gap_days": 0}, {"mode": "assisted"}, {"closed_at": None}):
        with pytest.raises(IntegrityError), transaction.atomic():
            AnnotationSession.objects.update(**change)


def test_a_repeat_comes_fourteen_days_after_the_first_turn_was_submitted(cast, monkeypatch):
    session_of(cast, scans(cast), [cast.annotator_a], repeat_share=1)
    days_later(monkeypatch, 30)
    (first,) = queue(cast.annotator_a)
    hand_in(first)
    days_later(monkeypatch, 13.9)
    assert queue(cast.annotator_a) == []
    days_later(monkeypatch, 0.2)
    (repeat,) = queue(cast.annotator_a)
    assert hand_in(repeat).annotation.repeat == 2


def test_reopening_makes_an_amendment_and_restarts_the_gap(cast, monkeypatch):
    session_of(cast, scans(cast), [cast.annotator_a], repeat_share=1)
    first = hand_in(queue(cast.annotator_a)[0])
    original = first.annotation
    days_later(monkeypatch, 20)
    with pytest.raises(annotate.Submitted):
        hand_in(first)
    sessions.reopen(first, "gn is on the neck", by=cast.coordinator_a)
    assert queue(cast.annotator_a) == [first]

    amended = hand_in(first, original.point_array + 1).annotation
    assert (amended.supersedes, amended.repeat, Annotation.objects.count()) == (original, 1, 2)
    assert queue(cast.annotator_a) == []


def test_closing_leaves_reopened_work_as_it_was_submitted(cast):
    session = session_of(cast, scans(cast), [cast.annotator_a, cast.annotator_a2])
    first, _ = hand_in(queue(cast.annotator_a)[0]), hand_in(queue(cast.annotator_a2)[0])
    sessions.reopen(first, "look again", by=cast.coordinator)
    sessions.close_session(session, by=cast.coordinator)
    assert session.cases.get().state == "done"
    with pytest.raises(Refused, match="closed"):
        sessions.reopen(first, "once more", by=cast.coordinator)


def test_a_leavers_queue_moves_without_drafts_and_never_gives_one_person_a_scan_twice(cast):
    leaver, colleague, newcomer = cast.annotator_a, cast.annotator_a2, also_annotator(cast, cast.statistician)
    session = session_of(cast, scans(cast, 3), [leaver, colleague], repeat_share=1)
    done, started, _ = queue(leaver)
    hand_in(done)
    annotate.save_draft(started.pk, {"marks": {"n": {"status": "hidden"}}}, 0, by=leaver)
    with pytest.raises(Refused, match="have these scans already"):
        sessions.reassign(session, leaver, [colleague], by=cast.coordinator)

    assert sessions.reassign(session, leaver, [colleague, newcomer], by=cast.coordinator) == (2, 0)
    assert [turn.draft for turn in queue(newcomer)] == [None, None]
    assert newcomer.assignments.filter(turn="repeat").count() == 2
    assert list(leaver.assignments.filter(cancelled_at=None)) == [done]


def test_the_board_counts_by_annotator_and_centre(cast):
    session = session_of(cast, scans(cast, 2), [cast.annotator_a, cast.annotator_a2], repeat_share=0.5)
    hand_in(queue(cast.annotator_a)[0])
    annotate.save_draft(queue(cast.annotator_a)[0].pk, {"marks": {}}, 0, by=cast.annotator_a)
    board = progress(cast.coordinator, session)
    counts = {"n_total": 3, "n_submitted": 1, "n_started": 1, "n_waiting": 1, "mean_seconds": 60}
    assert board["annotators"][0] == {"name": "annotator_a", **counts}
    assert [(row["name"], row["n_submitted"], row["n_total"]) for row in board["centres"]] == [("A", 1, 6)]


def test_the_coordinators_pages_report_left_out_scans_reassign_and_download_the_board(cast, client_of):
    held, _ = scans(cast, 2)
    session_of(cast, [held], [cast.annotator_a], name="Earlier")
    form = {"name": "Main", "mode": "blind", "protocol_version": cast.protocol_version.pk, "centres": cast.a.pk}
    form |= {"n_annotators": 1, "repeat_percent": 0, "repeat_gap_days": 14, "tolerance_mm": 3}
    client = client_of(cast.coordinator_a)
    board = client.post(
        f"/studies/{cast.study.pk}/sessions/new/", form | {"annotators": cast.annotator_a.pk}, follow=True
    )
    assert b"with 1 scan." in board.content
    assert b"1 more fit your choice" in board.content

    url = board.request["PATH_INFO"]
    client.post(url + "reassign/", {"annotator": cast.annotator_a.pk, "to": cast.annotator_a2.pk})
    assert client.get(url + "progress.csv").content.decode().splitlines()[1] == "annotator,annotator_a2,1,0,0,0,"


def test_closing_settles_each_scan_with_the_work_that_it_has(cast):
    people = [cast.annotator_a, cast.annotator_a2, also_annotator(cast, cast.statistician)]
    session = session_of(cast, [cast.scan(name, mesh=TRIANGLE) for name in "abc"], people, random_order=False)
    for turn in [*queue(people[0])[:2], queue(people[1])[0]]:
        hand_in(turn)
    sessions.close_session(session, by=cast.coordinator)
    cases = session.cases.order_by("scan__visit__subject__pseudonym")
    assert [(case.state, bool(case.consensus)) for case in cases] == [
        ("done", True),
        ("done", False),
        ("lapsed", False),
    ]
