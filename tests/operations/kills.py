"""Upload, landmark and annotate while workers, web processes and the database are killed at random.

Two web processes and two clusters of one worker run on SQLite and a folder, or on PostgreSQL and S3 with no folder in
common. SQLite has no server, so to kill it is to kill every process at once. By hand, at any size:

    python -m tests.operations.kills postgres --scans 500
"""

import argparse
import copy
import hashlib
import random
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from itertools import cycle
from pathlib import Path

import numpy as np
import urllib3

from landmarking.formats.ply import ply_bytes
from landmarking.mask import simulate_face
from landmarking.mesh import Mesh
from tests.operations import servers
from tests.operations.installation import PLANTED, Installation, ask

KINDS = ["a worker", "a cluster's machine", "a web process", "the database"]
BATCH = 50
PATIENCE_SECONDS = 300  # without one more scan landmarked


def distinct_faces(n):
    """Ten simulated faces, each in many places."""
    faces = [simulate_face(seed) for seed in range(min(n, 10))]
    for index, (mesh, dense) in zip(range(n), cycle(faces)):
        yield f"{index}.ply", ply_bytes(Mesh(dense + index // 10, mesh.triangles))


class Storm:
    def __init__(self, site, database, n_scans, n_rounds, seed):
        self.site, self.database, self.n_scans, self.n_rounds = site, database, n_scans, n_rounds
        self.rng, self.counts, self.over = random.Random(seed), Counter(), threading.Event()
        self.cast = site.inside("open_session", max(2, n_scans // 5))
        self.web = [site.serve("--no-workers") for _ in range(2)]
        self.workers = [site.start("workers") for _ in range(2)]
        site.wait_until_ready()
        self.uploaded, self.submitted, self.n_landmarked = set(), {}, 0

    def insist(self, token, method, path, **body):
        """Ask either web process until one answers, as a user would."""
        while not self.over.is_set():
            try:
                answer = ask(random.choice(self.web), token, method, f"/api/v1/{path}", **body)
                if answer.status != 503:
                    assert answer.status < 500, (path, answer.data)
                    return answer
            except urllib3.exceptions.HTTPError:
                pass
            self.counts["requests without an answer"] += 1
            time.sleep(0.3)
        raise TimeoutError

    def upload(self):
        faces = list(distinct_faces(self.n_scans))
        for start in range(0, len(faces), BATCH):
            self.await_share((start - BATCH) / len(faces))
            batch = faces[start : start + BATCH]
            fields = [("centre", self.cast["centre"]), ("consent", "analysis"), *(("files", each) for each in batch)]
            answer = self.insist(self.cast["coordinator"], "POST", "uploads/", fields=fields)
            assert answer.status == 202, answer.data
            self.uploaded |= {hashlib.sha256(data).hexdigest() for _, data in batch}

    def annotate(self, token):
        """Each scan gets two drafts and a submission. A write that was acknowledged is never sent again."""
        queue = self.insist(token, "GET", "assignments/?page_size=1000").json()["results"]
        for index, key in enumerate(each["id"] for each in queue):
            self.await_share(index / len(queue))  # in step with the model, so that the kills hit both
            draft = copy.deepcopy(self.cast["draft"])
            for version in (0, 1):
                for mark in draft["marks"].values():
                    mark["point"] = [value + random.uniform(-0.2, 0.2) for value in mark["point"]]
                answer = self.insist(
                    token, "PUT", f"assignments/{key}/draft/", json={"version": version, "draft": draft}
                )
                # 409: it was saved, and the answer was lost.
                assert (answer.status, answer.json()["version"]) in ((200, version + 1), (409, version + 1)), (
                    answer.data
                )
            submission = {"version": 2}
            while (answer := self.insist(token, "POST", f"assignments/{key}/submit/", json=submission)).status == 422:
                submission["overrule"] = [warning["code"] for warning in answer.json()["warnings"]]
            assert answer.status == 200, answer.data
            self.submitted[key] = [mark["point"] for mark in draft["marks"].values()]

    def coordinate(self, uploading):
        """Follow the jobs to their end. Retry those that the kills have failed, and scans that they have set aside."""
        token, moved_at = self.cast["coordinator"], time.monotonic()
        while not self.over.wait(min(3, self.n_scans / 40)):
            n_kills = sum(self.counts[f"kills of {kind}"] for kind in KINDS)
            is_last = uploading.done() and n_kills == self.n_rounds * len(KINDS)
            jobs = self.insist(token, "GET", "jobs/?page_size=1000").json()["results"]
            n_landmarked = self.insist(token, "GET", "annotations/?page_size=1").json()["count"]
            if n_landmarked > self.n_landmarked:
                self.n_landmarked, moved_at = n_landmarked, time.monotonic()
            assert time.monotonic() - moved_at < PATIENCE_SECONDS, jobs
            for job in jobs:
                if job["state"] == "failed":
                    assert "It was tried 3 times" in job["message"], job
                    self.insist(token, "POST", f"jobs/{job['id']}/retry/")
                    self.counts["jobs retried by hand"] += 1
            if all(job["state"] == "done" for job in jobs):
                if not (failed := self.insist(token, "GET", "scans/?quality=failed").json()["results"]):
                    if is_last:
                        return
                    continue
                assert all("stopped the worker twice" in scan["quality_reason"] for scan in failed), failed
                self.insist(token, "POST", f"studies/{self.cast['study']}/landmark/")
                self.counts["scans set aside, and run again by hand"] += len(failed)

    def kill_at_random(self):
        """The kills are spread over the work, at random. Each kind comes once a round, in a random order."""
        kinds = [kind for _ in range(self.n_rounds) for kind in self.rng.sample(KINDS, len(KINDS))]
        for index, kind in enumerate(kinds):
            self.await_share(0.8 * (index + self.rng.random()) / len(kinds), self.revive)
            if self.over.wait(self.rng.uniform(0, 1)):
                return
            self.kill(kind)
            self.counts[f"kills of {kind}"] += 1
            self.revive()
        self.await_share(2, self.revive)

    def await_share(self, share, meanwhile=lambda: None):
        """Wait until the model has done this share of the scans."""
        while self.n_landmarked < self.n_scans * share and not self.over.wait(0.2):
            meanwhile()

    def kill(self, kind):
        if kind == "a worker":
            # The cluster, its guard, then its worker, monitor and pusher. The worker is hit most often.
            own = servers.descendants(self.rng.choice(self.workers).process.pid)
            servers.kill(*self.rng.sample(own + own[2:3] * 5, min(1, len(own))))
        elif kind != "the database":
            self.rng.choice(self.web if kind == "a web process" else self.workers).kill()
        elif self.database:
            self.database.kill()
            self.database.start()
        else:
            for service in self.site.services:
                service.kill()

    def revive(self):
        """As a service manager would."""
        for service in self.site.services:
            if service.process.poll() is not None:
                service.start()

    def run(self):
        with ThreadPoolExecutor(5) as pool:
            killing, uploading = pool.submit(self.kill_at_random), pool.submit(self.upload)
            work = [uploading, *(pool.submit(self.annotate, token) for token in self.cast["annotators"])]
            for each in (killing, *work):
                each.add_done_callback(lambda done: done.exception() and self.over.set())
            try:
                self.coordinate(uploading)
                wait(work)
            finally:
                self.over.set()
                for error in (each.exception() for each in (killing, *work)):
                    if error and not isinstance(error, TimeoutError):
                        raise error

    def check(self):
        found = self.site.inside("results")
        assert len(self.uploaded) == self.n_scans
        # One scan, with one annotation, fit and verdict, and one audit event of each kind.
        assert found["scans"] == {sha256: [[1] * 6] for sha256 in self.uploaded}
        assert found["assignments"].keys() == self.submitted.keys()
        for key, points in self.submitted.items():
            stored = found["assignments"][key]
            assert (stored["version"], stored["n_submissions"]) == (2, 1)
            np.testing.assert_allclose(stored["points"], points, atol=0.006)
        assert found["n_by_people"] == len(self.submitted)
        assert found["faults"] == []
        assert found["n_machines"] >= 2
        return self.counts | Counter(scans=self.n_scans, submissions=len(self.submitted), attempts=found["n_attempts"])


def storm(folder, database=None, store=None, *, n_scans, n_rounds, is_planted, seed=0):
    settings = {"FACEDB_WORKERS": 1, "FACEDB_HEARTBEAT_SECONDS": 1 if is_planted else 2}
    settings |= PLANTED if is_planted else {}
    if database:
        settings |= database.new_database() | store.new_store() | {"FACEDB_SECRET_KEY": "shared by the machines"}
    with Installation(folder, **settings) as site:
        weather = Storm(site, database, n_scans, n_rounds, seed)
        weather.run()
        return weather.check()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("database", choices=["sqlite", "postgres"])
    parser.add_argument("--scans", type=int, default=500, dest="n_scans")
    parser.add_argument("--rounds", type=int, default=6, dest="n_rounds", help="of four kills each")
    parser.add_argument("--planted", action="store_true", dest="is_planted", help="a stand-in for the model")
    parser.add_argument("--seed", type=int, default=0)
    options = vars(parser.parse_args())
    with ExitStack() as stack:
        needed = (servers.postgres(), servers.s3()) if options.pop("database") == "postgres" else ()
        print("Data and logs:", folder := Path(tempfile.mkdtemp(prefix="facedb-kills-")), flush=True)
        for name, count in sorted(storm(folder, *map(stack.enter_context, needed), **options).items()):
            print(f"{count:6} {name}")
    print("Every acknowledged write is there, and every result once.")
