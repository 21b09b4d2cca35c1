"""Run a job so that a worker may die at any moment, and nothing is lost or committed twice."""

import logging
import os
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import Any

from django.conf import settings
from django.core.exceptions import PermissionDenied
from django.db import DatabaseError, InterfaceError, connection, transaction
from django.db.models import F, QuerySet
from django.utils import timezone

from facedb import outages
from facedb.errors import Refused
from facedb.jobs.queue import MISSED_HEARTBEATS
from facedb.models import Job, JobState

log = logging.getLogger(__name__)

MACHINE = "FACEDB_MACHINE"  # the variable by which a watcher tells its workers whose they are


class Superseded(BaseException):
    """The job was cancelled, or given to another worker. Not an Exception, so that no handler swallows it."""


class Attempt:
    """One worker's hold on a job. A handler writes only inside `commit` or `finish`."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.finished = False
        self._reported_at = 0.0
        self._unsafe: list[str] = list(job.result.get("unsafe", ()))

    def _held(self) -> QuerySet[Job]:
        return Job.objects.filter(pk=self.job.pk, state=JobState.RUNNING, attempt=self.job.attempt)

    def _update(self, **fields: Any) -> None:
        if not self._held().update(heartbeat_at=timezone.now(), **fields):
            raise Superseded

    def _advance(self, n_done: int, n_total: int, **fields: Any) -> None:
        if n_done > self.job.n_done:  # further than the last attempt, so a long job outlasts any number of restarts
            fields["n_stops"] = 0
        self._update(n_done=n_done, n_total=n_total, **fields)

    def progress(self, n_done: int, n_total: int) -> None:
        """Report progress, and stop here if the job was cancelled. It is cheap to call often."""
        if n_done in (0, n_total) or time.monotonic() - self._reported_at > 0.25:
            self._advance(n_done, n_total)
            self._reported_at = time.monotonic()

    def each(self, keys: Sequence[str], *, n_total: int) -> Iterator[tuple[str, bool]]:
        """Go through the items that are still owed, with progress, and say of each whether it is safe to try."""
        for n_done, key in enumerate(keys, start=n_total - len(keys)):
            yield key, self.begin(key, n_done, n_total)

    def begin(self, key: str, n_done: int, n_total: int) -> bool:
        """Note the item at hand. Return False for one that two workers in a row died on, which should be set aside."""
        fatal = self.job.result
        n_deaths = fatal["n_deaths"] + 1 if key == fatal.get("at") else 0
        if n_deaths >= 2:
            self._unsafe.append(key)
        self._advance(n_done, n_total, result={"at": key, "n_deaths": n_deaths, "unsafe": self._unsafe})
        return key not in self._unsafe

    @contextmanager
    def commit(self) -> Iterator[None]:
        """A transaction that happens only while this attempt holds the job. A later attempt must skip its work."""
        with transaction.atomic():
            self._update()  # also locks the row, so the job cannot be requeued before this commits
            yield

    @contextmanager
    def finish(self, message: str = "", result: dict[str, Any] | None = None) -> Iterator[None]:
        """As `commit`, and the job is done in the same transaction: its contents happen exactly once."""
        with self.commit():
            yield
            done = {"state": JobState.DONE, "finished_at": timezone.now(), "n_done": F("n_total")}
            self._update(**done, message=message, result=result or {})
        self.finished = True

    def fail(self, message: str) -> None:
        self._end(state=JobState.FAILED, finished_at=timezone.now(), message=message)

    def give_back(self, cause: str) -> None:
        """The watcher will queue the job again once its heartbeat is missed. The item at hand is not to blame."""
        self._end(message=cause, result={"unsafe": self._unsafe})

    def _end(self, **fields: Any) -> None:
        """The database may be away. If it stays so, the job is treated as one whose worker died."""
        for _ in range(MISSED_HEARTBEATS):
            with suppress(DatabaseError, InterfaceError):
                self._held().update(**fields)
                return
            connection.close()
            time.sleep(settings.JOB_HEARTBEAT_SECONDS)

    @contextmanager
    def heartbeat(self) -> Iterator[None]:
        stop = threading.Event()

        def beat() -> None:
            while not stop.wait(settings.JOB_HEARTBEAT_SECONDS):
                try:
                    self._held().update(heartbeat_at=timezone.now())
                except (DatabaseError, InterfaceError):
                    log.warning("Job %s missed a heartbeat.", self.job.pk)
                finally:
                    connection.close()

        thread = threading.Thread(target=beat, daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()


def claim(job_id: str) -> Attempt | None:
    now = timezone.now()
    with transaction.atomic():
        queued = Job.objects.filter(pk=job_id, state=JobState.QUEUED)
        fresh = {"started_at": now, "heartbeat_at": now, "machine": os.environ.get(MACHINE), "message": ""}
        if not queued.update(state=JobState.RUNNING, attempt=F("attempt") + 1, **fresh):
            return None
        return Attempt(Job.objects.select_related("study", "created_by").get(pk=job_id))


def run(job_id: str) -> None:
    """Claim the job and call `handle(attempt)` of the module in this package that its kind names."""
    attempt = claim(job_id)
    if attempt is None:
        return
    try:
        with attempt.heartbeat():
            import_module(f"facedb.jobs.{attempt.job.kind}").handle(attempt)
            if not attempt.finished:
                with attempt.finish():
                    pass
    except Superseded:
        pass
    except Refused as refusal:
        attempt.fail(str(refusal))
    except PermissionDenied:
        attempt.fail("Whoever asked for it no longer has the role that it needs.")
    except Exception as error:
        log.exception("Job %s was stopped by an error.", attempt.job.pk)
        cause = outages.explain(error)
        if cause in (outages.NO_DATABASE, outages.NO_STORE):
            attempt.give_back(cause)
        else:
            # The error's own text could hold a subject's details, so it stays out of what users see.
            attempt.fail(cause or f"An unexpected error ({type(error).__name__}) stopped it. The log says where.")
