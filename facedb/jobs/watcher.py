"""Keep the django-q2 clusters working: one for training, and one for everything else.

Killing an idle worker can leave a cluster's queue locked for good, and tickets get lost. So the watcher trusts only
the Job rows: when work waits and its own workers take none, it replaces its cluster and sends the tickets again.
"""

import logging
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Self
from uuid import UUID, uuid4

from django.conf import settings
from django.db import DatabaseError, InterfaceError, connection
from django.utils import timezone

from facedb import machines, outages
from facedb.actions import erasure_log, sweep
from facedb.actions.analyses import refresh_results
from facedb.actions.uploads import clear_abandoned
from facedb.jobs import checkpoints, queue
from facedb.jobs.runner import MACHINE
from facedb.models import JobState, Machine
from facedb.models.jobs import UNFINISHED
from facedb.store import files
from facedb.trail import chain
from landmarking.isolation import THREAD_LIMITS

log = logging.getLogger(__name__)

TIDY_SECONDS = 60
START_SECONDS = 60  # what a new cluster may take over its first job, on a slow machine
LINGER_SECONDS = 60  # how long a cluster that runs on demand waits for another job

# Every machine with workers does these, perhaps at the same time.
EACH_ROUND: tuple[Callable[[], object], ...] = (queue.recover, partial(chain.seal, at_most=5000))
EACH_MINUTE: tuple[Callable[[], object], ...] = (
    erasure_log.keep,
    sweep.tidy,
    clear_abandoned,
    checkpoints.clear_finished,
    files.clear_drafts,
    machines.forget_old,
    refresh_results,
)


class Cluster:
    """The process group that serves one queue. One that runs on demand takes no memory while it has no work."""

    def __init__(self, name: str, machine: UUID, n_threads: int, *, on_demand: bool = False) -> None:
        self.name, self.machine, self.n_threads, self.on_demand = name, machine, n_threads, on_demand
        self.jobs = queue.jobs_of(name)
        self._own_jobs = self.jobs.filter(machine=machine)
        self._process: subprocess.Popen[bytes] | None = None
        self._moved_at = self._needed_at = time.monotonic()
        self._oldest: object = None

    @property
    def pid(self) -> int | None:
        return self._process.pid if self._process else None

    def start(self) -> None:
        threads = dict.fromkeys(THREAD_LIMITS, str(self.n_threads))
        identity = {"Q_CLUSTER_NAME": self.name, MACHINE: str(self.machine)}
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "facedb", "cluster"],
            stdin=subprocess.PIPE,
            # Threads that spin while they wait would starve the other cluster and the pages.
            env=threads | {"OMP_WAIT_POLICY": "passive"} | os.environ | identity,
            start_new_session=True,
        )
        self._moved_at, self._started_at = time.monotonic(), timezone.now()
        for job in self.jobs.filter(state=JobState.QUEUED).order_by("created_at").only("kind"):
            queue.send(job)

    def kill(self) -> None:
        # Jobs are built to survive this, so there is no gentler way to wait for.
        if self._process:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.communicate()
        self._process = None

    def check(self) -> None:
        now = time.monotonic()
        if not self.on_demand or self.jobs.filter(state__in=UNFINISHED).exists():
            self._needed_at = now
        waiting = self.jobs.filter(state=JobState.QUEUED).order_by("created_at")
        # Short jobs come and go between two looks, so the oldest waiting one must also be the same as last time.
        oldest = waiting.values_list("pk", "attempt").first()
        if oldest is None or oldest != self._oldest or self._own_jobs.filter(state=JobState.RUNNING).exists():
            self._moved_at, self._oldest = now, oldest
        if self._process is None:
            if oldest or not self.on_demand:
                self.start()
        elif now - self._needed_at > LINGER_SECONDS:
            self.kill()
        elif self._has_stalled(now - self._moved_at) or self._process.poll() is not None:
            log.warning("The workers stopped taking jobs, and are being restarted.")
            self.kill()
            self.start()
        elif oldest:
            queue.remind(self.name)

    def _has_stalled(self, idle_seconds: float) -> bool:
        if idle_seconds <= queue.silence_limit().total_seconds():
            return False
        return idle_seconds > START_SECONDS or self._own_jobs.filter(started_at__gte=self._started_at).exists()


class Watcher:
    """A context in which this process is known to the others, and its workers run."""

    def __init__(self, *, with_workers: bool = True) -> None:
        self._stop = threading.Event()
        self._machine, self._n_workers = uuid4(), settings.N_WORKERS * with_workers
        n_cores = os.cpu_count() or 1
        # More threads than cores make every worker slower.
        self.cluster = Cluster(queue.GENERAL, self._machine, max(1, n_cores // settings.N_WORKERS))
        self.training = Cluster(queue.TRAINING, self._machine, n_cores, on_demand=True)
        beat = settings.JOB_HEARTBEAT_SECONDS
        # A thread for each, so that a slow chore holds up neither the heartbeat nor the clusters.
        rounds: list[tuple[float, Sequence[Callable[[], object]]]] = [(beat, [self._report])]
        if with_workers:
            rounds += [(min(1.0, beat), [*EACH_ROUND, self.cluster.check, self.training.check])]
            rounds += [(TIDY_SECONDS, EACH_MINUTE)]
        self._threads = [threading.Thread(target=self._repeat, args=each, daemon=True) for each in rounds]

    def __enter__(self) -> Self:
        self._report()
        if self._n_workers:
            self.cluster.start()
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._stop.set()
        for thread in self._threads:
            thread.join()
        self.cluster.kill()
        self.training.kill()
        with suppress(DatabaseError, InterfaceError):
            Machine.objects.filter(pk=self._machine).delete()

    def _report(self) -> None:
        machines.report(self._machine, self._n_workers)

    def _repeat(self, seconds: float, chores: Sequence[Callable[[], object]]) -> None:
        while not self._stop.wait(seconds):
            for chore in chores:
                try:
                    chore()
                except Exception as error:
                    log.exception("A chore failed, and will be tried again.")
                    connection.close()
                    if outages.explain(error) == outages.NO_DATABASE:
                        break
        connection.close()
