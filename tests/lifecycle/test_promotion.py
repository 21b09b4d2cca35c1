"""Which model landmarks which scans, and which scans are worth annotating."""

from dataclasses import replace

import numpy as np
import pytest

from facedb import access
from facedb.access import usable_annotations
from facedb.actions.promotions import promote, roll_back
from facedb.actions.protocols import adopt_protocol
from facedb.actions.scans import review
from facedb.actions.subjects import record_consent
from facedb.errors import Refused
from facedb.models import Scan, Subject
from facedb.queries.analyses import data_version
from facedb.queries.annotate_drafts import current_draft
from facedb.queries.current_points import current_annotations
from facedb.queries.model_versions import active_model
from facedb.queries.protocols import protocols_in_force
from facedb.queries.worth_annotating import worth_annotating
from landmarking.protocols import load_protocol
from tests.lifecycle.studies import BOTH, IRIS_PX, coded_scan, enrol, frozen, protocol_of, trained, truth
from tests.sessions.work import queue, session_of

pytestmark = pytest.mark.usefixtures("learner")


def test_promotion_and_rollback_move_the_current_points_and_grades_and_lose_nothing(cast, run_jobs):
    enrol(cast, range(6)), enrol(cast, range(6, 12), diagnosis="palsy")
    dataset, new, by = frozen(cast, shares=(70, 30, 0)), coded_scan(cast, "new", 50), cast.coordinator
    version = dataset.protocol_version
    first, second = (trained(cast, dataset, subgroup=f"diagnosis={each}") for each in ("healthy", "palsy"))

    def now():
        run_jobs()
        current = current_annotations(access.visible_annotations(by).filter(scan=new), version)[new.pk]
        assert current.source.model_version == active_model(version)
        droops = np.allclose(current.point_array, truth(version, 50, droops=True), atol=1e-3)
        return droops, Scan.objects.get(pk=new.pk).quality, new.annotations.count()

    promote(first, by=by)
    assert now() == (False, "good", 1)
    promote(second, reason="Better on S7", by=by)
    assert now() == (True, "doubtful", 2)
    roll_back(version, by=by)
    assert now() == (False, "good", 2)
    with pytest.raises(Refused, match="in use already"):
        promote(first, by=by)
    promote(second, by=by)
    assert now() == (True, "doubtful", 2)
    roll_back(version, by=by), roll_back(version, by=by)
    assert active_model(version) is None
    with pytest.raises(Refused, match="No promotion is left"):
        roll_back(version, by=by)
    trail = cast.study.audit_events.filter(verb__in=["model.promoted", "model.rolled_back"], actor=by).order_by("pk")
    assert [each.reason for each in trail[1:3]] == [
        f"Radiograph: from {first} to {second}",
        f"Radiograph: from {second} to {first}",
    ]


def test_a_photograph_gets_irises_that_an_assisted_session_starts_from_and_no_redefined_point(cast, run_jobs):
    version = protocol_of(cast.study, "multipie68", "frontal_photo")
    enrol(cast, range(6), version)
    good = coded_scan(cast, "good", 50, "frontal_photo")
    failed = coded_scan(cast, "failed", 51, "frontal_photo", fails=True, mm_per_unit=None)
    cast.annotation(failed, "R1", truth(version, 51), version)
    promote(
        trained(cast, frozen(cast, kind="frontal_photo", shares=(70, 30, 0), where={"diagnosis": ["healthy"]})),
        by=cast.coordinator,
    )
    run_jobs()

    failed.refresh_from_db()
    assert (failed.quality, failed.scale) == ("failed", None)
    session_of(cast, [good], [cast.annotator_a], mode="assisted")
    iris = current_draft(queue(cast.annotator_a)[0])["marks"][version.protocol.names[-1]]
    assert (iris["status"], iris["radius"]) == ("suggested", IRIS_PX)

    chin, *rest = version.protocol.landmarks
    redefined = replace(version.protocol, landmarks=(replace(chin, definition="Somewhere else."), *rest))
    adopt_protocol(cast.study, redefined, by=cast.coordinator)
    run_jobs()
    points = good.annotations.get(superseded_by=None).point_array
    assert np.isnan(points).any(axis=1).tolist() == [True] + [False] * 69


def test_a_lateral_photograph_carries_its_profile_and_a_cephalometric_protocol(cast, run_jobs):
    profile, skeletal = (protocol_of(cast.study, name, "lateral_photo") for name in ("profile", "ceph19"))
    for number, scan in enumerate(enrol(cast, range(6), profile)):
        cast.annotation(scan, "R1", truth(skeletal, number, droops=True), skeletal)
    for version in (skeletal, profile):
        dataset = frozen(cast, version.name, (70, 30, 0), "lateral_photo", track=version.track)
        model = trained(cast, dataset)
        promote(model, by=cast.coordinator)
    run_jobs()

    by_models = scan.annotations.filter(source__kind="model")
    assert {each.protocol_version: len(each.point_array) for each in by_models} == {profile: 15, skeletal: 19}
    assert Scan.objects.get(pk=scan.pk).quality == "doubtful"  # the worse of the two grades
    fuller = adopt_protocol(cast.study, load_protocol("ceph31"), scan_kind="lateral_photo", by=cast.coordinator)
    assert protocols_in_force(cast.study, "lateral_photo") == [profile, fuller]


def test_the_queue_offers_the_unsure_and_the_unlike_and_only_what_may_be_trained_on(cast, client_of, run_jobs):
    enrol(cast, range(8))
    dataset = frozen(cast, shares=(70, 30, 0))

    def add(name, number, diagnosis="healthy", centre=None, consent=BOTH, **options):
        return coded_scan(cast, cast.subject(name, centre, consent, diagnosis=diagnosis), number, **options)

    usual, unsure, rare = add("usual", 20), add("unsure", 21, unsure=3), add("rare", 22, "palsy")
    again = add("S0", 23, visit="2", unsure=3)
    add("unconsenting", 24, consent=["analysis"], unsure=50), add("at b", 25, centre=cast.b, unsure=50)
    by_hand, _ = add("by hand", 26, "cleft", fails=True), add("unreviewed", 27, fails=True)
    promote(trained(cast, dataset), by=cast.coordinator)
    run_jobs()
    review(by_hand, "manual", by=cast.coordinator)

    def offered():
        return [each.scan for each in worth_annotating(cast.coordinator_a, dataset.protocol_version)]

    assert offered() == [by_hand, rare, unsure, usual, again]
    form = {"name": "Worth it", "mode": "blind", "protocol_version": dataset.protocol_version_id, "n_annotators": 1}
    form |= {"centres": [cast.a.pk], "annotators": [cast.annotator_a.pk], "scans": [by_hand.pk, rare.pk]}
    form |= {"repeat_percent": 0, "repeat_gap_days": 0, "tolerance_mm": 3}
    client_of(cast.coordinator_a).post(f"/studies/{cast.study.pk}/sessions/new/", form)
    assert offered() == [unsure, usual, again]


def test_a_rollback_brings_back_no_version_whose_subject_has_withdrawn(cast):
    enrol(cast, range(6)), enrol(cast, range(6, 12), diagnosis="palsy")
    dataset, by = frozen(cast, shares=(70, 30, 0)), cast.coordinator
    for diagnosis in ("healthy", "palsy"):
        promote(trained(cast, dataset, subgroup=f"diagnosis={diagnosis}"), by=by)
    record_consent(Subject.objects.filter(pseudonym="S0"), ["training"], False, by=by)

    roll_back(dataset.protocol_version, by=by)

    assert active_model(dataset.protocol_version) is None


def test_an_acceptance_covers_the_points_that_were_shown_and_comes_back_with_them(cast, run_jobs):
    enrol(cast, range(6)), enrol(cast, range(6, 12), diagnosis="palsy")
    dataset, new, by = frozen(cast, shares=(70, 30, 0)), coded_scan(cast, "new", 50), cast.coordinator
    sure, doubter = (trained(cast, dataset, subgroup=f"diagnosis={each}") for each in ("healthy", "palsy"))
    other_doubter = trained(cast, dataset, subgroup="diagnosis=palsy", seed=1)

    def after(action, *arguments):
        action(*arguments, by=by), run_jobs(), new.refresh_from_db()
        used = usable_annotations(by).filter(scan=new).values_list("source__model_version", flat=True)
        return new.quality, set(used)

    after(promote, doubter), after(promote, sure)
    assert after(review, new, "accepted") == ("accepted", {sure.pk})
    assert after(roll_back, dataset.protocol_version) == ("doubtful", set())
    assert after(review, new, "accepted") == ("accepted", {sure.pk, doubter.pk})
    assert after(promote, other_doubter) == ("doubtful", set())
    assert after(roll_back, dataset.protocol_version) == ("accepted", {sure.pk, doubter.pk})


def test_a_change_of_the_model_in_use_outdates_stored_results(cast):
    enrol(cast, range(6))
    dataset, by = frozen(cast, shares=(70, 30, 0)), cast.coordinator
    model, versions = trained(cast, dataset), [data_version(cast.study)]

    for action, target in ((promote, model), (roll_back, dataset.protocol_version)):
        action(target, by=by)
        versions.append(data_version(cast.study))

    assert len(set(versions)) == 3
