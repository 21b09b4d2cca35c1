from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest
from django.db import connection
from django.utils import timezone

from facedb.actions import annotate, corrections, sessions
from facedb.actions.protocol_editor import save_protocol
from facedb.actions.protocols import adopt_protocol
from facedb.actions.sessions_planning import redo_session
from facedb.actions.subjects import record_consent
from facedb.errors import Refused
from facedb.models import Annotation, PointStatus, Qualification, Subject
from facedb.queries.analyses_cohort import load_cohort
from facedb.queries.annotate_tasks import task
from facedb.queries.protocols import current_protocol
from landmarking.protocols import Landmark
from tests.sessions.work import (
    PHOTO_TRUTH,
    TRUTH,
    also_annotator,
    correct,
    draft_of,
    hand_in,
    model_points,
    photo,
    queue,
    redefine_gnathion,
    scans,
    session_of,
    shifted,
)


def both_place(cast, pair, one, other, n=1, **design):
    session = session_of(cast, scans(cast, n), pair, **design)
    for user, points in zip(pair, (one, other), strict=True):
        for turn in queue(user):
            hand_in(turn, points)
    return session


def consensus():
    return Annotation.objects.get(source__name="Consensus", superseded_by=None)


def test_annotators_who_agree_get_their_mean_as_consensus(cast, pair):
    session = both_place(cast, pair, shifted(prn=[1, 0, 0], gn=np.nan), shifted(prn=[-1, 2, 0], gn=np.nan))
    case = session.cases.get()
    assert (case.state, case.worst_mm) == ("done", pytest.approx(8**0.5, abs=1e-3))
    np.testing.assert_allclose(consensus().point_array, shifted(prn=[0, 1, 0], gn=np.nan), atol=1e-3)
    assert consensus().status_array[-1] == PointStatus.NOT_VISIBLE


def test_the_tolerance_is_in_millimetres_whatever_the_scans_unit(cast, pair):
    session = session_of(cast, scans(cast, mm_per_unit=1000) + scans(cast, mm_per_unit=None), pair)
    for user, points in zip(pair, (TRUTH, shifted(prn=[0, 4, 0], sn=[2, 0, 0])), strict=True):
        for turn in queue(user):
            hand_in(turn, points / 1000)
    assert [case.disputed for case in session.cases.all()] == [["prn"], ["prn"]]


def test_disagreement_is_adjudicated_and_the_originals_stay(cast, pair):
    session = both_place(cast, pair, shifted(sn=[0, -4, 0], gn=np.nan), shifted(n=[0, 2, 0]))
    assert session.cases.get().disputed == ["sn", "gn"]
    np.testing.assert_allclose(consensus().point_array, shifted(n=[0, 1, 0], sn=np.nan, gn=np.nan), atol=1e-3)

    (turn,) = sessions.adjudicate(session.cases.all(), cast.coordinator, by=cast.coordinator)
    shown = task(turn)
    assert shown["names"] == ["sn", "gn"]
    assert sorted(placement["gn"]["status"] for placement in shown["placements"]) == ["hidden", "placed"]
    hand_in(turn, TRUTH[[9, 19]], ["sn", "gn"])

    assert session.cases.get().state == "adjudicated"
    np.testing.assert_allclose(consensus().point_array, shifted(n=[0, 1, 0]), atol=1e-3)
    assert Annotation.objects.filter(source__kind="person", superseded_by=None).count() == 2


def test_a_bias_that_a_centre_shares_can_be_sent_to_adjudication(cast, pair):
    low = shifted(sbal_l=[0, -2, 0], sbal_r=[0, -2, 0])
    session = both_place(cast, pair, low, low)
    assert sessions.dispute(session, ["sbal_l", "sbal_r"], cast.b, by=cast.coordinator) == 0
    assert sessions.dispute(session, ["sbal_l", "sbal_r"], cast.a, by=cast.coordinator) == 1
    (turn,) = sessions.adjudicate(session.cases.all(), cast.coordinator_a, by=cast.coordinator)
    hand_in(turn, TRUTH[7:9], ["sbal_r", "sbal_l"])
    np.testing.assert_allclose(consensus().point_array, TRUTH, atol=1e-3)


def test_an_unusable_scan_stores_no_points_drops_its_repeat_and_is_raised(cast):
    session = session_of(cast, scans(cast), [cast.annotator_a], repeat_share=1, repeat_gap_days=0)
    annotate.submit(queue(cast.annotator_a)[0].pk, 0, unusable_reason="No chin", by=cast.annotator_a)
    assert (session.cases.get().state, queue(cast.annotator_a), Annotation.objects.count()) == ("unusable", [], 0)


def test_taking_work_back_as_unusable_takes_it_out_of_the_consensus(cast, pair):
    both_place(cast, pair, TRUTH, TRUTH)
    turn = pair[0].assignments.get()
    sessions.reopen(turn, "wrong person?", by=cast.coordinator)
    annotate.submit(turn.pk, turn.draft_version, unusable_reason="Moved", by=pair[0])
    assert np.isnan(consensus().point_array).all()
    assert np.isnan(Annotation.objects.get(source__user=pair[0], superseded_by=None).point_array).all()


def test_a_warning_holds_the_submission_until_it_is_overruled_and_is_then_recorded(cast):
    session_of(cast, scans(cast), [cast.annotator_a])
    (turn,) = queue(cast.annotator_a)
    drooping = shifted(ch_l=[0, -22, 0])
    with pytest.raises(annotate.Doubted, match="ch_l lies about 22 mm"):
        hand_in(turn, drooping, overrule=["shape:prn"])
    assert hand_in(turn, drooping, overrule=["shape:ch_l"]).overruled == ["ch_l lies about 22 mm from its usual place."]


def test_submitting_twice_stores_once_and_a_stale_draft_overwrites_nothing(cast):
    session_of(cast, scans(cast), [cast.annotator_a])
    (turn,) = queue(cast.annotator_a)
    annotate.save_draft(turn.pk, draft_of(cast.protocol.names, TRUTH), 0, by=cast.annotator_a)
    with pytest.raises(annotate.Outdated):
        annotate.save_draft(turn.pk, {"marks": {}}, 0, by=cast.annotator_a)
    for _ in range(2):
        annotate.submit(turn.pk, 1, by=cast.annotator_a)
    np.testing.assert_allclose(Annotation.objects.get().point_array, TRUTH, atol=1e-3)


@pytest.mark.parametrize(
    ("draft", "cause"),
    [
        ([], "must have 'marks'"),
        ({"marks": {"nose": {"status": "hidden"}}}, "no landmark 'nose'"),
        ({"marks": {"1": "here"}}, "status of 1"),
        ({"marks": {"1": {"status": "placed", "point": [1, 2, 3]}}}, "needs 2 finite"),
        ({"marks": {"1": {"status": "placed", "point": [1, float("nan")]}}}, "needs 2 finite"),
        ({"marks": {"1": {"status": "placed", "point": [800, 2]}}}, "outside the image"),
        ({"marks": {"iris_l": {"status": "placed", "point": [1, 2], "radius": -1}}}, "radius of iris_l"),
        ({"marks": {}, "ruler": {"start": [5, 5], "end": [5, 5], "mm": 10}}, "pixels apart"),
    ],
)
def test_a_malformed_draft_is_refused_with_its_cause(cast, draft, cause):
    session_of(cast, [photo(cast)], [cast.annotator_a])
    with pytest.raises(Refused, match=cause):
        annotate.save_draft(queue(cast.annotator_a)[0].pk, draft, 0, by=cast.annotator_a)


def test_an_incomplete_draft_is_not_submitted(cast):
    session_of(cast, scans(cast), [cast.annotator_a])
    with pytest.raises(Refused, match=r"not visible: pg, gn\."):
        hand_in(queue(cast.annotator_a)[0], TRUTH[:18], cast.protocol.names[:18])


def test_the_first_ruler_sets_the_scale_and_tells_nothing_to_later_turns(cast, pair):
    scan = photo(cast)
    session = session_of(cast, [scan], pair)
    for user, mm, radius in zip(pair, (50, 60), (20, 22), strict=True):
        (turn,) = queue(user)
        assert task(turn)["mm_per_unit"] is None
        draft = draft_of(session.protocol_version.protocol.names, PHOTO_TRUTH)
        draft["marks"] |= {"iris_r": {"status": "hidden"}, "iris_l": draft["marks"]["iris_l"] | {"radius": radius}}
        annotate.save_draft(turn.pk, draft | {"ruler": {"start": [10, 10], "end": [130, 170], "mm": mm}}, 0, by=user)
        annotate.submit(turn.pk, 1, by=user)
    scan.refresh_from_db()
    assert (scan.scale.mm_per_unit, scan.scale.basis) == (0.25, "measured")
    np.testing.assert_equal(np.frombuffer(consensus().iris_radii, "<f4"), [np.nan, 21])


def test_assisted_work_is_marked_and_never_replaces_the_independent_consensus(cast, pair):
    session = both_place(cast, pair, TRUTH, TRUTH)
    scan, independent = session.cases.get().scan, consensus()
    model = model_points(cast, scan, shifted(sn=[0, 1, 0]))
    with pytest.raises(Refused, match="still open"):
        session_of(cast, [scan], pair, mode="assisted")
    sessions.close_session(session, by=cast.coordinator)
    session_of(cast, [scan], pair, mode="assisted")
    for user in pair:
        annotation = hand_in(queue(user)[0], shifted(model.point_array, sn=[0, -1, 0])).annotation
    assert (annotation.assisted_by, annotation.repeat) == (model.source.model_version, 2)
    assert (
        annotation.status_array.tolist()
        == [PointStatus.ACCEPTED] * 9 + [PointStatus.MOVED] + [PointStatus.ACCEPTED] * 10
    )
    assert consensus() == independent
    assert Annotation.objects.get(source__name="Consensus (assisted)").assisted_by == model.source.model_version


def test_qualification_passes_on_mean_error_is_no_data_and_can_be_insisted_on(cast, pair):
    cases, third = scans(cast, 2), also_annotator(cast, cast.statistician)
    for scan in cases:
        expert = cast.annotation(scan, "Expert", TRUTH).source
    session_of(cast, cases, [*pair, third], mode="qualification", reference=expert, tolerance_mm=1.5)
    skipping = shifted(pg=np.nan, gn=np.nan, sl=np.nan)
    for user, points in zip([*pair, third], (TRUTH - [0.6, 0.8, 0], TRUTH - [0, 0, 2], skipping), strict=True):
        for turn in queue(user):
            hand_in(turn, points)
    results = Qualification.objects.order_by("annotator__username")
    assert [result.mean_error_mm for result in results] == pytest.approx([1, 2, 0], abs=1e-3)
    assert [result.passed for result in results] == [True, False, False]
    assert Annotation.objects.count() == 2
    with pytest.raises(Refused, match="passed by annotator_a2"):
        session_of(cast, scans(cast), pair, qualified_only=True)
    assert session_of(cast, scans(cast), pair[:1], qualified_only=True).cases.count() == 1


def test_after_a_new_definition_only_that_point_is_redone_and_open_work_still_saves(cast, pair):
    session = session_of(cast, scans(cast), pair, repeat_share=1, repeat_gap_days=0)
    first = hand_in(queue(pair[0])[0], shifted(prn=[1, 0, 0]))
    hand_in(queue(pair[0])[0], shifted(prn=[2, 0, 0]))
    version = redefine_gnathion(cast)
    redo = redo_session(session, by=cast.coordinator)

    forward = shifted(gn=[0, 3, 4])
    for repeat, offset in ((1, 1), (2, 2)):
        (turn,) = queue(pair[0])
        assert (task(turn)["names"], task(turn)["draft"]["marks"]) == (["gn"], {})
        annotation = hand_in(turn, forward[-1:], ["gn"]).annotation
        assert (annotation.protocol_version, annotation.repeat) == (version, repeat)
        assert annotation.status_array.tolist() == [PointStatus.CARRIED] * 19 + [PointStatus.PLACED]
        np.testing.assert_allclose(annotation.point_array, shifted(forward, prn=[offset, 0, 0]), atol=1e-3)
    assert redo.cases.get().state == "open"
    with pytest.raises(Refused, match="newer protocol version"):
        sessions.reopen(first, "oops", by=cast.coordinator)

    assert hand_in(queue(pair[1])[0]).annotation.protocol_version == cast.protocol_version
    hand_in(queue(pair[1])[-1], forward[-1:], ["gn"])
    np.testing.assert_allclose(redo.cases.get().consensus.point_array, shifted(forward, prn=[0.5, 0, 0]), atol=1e-3)


def test_a_redo_keeps_what_was_adjudicated(cast, pair):
    session = both_place(cast, pair, shifted(sn=[0, -5, 0]), TRUTH)
    hand_in(sessions.adjudicate(session.cases.all(), cast.coordinator, by=cast.coordinator)[0], TRUTH[9:10], ["sn"])
    redefine_gnathion(cast)
    redo = redo_session(session, by=cast.coordinator)
    for user in pair:
        hand_in(queue(user)[0], TRUTH[-1:], ["gn"])
    assert redo.cases.get().state == "done"
    np.testing.assert_allclose(redo.cases.get().consensus.point_array, TRUTH, atol=1e-3)


def test_own_bias_and_repeatability_come_in_head_axes_and_only_after_the_round(cast, pair, client_of):
    session = both_place(cast, pair, shifted(sbal_l=[0, -2, 0]), TRUTH, n=2, repeat_share=1, repeat_gap_days=0)
    hand_in(queue(pair[0])[0], shifted(sbal_l=[0, -2, 1.5]))
    client, url = client_of(pair[0]), f"/sessions/{session.pk}/my-results/"
    assert client.get(url).status_code == 404
    sessions.close_session(session, by=cast.coordinator)
    row = client.get(url).context["landmarks"][8]
    assert (row["landmark"], row["n_scans"], row["n_repeats"]) == ("sbal_l", 2, 1)
    assert [*row["bias_mm"], row["repeat_mm"]] == pytest.approx([0, -2, 0, 1.5], abs=0.02)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda d: None, "Nothing has changed"),
        (lambda d: d["landmarks"][4].update(name="g"), "'g' names two landmarks"),
        (lambda d: d["landmarks"][4].update(name="=cmd"), "no name for a landmark"),
        (lambda d: d["landmarks"][4].update(template_point=(0, 0, 300)), "off the template"),
        (lambda d: d["landmarks"][4].update(template_point=None), "needs a definition and a place"),
        (lambda d: d.update(pairs=[("ex_r", "ex_l")]), "lies to the subject's right"),
        (lambda d: d.update(measurements=[{"name": "x", "kind": "distance", "landmarks": ["n", "t"]}]), "uses 't'"),
        (lambda d: d.update(measurements=[{"name": "x", "kind": "angle", "landmarks": ["n", "g"]}]), "needs 3"),
    ],
)
def test_an_inconsistent_protocol_is_refused(cast, change, cause):
    definition = cast.protocol.to_dict()
    change(definition)
    with pytest.raises(Refused, match=cause):
        save_protocol(cast.study, "mesh", definition, cast.protocol_version, by=cast.coordinator)


def test_a_landmark_imported_without_a_place_keeps_its_meaning_through_edits_and_can_be_annotated(cast):
    imported = replace(cast.protocol, landmarks=(*cast.protocol.landmarks, Landmark("mole", "mole", "")))
    version = adopt_protocol(cast.study, imported, by=cast.coordinator)
    session_of(cast, scans(cast), [cast.annotator_a])
    assert task(queue(cast.annotator_a)[0])["guide"]["landmarks"][-1]["template_point"] is None
    assert hand_in(queue(cast.annotator_a)[0], TRUTH[[*range(20), 0]]).overruled == []
    for change in ({"label": "Mole"}, {"template_point": cast.protocol.landmarks[0].template_point}):
        definition = version.protocol.to_dict()
        definition["landmarks"][-1].update(change)
        version = save_protocol(cast.study, "mesh", definition, version, by=cast.coordinator)
        assert version.protocol.changed_since(imported) == []


def test_an_edit_of_an_outdated_version_is_refused(cast):
    redefine_gnathion(cast)
    with pytest.raises(Refused, match="face20 v2 is in force"):
        redefine_gnathion(cast)


def test_submissions_at_the_same_moment_store_each_once_and_one_consensus(cast, pair, transactional_db):
    session_of(cast, scans(cast), pair)
    turns = [queue(user)[0] for user in pair]
    for turn in turns:
        annotate.save_draft(turn.pk, draft_of(cast.protocol.names, TRUTH), 0, by=turn.annotator)

    def submit(turn):
        try:
            annotate.submit(turn.pk, 1, by=turn.annotator)
        finally:
            connection.close()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(submit, turns * 2))
    assert sorted(Annotation.objects.values_list("source__kind", flat=True)) == ["consensus", "person", "person"]


def test_a_new_round_under_a_new_version_is_a_repeat_and_does_not_hide_the_first(cast, pair):
    both = scans(cast)
    first_round = session_of(cast, both, pair[:1])
    hand_in(queue(pair[0])[0])
    sessions.close_session(first_round, by=cast.coordinator)
    redefine_gnathion(cast)
    session_of(cast, both, pair[:1])
    hand_in(queue(pair[0])[0])

    assert load_cohort(cast.statistician, cast.study, [cast.a], "mesh").cohort.repeat.tolist() == [0, 1]


def test_blind_work_waits_out_the_gap_after_an_annotator_was_shown_the_models_points(cast, pair):
    (scan,) = scans(cast)
    model_points(cast, scan)
    assisted = session_of(cast, [scan], pair[:1], mode="assisted")
    hand_in(queue(pair[0])[0])
    sessions.close_session(assisted, by=cast.coordinator)

    with pytest.raises(Refused, match="were shown points on them"):
        session_of(cast, [scan], pair[:1])
    assisted.cases.get().assignments.update(submitted_at=timezone.now() - timedelta(days=15))
    assert session_of(cast, [scan], pair[:1]).cases.count() == 1


def test_work_that_needs_a_qualification_is_not_reassigned_to_someone_without_one(cast, pair):
    practice = session_of(cast, scans(cast), pair[:1])
    Qualification.objects.create(session=practice, annotator=pair[0], n_points=20, n_skipped=0, passed=True)
    session = session_of(cast, scans(cast), pair[:1], qualified_only=True)

    with pytest.raises(Refused, match="No qualification in face20 has been passed by annotator_a2"):
        sessions.reassign(session, pair[0], pair[1:], by=cast.coordinator)


def test_an_amendment_does_not_undo_the_adjudication_of_a_shared_bias(cast, pair):
    low = shifted(sbal_l=[0, -2, 0])
    session = both_place(cast, pair, low, low)
    sessions.dispute(session, ["sbal_l"], by=cast.coordinator)
    hand_in(sessions.adjudicate(session.cases.all(), cast.coordinator, by=cast.coordinator)[0], TRUTH[8:9], ["sbal_l"])

    sessions.reopen(pair[0].assignments.get(), "The nose tip slipped.", by=cast.coordinator)
    hand_in(queue(pair[0])[0], shifted(low, prn=[1, 0, 0]))

    assert session.cases.get().disputed == ["sbal_l"] and np.isnan(consensus().point_array[8]).all()


def test_work_that_has_been_carried_into_a_redo_is_disputed_there(cast, pair):
    session = both_place(cast, pair, TRUTH, TRUTH)
    redefine_gnathion(cast)
    redo_session(session, by=cast.coordinator)
    session.refresh_from_db()

    with pytest.raises(Refused, match="adjudicated there"):
        sessions.dispute(session, ["sbal_l"], by=cast.coordinator)


@pytest.mark.parametrize("way", ["nothing", "viewed", "drafted", "adjudication", "correcting", "corrected"])
def test_blind_work_is_not_dealt_to_someone_who_saw_points_without_submitting_an_assignment(cast, pair, client_of, way):
    user, scan = also_annotator(cast, cast.coordinator), photo(cast)
    points = np.vstack([PHOTO_TRUTH[:68], np.full((2, 2), np.nan)])
    model_points(cast, scan, points, protocol_version=current_protocol(cast.study, "frontal_photo"))
    if way == "correcting":
        corrections.begin(scan, by=user)
    elif way == "corrected":
        correct(scan, points, user)
    elif way == "adjudication":
        session = session_of(cast, [scan], pair[:1])
        hand_in(queue(pair[0])[0], points)
        sessions.dispute(session, ["9"], by=user)
        sessions.adjudicate(session.cases.all(), user, by=user)
    else:
        session = session_of(cast, [scan], [user], mode="assisted")
        (turn,) = queue(user)
        if way == "viewed":
            assert client_of(user).get(task(turn)["scan_url"]).status_code == 200
        elif way == "drafted":
            annotate.save_draft(turn.pk, task(turn)["draft"], 0, by=user)
        sessions.close_session(session, by=user)

    if way != "nothing":
        with pytest.raises(Refused, match="were shown points on them"):
            session_of(cast, [scan], [user])
    assert session_of(cast, [scan], [user], repeat_gap_days=14 if way == "nothing" else 0).cases.count() == 1


def test_closing_grades_practice_whose_last_case_was_withdrawn(cast, pair):
    cases = scans(cast, 2)
    (expert,) = {cast.annotation(scan, "Expert", TRUTH).source for scan in cases}
    session = session_of(cast, cases, pair, mode="qualification", reference=expert)
    hand_in(queue(pair[0])[0])
    last = Subject.objects.filter(visits__scans=queue(pair[0])[0].case.scan)
    record_consent(last, ["analysis"], False, by=cast.coordinator)
    sessions.close_session(session, by=cast.coordinator)

    assert list(Qualification.objects.values_list("annotator", "passed")) == [(pair[0].pk, True)]
