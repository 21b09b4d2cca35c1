"""A worker may die at any moment. Here its death is an exception that nothing catches; test_serving.py uses kill -9."""

from contextlib import suppress

import pytest
from django.core.files.base import ContentFile
from django.db import transaction
from django.utils import timezone
from django_q.models import OrmQ

from facedb.actions import jobs, uploads
from facedb.jobs import ingest, queue, runner
from facedb.models import Job, Scan, Verdict
from landmarking.errors import NoFace
from tests.faces import triangle_obj

pytestmark = pytest.mark.usefixtures("engine")


class Killed(BaseException):
    pass


@pytest.fixture
def job(cast):
    files = [(f"{n}.obj", ContentFile(triangle_obj(n))) for n in (1, 2, 3)]
    return uploads.upload_scans(cast.a, files, by=cast.coordinator).job


def fall_silent():
    Job.objects.update(heartbeat_at=timezone.now() - 2 * queue.silence_limit())
    return queue.recover()


def run_until_it_ends(job):
    while not job.is_finished:
        with suppress(Killed):
            runner.run(str(job.pk))
        fall_silent()
        job.refresh_from_db()


def die_in(monkeypatch, function, calls):
    """The worker dies after each of these calls of the function, before it can commit."""
    original, n_calls = getattr(ingest, function), iter(range(1, 100))

    def mortal(*args, **kwargs):
        result = original(*args, **kwargs)
        if next(n_calls) in calls:
            raise Killed
        return result

    monkeypatch.setattr(ingest, function, mortal)


def outcomes(job):
    return list(job.upload.outcomes.values_list("outcome", flat=True))


def test_a_job_and_its_ticket_exist_together_or_not_at_all(cast):
    with suppress(Killed), transaction.atomic():
        queue.enqueue("landmarking", "Title", {}, study=cast.study, centres=[cast.a], by=None)
        assert (Job.objects.count(), OrmQ.objects.count()) == (1, 1)
        raise Killed
    assert (Job.objects.count(), OrmQ.objects.count()) == (0, 0)


@pytest.mark.parametrize(("function", "calls"), [("file_scan", {1, 3}), ("read_scan", {3}), ("queue_at", {1})])
def test_a_killed_worker_loses_and_repeats_nothing(job, monkeypatch, function, calls):
    die_in(monkeypatch, function, calls)
    run_until_it_ends(job)

    assert (job.state, job.attempt, job.n_done) == ("done", len(calls) + 1, 3)
    assert outcomes(job) == ["added"] * 3
    assert Scan.objects.count() == job.study.audit_events.filter(verb="scan.created").count() == 3
    assert Job.objects.filter(kind="landmarking").count() == 1


def test_a_scan_that_kills_every_worker_costs_only_itself(job, engine, monkeypatch):
    def predict(scan, protocol):
        raise Killed if scan.vertices.max() == 2 else NoFace("No face.")

    monkeypatch.setattr(engine, "predict", predict)
    run_until_it_ends(job)
    run_until_it_ends(landmarking := Job.objects.get(kind="landmarking"))

    assert (landmarking.state, landmarking.attempt) == ("done", 3)
    assert list(Verdict.objects.order_by("created_at").values_list("is_final", flat=True)) == [True, False, True]


def test_a_job_fails_after_three_attempts_and_keeps_what_it_finished(job, monkeypatch):
    die_in(monkeypatch, "queue_at", {1, 2, 3})
    run_until_it_ends(job)
    assert (job.state, job.attempt, Scan.objects.count()) == ("failed", 3, 3)


def test_only_one_ticket_claims_a_job_and_a_live_worker_keeps_it(job):
    assert runner.claim(str(job.pk))
    assert runner.claim(str(job.pk)) is None
    assert queue.recover() == 0


def test_a_worker_that_was_given_up_for_dead_cannot_commit(job):
    slow = runner.claim(str(job.pk))
    assert fall_silent() == 1
    successor = runner.claim(str(job.pk))

    with pytest.raises(runner.Superseded):
        ingest.handle(slow)
    with pytest.raises(runner.Superseded), slow.commit():
        pytest.fail("The stale attempt was let into a transaction.")
    ingest.handle(successor)
    assert outcomes(job) == ["added"] * 3


def test_a_cancelled_job_stops_at_its_next_step(cast, job, monkeypatch):
    original = ingest.read_scan

    def cancelling(name, *rest):
        if name == "2.obj":
            jobs.cancel(job, by=cast.coordinator_a)
        return original(name, *rest)

    monkeypatch.setattr(ingest, "read_scan", cancelling)
    run_until_it_ends(job)
    assert (job.state, outcomes(job)) == ("cancelled", ["added"])


def test_an_errors_own_text_stays_out_of_the_jobs_message(job, monkeypatch):
    monkeypatch.setattr(ingest, "file_scan", lambda *args, **kwargs: {}["Jane Roe"])
    run_until_it_ends(job)
    assert job.state == "failed"
    assert "KeyError" in job.message
    assert "Jane Roe" not in job.message
