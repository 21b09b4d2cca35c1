"""What stands on a scan after several rounds, redos, disputes, corrections and scales."""

import numpy as np
import pytest

from facedb.actions import annotate, sessions
from facedb.actions.protocol_editor import save_protocol
from facedb.actions.scans import set_scale
from facedb.actions.sessions_planning import redo_session
from facedb.errors import Refused
from facedb.models import Annotation
from facedb.queries.current_points import current_annotations
from facedb.queries.protocols import current_protocol
from tests.sessions.work import (
    PHOTO_TRUTH,
    TRUTH,
    correct,
    hand_in,
    photo,
    queue,
    redefine_gnathion,
    scans,
    session_of,
    shifted,
)

LOW, APART = shifted(sbal_l=[0, -2, 0]), shifted(sn=[0, -5, 0])
PHOTO = np.vstack([PHOTO_TRUTH[:68], np.full((2, 2), np.nan)])  # with the eyes closed


def round_of(cast, pair, scan, one, other, *, close=True):
    session = session_of(cast, [scan], pair)
    for user, points in zip(pair, (one, other), strict=True):
        hand_in(queue(user)[0], points)
    if close:
        sessions.close_session(session, by=cast.coordinator)
    return session


def redo_gnathion(cast, pair, session):
    redefine_gnathion(cast)
    redo = redo_session(session, by=cast.coordinator)
    for user in pair:
        hand_in(queue(user)[0], TRUTH[-1:], ["gn"])
    return redo


def adjudicate(cast, session, truth=TRUTH):
    hand_in(sessions.adjudicate(session.cases.all(), cast.coordinator, by=cast.coordinator)[0], truth)


def assert_stands(scan, points):
    version = current_protocol(scan.visit.subject.centre.study, scan.kind)
    np.testing.assert_allclose(current_annotations(scan.annotations, version)[scan.pk].point_array, points, atol=1e-3)


def with_offset(index, pixels):
    points = PHOTO.copy()
    points[index] += pixels
    return points


def test_a_redo_keeps_a_coordinators_correction(cast, pair):
    scan = photo(cast)
    session = round_of(cast, pair, scan, with_offset(48, 10), with_offset(48, 10))
    correct(scan, PHOTO, cast.coordinator)
    definition = session.protocol_version.protocol.to_dict()
    definition["landmarks"][8]["definition"] = "The lowest point of the chin."
    save_protocol(cast.study, "frontal_photo", definition, session.protocol_version, by=cast.coordinator)
    redo_session(session, by=cast.coordinator)
    for user in pair:
        hand_in(queue(user)[0], with_offset(8, 3))
    assert_stands(scan, with_offset(8, 3))


def test_a_redo_of_an_older_round_keeps_the_later_rounds_points(cast, pair):
    (scan,) = scans(cast)
    older = round_of(cast, pair, scan, LOW, LOW)
    round_of(cast, pair, scan, shifted(gn=[0, 2, 0]), shifted(gn=[0, 2, 0]))
    redo_gnathion(cast, pair, older)
    assert_stands(scan, TRUTH)


@pytest.mark.parametrize(("name", "one", "other"), [("sbal_l", LOW, LOW), ("sn", APART, TRUTH)])
def test_a_dispute_and_then_its_adjudication_reach_the_redo(cast, pair, name, one, other):
    (scan,) = scans(cast)
    session = round_of(cast, pair, scan, one, other)
    if one is other:
        sessions.dispute(session, [name], by=cast.coordinator)
    redo = redo_gnathion(cast, pair, session)
    assert redo.cases.get().disputed == [name]
    assert_stands(scan, shifted(**{name: np.nan}))
    sessions.adjudicate(redo.cases.all(), cast.coordinator_a, by=cast.coordinator)

    adjudicate(cast, session)
    assert (redo.cases.get().state, queue(cast.coordinator_a)) == ("done", [])
    assert_stands(scan, TRUTH)


def test_a_shared_bias_is_missing_until_it_is_adjudicated_whatever_is_amended(cast, pair):
    (scan,) = scans(cast)
    session = round_of(cast, pair, scan, LOW, LOW, close=False)
    sessions.dispute(session, ["sbal_l"], by=cast.coordinator)
    assert_stands(scan, shifted(sbal_l=np.nan))

    sessions.reopen(pair[0].assignments.get(), "The nose tip slipped.", by=cast.coordinator)
    hand_in(queue(pair[0])[0], shifted(LOW, prn=[1, 0, 0]))
    assert session.cases.get().disputed == ["sbal_l"]
    assert_stands(scan, shifted(sbal_l=np.nan, prn=[0.5, 0, 0]))


def test_a_sole_annotators_bias_can_be_adjudicated(cast, pair):
    (scan,) = scans(cast)
    session = session_of(cast, [scan], pair[:1])
    hand_in(queue(pair[0])[0], LOW)
    sessions.dispute(session, ["sbal_l"], by=cast.coordinator)
    sessions.reopen(pair[0].assignments.get(), "Look again.", by=cast.coordinator)
    sessions.close_session(session, by=cast.coordinator)
    adjudicate(cast, session)
    assert_stands(scan, TRUTH)


def test_a_later_round_leaves_the_older_nothing_to_adjudicate(cast, pair):
    (scan,) = scans(cast)
    older = round_of(cast, pair, scan, shifted(LOW, sn=[0, -5, 0]), LOW)
    sessions.adjudicate(older.cases.all(), cast.coordinator, by=cast.coordinator)
    round_of(cast, pair, scan, TRUTH, TRUTH)

    assert (older.cases.get().state, queue(cast.coordinator)) == ("superseded", [])
    assert sessions.dispute(older, ["prn"], by=cast.coordinator) == 0
    with pytest.raises(Refused, match="nothing here"):
        adjudicate(cast, older)
    assert_stands(scan, TRUTH)


def test_an_adjudication_keeps_an_earlier_correction_of_another_landmark(cast, pair):
    scan = photo(cast)
    session = round_of(cast, pair, scan, with_offset([48, 54], 5), with_offset([48, 54], 5))
    correction = correct(scan, with_offset(54, 5), cast.coordinator)
    assert Annotation.objects.latest("created_at") == correction
    sessions.dispute(session, ["55"], by=cast.coordinator)
    adjudicate(cast, session, PHOTO)
    assert_stands(scan, PHOTO)


def test_a_correction_stands_on_a_scan_whose_annotators_took_their_work_back(cast, pair):
    scan = photo(cast)
    round_of(cast, pair, scan, PHOTO, PHOTO, close=False)
    for user in pair:
        sessions.reopen(turn := user.assignments.get(), "Is it sharp?", by=cast.coordinator)
        annotate.submit(turn.pk, turn.draft_version, unusable_reason="Blurred", by=user)
    correct(scan, with_offset(8, 3), cast.coordinator)
    assert_stands(scan, with_offset(8, 3))


def test_a_new_scale_judges_the_annotators_again_and_keeps_what_was_adjudicated(cast, pair):
    (scan,) = scans(cast, mm_per_unit=0.25)
    session = round_of(cast, pair, scan, shifted(sn=[0, -8, 0], gn=np.nan), TRUTH)
    adjudicate(cast, session)
    set_scale(scan, 1, by=cast.coordinator)
    case = session.cases.get()
    assert (case.disputed, case.worst_mm) == (["sn"], pytest.approx(8, abs=1e-3))
    assert_stands(scan, shifted(sn=np.nan))


def test_a_corrections_ruler_judges_again_the_points_that_it_did_not_move(cast, pair):
    scan = photo(cast)
    set_scale(scan, 0.25, by=cast.coordinator)
    session = round_of(cast, pair, scan, with_offset([48, 54], [8, 0]), PHOTO)
    mean = session.cases.get().consensus.point_array
    mean[54] = PHOTO[54]
    correct(scan, mean, cast.coordinator, ruler={"start": [0, 0], "end": [100, 0], "mm": 100})
    assert session.cases.get().disputed == ["49"]
    assert_stands(scan, with_offset(48, np.nan))


@pytest.mark.parametrize("is_closed", [True, False])
def test_reopened_work_that_is_withdrawn_still_goes_into_the_redo(cast, pair, is_closed):
    (scan,) = scans(cast)
    session = round_of(cast, pair, scan, TRUTH, TRUTH, close=False)
    sessions.reopen(pair[0].assignments.get(), "Look again.", by=cast.coordinator)
    redefine_gnathion(cast)
    redo = redo_session(session, by=cast.coordinator)
    hand_in(queue(pair[1])[0], shifted(gn=[0, 2, 0]))
    if is_closed:
        sessions.close_session(session, by=cast.coordinator)
    else:
        sessions.reassign(session, pair[0], pair[1:], by=cast.coordinator)

    assert redo.cases.get().state == "open"
    hand_in(queue(pair[0])[0], TRUTH)
    assert_stands(scan, shifted(gn=[0, 1, 0]))


def test_a_correction_decides_only_what_it_moved_when_an_annotator_amends_later(cast, pair):
    scan, off = photo(cast), with_offset(48, 5)
    set_scale(scan, 0.25, by=cast.coordinator)
    session = round_of(cast, pair, scan, off, off, close=False)
    correct(scan, PHOTO, cast.coordinator)
    sessions.reopen(pair[0].assignments.get(), "The chin", by=cast.coordinator)
    off[8, 1] += 40
    hand_in(queue(pair[0])[0], off)

    case = session.cases.get()
    assert case.disputed == ["9"]
    assert case.consensus.point_array[48] == pytest.approx(PHOTO[48])
