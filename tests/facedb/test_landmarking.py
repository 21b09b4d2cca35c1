import csv
import io
from dataclasses import replace

import numpy as np
import pytest

from analytics.analyses import analyses
from facedb import access
from facedb.actions import scans
from facedb.actions.landmarking import queue_landmarking
from facedb.actions.protocols import adopt_protocol
from facedb.actions.subjects import record_consent
from facedb.errors import Refused
from facedb.models import Annotation, Scan
from facedb.queries.analyses_cohort import load_cohort
from facedb.queries.cohort_criteria import Criteria
from facedb.queries.cohort_flow import select
from facedb.queries.scans import centre_counts, review_queue
from landmarking.formats import read_mesh_files
from landmarking.mask import load_mask
from landmarking.protocols import Landmark, load_protocol
from tests.datasets.studies import long_csv
from tests.faces import face, face_ply, triangle_obj, true_points, upload
from tests.sessions.work import hand_in, queue, session_of


@pytest.fixture
def add(cast, engine):
    def added(name, data, **options):
        return upload(cast.a, {name: data}, consent=["analysis"], by=cast.coordinator, **options)[name].scan

    return added


def cohort_rows(cast):
    return list(csv.DictReader(io.StringIO(long_csv(cast.statistician, cast.study).decode())))


def millimetres(rows):
    return np.array([[float(row[f"{axis}_mm"] or "nan") for axis in "xyz"] for row in rows])


def test_a_scan_in_metres_keeps_its_unit_and_leaves_in_millimetres(cast, add):
    scan = add("1.ply", face_ply(1, 0.001))

    annotation, truth_mm = scan.annotations.get(), true_points(face(1), cast.protocol)
    assert annotation.point_array == pytest.approx(truth_mm / 1000, abs=1e-6)
    assert (scan.scale.mm_per_unit, scan.scale.basis, scan.quality) == (1000, "inferred", "good")
    assert annotation.source.model_version == scan.verdicts.get().model_version
    rows = cohort_rows(cast)
    assert millimetres(rows) == pytest.approx(truth_mm, abs=1e-3)
    assert {row["radius95_mm"] for row in rows} == {"1.5000"}


def test_millimetres_are_withheld_until_someone_gives_the_scale(cast, add):
    scan = add("1.ply", face_ply(1, 0.03))
    assert scan.scale is None
    with pytest.raises(Refused, match="no scale in millimetres"):
        cohort_rows(cast)

    truth = dict(zip(cast.protocol.names, true_points(face(1), cast.protocol), strict=True))
    width_mm = np.linalg.norm(truth["ex_l"] - truth["ex_r"])
    scans.measure_scale(scan.annotations.get(), "ex_l", "ex_r", width_mm, by=cast.coordinator)
    assert millimetres(cohort_rows(cast)) == pytest.approx(np.array([*truth.values()]), abs=1e-3)


def test_a_declared_unit_that_the_face_contradicts_goes_to_review(add):
    scan = add("1.ply", face_ply(1), unit="m")
    assert (scan.quality, scan.scale.basis) == ("doubtful", "declared")
    assert "suggests 1." in scan.quality_reason


def test_the_queue_is_worst_first_and_only_accepted_points_reach_the_cohort(cast, engine, add):
    engine.doubts = [1.2, 0.3, 4.0, 2.0]
    mild, _, worst, middling = (add(f"{seed}.ply", face_ply(seed)) for seed in range(4))
    failed = add("4.obj", triangle_obj(1))

    assert list(review_queue(cast.coordinator, cast.study)) == [failed, worst, middling, mild]
    assert {row["subject"] for row in cohort_rows(cast)} == {"1"}
    with pytest.raises(Refused, match="no landmarks to accept"):
        scans.review(failed, "accepted", by=cast.coordinator)

    scans.review(mild, "accepted", by=cast.coordinator)
    scans.review(middling, "manual", by=cast.coordinator)
    scans.review(worst, "rejected", "The subject moved.", by=cast.coordinator)
    cast.annotation(middling, "R1"), cast.annotation(worst, "R1")
    assert list(review_queue(cast.coordinator, cast.study)) == [failed]
    cast.annotation(cast.scan(cast.subject(consent=())))
    steps = select(cast.statistician, cast.study, Criteria()).steps
    assert [(step.n_scans, step.n_placements) for step in steps] == [
        (6, None),
        (5, None),
        (4, None),
        (3, 4),
        (3, 4),
        (3, 3),
    ]
    assert {(row["subject"], row["rater_kind"]) for row in cohort_rows(cast)} == {
        ("0", "model"),
        ("1", "model"),
        ("3", "person"),
    }


def test_a_batch_is_shared_among_the_workers_and_each_scan_is_done_once(cast, engine):
    upload(cast.a, {f"{n}.obj": triangle_obj(n) for n in range(1, 11)}, by=cast.coordinator)
    assert cast.study.jobs.filter(kind="landmarking", state="done").count() == 2
    assert engine.n_calls == Scan.objects.filter(quality="failed").count() == 10


def test_running_the_model_again_repeats_nothing(cast, engine, add, run_jobs):
    add("1.ply", face_ply(1)), add("2.obj", triangle_obj(1))
    queue_landmarking(cast.study, by=cast.coordinator)
    run_jobs()
    assert (engine.n_calls, Annotation.objects.count()) == (2, 1)


def test_a_landmark_defined_on_the_template_reaches_old_and_new_scans_alike(cast, engine, add, run_jobs):
    old = add("1.ply", face_ply(1))
    before, vertex = old.annotations.get(), 1234
    cheek = Landmark("cheek", "Cheek", "A study's own point.", tuple(load_mask().vertices[vertex]))
    by_hand = Landmark("scar", "Scar", "Only a person can find it.")
    extended = replace(cast.protocol, landmarks=(*cast.protocol.landmarks, cheek, by_hand))
    adopt_protocol(cast.study, replace(extended, name="own"), by=cast.coordinator)
    run_jobs()
    new = add("2.ply", face_ply(2))

    for scan, seed in ((old, 1), (new, 2)):
        points = scan.annotations.get(superseded_by=None).point_array
        assert points[-2] == pytest.approx(face(seed).vertices[vertex], abs=1e-3)
        assert np.isnan(points[-1]).all()
    after = Annotation.objects.get(supersedes=before)
    assert (after.point_array[:-2] == before.point_array).all()
    assert (after.radius95_array[-2], old.dense_fits.count()) == (1.5, 1)
    assert len(cohort_rows(cast)) == 2 * 22


def test_an_acceptance_outlasts_a_new_protocol_version_unless_that_brings_a_new_doubt(cast, engine, add, run_jobs):
    engine.doubts = [2, 0.2, 2, 2]
    for seed in (1, 2):
        scans.review(add(f"{seed}.ply", face_ply(seed)), "accepted", by=cast.coordinator)
    adopt_protocol(cast.study, replace(cast.protocol, name="own"), by=cast.coordinator)
    run_jobs()
    assert dict(Scan.objects.values_list("visit__subject__pseudonym", "quality")) == {"1": "accepted", "2": "doubtful"}


def test_the_dense_fit_downloads_as_a_mesh_and_the_download_is_audited(cast, add, client_of):
    scan = add("1.ply", face_ply(1))
    cast.release_face(scan.visit.subject)
    data = client_of(cast.coordinator).get(f"/api/v1/scans/{scan.pk}/dense-fit/").getvalue()

    mesh = read_mesh_files("fit.ply", {"fit.ply": data})
    assert mesh.vertices == pytest.approx(face(1).vertices, abs=1e-4)
    assert (mesh.triangles == load_mask().triangles).all()
    assert cast.study.audit_events.filter(
        verb="download.dense_fit", actor=cast.coordinator, target_id=str(scan.pk)
    ).exists()


def test_a_coordinator_who_annotates_blind_gets_no_points_of_that_scan_by_any_route(cast, add, client_of):
    scan, other = add("1.ply", face_ply(1)), add("2.ply", face_ply(2))
    cast.study.memberships.create(user=cast.coordinator_a, role="annotator", centre=cast.a)
    session_of(cast, [scan], [cast.coordinator_a])
    client = client_of(cast.coordinator_a)

    assert list(access.visible_annotations(cast.coordinator_a).values_list("scan", flat=True)) == [other.pk]
    assert str(scan.pk).encode() not in long_csv(cast.coordinator_a, cast.study)
    assert client.get(f"/scans/{scan.pk}/dense-fit/").status_code == 404
    assert client.get(f"/scans/{scan.pk}/?annotation={scan.annotations.get().pk}").context["viewer"]["sets"] == []
    assert client.get(f"/scans/{other.pk}/").context["viewer"]["sets"]


def test_an_unexpected_failure_costs_one_scan_which_is_tried_again(cast, engine, add, run_jobs, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(engine, "predict", lambda scan, protocol: 1 / 0)
        assert add("1.ply", face_ply(1)).quality == "failed"
    queue_landmarking(cast.study, by=cast.coordinator)
    run_jobs()
    assert Scan.objects.get().quality == "good"


def test_work_that_was_carried_into_a_protocol_of_another_name_is_downloaded_once(cast):
    scan, extended = cast.scan(), adopt_protocol(cast.study, load_protocol("face37"), by=cast.coordinator)
    cast.annotation(scan, "R1"), cast.annotation(scan, "R1", protocol_version=extended)

    assert [row["protocol"] for row in cohort_rows(cast)] == ["face37"] * 37


def test_a_failure_counts_against_the_model_once_a_person_has_placed_the_scan(cast, add):
    found, failed = add("1.ply", face_ply(1)), add("2.obj", triangle_obj(1))
    session_of(cast, [found, failed], [cast.annotator_a])
    for turn in queue(cast.annotator_a):
        hand_in(turn, true_points(face(1), cast.protocol) * (1 if turn.case.scan == found else 0.001))

    result = analyses()["accuracy"].run(load_cohort(cast.statistician, cast.study, [cast.a], "mesh").cohort)

    assert str(Scan.objects.get(pk=failed.pk).scale) == "m (inferred)"
    overall = result.tables["error"].rows[-1]
    assert (overall["n_failed"], overall["within_2"]) == (20, 0.5)


def test_a_withdrawal_stops_the_model_and_hides_the_record_from_statisticians(cast, add, engine, client_of):
    subject = cast.subject("gone", diagnosis="palsy")
    record_consent(cast.a.subjects.all(), ["analysis"], False, by=cast.coordinator)
    add("gone.ply", face_ply(1))

    def n_seen(user):
        return [client_of(user).get(f"/api/v1/{kind}/").json()["count"] for kind in ("subjects", "visits", "scans")]

    assert (engine.n_calls, n_seen(cast.statistician), n_seen(cast.coordinator_a)) == (0, [0, 0, 0], [1, 1, 1])
    assert client_of(cast.statistician).get(f"/subjects/{subject.pk}/").status_code == 404
    assert centre_counts(cast.coordinator_a, cast.study)[0]["n_waiting"] == 0
    record_consent(cast.a.subjects.all(), ["analysis"], True, by=cast.coordinator)
    assert (n_seen(cast.statistician), centre_counts(cast.statistician, cast.study)[0]["n_waiting"]) == ([1, 1, 1], 1)
