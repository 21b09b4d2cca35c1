import csv
import io
from uuid import uuid4

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import call_command
from django.test import Client

from facedb.actions import accounts, studies
from facedb.models import AuditEvent, Visit
from tests.faces import face, face_ply, true_points


class Api:
    """As a script would call it: with a token, and no cookie or CSRF token."""

    def __init__(self, user):
        token = accounts.create_token("test", 1, by=user)
        self.client = Client(enforce_csrf_checks=True, headers={"Authorization": f"Bearer {token}"})

    def get(self, path, **query):
        return self.client.get(f"/api/v1/{path}/", query).json()

    def send(self, path, method="post", status=200, **body):
        response = getattr(self.client, method)(f"/api/v1/{path}/", body, content_type="application/json")
        assert response.status_code == status, response.content
        return response.json()

    def upload(self, path, **form):
        return self.client.post(f"/api/v1/{path}/", form).json()

    def cohort(self, study, **query):
        dataset = self.send("datasets", status=201, study=str(study), name=uuid4().hex, query=query)
        export = self.send("exports", dataset=dataset["id"], format="csv")
        response = self.client.get(export["url"], headers={"Accept": "text/csv"})
        return list(csv.DictReader(io.StringIO(response.getvalue().decode())))


def test_a_script_can_take_a_study_from_nothing_to_its_cohort(cast, engine, run_jobs):
    api = Api(cast.administrator)
    study = api.send("studies", status=201, name="Scripted", centres=["North"])["id"]
    centre = api.get("centres", study=study)["results"][0]["id"]
    files = [SimpleUploadedFile("007_m6.ply", face_ply(1)), SimpleUploadedFile("008_m6.ply", b"")]
    upload = api.upload("uploads", centre=centre, files=files, pattern="{subject}_{visit}", consent="analysis")
    run_jobs()

    added, refused = sorted(api.get(f"uploads/{upload['id']}")["outcomes"], key=lambda outcome: outcome["name"])
    assert (added["outcome"], refused["outcome"]) == ("added", "refused")
    annotation = api.get("annotations", scan=added["scan"], current=True)["results"][0]
    assert annotation["points"][0]["position"] == pytest.approx(true_points(face(1), cast.protocol)[0], abs=1e-3)
    assert api.get(f"model-versions/{annotation['model_version']}")["engine"] == "mesh3d"

    table = b"subject,rater,landmark,x,y,z\n007,X,n,1,2,3\n"
    report = api.upload("uploads/landmarks", centre=centre, table=SimpleUploadedFile("t.csv", table), dry_run=True)
    assert (report["n_scans_with_files"], api.get("annotations")["count"]) == (1, 1)
    api.upload("uploads/landmarks", centre=centre, table=SimpleUploadedFile("t.csv", table), tool="X")
    run_jobs()
    rows = api.cohort(study, sources=[api.get("annotations", rater_kind="tool")["results"][0]["source"]])
    assert [(row["subject"], row["visit"], row["z_mm"]) for row in rows if row["status"] == "placed"] == [
        ("007", "m6", "3.0000")
    ]


def test_withdrawn_or_absent_consent_keeps_a_subject_from_the_statistician(cast):
    leaves, silent = cast.subject("leaves"), cast.subject("silent", consent=("training",))
    for subject in (cast.subject("stays"), leaves, silent):
        cast.annotation(cast.scan(subject))
    Api(cast.coordinator_a).send(f"subjects/{leaves.pk}/consent", purposes=["analysis"], granted=False)

    api = Api(cast.statistician)
    assert {row["subject"] for row in api.cohort(cast.study.pk)} == {"stays"}
    assert api.get("annotations")["count"] == 1
    assert AuditEvent.objects.filter(verb="download.export", actor=cast.statistician).count() == 1


def test_covariates_are_typed_and_reach_the_cohort_while_dates_do_not(cast):
    studies.add_covariate(cast.study, "height cm", "number", True, by=cast.coordinator)
    visit, api = cast.annotation(cast.scan()).scan.visit_id, Api(cast.coordinator)
    for covariates in ({"height_cm": "tall"}, {"name": "Jane Roe"}, [1]):
        api.send(f"visits/{visit}", "patch", 400, covariates=covariates)
    assert (
        api.send(f"visits/{visit}", "patch", covariates={"height_cm": 171.5}, date="2020-04-13")["date"] == "2020-04-13"
    )

    row = Api(cast.statistician).cohort(cast.study.pk)[0]
    assert row["height_cm"] == "171.5"
    assert "2020" not in str({key: value for key, value in row.items() if key != "scan"})
    assert Api(cast.statistician).get(f"visits/{visit}")["date"] is None
    assert AuditEvent.objects.filter(verb="visit.changed", target_id=str(Visit.objects.get().pk)).count() == 1


def test_lists_filter_and_page(cast):
    for n in range(3):
        cast.subject(f"a{n}", cast.a), cast.subject(f"b{n}", cast.b)
    api = Api(cast.statistician)
    page = api.client.get(api.get("subjects", centre=cast.b.pk, page_size=2)["next"]).json()
    assert (page["count"], [row["pseudonym"] for row in page["results"]]) == (3, ["b2"])
    assert Api(cast.statistician_b).get("subjects", centre=cast.a.pk)["count"] == 0


def test_the_openapi_schema_is_valid_and_has_no_warnings(db, tmp_path):
    call_command("spectacular", "--validate", "--fail-on-warn", "--file", tmp_path / "schema.yml")
    assert "/api/v1/scans/{id}/dense-fit/" in (tmp_path / "schema.yml").read_text()


def test_a_field_that_would_be_ignored_is_refused_but_what_was_read_can_be_sent_back(cast):
    api, visit, study = Api(cast.coordinator), cast.scan().visit, cast.study.pk
    subject, member = f"subjects/{visit.subject_id}", f"members/{cast.statistician.memberships.get().pk}"

    for path, method, body, field in (
        (subject, "patch", {"consent_analysis": False, "sex": "male"}, "consent_analysis"),
        (subject, "patch", {"bmi": 99}, "bmi"),
        ("visits", "post", {"subject": visit.subject_id, "label": "2", "age": 31}, "age"),
        (member, "patch", {"role": "coordinator"}, "role"),
        (f"studies/{study}/landmark", "post", {"centre": "A"}, "centre"),
        ("datasets/preview", "post", {"study": study, "query": {"wher": {}}}, "query"),
    ):
        assert list(api.send(path, method, 400, **body)) == [field]
    assert (api.get(subject)["sex"], Visit.objects.count()) == ("", 1)
    others = (f"{kind}/{study}" for kind in ("studies", "export-rules", "withdrawal-policies"))
    for path in (subject, f"{subject}/palsy", member, f"visits/{visit.pk}", f"centres/{cast.a.pk}", *others):
        shown = api.get(path)
        assert api.client.patch(f"/api/v1/{path}/", shown, content_type="application/json").json() == shown


def test_a_number_too_large_to_compute_with_is_no_covariate(cast):
    cast.study.covariates.create(name="bmi", type="number")

    Api(cast.coordinator).send(f"subjects/{cast.subject().pk}", "patch", 400, covariates={"bmi": 10**400})
