import html
import re

import numpy as np
import pytest
from django.core.exceptions import PermissionDenied
from django.urls import reverse

from facedb import access
from facedb.actions import scans, transfers
from facedb.actions.datasets import freeze
from facedb.actions.refiling import refile
from facedb.demo.cephalograms import MM_PER_PIXEL
from facedb.errors import Refused
from facedb.models import AnnotationSession, Assignment, Case, Consent, ModelVersion, Scan, Transfer, Visit
from facedb.queries.cohort_criteria import Criteria
from facedb.queries.training_data import placed_records
from facedb.queries.transfers import Pairing, fresh_transfers
from landmarking.cephalometry.superimposition import Pair, inverse, magnification, moved
from landmarking.formats.image import read_image
from tests.cephalometry.example import CEPH19, CEPH31, PROFILE
from tests.cephalometry.pairs import drawn, image_scan, stored_pair


def worst_mm(matrix, truth):
    """How far the worst landmark lands from its planted place."""
    back = moved(moved(truth.traced, np.array(matrix)), inverse(truth.matrix))
    return np.linalg.norm(back - truth.traced, axis=1).max() * MM_PER_PIXEL


def pair_of(truth, protocol=CEPH31, click_pixels=2.5, photograph=None):
    traced = {name: point for name, point in zip(CEPH31.names, truth.traced, strict=True) if name in protocol.names}
    clicked = truth.seen + np.random.default_rng(0).normal(0, click_pixels, truth.seen.shape)
    photograph = read_image(truth.photograph) if photograph is None else photograph
    return Pair(
        read_image(truth.radiograph), traced, MM_PER_PIXEL, photograph, dict(zip(PROFILE.names, clicked, strict=True))
    )


@pytest.mark.parametrize(("seed", "protocol"), [(0, CEPH31), (1, CEPH19)])
def test_a_planted_transform_is_recovered_within_a_fifth_of_a_millimetre_though_the_points_are_off(seed, protocol):
    truth = drawn(seed, 0, faces_left=bool(seed))
    fit = pair_of(truth, protocol).superimpose()
    assert (fit.method, fit.doubt) == ("outline", "")
    assert worst_mm(fit.matrix, truth) < 0.2
    assert fit.profile_residual_mm < 0.1 and 0.5 < fit.point_residual_mm < 2.5


def test_without_a_clear_profile_only_enough_points_will_do():
    truth = drawn(0, 0, faces_left=False)
    blank = np.full((640, 600, 3), 200, dtype=np.uint8)
    many, few = (pair_of(truth, protocol, 0, blank).superimpose() for protocol in (CEPH31, CEPH19))
    assert (many.method, many.doubt) == ("points", "") and worst_mm(many.matrix, truth) < 1e-6
    assert "too few" in few.doubt


def test_a_transfer_gives_the_photograph_its_reference_its_scale_and_its_origin(cast, client_of):
    pair, client = stored_pair(cast, jaw_mm=-7), client_of(cast.coordinator_a)

    made = client.post(reverse("api-transfer-list"), {"photograph": pair.photograph.pk}, "application/json").json()

    pair.photograph.refresh_from_db()
    reference = pair.photograph.annotations.get(source__kind="transfer")
    mm_per_pixel = MM_PER_PIXEL / magnification(pair.truth.matrix)
    misses = np.linalg.norm(reference.point_array - moved(pair.truth.traced, pair.truth.matrix), axis=1)
    assert misses.max() * mm_per_pixel < 0.2
    assert pair.photograph.scale.mm_per_unit == pytest.approx(mm_per_pixel, rel=2e-3)
    assert (made["tracing"], made["method"], made["n_shared_points"]) == (str(pair.tracing.pk), "outline", 12)
    assert reference.protocol_version.track == "skeletal"
    assert access.visible_visits(cast.coordinator).get().covariates == {"anb_class": "II"}
    on_film, on_photo = (
        client.get(reverse("api-scan-cephalometry", args=[scan.pk])).json()
        for scan in (pair.radiograph, pair.photograph)
    )
    for own, carried in zip(on_film["measurements"], on_photo["measurements"], strict=True):
        assert own["region"] == "Soft tissue" or carried["value"] == pytest.approx(own["value"], abs=1e-3)
        assert not carried["is_estimate"]


def test_the_job_saves_what_fits_and_leaves_the_rest_to_a_person_with_the_reason(cast, client_of, run_jobs):
    Scan.objects.filter(pk=stored_pair(cast, "good").photograph.pk).update(expression="Neutral")
    stored_pair(cast, "stranger", jaw_mm=-7, photograph_of=(2, 10))
    stored_pair(cast, "unscaled", scale=None)
    stored_pair(cast, cast.subject("elsewhere", cast.b))
    stored_pair(cast, cast.subject("silent", consent=()))
    client, address = client_of(cast.coordinator_a), reverse("transfers", args=[cast.study.pk])

    client.post(address, {"left_out": ["pg"]})
    run_jobs()

    (made,) = Transfer.objects.all()
    assert (made.annotation.scan.visit.subject.pseudonym, made.left_out, made.n_shared_points) == ("good", ["pg"], 11)
    page = client.get(address).text
    assert "The profiles do not agree" in page and "has no scale" in page and "2 of 3 pairs wait" in page


def test_a_fit_by_hand_stands_when_the_tracing_or_the_scale_is_corrected(cast, run_jobs):
    pair, by = stored_pair(cast, seed=1, has_profile=False), cast.coordinator
    with pytest.raises(Refused, match="Check it in the overlay"):
        transfers.transfer(Pairing(by, pair.photograph))
    by_hand = pair.truth.matrix + np.array([[0, 0, 2], [0, 0, 0]])
    first = transfers.transfer(Pairing(by, pair.photograph), by_hand.tolist())
    assert first.method == "hand" and 0.3 < first.profile_residual_mm < 0.9 and fresh_transfers().exists()

    scans.set_scale(pair.radiograph, 0.3, by=by)
    assert not fresh_transfers().exists()
    version = pair.tracing.protocol_version
    corrected = cast.annotation(pair.radiograph, "Tracer", pair.truth.traced + 3, version, supersedes=pair.tracing)
    transfers.queue_transfers(cast.study, by=by)
    run_jobs()

    second = fresh_transfers().get()
    assert (second.tracing, second.matrix, second.method) == (corrected, first.matrix, "hand")
    assert second.annotation.supersedes == first.annotation
    assert second.annotation.scan.scale.mm_per_unit == pytest.approx(0.3 / magnification(by_hand))


def test_a_transfer_takes_no_other_subjects_tracing_and_no_matrix_that_would_change_an_angle(cast):
    pair, other = stored_pair(cast), stored_pair(cast, "S2")
    with pytest.raises(Refused, match="this photograph's subject"):
        transfers.transfer(Pairing(cast.coordinator, pair.photograph, other.tracing))
    for matrix in ([[1, 0.1, 0], [0, 1, 0]], [[0, 0, 0], [0, 0, 0]], [[1, 0, np.nan], [0, 1, 0]]):
        with pytest.raises(Refused, match="only turn"):
            transfers.transfer(Pairing(cast.coordinator, pair.photograph), matrix)
    with pytest.raises(PermissionDenied):
        transfers.transfer(Pairing(cast.coordinator_b, pair.photograph))


def test_a_transferred_tracing_follows_its_radiographs_blind_and_rejection_and_its_subjects_consent(cast, client_of):
    pair, by = stored_pair(cast), cast.coordinator
    reference = transfers.transfer(Pairing(by, pair.photograph)).annotation
    report = reverse("scan-cephalometry", args=[pair.photograph.pk])
    assert "Skeletal class I." in client_of(cast.coordinator_a).get(report).text

    session = AnnotationSession.objects.create(
        study=cast.study, name="Blind", seed=0, protocol_version=pair.tracing.protocol_version
    )
    case = Case.objects.create(session=session, scan=pair.radiograph)
    Assignment.objects.create(case=case, annotator=cast.coordinator_a, position=0)
    assert reference not in access.visible_annotations(cast.coordinator_a)
    assert "Hidden from you" in client_of(cast.coordinator_a).get(report).text
    assert not client_of(cast.coordinator_a).get(reverse("api-transfer-list")).json()["count"]

    assert reference in access.usable_annotations(by)
    scans.review(pair.radiograph, "rejected", "Someone else's", by=by)
    assert reference not in access.usable_annotations(by)
    Consent.objects.create(subject=pair.photograph.visit.subject, purpose="analysis", granted=False)
    assert "consent to analysis" in client_of(by).get(report).text
    assert client_of(by).get(reverse("scan-transfer", args=[pair.photograph.pk])).status_code == 404


def test_the_page_leads_from_the_transfers_to_a_dataset_and_to_each_variant_of_training(cast, client_of):
    by, client = cast.coordinator, client_of(cast.coordinator)
    pair = stored_pair(cast, cast.subject(consent=("analysis", "training")), jaw_mm=-7)
    transfers.transfer(Pairing(by, pair.photograph))
    freeze(cast.study, "Pairs", Criteria(kind="lateral_photo", track="skeletal"), by=by)

    page = client.get(reverse("cephalometry", args=[cast.study.pk])).text

    links = [html.unescape(link) for link in re.findall(r'href="([^"]*(?:/train/\?|/datasets/\w)[^"]*)"', page)]
    assert len(links) == 6 and any(link.endswith("subgroup=anb_class%3DII") for link in links)
    assert {client.get(link, follow=True).status_code for link in links[:3]} == {200}


def test_a_rejected_radiograph_takes_back_its_scale_its_class_and_what_it_would_teach(cast):
    pair, by = stored_pair(cast, jaw_mm=-7), cast.coordinator
    transfers.transfer(Pairing(by, pair.photograph))
    dataset = freeze(cast.study, "Pairs", Criteria(kind="lateral_photo", track="skeletal"), by=by)

    def lent():
        photograph = Scan.objects.get(pk=pair.photograph.pk)
        return photograph.scale and photograph.scale.mm_per_unit, photograph.visit.covariates

    before = lent()
    scans.review(pair.radiograph, "rejected", "Someone else's", by=by)
    assert lent() == (None, {})
    with pytest.raises(Refused):
        placed_records(by, dataset)
    scans.review(pair.radiograph, "accepted", by=by)
    assert lent() == before and before[1] == {"anb_class": "II"} and len(placed_records(by, dataset)) == 1


def test_a_models_tracing_becomes_no_reference(cast):
    pair = stored_pair(cast)
    model = ModelVersion.objects.create(engine="twostage", version="1", scan_kind="radiograph")
    guessed = cast.annotation(pair.radiograph, model, pair.truth.traced, pair.tracing.protocol_version)
    assert guessed in access.usable_annotations(cast.coordinator)
    with pytest.raises(Refused, match="not a current tracing"):
        transfers.transfer(Pairing(cast.coordinator, pair.photograph, guessed))


def test_a_radiograph_refiled_to_another_visit_is_not_transferred_to_its_old_one_again(cast, run_jobs):
    pair, by = stored_pair(cast, jaw_mm=-7, photograph_of=(0, 0)), cast.coordinator
    own, visit = drawn(0, 0, faces_left=False), pair.photograph.visit
    transfers.transfer(Pairing(by, pair.photograph), pair.truth.matrix.tolist())
    refile(pair.radiograph, Visit.objects.create(subject=visit.subject, label="2"), "Wrong visit", by=by)

    def renewed():
        transfers.queue_transfers(cast.study, by=by)
        run_jobs()
        return [each.tracing.scan for each in fresh_transfers()]

    assert renewed() == []
    radiograph = image_scan(cast, visit.subject, "radiograph", own.radiograph, mm_per_unit=MM_PER_PIXEL)
    cast.annotation(radiograph, "Tracer", own.traced, pair.tracing.protocol_version)
    assert renewed() == [radiograph] and Visit.objects.get(pk=visit.pk).covariates == {"anb_class": "I"}
