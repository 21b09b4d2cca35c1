"""What a statistician must not learn by any way round an export: withheld covariates, and dates."""

import pytest
from django.urls import reverse

from analytics.analyses import analyses
from facedb.access.datasets import withheld_names
from facedb.actions.analyses import request_run
from facedb.actions.datasets import freeze
from facedb.actions.exports import release_covariate
from facedb.actions.subjects import save_subject, save_visit
from facedb.errors import Refused
from facedb.intake.naming import file_names
from facedb.models import Subject, Visit
from facedb.queries.analyses import Question
from facedb.queries.cohort_criteria import Criteria
from tests.datasets.studies import fill, long_csv


def test_a_withheld_covariate_shows_only_on_the_record_and_only_to_coordinators(cast, client_of, run_jobs):
    def analysed():
        run = request_run(Question(cast.study, analyses()["icc"], [cast.a, cast.b]), by=cast.statistician)
        run_jobs()
        return reverse("api-analysis-run-detail", args=[run.pk])

    def showing(addresses):
        responses = {address: client.get(address) for address in addresses}
        assert {response.status_code for response in responses.values()} == {200}
        return [address for address, response in responses.items() if b"secret" in response.getvalue()]

    fill(cast, 4)
    notes, client = cast.study.covariates.get(name="notes"), client_of(cast.statistician)
    Visit.objects.update(covariates={"notes": "secret"})
    records = ["/api/v1/subjects/", "/api/v1/visits/", reverse("subject", args=[Subject.objects.first().pk])]
    chosen = Criteria(where={"notes": ["secret note 0", "secret note 1"]})
    assert all(b"secret" in client_of(cast.coordinator).get(address).content for address in records)
    assert showing([*records, analysed()]) == []
    with pytest.raises(Refused, match="notes is withheld"):
        freeze(cast.study, "first", chosen, by=cast.statistician)

    release_covariate(notes, True, by=cast.coordinator)
    dataset, with_notes = freeze(cast.study, "first", chosen, by=cast.statistician), analysed()
    pages = [*records, reverse("cohort", args=[cast.study.pk]), reverse("dataset", args=[cast.study.pk, dataset.pk])]
    pages.append(f"/api/v1/datasets/{dataset.pk}/")
    assert showing([*pages, with_notes]) == [*pages, with_notes]

    release_covariate(notes, False, by=cast.coordinator)
    assert showing([*pages, analysed()]) == []
    assert client.get(with_notes).status_code == 404


def test_the_roles_in_a_family_need_no_release(cast):
    for name in ("family_role", "remarks"):
        cast.study.covariates.create(name=name, type="text")

    assert withheld_names(cast.study) == {"remarks"}


def test_a_date_never_becomes_a_visits_label(cast):
    names = ["P1/2020-04-13.ply", "P1/20210630.ply", "P1/03.04.2020.ply", "P1/month 6.ply"]

    first, second, ambiguous, named = file_names(names, "{subject}/{visit}", None).values()

    assert [(each.visit, each.date) for each in (first, second, named)] == [
        ("", "2020-04-13"),
        ("", "2021-06-30"),
        ("month 6", ""),
    ]
    assert "looks like a date" in ambiguous
    with pytest.raises(Refused, match="looks like a date"):
        save_visit(cast.scan().visit, label="5 June 1987", by=cast.coordinator)


@pytest.mark.parametrize(("name", "defined"), [("family_role", "Mother"), ("anb_class", "II")])
def test_only_the_values_that_facedb_defines_leave_without_a_release(cast, client_of, name, defined):
    cast.study.covariates.create(name=name, type="text")
    for pseudonym, value in (("a", defined), ("b", "mother of Anna Berg")):  # as an import stores them
        cast.annotation(cast.scan(subject := cast.subject(pseudonym, covariates={name: value})))

    leaving = long_csv(cast.statistician, cast.study) + client_of(cast.statistician).get("/api/v1/subjects/").content

    assert b"Anna" not in leaving and f",{defined},".encode() in leaving
    save_subject(subject, covariates=subject.covariates, by=cast.coordinator)
    with pytest.raises(Refused, match="must be one of"):
        save_subject(subject, covariates={name: "father of Anna Berg"}, by=cast.coordinator)
