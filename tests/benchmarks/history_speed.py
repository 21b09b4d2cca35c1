"""Time the audit trail on PostgreSQL: searching millions of simulated events, and writing, sealing and checking them.

python -m tests.benchmarks.history_speed FOLDER [--events N] [--repeats N]

The first run fills FOLDER, which takes a few minutes. CPU times are those of this process and its database backend.
"""

import argparse
import os
import time
from pathlib import Path

import numpy as np
import psycopg

from tests.benchmarks.large_study import client_of, postgres

# A tenth come from one import, at one instant. Then one a minute: annotators' work, and now and then something rare.
FILL = """
INSERT INTO facedb_auditevent (created_at, actor_id, actor_name, study_id, verb, target_type, target_id, centre_id,
    subject_id, reason, salt, reason_digest, voucher, is_vouched, position, digest)
SELECT timestamptz '2020-01-01' + greatest(i - %(n)s / 10, 0) * interval '1 minute',
    (%(actors)s::uuid[])[1 + i %% 3], 'simulated', %(study)s,
    CASE WHEN i <= %(n)s / 10 THEN 'scan.created' WHEN i %% 100003 = 0 THEN 'download.export'
        ELSE (ARRAY['view.assignment', 'assignment.submitted', 'annotation.created'])[1 + i %% 3] END,
    'scan', md5(i::text)::uuid::text, (%(centres)s::uuid[])[1 + (i %% 3 = 0)::int], md5('s' || i %% 50000)::uuid,
    '', '', '', '', true, i, md5(i::text) || md5(i::text)
FROM generate_series(1, %(n)s) i
"""


def open_trail(folder, n_events):
    import django

    data, name = folder / "postgres", f"history_{n_events}"
    with psycopg.connect(host=str(data), user="postgres", autocommit=True) as admin:
        if not admin.execute("SELECT 1 FROM pg_database WHERE datname = %s", [name]).fetchone():
            admin.execute(f"CREATE DATABASE {name}")
    os.environ["FACEDB_DATA_DIR"], os.environ["DATABASE_URL"] = (
        str(folder / name),
        f"postgres://postgres@/{data}/{name}",
    )
    os.environ["DJANGO_SETTINGS_MODULE"] = "facedb.settings"
    django.setup()

    from django.db import connection, transaction
    from django.test import override_settings

    from facedb.management.serving import migrate
    from facedb.models import Study
    from tests.cast import Cast

    migrate()
    if Study.objects.exists():
        return
    quick_hash = override_settings(PASSWORD_HASHERS=["django.contrib.auth.hashers.MD5PasswordHasher"])
    with quick_hash, transaction.atomic(), connection.cursor() as cursor:
        cast = Cast()
        # Building the indexes afterwards is much quicker.
        cursor.execute("SELECT indexname, indexdef FROM pg_indexes WHERE tablename = 'facedb_auditevent'")
        indexes = {name: sql for name, sql in cursor.fetchall() if not name.endswith("pkey")}
        cursor.execute(f"DROP INDEX {', '.join(indexes)}; SET LOCAL session_replication_role = replica")
        actors = [cast.annotator_b.pk, cast.annotator_a.pk, cast.annotator_a2.pk]
        cursor.execute(
            FILL, {"n": n_events, "study": cast.study.pk, "actors": actors, "centres": [cast.a.pk, cast.b.pk]}
        )
        cursor.execute("SET LOCAL maintenance_work_mem = '256MB';" + ";".join(indexes.values()))
    connection.cursor().execute("VACUUM ANALYZE")


def timed(work, repeats=1):
    """The CPU seconds (median) and the seconds on the clock (95th percentile)."""
    from django.db import connection

    def now():
        backend = Path(f"/proc/{connection.connection.info.backend_pid}/schedstat").read_text().split()[0]
        return np.array([time.process_time() + int(backend) / 1e9, time.perf_counter()])

    spent = []
    for _ in range(repeats):
        began = now()
        work()
        spent.append(now() - began)
    return np.median(spent, axis=0)[0], np.percentile(spent, 95, axis=0)[1]


def searches(n_events, repeats):
    from django.db import connection

    from facedb.models import AuditEvent, Study, User

    connection.cursor().execute("SET max_parallel_workers_per_gather = 0")  # whose CPU time would go uncounted
    study = Study.objects.get(name="Growth study")
    early = AuditEvent.objects.get(study=study, position=n_events // 20 // 3 * 3)
    queries = ["", "what=views", "what=downloads", "what=records", "what=people", "who=annotator_a", "who=the system"]
    queries += [
        "who=annotator_a&what=views",
        "what=annotation",
        "until=2020-01-01",
        "since=2021-01-01&until=2021-01-31",
    ]
    queries += [f"before={early.pk}", f"record={early.target_id}", f"record={early.subject_id}", "record=nobody"]
    for person in ("coordinator", "coordinator_b"):
        client, url = client_of(User.objects.get(username=person)), f"/studies/{study.pk}/history/?"
        assert client.get(url).status_code == 200
        for query in queries:
            cpu, wall = timed(lambda client=client, url=url + query: client.get(url), repeats)
            print(f"{cpu * 1000:6.0f} ms CPU {wall * 1000:6.0f} ms p95  {person} {query}")


def rates(n=10_000):
    from django.db import transaction

    from facedb import audit
    from facedb.downloads.history import history_lines
    from facedb.models import Study, Subject, User
    from facedb.queries.history import Search
    from facedb.trail import chain

    study, by = Study.objects.get(name="Another study"), User.objects.get(username="outsider")
    with transaction.atomic():
        subject = Subject.objects.create(centre=study.centres.get(), pseudonym="1")
        print(f"{timed(lambda: audit.record('view.report', subject, by=by), 50)[0] * 1000:.1f} ms CPU to record one")
        for name, work in {
            "record": lambda: audit.record_many("view.report", [subject] * n, by=by),
            "seal": chain.seal,
            "check": lambda: print(chain.verify_one(study.pk)),
            "export": lambda: list(history_lines(study, Search(), by=by)),
        }.items():
            print(f"{name}: {n / timed(work)[0]:,.0f} events a CPU second")
        transaction.set_rollback(True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=lambda text: Path(text).resolve())
    parser.add_argument("--events", type=int, default=2_000_000)
    parser.add_argument("--repeats", type=int, default=10)
    options = parser.parse_args()
    with postgres(options.folder):
        open_trail(options.folder, options.events)
        searches(options.events, options.repeats)
        rates()


if __name__ == "__main__":
    main()
