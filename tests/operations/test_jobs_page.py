"""Progress, cancel, retry and the reason for a failure, by page and API; and the health endpoint."""

import errno
from datetime import timedelta
from uuid import uuid4

import pytest
from django.core.files.base import ContentFile
from django.db import OperationalError
from django.test import Client
from django.utils import timezone
from django_q.models import OrmQ

from facedb import machines, outages
from facedb.actions import jobs, uploads
from facedb.actions.landmarking import queue_landmarking
from facedb.errors import Refused
from facedb.jobs import ingest, landmarking, queue, runner
from facedb.models import Annotation, Job, Machine, Scan, Verdict
from facedb.queries.analyses_cohort import load_cohort
from facedb.store import files
from facedb.views import health
from tests.faces import face, triangle_obj
from tests.sessions.work import TRIANGLE

pytestmark = pytest.mark.usefixtures("engine")


def raising(error):
    def broken(*args, **kwargs):
        raise error

    return broken


def fall_silent():
    Job.objects.update(heartbeat_at=timezone.now() - 2 * queue.silence_limit())
    queue.recover()


@pytest.fixture
def upload(cast):
    return uploads.upload_scans(
        cast.a, [(f"{n}.obj", ContentFile(triangle_obj(n))) for n in (1, 2)], by=cast.coordinator
    )


def test_a_job_that_met_a_full_disk_says_so_and_is_retried_with_its_files(cast, upload, client_of, monkeypatch):
    client, address = client_of(cast.coordinator_a), f"/api/v1/jobs/{upload.job_id}/"
    with monkeypatch.context() as patch:
        patch.setattr(files, "put", raising(OSError(errno.ENOSPC, "No space")))
        runner.run(str(upload.job_id))
    uploads.clear_abandoned()

    assert not Scan.objects.exists()
    assert client.get(address).json()["message"] == outages.DISK_FULL
    page = client.get(f"/studies/{cast.study.pk}/jobs/?state=failed").text
    assert "disk is full" in page
    assert f"/jobs/{upload.job_id}/retry/" in page
    assert "/retry/" not in client_of(cast.statistician).get(f"/studies/{cast.study.pk}/jobs/").text

    assert client.post(address + "retry/").json()["state"] == "queued"
    assert client.post(address + "retry/").status_code == 400
    runner.run(str(upload.job_id))
    assert client.get(address).json()["message"] == "2 added."
    assert client.post(address + "retry/").status_code == 400


def test_an_upload_whose_files_are_gone_cannot_be_retried(cast, upload):
    runner.claim(str(upload.job_id)).fail("It failed.")
    Job.objects.update(finished_at=timezone.now() - uploads.ABANDONED_AFTER - timedelta(hours=1))
    uploads.clear_abandoned()
    with pytest.raises(Refused, match="no longer held"):
        jobs.retry(upload.job, by=cast.coordinator)


def test_the_worker_of_a_cancelled_job_cannot_commit_after_its_retry(cast):
    job = queue.enqueue("landmarking", "Title", {}, study=cast.study, centres=[cast.a], by=None)
    old = runner.claim(str(job.pk))
    jobs.cancel(job, by=cast.coordinator)
    jobs.retry(job, by=cast.coordinator)
    assert runner.claim(str(job.pk))
    with pytest.raises(runner.Superseded), old.commit():
        pytest.fail("The cancelled attempt was let into a transaction.")


def test_a_job_that_gets_further_each_time_outlasts_any_number_of_restarts(cast):
    job = queue.enqueue("landmarking", "Title", {}, study=cast.study, centres=[cast.a], by=None)
    for n_done in range(1, 10):
        runner.claim(str(job.pk)).progress(n_done, 10)
        fall_silent()
    assert Job.objects.get().state == "queued"


def test_a_lost_database_is_blamed_on_no_file(upload, monkeypatch):
    monkeypatch.setattr(ingest, "file_scan", raising(OperationalError()))
    for _ in range(queue.MAX_STOPS):
        runner.run(str(upload.job_id))
        fall_silent()
    job = Job.objects.get()
    assert (job.state, upload.outcomes.count()) == ("failed", 0)
    assert job.message.startswith(outages.NO_DATABASE)


def test_a_model_that_breaks_down_has_failed_until_a_coordinator_runs_it_again(cast, engine, run_jobs, monkeypatch):
    cast.annotation(cast.scan(mesh=face(1)))

    def n_failures():
        cohort = load_cohort(cast.statistician, cast.study, [cast.a], "mesh").cohort
        return len(cohort.points) - Annotation.objects.count()

    with monkeypatch.context() as patch:
        patch.setattr(engine, "predict", raising(ZeroDivisionError()))
        queue_landmarking(cast.study, by=cast.coordinator)
        run_jobs()
    assert n_failures() == 1
    landmarking.queue_at([cast.a], by=None)
    run_jobs()
    assert engine.n_calls == 0
    queue_landmarking(cast.study, by=cast.coordinator)
    run_jobs()
    assert (n_failures(), Scan.objects.get().quality) == (0, "good")


@pytest.mark.parametrize(
    ("error", "message"), [(outages.StoreUnreachable, outages.NO_STORE), (FileNotFoundError, "1 failed.")]
)
def test_a_file_that_cannot_be_had_is_no_failure_of_the_model(cast, run_jobs, monkeypatch, error, message):
    cast.scan(mesh=TRIANGLE)
    monkeypatch.setattr(files, "stream", raising(error()))
    (job,) = queue_landmarking(cast.study, by=cast.coordinator)
    run_jobs()
    assert Job.objects.get(pk=job.pk).message.endswith(message)
    assert not Verdict.objects.exists()


@pytest.mark.parametrize("is_running", [True, False])
def test_work_is_shared_among_all_machines_and_a_part_helps_only_those_that_run(cast, is_running):
    for n_workers in (1, 2):
        machines.report(uuid4(), n_workers)
    for number in range(12):
        cast.scan(mesh=TRIANGLE, id=f"{number:032x}")
    first, second, _ = queue_landmarking(cast.study, by=cast.coordinator)
    runner.claim(str(second.pk))
    if not is_running:
        jobs.cancel(second, by=cast.coordinator)
    runner.run(str(first.pk))
    assert Verdict.objects.count() == (8 if is_running else 4)


def test_a_scan_that_another_job_is_at_is_left_until_last(cast):
    scans = [cast.scan(mesh=TRIANGLE) for _ in range(3)]
    (earlier,) = queue_landmarking(cast.study, by=cast.coordinator)
    runner.claim(str(earlier.pk)).begin(f"{cast.protocol_version.pk} {scans[0].pk}", 0, 3)
    (later,) = queue_landmarking(cast.study, by=cast.coordinator)
    runner.run(str(later.pk))
    assert [each.scan for each in Verdict.objects.order_by("created_at")] == [*scans[1:], scans[0]]


def test_a_ticket_that_a_busy_cluster_holds_is_offered_again_once(cast):
    queue.enqueue("landmarking", "Title", {}, study=cast.study, centres=[cast.a], by=None)
    OrmQ.objects.update(lock=timezone.now() + timedelta(days=1))
    for _ in range(3):
        queue.remind(queue.GENERAL)
    assert OrmQ.objects.count() == 2


def test_health_names_what_is_wrong_and_nothing_else(cast, monkeypatch):
    def asked():
        health._checks.cache_clear()
        answer = Client().get("/health/")
        assert answer.json().keys() == {"ok", "database", "store", "workers", "disk"}
        return answer.status_code, [name for name, is_well in answer.json().items() if not is_well]

    machines.report(uuid4(), 0)
    assert asked() == (503, ["ok", "workers"])
    machines.report(uuid4(), 1)
    assert asked() == (200, [])
    monkeypatch.setattr(machines, "LOW_DISK_BYTES", 2**60)
    assert asked() == (503, ["ok", "disk"])
    monkeypatch.setattr(files.AtomicFileStorage, "_save", raising(PermissionError()))
    Machine.objects.update(seen_at=timezone.now() - 2 * queue.silence_limit())
    assert asked() == (503, ["ok", "store", "workers", "disk"])
    monkeypatch.setattr(machines, "live", raising(OperationalError()))
    assert "database" in asked()[1]


def test_a_machine_with_another_secret_is_turned_away(db, settings):
    machines.report(uuid4(), 1)
    machines.check_fellows()
    settings.SECRET_KEY = "another"
    with pytest.raises(Refused, match="FACEDB_SECRET_KEY"):
        machines.check_fellows()
