"""Keep a django-q2 cluster working.

Killing an idle worker can leave the cluster's queue locked for good, and tickets get lost. So the watcher trusts only
the Job rows: when work is owed and nothing moves, it replaces the whole cluster and sends the tickets again.
"""

import logging
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from typing import Self

from django.conf import settings
from django.db import DatabaseError, InterfaceError, connection
from django.utils import timezone

from facedb.actions.analyses import refresh_results
from facedb.actions.uploads import clear_abandoned
from facedb.jobs import queue
from facedb.models import Job, JobState

log = logging.getLogger(__name__)

TIDY_SECONDS = 60
START_SECONDS = 60  # what a new cluster may take over its first job, on a slow machine


class Watcher:
    """A context in which workers run."""

    def __init__(self) -> None:
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)
        self._moved_at = self._tidied_at = time.monotonic()
        self._oldest: object = None

    def __enter__(self) -> Self:
        self._start()
        self._thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._stop.set()
        self._thread.join()
        self._kill()

    def _start(self) -> None:
        # More threads than cores make every worker slower.
        n_threads = max(1, (os.cpu_count() or 1) // settings.N_WORKERS)
        threads = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(n_threads))
        self.cluster = subprocess.Popen(
            [sys.executable, "-P", "-m", "facedb", "cluster"],
            stdin=subprocess.PIPE,
            env=threads | os.environ,
            start_new_session=True,
        )
        self._moved_at, self._started_at = time.monotonic(), timezone.now()
        for job in Job.objects.filter(state=JobState.QUEUED).order_by("created_at").only("pk"):
            queue.send(job)

    def _kill(self) -> None:
        # Jobs are built to survive this, so there is no gentler way to wait for.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.cluster.pid, signal.SIGKILL)
        self.cluster.communicate()

    def _watch(self) -> None:
        while not self._stop.wait(min(1.0, settings.JOB_HEARTBEAT_SECONDS)):
            try:
                self._check()
            except (DatabaseError, InterfaceError, OSError) as error:
                log.warning("The watcher will try again after this: %s", error)
                connection.close()
        connection.close()

    def _has_stalled(self, idle_seconds: float) -> bool:
        if idle_seconds <= queue.silence_limit().total_seconds():
            return False
        return idle_seconds > START_SECONDS or Job.objects.filter(started_at__gte=self._started_at).exists()

    def _check(self) -> None:
        now = time.monotonic()
        queue.recover()
        # Short jobs come and go between two looks, so the oldest waiting one must also be the same as last time.
        oldest = Job.objects.filter(state=JobState.QUEUED).order_by("created_at").values_list("pk", "attempt").first()
        if oldest is None or oldest != self._oldest or Job.objects.filter(state=JobState.RUNNING).exists():
            self._moved_at, self._oldest = now, oldest
        if self._has_stalled(now - self._moved_at) or self.cluster.poll() is not None:
            log.warning("The workers stopped taking jobs, and are being restarted.")
            self._kill()
            self._start()
        if now - self._tidied_at > TIDY_SECONDS:
            self._tidied_at = now
            clear_abandoned()
            refresh_results()
