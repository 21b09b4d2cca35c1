"""How much faster do two workers landmark than one? Run it on two idle cores:

    python -m tests.benchmarks.workers [--scans 100] [--database postgres]

Each worker has one thread. A first batch loads the model. The second is timed from the request that queues it to the
end of its last job, so the wait for a ticket and the wait for the slower worker both count.
"""

import argparse
import os
import tempfile
import time
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path

from landmarking.isolation import THREAD_LIMITS
from tests.operations import servers
from tests.operations.installation import Installation, ask
from tests.operations.kills import distinct_faces

N_WARMING = 10


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def measure(site, faces, n_workers):
    """Return the scans a second, and the CPU seconds of each process of the installation, the largest first."""
    cast, server = site.inside("open_session", 0), site.serve(FACEDB_WORKERS=str(n_workers))
    site.wait_until_ready()

    def api(method, path, **body):
        return ask(server, cast["coordinator"], method, f"/api/v1/{path}", **body).json()

    def wait_for(kind):
        while True:
            time.sleep(1)
            if all(job["state"] == "done" for job in api("GET", f"jobs/?kind={kind}")["results"]):
                return

    def upload(batch):
        api(
            "POST",
            "uploads/",
            fields=[("centre", cast["centre"]), ("consent", "analysis"), *(("files", f) for f in batch)],
        )
        wait_for("ingest")

    upload(faces[:N_WARMING])
    wait_for("landmarking")
    warming = {job["id"] for job in api("GET", "jobs/")["results"]}
    upload(faces[N_WARMING:])
    pids = [server.process.pid, *servers.descendants(server.process.pid)]
    before = list(map(cpu_seconds, pids))
    wait_for("landmarking")
    spent = sorted((cpu_seconds(pid) - earlier for pid, earlier in zip(pids, before, strict=True)), reverse=True)

    jobs = [job for job in api("GET", "jobs/?kind=landmarking")["results"] if job["id"] not in warming]
    assert sum(int(job["message"].split()[0]) for job in jobs) == len(faces) - N_WARMING, jobs
    queued, ends = (sorted(datetime.fromisoformat(job[at]) for job in jobs) for at in ("created_at", "finished_at"))
    seconds = (ends[-1] - queued[0]).total_seconds()
    last_start = max(datetime.fromisoformat(job["started_at"]) for job in jobs)
    print(
        f"{n_workers} worker(s): {seconds:.1f} s;"
        f" the last began after {(last_start - queued[0]).total_seconds():.2f} s,"
        f" and ended {(ends[-1] - ends[0]).total_seconds():.2f} s after the first. CPU s: workers",
        *(f"{each:.1f}" for each in spent[:n_workers]),
        f"and all else {sum(spent[n_workers:]):.2f}",
    )
    return (len(faces) - N_WARMING) / seconds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--scans", type=int, default=100)
    parser.add_argument("--database", choices=["sqlite", "postgres"], default="sqlite")
    options = parser.parse_args()
    faces, rates = list(distinct_faces(N_WARMING + options.scans)), []
    for n_workers in (1, 2):
        with ExitStack() as stack:
            where = stack.enter_context(servers.postgres()).new_database() if options.database == "postgres" else {}
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            site = Installation(folder, **dict.fromkeys(THREAD_LIMITS, 1), **where)
            rates.append(measure(stack.enter_context(site), faces, n_workers))
    print(f"{rates[0]:.2f} and {rates[1]:.2f} scans a second: {rates[1] / rates[0]:.2f} times the rate of one.")
