"""Time the import of simulated annotations of 68 points in 3D, each interface in a process of its own.

python tests/benchmarks/import_speed.py [--n 100000] [--per-scan 10 1] [--layouts long wide] [--ways command api again]

`api` is the request and then its job. `again` repeats the command on the database that the last way filled.
"""

import argparse
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from landmarking.isolation import stop_helpers


def protocol():
    from landmarking.mask import simulate_face
    from landmarking.protocols import Landmark, load_protocol

    face37, dense = load_protocol("face37"), simulate_face(0)[1]
    places = dense[np.random.default_rng(0).choice(len(dense), 31, replace=False)].round(1).tolist()
    more = [Landmark(f"p{n}", f"p{n}", "Simulated.", tuple(place)) for n, place in enumerate(places)]
    return replace(face37, name="face68", landmarks=(*face37.landmarks, *more))


def write_table(path, layout, n, per_scan):
    rng, used = np.random.default_rng(0), protocol()
    template = used.template
    if layout == "long":
        header, body = "landmark,x,y,z", "".join(f"@,{name},%.3f,%.3f,%.3f\n" for name in used.names)
    else:
        header, body = ",".join(f"{name}_{a}" for name in used.names for a in "xyz"), "@" + ",%.3f" * 204 + "\n"
    with path.open("w") as file:
        file.write(f"subject,rater,repeat,{header}\n")
        for index in range(n):
            subject, turn = divmod(index, per_scan)
            numbers = tuple(rng.normal(template, 1).ravel().tolist())
            file.write((body % numbers).replace("@", f"S{subject},R{turn // 2},{turn % 2 + 1}"))


def set_up():
    from facedb.actions import protocols, studies
    from facedb.management.serving import migrate
    from facedb.models import User

    migrate()
    user = User.objects.create_superuser("benchmark")
    protocols.adopt_protocol(studies.create_study("Benchmark", ["A"], by=user), protocol(), by=user)


def measure(way, table, n):
    from django.core.files import File
    from django.core.management import call_command
    from django.db import transaction

    from facedb.actions import landmark_import, staging
    from facedb.intake.landmark_plan import Choices
    from facedb.models import Annotation, Centre, User
    from tests.jobs import run_queued

    publish, locked = staging.Staging.publish, []

    def timed_publish(staged):
        start = np.array([time.perf_counter(), time.process_time()])
        transaction.on_commit(lambda: locked.extend([time.perf_counter(), time.process_time()] - start))
        publish(staged)

    staging.Staging.publish = timed_publish
    if way == "api":  # what the request does once Django has put the upload in a file
        centre, by, choices = Centre.objects.get(), User.objects.get(), Choices(consent=["analysis"])
        with Path(table).open("rb") as file:
            plan = landmark_import.plan_file(centre, File(file), choices, by=by)
        landmark_import.start_import(landmark_import.stage_table(centre, plan.found, choices, by=by), plan, by=by)
        del plan
        run_queued()
    else:
        with Path(os.devnull).open("w") as quiet:
            call_command("import_landmarks", table, "--consent=analysis", stdout=quiet)
    assert Annotation.objects.count() == n
    stop_helpers()  # the one that read the table is counted once it has ended
    print(f"{sum(os.times()[:4]):6.1f} s CPU,", end="")
    print(f" write lock {locked[0]:.1f} s ({locked[1]:.1f} s CPU), ", end="")


def resident_mb(pid):
    """Of the process and its children together."""
    own = int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * resource.getpagesize() / 2**20
    return own + sum(map(resident_mb, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()))


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--n", type=int, default=100_000)
    parser.add_argument("--per-scan", type=int, nargs="+", default=[10, 1])
    parser.add_argument("--layouts", nargs="+", default=["long", "wide"])
    parser.add_argument("--ways", nargs="+", default=["api", "command", "again"])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        empty, data, table = (Path(scratch, name) for name in ("empty", "data", "table.csv"))

        def child(folder, *arguments):
            env = {"FACEDB_DATA_DIR": str(folder), "DJANGO_SETTINGS_MODULE": "facedb.settings", "DATABASE_URL": ""}
            process = subprocess.Popen([sys.executable, __file__, "child", *map(str, arguments)], env=os.environ | env)
            peak_mb = 0
            while process.poll() is None:
                with suppress(OSError):
                    peak_mb = max(peak_mb, resident_mb(process.pid))
                time.sleep(0.02)
            assert process.returncode == 0
            return peak_mb

        child(empty)
        for layout in options.layouts:
            for per_scan in options.per_scan:
                write_table(table, layout, options.n, per_scan)
                print(f"{layout}, {options.n // per_scan:,} subjects, {table.stat().st_size / 1e6:.0f} MB")
                for way in options.ways:
                    if way != "again":
                        shutil.rmtree(data, ignore_errors=True)
                        shutil.copytree(empty, data)
                    print(f"  {way:<8}", end="", flush=True)
                    start = time.perf_counter()
                    peak_mb = child(data, way, table, options.n)
                    print(f"{time.perf_counter() - start:.1f} s wall, {peak_mb:.0f} MB with its reader")


if __name__ == "__main__":
    if sys.argv[1:2] == ["child"]:
        import django

        django.setup()
        measure(*sys.argv[2:4], int(sys.argv[4])) if sys.argv[2:] else set_up()
    else:
        main()
