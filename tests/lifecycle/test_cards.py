"""Evaluation, comparison, sharing, and who may see them."""

import json

import numpy as np
import pytest
from django.core.files.base import ContentFile

from analytics.analyses import analyses
from facedb.actions.evaluations import request_evaluation
from facedb.actions.model_versions import import_model
from facedb.actions.promotions import promote
from facedb.actions.subjects import record_consent
from facedb.downloads.models import model_file
from facedb.errors import Refused
from facedb.models import Annotation, Job, Scan, Subject
from facedb.queries.analyses_cohort import load_cohort
from facedb.queries.model_cards import Card
from landmarking.engines.base import State
from landmarking.engines.model_file import model_bytes, read_about
from tests.lifecycle.studies import DROOP_PX, MM_PER_PIXEL, enrol, frozen, protocol_of, pseudonyms, trained

pytestmark = pytest.mark.usefixtures("learner")
DROOP_MM = DROOP_PX * MM_PER_PIXEL


def result_of(evaluation, run_jobs):
    run_jobs()
    evaluation.run.refresh_from_db()
    assert evaluation.run.result, evaluation.run.job.message
    return evaluation.run.result


def rows_by(table, *keys):
    return {tuple(row[key] for key in keys): row for row in table.rows}


def test_the_card_and_the_comparison_give_the_planted_errors(cast, run_jobs):
    enrol(cast, range(16), apart_px=1), enrol(cast, range(16, 32), diagnosis="palsy", apart_px=1)
    dataset = frozen(cast, shares=(35, 15, 50))
    general, retrained = (trained(cast, dataset, subgroup=f"diagnosis={each}") for each in ("healthy", "palsy"))

    evaluation = Card(cast.statistician, cast.study, general).evaluation
    card = evaluation.run.result
    # The droop is on one landmark of 19, in half of the 16 test subjects.
    assert card.tables["error"].rows[0]["mean_error"] == pytest.approx(DROOP_MM / 2, abs=1e-3)
    subgroups = rows_by(card.tables["subgroups"], "subgroup")
    assert subgroups["palsy",]["mean_error"] == pytest.approx(DROOP_MM / 19, abs=1e-3)
    assert subgroups["healthy",]["mean_error"] == pytest.approx(0, abs=1e-3)
    assert "The model is biased by diagnosis: its error is 1.00 mm for palsy and 0.00 mm for healthy." in card.alerts
    assert card.tables["rms_by_diagnosis"].rows[1]["rms"] == pytest.approx(DROOP_MM / 19**0.5, abs=1e-3)
    assert card.tables["beside_annotators"].rows[-1]["annotator"] == pytest.approx(2 * MM_PER_PIXEL, abs=1e-3)
    assert [row["coverage"] for row in card.tables["calibration"].rows[:2]] == [0.5, 1]
    assert card.tables["calibration"].rows[0]["radius95"] == pytest.approx(1.5)
    assert (evaluation.run.inputs["n_subjects"], evaluation.run.inputs["is_biased"]) == (16, True)

    both = result_of(request_evaluation(retrained, dataset, against=general, by=cast.statistician), run_jobs)
    differences = {row["subgroup"]: row["difference"] for row in both.tables["paired_by_subgroup"].rows}
    assert differences == pytest.approx({"palsy": -1, "healthy": 1}, abs=1e-3)
    assert [row["kind"] for row in both.tables["sources"].rows] == ["model", "model"]
    assert not Annotation.objects.filter(source__kind="model").exists()


def test_a_failure_counts_and_photographs_without_a_scale_are_scored_by_their_eye_width(cast, run_jobs):
    version = protocol_of(cast.study, "multipie68", "frontal_photo")
    enrol(cast, range(6), version)
    model = trained(cast, frozen(cast, kind="frontal_photo", shares=(70, 30, 0)))
    enrol(cast, [6, 7], version, diagnosis="palsy", mm_per_unit=None), enrol(cast, [8], version, fails=True)
    later = frozen(cast, "Round 2", kind="frontal_photo")

    evaluation = request_evaluation(model, later, split="", by=cast.coordinator)
    first = result_of(evaluation, run_jobs).tables["error"].rows[0]
    eye_width_px = abs(version.protocol.template[45, 0] - version.protocol.template[36, 0])
    assert (first["mean_error"], first["n_failed"]) == (pytest.approx(100 * DROOP_PX / eye_width_px, rel=1e-3), 1)
    assert (evaluation.run.inputs["unit"], evaluation.run.inputs["n_seen"]) == ("%", 6)


def test_no_evaluation_or_dashboard_scores_a_model_on_whom_it_or_its_ancestor_has_seen(cast, run_jobs):
    enrol(cast, range(8))
    first = frozen(cast, shares=(70, 30, 0))
    parent = trained(cast, first)
    enrol(cast, range(8, 16), centre=cast.b)
    second = frozen(cast, "B", centres=[cast.b.pk])
    child = trained(cast, second, start=parent)

    with pytest.raises(Refused, match="No subject is left"):
        request_evaluation(child, first, split="", by=cast.coordinator)
    result = result_of(request_evaluation(child, frozen(cast, "All"), split="", by=cast.coordinator), run_jobs)
    assert {row["scan"].split()[0] for row in result.tables["outliers"].rows} == pseudonyms(second, "test")
    assert "14 subjects seen by a model or one that it came from, or related to one seen." in result.dropped

    promote(child, by=cast.coordinator)
    run_jobs()
    live = analyses()["accuracy"].run(load_cohort(cast.statistician, cast.study, [cast.a, cast.b], "radiograph").cohort)
    assert live.tables["error"].rows[-1]["n_subjects"] == 2
    assert "14 placements by a model on subjects whom it has seen in training." in live.dropped


def test_a_pooled_model_shows_one_centres_staff_its_name_once_promoted_and_no_more(cast, client_of, run_jobs):
    enrol(cast, range(8), diagnosis="rare-at-a"), enrol(cast, range(8, 16), centre=cast.b)
    pooled = trained(cast, frozen(cast, "pooled-name"), note="note-on-a")
    study, client = cast.study.pk, client_of(cast.coordinator_b)
    pages = [f"/studies/{study}/{each}" for each in ("models/", f"models/{pooled.pk}/", "jobs/", "models/train/")]
    pages += [f"/api/v1/{each}/" for each in ("model-versions", "training-runs", "evaluations", "promotions", "jobs")]

    def shown():
        return b"".join(client.get(page).content for page in pages).decode()

    assert str(pooled) not in shown()
    promote(pooled, reason="reason-on-a", by=cast.coordinator)
    own = frozen(cast, "B", centres=[cast.b.pk])
    evaluation = request_evaluation(pooled, own, split="", by=cast.coordinator_b)
    run_jobs()

    text = shown()
    assert str(pooled) in text
    assert str(evaluation.run_id) in text
    assert [word for word in ("rare-at-a", "pooled-name", "note-on-a", "reason-on-a") if word in text] == []
    assert client.get(f"/api/v1/model-versions/{pooled.pk}/file/").status_code == 404
    body = {"dataset": own.pk, "engine": "mean", "start": pooled.pk}
    assert "start" in client.post("/api/v1/training-runs/", body, content_type="application/json").json()
    assert "rare-at-a" in client_of(cast.statistician).get(pages[1]).content.decode()

    record_consent(Subject.objects.filter(pseudonym="S0"), ["analysis"], False, by=cast.coordinator)
    assert Card(cast.statistician, cast.study, pooled).evaluation is None


def test_a_model_travels_as_one_file_without_identifiers_and_still_knows_what_it_saw(cast, learner, run_jobs):
    scans = enrol(cast, range(100, 112), diagnosis="rare-at-a")
    version = trained(cast, frozen(cast), note="note-on-a")
    data = model_file(version.pk, by=cast.coordinator).getvalue()
    secrets = ["rare-at-a", "note-on-a", "Round 1", cast.study.name, "S10", "S11"]
    secrets += [text for scan in scans for text in (scan.sha256[:12], scan.pk.hex, scan.visit.subject_id.hex)]
    assert [each for each in secrets if each.encode() in data] == []
    assert "Error on 3 subjects that it had not seen" in read_about(data).notes["card"]

    def bring(content, study=cast.other_study, by=cast.outsider, **options):
        job = import_model(study, ContentFile(content, name="model.safetensors"), by=by, **options)
        run_jobs()
        return Job.objects.get(pk=job.pk)

    for content, message in [
        (b"\x80\x04pickle", "not a FaceDB model"),
        (data[:-9], "cut short"),
        (data, "no protocol"),
    ]:
        with pytest.raises(Refused, match=message):
            bring(content)
    with pytest.raises(Refused, match="already"):
        bring(data, cast.study, cast.coordinator)
    hollow = model_bytes(learner(State({}, {"names": []})), read_about(data))
    assert "It is damaged" in bring(hollow, adopt_protocol=True).message
    assert bring(data, adopt_protocol=True).state == "done"
    (copy,) = cast.other_study.model_versions.all()
    assert (copy.weights_sha256, copy.protocol_version.name) == (version.weights_sha256, "ceph19")

    # The same files, enrolled in the other study under other names.
    cast.study, cast.coordinator = cast.other_study, cast.outsider
    enrol(cast, range(100, 112), copy.protocol_version, centre=cast.elsewhere)
    evaluation = request_evaluation(copy, frozen(cast), split="", by=cast.outsider)
    result_of(evaluation, run_jobs)
    assert (evaluation.run.inputs["n_seen"], evaluation.run.inputs["n_subjects"]) == (9, 3)
    assert Scan.objects.count() == 24


def test_the_api_goes_from_a_dataset_to_a_promoted_model(cast, client_of, run_jobs):
    enrol(cast, range(8))
    dataset, client = frozen(cast), client_of(cast.coordinator)

    def post(path, status, **body):
        response = client.post(f"/api/v1/{path}/", json.dumps(body, default=str), content_type="application/json")
        assert response.status_code == status, response.content
        return response.json()

    run = post("training-runs", 202, dataset=dataset.pk, engine="mean")
    run_jobs()
    version = client.get(f"/api/v1/training-runs/{run['id']}/").json()["model_version"]
    evaluation = post("evaluations", 200, model_version=version, dataset=dataset.pk)
    result = client.get(f"/api/v1/analysis-runs/{evaluation['analysis_run']}/").json()["result"]
    assert result["tables"]["error"][-1]["mean_error"] == evaluation["summary"]["mean_error"] < 1e-3
    assert client.get(f"/api/v1/model-versions/{version}/").json()["provenance"]["n_subjects"] == 6
    post("promotions", 201, study=cast.study.pk, model_version=version)
    in_use = client.get(f"/api/v1/promotions/in-use/?study={cast.study.pk}").json()
    assert {each["scan_kind"]: each["model_version"] for each in in_use}["radiograph"] == version
    assert post("promotions/roll-back", 201, protocol_version=dataset.protocol_version_id)["model_version"] is None


def test_a_skeletal_models_error_has_its_baseline_in_the_list_and_in_its_file(cast, client_of):
    version = protocol_of(cast.study, "ceph19", "lateral_photo")
    enrol(cast, range(6), version), enrol(cast, range(6, 12), version, diagnosis="palsy")
    dataset = frozen(cast, kind="lateral_photo", track="skeletal", shares=(50, 17, 33))
    model = trained(cast, dataset)

    # The mean shape misses one skeletal point of 15 by half of its droop.
    error = f"{DROOP_MM / 2 / 15:.2f}"
    listed = client_of(cast.statistician).get(f"/studies/{cast.study.pk}/models/").text
    assert f"Skeletal estimates {error}, baseline 0." in listed
    card = Card(cast.coordinator, cast.study, model)
    assert f"no substitute for a radiograph. They miss by {error}, and the baseline by 0." in card.text()
    assert "On 4 scans the reference is no transferred tracing" in " ".join(card.evaluation.run.result.cautions)


def test_the_audit_finds_a_model_that_misses_a_droop_on_one_side(cast):
    version = protocol_of(cast.study, "multipie68", "frontal_photo")
    enrol(cast, range(16), version), enrol(cast, range(16, 32), version, diagnosis="palsy")
    general = trained(cast, frozen(cast, shares=(35, 15, 50), kind="frontal_photo"), subgroup="diagnosis=healthy")

    card = Card(cast.statistician, cast.study, general).evaluation.run.result

    places = dict(zip(version.protocol.names, version.protocol.template, strict=True))
    share = DROOP_PX / len(version.protocol.pairs) ** 0.5 / np.linalg.norm(places["46"] - places["37"])
    assert [row["rms"] for row in card.tables["asymmetry_by_diagnosis"].rows] == pytest.approx(
        [0, 100 * share], abs=0.01
    )
    assert any("error in asymmetry depends on diagnosis" in alert for alert in card.alerts)
