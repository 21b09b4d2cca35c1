"""Time 50 simulated annotators who save and submit to a real `facedb serve`, in the study of `study_speed`.

python -m tests.benchmarks.annotators_speed FOLDER [--seconds N] [--bursts N] [--servers N]

At work, each places a point every 1 to 3 seconds, which the tool saves at once. After the last of 20 they submit, and
fetch a task and its scan, as the tool does. In a burst, all 50 send a save in the same instant.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from http.client import HTTPConnection
from pathlib import Path

import numpy as np

from tests.benchmarks.large_study import client_of, open_study, postgres

CSRF = "x" * 32


class Annotator:
    def __init__(self, number, user, cast, port):
        from facedb.access.sessions import open_assignments

        self.rng, self.protocol, self.http = (
            np.random.default_rng(number),
            cast.protocol,
            HTTPConnection("localhost", port),
        )
        cookie = f"sessionid={client_of(user).cookies['sessionid'].value}; csrftoken={CSRF}"
        self.headers = {"Cookie": cookie, "X-CSRFToken": CSRF, "Content-Type": "application/json"}
        self.next = str(open_assignments(user).filter(case__session=cast.sessions["open"]).first().pk)
        self.log, self.saved, self.submitted = [], {}, []

    def ask(self, what, method, path, body=None):
        began = time.perf_counter()
        self.http.request(
            method, f"/api/v1/assignments/{self.id}/{path}", body and json.dumps(body).encode(), self.headers
        )
        response = self.http.getresponse()
        content = response.read()
        self.log.append((what, 1000 * (time.perf_counter() - began), response.status))
        return json.loads(content) if response.getheader("Content-Type") == "application/json" else {}

    def open(self, n_placed=0):
        self.id, self.n_placed = self.next, n_placed
        self.version = self.ask("open a task", "GET", "")["version"]
        self.ask("fetch its scan", "GET", "scan/")
        self.points = self.rng.normal(self.protocol.template + 400, 0.5)

    def save(self):
        self.n_placed = min(self.n_placed + 1, len(self.points))
        placed = zip(self.protocol.names, self.points[: self.n_placed].tolist(), strict=False)
        draft = {"marks": {name: {"status": "placed", "point": point} for name, point in placed}}
        answer = self.ask("save", "PUT", "draft/", {"version": self.version, "draft": draft, "seconds": self.n_placed})
        self.version = self.saved[self.id] = answer.get("version", self.version)

    def submit(self):
        overrule = [f"shape:{name}" for name in self.protocol.names]
        self.next = self.ask("submit", "POST", "submit/", {"version": self.version, "overrule": overrule})["next"]
        self.submitted.append(self.id)

    def work(self, seconds):
        ends_at = time.monotonic() + seconds
        time.sleep(self.rng.uniform(0, 2))
        while time.monotonic() < ends_at:
            if self.n_placed < len(self.points):
                self.save()
            else:
                self.submit()
                self.open()
            time.sleep(self.rng.uniform(1, 3))


@contextmanager
def serving():
    """Yield a server's process id and port. No job is asked for, so it has no workers."""
    command = [sys.executable, "-m", "facedb", "serve", "--port", "0", "--no-workers"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            ready = next(line for line in server.stdout if "is ready" in line)
            yield server.pid, int(re.search(r":(\d+)/", ready)[1])
        finally:
            server.terminate()


def cpu_ms(pids):
    ticks = sum(int(each) for pid in pids for each in Path(f"/proc/{pid}/stat").read_text().split()[13:17])
    return 1000 * ticks / os.sysconf("SC_CLK_TCK")


def phase(title, annotators, task, web, database):
    def used():
        backends = Path(f"/proc/{database}/task/{database}/children").read_text().split()
        return np.array([cpu_ms(web), cpu_ms([database, *backends])])

    before, times = used(), defaultdict(list)
    with ThreadPoolExecutor(len(annotators)) as pool:
        list(pool.map(task, annotators))
    for annotator in annotators:
        for what, ms, status in annotator.log:
            times[what].append((ms, status != 200))
        annotator.log = []
    if title:
        web_ms, database_ms = (used() - before) / sum(map(len, times.values()))
        print(f"{title}: {web_ms:.1f} ms of CPU a request in the web process, and {database_ms:.1f} in PostgreSQL")
        for what, rows in times.items():
            ms, errors = np.array(rows).T
            p50, p95 = np.percentile(ms, [50, 95])
            print(f"  {what:<15} n {len(ms):<5} p50 {p50:5.0f} ms   p95 {p95:5.0f} ms   errors {errors.sum():.0f}")


def measure(cast, servers, database, options):
    from facedb.models import Assignment

    web, ports = zip(*servers, strict=True)
    annotators = [Annotator(i, user, cast, ports[i % len(ports)]) for i, user in enumerate(cast.annotators)]
    together = threading.Barrier(len(annotators), timeout=120)

    def begin(annotator):
        annotator.open(int(annotator.rng.integers(20)))
        annotator.save()

    def burst(annotator):
        for _ in range(options.bursts):
            together.wait()
            annotator.save()

    phase("", annotators, begin, web, database)
    phase("At work", annotators, lambda each: each.work(options.seconds), web, database)
    phase("Bursts", annotators, burst, web, database)
    saved = {key: version for each in annotators for key, version in each.saved.items()}
    stored = {str(each.pk): each for each in Assignment.objects.filter(pk__in=saved)}
    n_lost = sum(stored[key].draft_version != version for key, version in saved.items())
    n_lost += sum(stored[key].annotation_id is None for each in annotators for key in each.submitted)
    print(f"Acknowledged and not stored: {n_lost}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=lambda text: Path(text).resolve())
    parser.add_argument("--seconds", type=float, default=40)
    parser.add_argument("--bursts", type=int, default=10)
    parser.add_argument("--servers", type=int, default=1, help="web processes, among which the annotators are shared")
    parser.add_argument("--size", type=int, default=50_000)
    options = parser.parse_args()
    with postgres(options.folder) as database, ExitStack() as stack:
        cast = open_study(options.folder, options.size)
        measure(cast, [stack.enter_context(serving()) for _ in range(options.servers)], database, options)


if __name__ == "__main__":
    main()
