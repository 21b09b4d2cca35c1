"""Time every page and API resource on PostgreSQL, in a simulated study of 500 subjects and in one of 50,000.

python -m tests.benchmarks.study_speed FOLDER [--only REGEX] [--repeats N] [--sizes N ...] [--sql]

The first run fills FOLDER, which takes some minutes. Every route that answers GET is taken from the route tables, which
a test keeps complete. Their records are small, so `large_addresses` adds the largest ones, searches and late pages.
"""

import argparse
import json
import logging
import os
import re
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlencode

import numpy as np

from tests.benchmarks.large_study import client_of, open_study, postgres

TARGET_MS = 300
PEOPLE = ("coordinator", "coordinator_b", "statistician", "annotator_a")
# Files of a whole study, whose time must grow with it. They have benchmarks of their own.
DOWNLOADS = (
    "measurements-csv",
    "api-study-measurements",
    "cephalometry-csv",
    "api-study-cephalometry",
    "history-export",
    "api-history-file",
)


class Stopwatch:
    def __init__(self, cast, server, options):
        self.cast, self.server, self.options, self.rows, self.clients = cast, server, options, [], {}

    def cpu_seconds(self):
        """Of this process, its PostgreSQL backend, and the parallel workers that have ended."""
        from django.db import connection

        backend = int(Path(f"/proc/{connection.connection.info.backend_pid}/schedstat").read_text().split()[0]) / 1e9
        ended = sum(map(int, Path(f"/proc/{self.server}/stat").read_text().split()[15:17])) / os.sysconf("SC_CLK_TCK")
        return time.process_time() + backend + ended

    def get(self, person, url):
        from django.db import connection

        def log(execute, sql, parameters, *rest):
            began = self.cpu_seconds() if self.options.sql else 0
            try:
                return execute(sql, parameters, *rest)
            finally:
                queries.append((sql, parameters, self.cpu_seconds() - began if self.options.sql else 0))

        queries, wall, cpu = [], time.perf_counter(), self.cpu_seconds()
        with connection.execute_wrapper(log):
            response = self.clients[person].get(url, follow=True)
            response.getvalue()
        return response, 1000 * (time.perf_counter() - wall), 1000 * (self.cpu_seconds() - cpu), queries

    def time(self, label, url, people, *, after_jobs=False):
        from django.db import connection

        from tests.jobs import run_queued

        for person in (each for each in people if re.search(self.options.only, f"{label} as {each}")):
            first = self.get(person, url)  # compiles the templates, and may ask for a job
            began = self.cpu_seconds()
            if after_jobs:
                run_queued()
            job_s, samples = (
                self.cpu_seconds() - began,
                [first if first[0].status_code >= 500 else self.get(person, url)],
            )
            n_repeats = self.options.repeats if samples[0][2] > TARGET_MS / 2 else min(2, self.options.repeats)
            samples += [self.get(person, url) for _ in range(n_repeats - 1)]
            responses, wall_ms, cpu_ms, queries = zip(*samples, strict=True)
            row = {"label": f"{label} as {person}", "status": responses[-1].status_code, "job_s": job_s}
            row |= {"p95_ms": np.percentile(wall_ms, 95), "cpu_ms": np.median(cpu_ms), "n_queries": len(queries[-1])}
            self.rows.append(row)
            if self.options.sql:
                print(
                    f"{row['cpu_ms']:6.0f} ms, {row['n_queries']} queries: {row['label']} [{row['status']}]", flush=True
                )
            for sql, parameters, seconds in queries[-1]:
                if seconds > 0.025:
                    text = connection.ops.compose_sql(sql, parameters)
                    print(f"-- {row['label']}: {1000 * seconds:.0f} ms\n{text};", flush=True)


@contextmanager
def rolled_back():
    from django.db import transaction

    with transaction.atomic():
        yield
        transaction.set_rollback(True)


def large_addresses(cast):
    """Yield a route's name, its arguments, its query and who asks."""
    from analytics.analyses import analyses
    from facedb.access.sessions import open_assignments
    from facedb.models import Annotation, Scan

    lead, coordinators, readers, study = PEOPLE[:1], PEOPLE[:2], PEOPLE[:3], [cast.study.pk]
    everywhere, centre = ("coordinator", "statistician"), {"centre": cast.b.pk}
    for name, queries in {
        "subjects": [
            {"page": cast.b.subjects.count() // 50},
            {"q": "123"},
            {"consent": "granted"},
            {"consent": "unrecorded"},
            centre,
        ],
        "scans": [
            {"page": cast.b.subjects.count() // 25},
            {"q": "123"},
            {"quality": "doubtful"},
            {"scale": "missing"},
            centre,
        ],
        "cephalometry": [{"page": 10**6}, {"q": "123"}],
        "jobs": [{"page": 10**6}],
        "cohort": [{}],
    }.items():
        yield from ((name, study, query, readers) for query in queries)
    yield from ((name, study, {"page": 10**6}, lead) for name in ("review", "transfers"))
    for query in ({"before": 1000}, {"who": "annotator-07"}, {"record": "SIM-000123"}, {"until": "2000-01-01"}):
        yield "history", study, query, coordinators
    yield "worth-annotating", study, {}, coordinators
    yield "api-worth-annotating-list", [], {"protocol_version": cast.protocol_version.pk}, lead
    yield from (("analysis", [*study, name], {}, ["statistician"]) for name in analyses())
    whole, part = (cast.study.datasets.get(name=name).pk for name in ("All", "Cleft"))
    yield "dataset", [*study, whole], {}, lead
    yield "dataset-changes", [*study, whole, part], {}, lead
    yield "training-new", study, {"dataset": whole}, lead
    yield "api-dataset-detail", [whole], {}, everywhere
    yield "norms", [cast.study.norm_sets.get().pk], {}, everywhere
    yield from ((name, [cast.large_upload.pk], {}, lead) for name in ("upload", "api-upload-detail"))
    for name in ("session", "api-session-progress"):
        yield name, [cast.sessions["open"].pk], {}, coordinators
    yield "session", [cast.sessions["open"].pk], {"page": 10**6}, lead
    yield from ((name, study, {}, ["annotator"]) for name in ("study", "annotate-queue"))
    yield "api-assignment-list", [], {}, ["annotator"]
    yield "annotate-results", [cast.sessions["closed"].pk], {}, ["annotator"]
    turn = open_assignments(cast.annotator).first()
    yield from ((name, [turn.pk], {}, ["annotator"]) for name in ("annotate", "api-assignment-detail"))
    scan = Scan.objects.filter(kind="mesh").earliest("created_at")
    yield from ((name, [scan.pk], {}, readers) for name in ("scan", "scan-measurements"))
    source = Annotation.objects.filter(scan=scan).earliest("created_at").source_id
    for name, queries in {
        "annotation": [{"study": study[0], "current": True}, centre, {"source": source}, {"rater_kind": "transfer"}],
        "scan": [{"quality": "doubtful"}, centre, {"kind": "radiograph"}],
        "subject": [{"diagnosis": "cleft"}, {"pseudonym": "SIM-000123"}],
        "case": [{"session": cast.sessions["open"].pk, "state": "disputed"}],
    }.items():
        yield from ((f"api-{name}-list", [], query, readers) for query in queries)
        yield f"api-{name}-list", [], {}, ["coordinator_a"]  # who sees next to none of the rows


def measure(cast, server, options):
    from django.db import connection
    from django.urls import reverse

    import facedb.wsgi  # noqa: F401  (which sets the garbage collector as in a server)
    from tests.routes import world
    from tests.routes.test_every_route import TABLES

    connection.cursor().execute("SET statement_timeout = '20s'")
    watch, cast.annotator = Stopwatch(cast, server, options), cast.annotators[0]
    watch.clients = {
        name: client_of(getattr(cast, name)) for name in (*PEOPLE, "annotator", "administrator", "coordinator_a")
    }
    for name, args, query, people in large_addresses(cast):
        words = [str(each) for each in args if isinstance(each, str)]
        label = " ".join([name, *words, *(f"{key}={'ID' if hasattr(v, 'hex') else v}" for key, v in query.items())])
        watch.time(f"{label} (large)", f"{reverse(name, args=args)}?{urlencode(query)}", people, after_jobs=True)
    with rolled_back():
        world.fill(cast)
        for name, route in (each for table in TABLES.values() for each in table.items()):
            served = route.methods.get("GET", ())
            if not served or name in DOWNLOADS or not any(re.search(options.only, f"{name} as {p}") for p in served):
                continue
            people = [each for each in PEOPLE if each in served] or sorted(set(served) & set(watch.clients))
            try:
                with rolled_back():
                    args = route.args(cast)
                    # Who asks matters where the answer depends on how much they may see.
                    people = people if set(args) <= {cast.study.pk} else people[:1]
                    watch.time(name, f"{reverse(name, args=args)}?{urlencode(route.query(cast), doseq=True)}", people)
            except Exception as error:
                people = print(f"{name}: {error!r}"[:300])
            if not people:
                print(f"NOT TIMED: {name}")
    return watch.rows


def report(by_size):
    *_, largest = by_size
    others = {size: {row["label"]: row for row in rows} for size, rows in by_size.items()}
    rows = sorted(by_size[largest], key=lambda row: -row["cpu_ms"])
    print("".join(f"{f'{size:,} subjects':>27}" for size in by_size))
    print(f"{'p95 ms':>10}{'CPU ms':>8}{'queries':>9}" * len(by_size))
    for row in rows:
        cells = (others[size].get(row["label"]) for size in by_size)
        figures = (f"{c['p95_ms']:10.0f}{c['cpu_ms']:8.0f}{c['n_queries']:9}" if c else " " * 27 for c in cells)
        notes = f" [{row['status']}]" * (row["status"] != 200) + f" [job {row['job_s']:.1f} s]" * (row["job_s"] > 0.1)
        print(f"{''.join(figures)}  {row['label']}{notes}")
    for figure in ("p95_ms", "cpu_ms"):
        values = np.array([row[figure] for row in rows])
        print(
            f"{figure}: median {np.median(values):.0f}, worst {values.max():.0f}; "
            f"{(values > TARGET_MS).sum()} of {len(values)} over {TARGET_MS}"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=lambda text: Path(text).resolve())
    parser.add_argument("--only", default="", help="time only the lines that match")
    parser.add_argument("--repeats", type=int, default=10, help="of what takes half the target; the rest get two")
    parser.add_argument("--sizes", type=int, nargs="+", default=[500, 50_000])
    parser.add_argument("--sql", action="store_true", help="print each line as it is timed, with its slow queries")
    parser.add_argument("--quiet", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    logging.disable(logging.ERROR)  # the report gives each status
    *smaller, size = sorted(options.sizes)
    with postgres(options.folder) as server:
        for each in smaller:  # Django has one database a process
            again = [*sys.argv[1:], "--sizes", str(each), "--repeats", "1", "--quiet"]
            subprocess.run([sys.executable, "-m", __spec__.name, *again], check=True)
        rows = measure(open_study(options.folder, size), server, options)
    (options.folder / f"{size}.json").write_text(json.dumps(rows))
    if not options.quiet:
        report({each: json.loads((options.folder / f"{each}.json").read_text()) for each in (*smaller, size)})


if __name__ == "__main__":
    main()
