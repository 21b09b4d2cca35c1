"""What keeps a large study quick: constant numbers of queries, cursors, and briefs."""

from datetime import timedelta

import pytest
from django.db import connection
from django.db.models import F
from django.test.utils import CaptureQueriesContext
from django.urls import reverse

from facedb.access import reading
from facedb.access.sessions import blind_scans, open_assignments
from facedb.actions import sessions, subjects
from facedb.actions.datasets import freeze
from facedb.models import Brief, Job, ModelVersion, Subject
from tests.sessions.work import scans, session_of


def test_the_number_of_queries_does_not_grow_with_the_study(cast, client_of):
    study, lead, annotator = f"/studies/{cast.study.pk}/", client_of(cast.coordinator), client_of(cast.annotator_a)
    pages = ("", "subjects/", "scans/", "review/", "sessions/", "jobs/", "members/", "history/", "datasets/new/")
    lists = ("subjects", "visits", "scans", "annotations", "sources", "sessions", "cases", "jobs", "members")
    pages, lists = (*pages, "datasets/", "models/"), (*lists, "datasets", "model-versions")
    asked = [(lead, url) for url in (*(study + page for page in pages), *(f"/api/v1/{name}/" for name in lists))]
    asked += [(annotator, study + "queue/"), (annotator, "/api/v1/assignments/")]

    def n_queries(n_more):
        for _ in range(n_more):
            [scan] = scans(cast, quality="doubtful")
            cast.annotation(scan, f"Rater of {scan.pk}")
            session = session_of(cast, [scan], [cast.annotator_a, cast.annotator_a2])
            dataset = freeze(cast.study, f"Up to {scan.pk}", by=cast.coordinator)
            of_model = {"study": cast.study, "dataset": dataset, "protocol_version": cast.protocol_version}
            ModelVersion.objects.create(**of_model, engine="test", weights_sha256=scan.pk.hex).centres.add(cast.a)
        found = {}
        for client, url in [*asked, (lead, reverse("session", args=[session.pk]))]:
            with CaptureQueriesContext(connection) as queries:
                assert client.get(url).status_code == 200
            found[url.replace(str(session.pk), "")] = len(queries)
        return found

    n_queries(1)  # a first visit records the built-in models
    assert n_queries(1) == n_queries(2)


def test_a_reading_keeps_the_blind_and_leaves_none_of_its_rows_behind(cast):
    first, second = scans(cast, 2)
    user = cast.annotator_a
    session = session_of(cast, [first], [user, cast.annotator_a2])
    with reading.remembering(True):
        assert list(blind_scans(user)) == [first]
        assert not blind_scans(cast.coordinator).exists()
        assert "json_each" not in (sql := str(open_assignments(user).query)) and "unnest" not in sql
        with CaptureQueriesContext(connection) as queries:
            blind_scans(user)
        assert not queries

    sessions.close_session(session, by=cast.coordinator)
    session_of(cast, [second], [user, cast.annotator_a2])
    with reading.remembering(True):
        assert list(blind_scans(user)) == [second]


def test_following_next_gives_each_row_once_though_rows_tie_and_leave_meanwhile(cast, client_of, monkeypatch):
    made = sorted((cast.subject() for _ in range(7)), key=lambda each: each.pk)
    Subject.objects.update(created_at=made[0].created_at)
    monkeypatch.setattr("facedb.api.paging.MAX_COUNTED", 6)
    client = client_of(cast.statistician)

    pages = [client.get("/api/v1/subjects/?page_size=3").json()]
    subjects.record_consent(Subject.objects.filter(pk=made[2].pk), ["analysis"], False, by=cast.coordinator)
    while pages[-1]["next"]:
        pages.append(client.get(pages[-1]["next"]).json())

    assert [row["id"] for page in pages for row in page["results"]] == [str(each.pk) for each in made]
    assert [page["count"] for page in pages] == [None, 6, 6]
    assert client.get(pages[0]["next"].replace("subjects", "visits")).status_code == 404


@pytest.fixture
def large(cast, monkeypatch):
    """A study of three subjects that counts as large."""
    for index, centre in enumerate((cast.a, cast.a, cast.b)):
        cast.annotation(cast.scan(cast.subject(f"S{index}", centre, diagnosis=f"kind {index}")))
    monkeypatch.setattr("facedb.queries.briefs.MAX_ROWS_AT_ONCE", 0)
    return cast


def test_a_job_gives_a_page_what_it_would_have_worked_out_itself(large, client_of, run_jobs, monkeypatch):
    client, study = client_of(large.coordinator), large.study.pk
    first, second = (freeze(large.study, name, by=large.coordinator).pk for name in ("First", "Second"))
    urls = [reverse(name, args=[study]) for name in ("cohort", "training-new", "worth-annotating")]
    urls += [reverse("dataset", args=[study, first]), reverse("dataset-changes", args=[study, first, second])]

    assert all(b"Waiting for a worker" in client.get(url).content for url in urls)
    run_jobs()
    stored = [client.get(url).context["answer"] for url in urls]
    monkeypatch.setattr("facedb.queries.briefs.MAX_ROWS_AT_ONCE", 100)

    assert stored == [client.get(url).context["answer"] for url in urls]
    assert stored[0].content["steps"][-1]["n_subjects"] == 3


def test_a_brief_is_for_its_reader_alone_and_does_not_outlive_a_withdrawal(large, client_of, run_jobs):
    url, client = reverse("cohort", args=[large.study.pk]), client_of(large.statistician)
    client.get(url)
    run_jobs()

    assert b"kind 0" in client.get(url).content
    assert b"kind 0" not in client_of(large.statistician_b).get(url).content
    subjects.record_consent(Subject.objects.filter(pseudonym="S0"), ["analysis"], False, by=large.coordinator)
    assert b"kind 0" not in client.get(url).content


def test_a_brief_says_its_age_after_others_changes_and_is_soon_made_again(large, client_of, run_jobs):
    url, client = reverse("cohort", args=[large.study.pk]), client_of(large.statistician)
    client.get(url + "?complete=on")
    client.get(url)
    assert Brief.objects.count() == 1  # the first was still waiting, and nobody wants it any more
    run_jobs()
    large.annotation(large.scan())

    assert b"As of" in client.get(url).content
    Job.objects.update(finished_at=F("finished_at") - timedelta(minutes=6))
    assert client.get(url).context["answer"].job
    run_jobs()
    assert client.get(url).context["last"].n_subjects == 4


def test_a_tally_says_its_age_and_stays_until_the_next_is_ready(large, client_of, run_jobs):
    url, client = reverse("study", args=[large.study.pk]), client_of(large.coordinator)

    def n_subjects():
        page = client.get(url)
        assert (b"As of" in page.content) == bool(page.context["centres"])
        assert b"Import your subjects" not in page.content
        return page.context["totals"]["n_subjects"], bool(page.context["answer"].job)

    assert n_subjects() == (0, True)
    run_jobs()
    Job.objects.update(finished_at=F("finished_at") - timedelta(seconds=20))
    assert n_subjects() == (3, False)
    subjects.record_consent(Subject.objects.filter(pk=large.subject().pk), ["sharing"], True, by=large.coordinator)
    assert n_subjects() == n_subjects() == (3, True)
    run_jobs()
    assert n_subjects() == (4, False)


def test_a_large_session_is_counted_as_a_small_one(large, client_of, run_jobs, monkeypatch):
    session, client = (
        session_of(large, scans(large, 2), [large.annotator_a, large.annotator_a2]),
        client_of(large.coordinator),
    )
    urls = [reverse("sessions", args=[large.study.pk]), reverse("session", args=[session.pk])]

    assert not any(b"0 of " in client.get(url).content for url in urls)
    run_jobs()
    stored = [client.get(url) for url in urls]
    monkeypatch.setattr("facedb.queries.briefs.MAX_ROWS_AT_ONCE", 100)

    assert all(f"0 of {session.cases.values('assignments').count()}" in page.text for page in stored)
    assert [page.context["answer"].content for page in stored] == [
        client.get(url).context["answer"].content for url in urls
    ]
