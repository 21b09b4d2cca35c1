import csv
import io
import zipfile

import pytest
from django.core.exceptions import PermissionDenied
from django.db import IntegrityError, transaction
from django.urls import reverse

from analytics.analyses import analyses
from facedb import access
from facedb.access.analyses import face_file_obstacle, visible_runs
from facedb.access.datasets import export_obstacle, lapse
from facedb.access.grades import current_ratings
from facedb.actions import transfers
from facedb.actions.analyses import request_run
from facedb.actions.datasets import freeze
from facedb.actions.exports import open_export, request_export
from facedb.actions.grades import submit_grades
from facedb.actions.refiling import refile
from facedb.actions.scans import rename_scan, review, set_scale
from facedb.actions.subjects import record_consent
from facedb.actions.withdrawals import erase, set_policy
from facedb.downloads.cephalometry import cephalometry_file
from facedb.errors import Refused
from facedb.exports.orders import Order
from facedb.models import Annotation, AuditEvent, DenseFit, Scan, Still, Subject, UploadOutcome, Visit
from facedb.queries.analyses import Question, data_version, on_dataset
from facedb.queries.lineage import withdrawal_notice
from facedb.queries.model_versions import builtin_model_version
from facedb.queries.outdated import why_outdated
from facedb.queries.scans import stored_mesh
from facedb.queries.transfers import Pairing
from tests.cephalometry.pairs import stored_pair
from tests.datasets.studies import exported
from tests.faces import triangle_obj, upload
from tests.lifecycle import studies
from tests.palsy import planted
from tests.sessions import work


def visit_of(cast, pseudonym, centre=None, label="1", **fields):
    return Visit.objects.get_or_create(subject=cast.subject(pseudonym, centre, **fields), label=label)[0]


def column(data, name):
    return {row[name] for row in csv.DictReader(io.StringIO(data.decode("utf-8-sig")))}


def test_a_refiled_scan_leaves_its_dataset_as_frozen_and_marks_all_that_came_of_it(cast, learner, client_of):
    by, scan = cast.coordinator, studies.enrol(cast, range(6))[0]
    dataset = studies.frozen(cast, shares=(100, 0, 0))
    model, before, version = studies.trained(cast, dataset), exported(by, dataset, "csv"), data_version(cast.study)
    client, owner = client_of(by), visit_of(cast, "True-owner", cast.b, consent=studies.BOTH)
    asked = {"centre": cast.b.pk, "subject": "True-owner", "visit": "1", "reason": "Wrong folder"}
    url = reverse("scan-refile", args=[scan.pk])
    assert b"has no visit 2" in client.post(url, asked | {"visit": "2"}).content

    client.post(url, asked)

    assert Scan.objects.get(pk=scan.pk).visit == owner
    event = AuditEvent.objects.get(verb="scan.refiled")
    assert (event.actor, event.reason, event.subject_id) == (by, "Wrong folder", owner.subject_id)
    assert data_version(cast.study) > version
    assert exported(by, dataset, "csv") == before
    assert "1 scan since refiled" in client.get(reverse("api-dataset-detail", args=[dataset.pk])).json()["outdated"]
    pages = [
        reverse("datasets", args=[cast.study.pk]),
        reverse("dataset", args=[cast.study.pk, dataset.pk]),
        reverse("model", args=[cast.study.pk, model.pk]),
        reverse("analysis", args=[cast.study.pk, "reliability"]) + f"?dataset={dataset.pk}",
    ]
    assert [page for page in pages if b"1 scan since refiled" not in client.get(page).content] == []

    # The face in the dataset and the model is now known to be the new subject's.
    erasure = erase(owner.subject, "True-owner", by=by)
    assert [*erasure.datasets.all(), *erasure.model_versions.all()] == [dataset, model]


def test_a_dataset_and_model_close_if_the_true_subject_has_not_consented_and_open_if_it_is_moved_back(cast, learner):
    by, scan = cast.coordinator, studies.enrol(cast, range(6))[0]
    home, dataset = scan.visit, studies.frozen(cast, shares=(100, 0, 0))
    model = studies.trained(cast, dataset)
    refile(scan, visit_of(cast, "Never asked", consent=()), "Wrong folder", by=by)
    assert lapse(dataset)
    assert withdrawal_notice(model)
    refile(scan, home, "It was right after all", by=by)
    assert lapse(dataset) == withdrawal_notice(model) == why_outdated(dataset, by) == why_outdated(model, by) == ""


def test_results_follow_the_consent_of_the_true_subject(cast):
    by, (scan,) = cast.coordinator, studies.enrol(cast, [1])
    cast.release_face(scan.visit.subject)
    run = request_run(on_dataset(studies.frozen(cast), analyses()["reliability"], "", {}), by=by)
    assert not face_file_obstacle(by, run)
    refile(scan, visit_of(cast, "Does not share"), "Wrong folder", by=by)
    assert "consent to sharing" in face_file_obstacle(by, run)
    assert run in visible_runs(by)
    refile(scan, visit_of(cast, "Never asked", consent=()), "Wrong folder", by=by)
    assert run not in visible_runs(by)


def test_another_centre_does_not_learn_whose_the_scan_was_taken_for(cast, client_of):
    scan = cast.scan("Zq-4711", mesh=work.TRIANGLE, file_name="Zq-4711/scan.ply", label="Zq-4711 at rest")
    with pytest.raises(IntegrityError), transaction.atomic():
        rename_scan(scan, "other.ply", "")
    refile(scan, visit_of(cast, "P", cast.b), "Wrong centre", by=cast.coordinator)
    for route in ("scan", "api-scan-detail"):
        shown = client_of(cast.coordinator_b).get(reverse(route, args=[scan.pk])).text
        assert f"scan-{scan.pk.hex[:8]}.ply" in shown and "Zq-4711" not in shown
    assert len(stored_mesh(Scan.objects.get(pk=scan.pk)).vertices) == 3


def test_what_cannot_be_refiled(cast):
    by, scan, twin = cast.coordinator, *(cast.scan(name, sha256="a" * 64) for name in ("P", "Q"))
    for visit, reason, words in [
        (visit_of(cast, "R"), " ", "Say why"),
        (scan.visit, "x", "there already"),
        (twin.visit, "x", "same file"),
    ]:
        with pytest.raises(Refused, match=words):
            refile(scan, visit, reason, by=by)
    for coordinator in (cast.coordinator_a, cast.coordinator_b):
        with pytest.raises(PermissionDenied):
            refile(scan, visit_of(cast, "R", cast.b), "x", by=coordinator)


def test_at_another_centre_submitted_work_stays_and_open_work_is_withdrawn(cast):
    by, (scan,) = cast.coordinator, work.scans(cast)
    session = work.session_of(cast, [scan], [cast.annotator_a, cast.annotator_a2])
    work.hand_in(work.queue(cast.annotator_a)[0])
    refile(scan, visit_of(cast, "P", cast.b), "Wrong centre", by=by)
    assert (session.cases.get().state, scan.annotations.count()) == ("done", 1)
    assert "1 scan moved" in why_outdated(session, by)
    assert not access.visible_scans(cast.coordinator_a).exists()


def test_stills_go_with_their_clip_and_the_grade_of_a_visit_that_lost_it_is_taken_back(cast):
    by, clip = cast.coordinator, planted.tracked(cast, "P")
    rest, still = (planted.photograph(cast, "P", name, number=n) for n, name in enumerate(("rest", "clip frame")))
    Still.objects.create(clip=clip, frame=0, scan=still)
    session = work.session_of(cast, [rest], [cast.annotator_a], mode="rating", rating_scales=["house_brackmann"])
    submit_grades(work.queue(cast.annotator_a)[0].pk, {"house_brackmann": 3}, by=cast.annotator_a)
    assert current_ratings().exists()
    with pytest.raises(Refused, match="Refile the clip"):
        refile(still, owner := visit_of(cast, "Q"), "x", by=by)

    refile(clip, owner, "Wrong folder", by=by)

    assert set(owner.scans.all()) == {clip, still}
    assert not current_ratings().exists()
    assert "taken back" in why_outdated(session, by)
    assert all("Palsy sets" in why_outdated(each.subject, by) for each in (owner, rest.visit))


def test_an_outdated_transfer_is_flagged_in_files_and_one_between_two_subjects_is_void(cast):
    by, pair = cast.coordinator, stored_pair(cast)
    made = transfers.transfer(Pairing(by, pair.photograph))

    def flags(name):
        dataset = studies.frozen(cast, name, kind="lateral_photo", track="skeletal")
        live = b"".join(cephalometry_file(cast.study, scan=pair.photograph.pk, by=by))
        return dataset, column(live, "transfer_outdated") | column(exported(by, dataset, "csv"), "transfer_outdated")

    first, flagged = flags("Before")
    assert ({float(each) for each in flagged}, why_outdated(first, by)) == ({0}, "")
    set_scale(pair.radiograph, 0.2, by=by)
    assert {float(each) for each in flags("After")[1]} == {1}
    assert "1 transfer whose radiograph" in why_outdated(first, by)

    refile(pair.radiograph, owner := visit_of(cast, "Other"), "Wrong patient", by=by)

    photograph = Scan.objects.get(pk=pair.photograph.pk)
    assert (photograph.scale, photograph.visit.covariates) == (None, {})
    assert not access.usable_annotations(by).filter(pk=made.annotation_id).exists()
    # Those points are the other subject's skeleton.
    erase(owner.subject, "Other", by=by)
    assert [each.source.name for each in Annotation.objects.all()] == ["Clicker"]
    assert lapse(cast.study.datasets.get(name="Before"))


def test_a_refiled_face_leaves_only_with_its_true_subjects_consent_and_centre(cast, run_jobs):
    by, sharing = cast.statistician_b, ("analysis", "sharing")
    kept, moved = (cast.scan(cast.subject(name, cast.b, sharing), mesh=work.TRIANGLE) for name in "KM")
    cast.annotation(kept), cast.annotation(moved)
    by.memberships.update(may_export_faces=True)
    dataset, order = freeze(cast.study, "First", by=by), Order("archive", with_scans=True)
    before = request_export(dataset, order, by=by)
    run_jobs()
    before.refresh_from_db()
    assert not export_obstacle(by, before)

    refile(moved, visit_of(cast, "At A", consent=sharing), "Wrong folder", by=cast.coordinator)
    after = request_export(dataset, order, by=by)
    run_jobs()
    after.refresh_from_db()

    assert "refiled" in export_obstacle(by, before)
    with zipfile.ZipFile(open_export(after, by=by)) as archive:
        assert [name for name in archive.namelist() if name.startswith("scans/")] == [f"scans/{kept.pk}.ply"]


@pytest.mark.parametrize(
    ("centre", "consent", "cause"), [("a", ("analysis", "sharing"), "permission"), ("b", ("analysis",), "sharing")]
)
def test_a_live_results_faces_follow_a_scan_that_is_refiled(cast, centre, consent, cause):
    by, scan = cast.statistician_b, cast.scan(cast.subject("X", cast.b, ("analysis", "sharing")))
    DenseFit.objects.create(scan=scan, model_version=builtin_model_version(), sha256="1" * 64)
    by.memberships.update(may_export_faces=True)
    cast.annotation(scan)
    run = request_run(Question(cast.study, analyses()["reliability"], [cast.b], "mesh", "", {}), by=by)
    assert not face_file_obstacle(by, run)
    refile(scan, visit_of(cast, "Y", getattr(cast, centre), consent=consent), "Wrong folder", by=cast.coordinator)
    assert cause in face_file_obstacle(by, run)


def test_an_erased_face_does_not_come_back_under_the_name_that_it_was_first_sent_with(cast, engine):
    by, batch = cast.coordinator, {"P-017.obj": triangle_obj(1)}
    upload(cast.a, batch, by=by)
    scan = refile(Scan.objects.get(), visit_of(cast, "P-071"), "A typo", by=by)
    erase(scan.visit.subject, "P-071", by=by)

    (outcome,) = upload(cast.a, batch, by=by).values()
    assert "has been erased" in outcome.message
    assert not Scan.objects.exists()


def test_erasure_reaches_a_note_at_another_centre_and_a_file_refused_for_its_spelling(cast, engine):
    by, scan = cast.coordinator, cast.scan("004217")
    subject = scan.visit.subject
    review(scan, "manual", "Not the face of 004217", by=by)
    refile(scan, visit_of(cast, "B-1", cast.b), "Wrong folder", by=by)
    upload(cast.a, {"4217/a name.obj": triangle_obj(2)}, by=by, pattern="{subject}/*")
    assert UploadOutcome.objects.exists()

    erase(subject, "004217", by=by)
    assert Scan.objects.get().quality_reason.startswith("Not the face of [erased")
    assert not UploadOutcome.objects.exists()


def test_the_policy_of_keeping_does_not_keep_someone_who_never_consented(cast):
    by, (scan,) = cast.coordinator, studies.enrol(cast, [1])
    set_policy(cast.study, "keep", by=by)
    dataset = studies.frozen(cast)
    refile(scan, visit_of(cast, "Refuses", consent=()), "Wrong folder", by=by)
    record_consent(Subject.objects.filter(pseudonym="Refuses"), ["analysis"], False, by=by)
    assert lapse(dataset)
