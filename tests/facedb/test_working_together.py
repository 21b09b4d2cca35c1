"""What one person does must not undo another's work, nor be lost with their role."""

from datetime import date

from bs4 import BeautifulSoup
from django.core.files.base import ContentFile
from django.urls import reverse

from analytics.grading import SCALES
from facedb.actions.jobs import retry
from facedb.actions.lock import set_lock
from facedb.actions.studies import add_covariate
from facedb.actions.subjects import save_subject
from facedb.actions.uploads import upload_scans
from facedb.models import Job, Scan
from landmarking.formats.ply import ply_bytes
from tests.faces import face
from tests.grades.test_sessions import rating_session
from tests.sessions import work


def test_a_form_saves_only_what_was_changed_on_it(cast, client_of):
    subject, client = cast.subject("P", ancestry="Nordic"), client_of(cast.coordinator_a)
    url = reverse("subject-edit", args=[subject.pk])
    inputs = BeautifulSoup(client.get(url).text, "html.parser").select("main form input")
    opened = {each["name"]: each.get("value", "") for each in inputs}
    add_covariate(cast.study, "bmi", "number", False, by=cast.coordinator)
    save_subject(subject, diagnosis="palsy", covariates={"bmi": 22}, by=cast.coordinator)

    assert client.post(url, opened | {"sex": "female", "ancestry": ""}).status_code == 302
    subject.refresh_from_db()
    assert (subject.sex, subject.ancestry, subject.diagnosis, subject.covariates) == (
        "female",
        "",
        "palsy",
        {"bmi": 22},
    )


def test_a_second_tab_keeps_the_grades_given_in_the_first(cast, client_of):
    rating_session(cast, [cast.annotator_a], 1, rating_scales=["sunnybrook"])
    (task,), client = work.queue(cast.annotator_a), client_of(cast.annotator_a)
    tabs = [{item.key: item.lowest} for item in list(SCALES["sunnybrook"].items)[:2]]
    for answers in tabs:
        client.post(reverse("grade", args=[task.pk]), answers, headers={"HX-Request": "true"})
    task.refresh_from_db()
    assert task.draft == {"answers": tabs[0] | tabs[1]}


def test_another_coordinator_takes_over_the_upload_of_one_who_has_left(cast, run_jobs):
    upload_scans(cast.a, [("P1.ply", ContentFile(ply_bytes(face(0))))], by=cast.coordinator_a)
    cast.coordinator_a.memberships.update(ends_on=date(2020, 1, 1))
    run_jobs()
    assert "no longer has the role" in Job.objects.get().message
    retry(Job.objects.get(), by=cast.coordinator)
    run_jobs()
    assert Scan.objects.get().visit.subject.pseudonym == "P1"


def test_a_locked_study_greys_out_what_it_would_refuse_and_not_a_withdrawal(cast, client_of):
    scan, client = cast.scan("P"), client_of(cast.coordinator)
    urls = [reverse("subject", args=[scan.visit.subject_id]), reverse("study-settings", args=[cast.study.pk])]

    def usable():
        pages = [BeautifulSoup(client.get(url).text, "html.parser") for url in urls]
        return {each.text for page in pages for each in page.select("main button:not([inert], [inert] *)")}

    assert usable() >= {"Grant", "Withdraw", "Save", "Switch"}
    set_lock(cast.study, True, "Final", by=cast.coordinator)
    assert usable() == {"Withdraw"}
