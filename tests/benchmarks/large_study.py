"""A large simulated study on a PostgreSQL of its own, which is kept between runs.

It is the tests' cast, whose centre A stays empty for the route tables, with three large centres. For each subject it
has 1.2 visits, 2 scans, 10 annotations and 20 audit events. The server has PostgreSQL's default settings.
"""

import os
import pickle
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psycopg

N_ANNOTATORS = 50
N_SHAPES = 997


@contextmanager
def postgres(folder):
    """Yield the process id of the folder's server, which is started unless it runs."""
    data, owner = folder / "postgres", "postgres" if os.geteuid() == 0 else None
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda path: float(path.parent.name))
    if not data.exists():
        data.mkdir(parents=True)
        if owner:
            shutil.chown(data, owner)
        options = ["-A", "trust", "-U", "postgres", "-E", "UTF8", "--locale-provider=icu", "--icu-locale=en-GB"]
        subprocess.run([programs / "initdb", data, *options], user=owner, cwd="/", check=True, capture_output=True)
    if _is_up(data):
        yield int((data / "postmaster.pid").read_text().split()[0])
        return
    with (folder / "postgres.log").open("w") as log:
        server = subprocess.Popen([programs / "postgres", "-D", data, "-h", "", "-k", data], user=owner, stderr=log)
    try:
        while not _is_up(data) and server.poll() is None:
            time.sleep(0.1)
        yield server.pid
    finally:
        server.send_signal(signal.SIGINT)
        server.wait()


def _is_up(data):
    with suppress(psycopg.OperationalError), psycopg.connect(host=str(data), user="postgres"):
        return True
    return False


def open_study(folder, n_subjects):
    """Set Django up on the database of that size, and return its cast. The first time, this fills it."""
    import django

    data, name = folder / "postgres", f"study_{n_subjects}"
    kept = folder / name / "cast.pickle"
    if not kept.exists():
        with psycopg.connect(host=str(data), user="postgres", autocommit=True) as admin:
            admin.execute(f"DROP DATABASE IF EXISTS {name}")
            admin.execute(f"CREATE DATABASE {name}")
    os.environ["FACEDB_DATA_DIR"], os.environ["DATABASE_URL"] = str(kept.parent), f"postgres://postgres@/{data}/{name}"
    os.environ["DJANGO_SETTINGS_MODULE"] = "facedb.settings"
    django.setup()

    from django.db import connection, transaction
    from django.test import override_settings

    from facedb.management.serving import migrate
    from tests.cast import Cast

    migrate()
    if not kept.exists():
        with override_settings(PASSWORD_HASHERS=["django.contrib.auth.hashers.MD5PasswordHasher"]):
            cast = Cast()
        with transaction.atomic():
            _fill(cast, n_subjects)
        connection.cursor().execute("VACUUM ANALYZE")
        kept.write_bytes(pickle.dumps(cast))
    cast = pickle.loads(kept.read_bytes())
    _work_on(cast)
    return cast


def client_of(user):
    from django.test import Client

    client = Client(raise_request_exception=False, headers={"Host": "localhost"})
    client.force_login(user, "django.contrib.auth.backends.ModelBackend")
    return client


def _id(name, number="i"):
    return f"md5('{name}' || ({number}))::uuid"


def _one_of(values, number="i"):
    """SQL for the value at that position, going round. Rows stand for their ids."""
    cast = "::uuid" if hasattr(values[0], "pk") else ""
    quoted = ", ".join("'{}'".format(getattr(each, "pk", each)) for each in values)
    return f"(ARRAY[{quoted}])[1 + ({number}) %% {len(values)}]{cast}"


def _insert(model, numbers, where="TRUE", fixed=None, **sql):
    """Add a row for each `i` of a range. Fields without SQL or a fixed value take their default."""
    from django.db import connection

    sql = {"created_at": f"now() - interval '400 days' + interval '1 minute' * (i - {numbers.start})"} | sql
    sample, columns, values = model(**fixed or {}), {}, []
    for field in model._meta.concrete_fields:
        if field.name in sql:
            columns[field.column] = f"({sql[field.name]})::{field.cast_db_type(connection)}"
        elif not field.primary_key:
            columns[field.column] = f"%s::{field.cast_db_type(connection)}"
            values.append(field.get_db_prep_save(getattr(sample, field.attname), connection))
        elif field.get_internal_type() == "UUIDField":
            columns[field.column] = "gen_random_uuid()"
    connection.cursor().execute(
        f"INSERT INTO {model._meta.db_table} ({', '.join(map(connection.ops.quote_name, columns))}) "
        f"SELECT {', '.join(columns.values())} "
        f"FROM generate_series({numbers.start}, {numbers.stop - 1}) i WHERE {where}",
        values,
    )


def _fill(cast, n):
    from django.db import connection

    from facedb import models as m
    from tests.cephalometry.pairs import in_force
    from tests.palsy.planted import frontal_study

    connection.cursor().execute("SET LOCAL session_replication_role = replica")  # no triggers: the rows are sound
    cast.large = [cast.b, *(m.Centre.objects.create(study=cast.study, name=name) for name in "CD")]
    cast.annotators = [m.User.objects.create_user(f"annotator-{i:02}") for i in range(N_ANNOTATORS - 1)]
    cast.annotators.append(cast.coordinator_b)  # the worst case: every list must leave out what they annotate blind
    for user in cast.annotators:
        m.Membership.objects.create(study=cast.study, user=user, role="annotator")
    # Each kind of scan has a run of numbers, and its first is of visit 0.
    ends = [0, n * 120 // 100, n * 188 // 100, n * 194 // 100, 2 * n]
    kinds = dict(
        zip(("mesh", "frontal_photo", "radiograph", "lateral_photo"), map(range, ends, ends[1:]), strict=False)
    )
    versions = {
        "mesh": cast.protocol_version,
        "frontal_photo": frontal_study(cast).frontal,
        "radiograph": in_force(cast, "ceph31", "radiograph"),
        "lateral_photo": in_force(cast, "profile", "lateral_photo"),
        "skeletal": in_force(cast, "ceph31", "lateral_photo"),
    }
    _subjects(cast, n, kinds)
    place = _placer(versions)
    _annotations(cast, n, kinds, versions, place)
    _sessions(cast, n, kinds, place)
    _jobs(cast, n)
    _events(cast, n)


def _subjects(cast, n, kinds):
    from facedb import models as m
    from facedb.store import files

    m.Covariate.objects.create(study=cast.study, name="height_cm", type="number")
    m.Covariate.objects.create(study=cast.study, name="site", type="text", is_released=True)
    _insert(
        m.Subject,
        range(n),
        id=_id("subject"),
        centre=_one_of(cast.large),
        pseudonym=f"'SIM-' || lpad((i::bigint * 7919 %% {n})::text, 6, '0')",
        sex=_one_of(["female", "male"]),
        diagnosis=_one_of(["none"] * 4 + ["cleft", "palsy", "microsomia"]),
        ancestry=_one_of(["european", "african", "east asian", "south asian", ""]),
        covariates=f"jsonb_build_object('height_cm', 150 + i %% 47, 'site', {_one_of(['north', 'south'], 'i / 7')})",
    )
    for purpose, granted, where in (
        ("analysis", True, "i %% 53 <> 52"),
        ("training", True, "i %% 5 <> 4"),
        ("sharing", True, "i %% 2 = 0"),
        ("analysis", False, "i %% 47 = 46"),
        ("analysis", True, "i %% 470 = 46"),
    ):
        _insert(m.Consent, range(n), where, {"purpose": purpose, "granted": granted}, subject=_id("subject"))
    visit = {
        "label": f"1 + i / {n}",
        "date": f"date '2020-01-01' + i %% 900 + i / {n} * 1000",
        "age_years": "5 + i %% 61",
    }
    _insert(m.Visit, kinds["mesh"], id=_id("visit"), subject=_id("subject", f"i %% {n}"), **visit)
    qualities = ["good"] * 90 + ["doubtful"] * 3 + ["accepted", "accepted", "manual", "rejected"]
    preview = files.put(b"simulated")
    for kind, numbers in kinds.items():
        _insert(
            m.Scan,
            numbers,
            fixed={"kind": kind, "preview_sha256": preview, "preview_type": "image/png", "file_name": "simulated"},
            id=_id("scan"),
            visit=_id("visit", f"i - {numbers.start}"),
            scale=_id("scale"),
            device=_one_of(["Simulated 1", "Simulated 2"]),
            quality=_one_of(qualities),
            sha256="encode(sha256(i::text::bytea), 'hex')",
            created_at="now() - interval '400 days' + interval '1 minute' * i",
        )
        scale = {"mm_per_unit": 1 if kind == "mesh" else 0.25, "basis": "declared"}
        _insert(m.Scale, numbers, fixed=scale, id=_id("scale"), scan=_id("scan"))


def _placer(versions):
    """Return a function that adds a layer of annotations, which are the template with one of N_SHAPES noises."""
    from django.db import connection

    from facedb.models import Annotation
    from facedb.models.annotations import pack

    rng, cursor = np.random.default_rng(0), connection.cursor()
    cursor.execute("CREATE TEMPORARY TABLE shapes (kind text, n int, points bytea, PRIMARY KEY (kind, n))")
    for kind, version in versions.items():
        face = np.nan_to_num(version.protocol.template) * (1 if kind == "mesh" else 4) + 400
        shapes = [(kind, n, pack(rng.normal(face, 1))) for n in range(N_SHAPES)]
        cursor.executemany("INSERT INTO shapes VALUES (%s, %s, %s)", shapes)

    def place(layer, kind, numbers, source, where="TRUE", repeat=1, **sql):
        landmarks = versions[kind].protocol.landmarks
        fixed = {"protocol_version": versions[kind], "repeat": repeat, "statuses": b"\1" * len(landmarks)}
        fixed["iris_radii"] = pack([24 for each in landmarks if each.has_radius]) or None
        points = f"SELECT points FROM shapes WHERE kind = '{kind}' AND n = (i + {rng.integers(N_SHAPES)}) %% {N_SHAPES}"
        _insert(Annotation, numbers, where, fixed, id=_id(layer), scan=_id("scan"), source=source, points=points, **sql)

    return place


def _annotations(cast, n, kinds, versions, place):
    from facedb import models as m
    from facedb.actions.annotations import named_source, source_of
    from facedb.queries.model_versions import builtin_model_version

    for kind, model in (("mesh", builtin_model_version()), ("frontal_photo", cast.frontal_model)):
        place("model", kind, kinds[kind], _one_of([source_of(cast.study, model)]))
        _insert(
            m.Verdict,
            kinds[kind],
            fixed={"model_version": model, "protocol_version": versions[kind]},
            scan=_id("scan"),
            doubt="CASE WHEN i %% 97 BETWEEN 90 AND 94 THEN 1 ELSE 0 END + i %% 89 / 100.0",
            uncertainty="0.01 + i %% 1009 / 50000.0",
        )
    fit = {"model_version": builtin_model_version(), "sha256": "0" * 64}
    _insert(m.DenseFit, kinds["mesh"], fixed=fit, scan=_id("scan"))
    raters = [named_source(cast.study, f"Simulated rater {i}", "person", by=None) for i in range(12)]
    for rater in range(2):
        source = _one_of(raters[rater::2])
        # A tenth of the meshes are left to be worth annotating.
        for repeat in (1, 2):
            place(f"rater {rater} {repeat}", "mesh", range(n * 108 // 100), source, repeat=repeat)
        for kind in ("frontal_photo", "radiograph"):
            place(f"rater {rater} 1", kind, kinds[kind], source)
    place("corrected", "mesh", range(n * 102 // 100), _one_of(raters[::2]), supersedes=_id("rater 0 1"))
    photographs = kinds["lateral_photo"]
    place("profile", "lateral_photo", photographs, _one_of(raters))
    transferred = photographs[: n * 4 // 100]
    place("transfer", "skeletal", transferred, _one_of([named_source(cast.study, "Transfer", "transfer", by=None)]))
    radiograph = f"i - {len(kinds['radiograph'])}"
    _insert(
        m.Transfer,
        transferred,
        fixed={"matrix": [[1, 0, 0], [0, 1, 0]], "method": "points", "n_shared_points": 6},
        annotation=_id("transfer"),
        tracing=_id("rater 0 1", radiograph),
        scale=_id("scale", radiograph),
    )


def _sessions(cast, n, kinds, place):
    """A closed blind round, an open one that is half done, and a rating session that has yet to start."""
    from django.utils import timezone

    from facedb import models as m
    from facedb.actions.annotations import named_source, source_of

    sources = [source_of(cast.study, user) for user in cast.annotators]
    consensus = _one_of([named_source(cast.study, "Consensus", "consensus", by=None)])
    cast.sessions = {}
    for name, numbers, last_done, design in (
        ("closed", range(n // 5), n // 5, {"closed_at": timezone.now()}),
        ("open", range(n // 5, n * 3 // 5), n * 2 // 5, {}),
        ("rating", kinds["frontal_photo"][: n // 25], 0, {"mode": "rating", "rating_scales": ["symmetry"]}),
    ):
        version = cast.frontal if name == "rating" else cast.protocol_version
        session = cast.sessions[name] = m.AnnotationSession.objects.create(
            study=cast.study, name=f"The {name} round", protocol_version=version, seed=0, **design
        )
        session.centres.set(cast.large)
        done = f"i < {last_done}"
        place("consensus", "mesh", numbers, consensus, done)
        _insert(
            m.Case,
            numbers,
            fixed={"session": session},
            id=_id("case"),
            scan=_id("scan"),
            state=f"CASE WHEN NOT {done} THEN 'open' WHEN i %% 11 = 0 THEN 'disputed' ELSE 'done' END",
            worst_mm=f"CASE WHEN {done} THEN i %% 293 / 100.0 END",
            consensus=f"CASE WHEN {done} THEN {_id('consensus')} END",
        )
        for slot, turn in ((0, "first"), (1, "first"), (0, "repeat")):
            who, is_done = f"i + {slot} * (1 + i / {N_ANNOTATORS} %% 7)", done if turn == "first" else "FALSE"
            place(f"turn {slot}", "mesh", numbers, _one_of(sources, who), is_done)
            _insert(
                m.Assignment,
                numbers,
                "TRUE" if turn == "first" else f"i / {N_ANNOTATORS} %% 5 = 0 AND {name != 'closed'}",
                {"turn": turn},
                case=_id("case"),
                annotator=_one_of(cast.annotators, who),
                position="i * 7919 %% 10007",
                available_at="now()" if turn == "first" else f"CASE WHEN {done} THEN now() + interval '1 year' END",
                submitted_at=f"CASE WHEN {is_done} THEN now() END",
                seconds=f"CASE WHEN {is_done} THEN 60 + i %% 50 ELSE 0 END",
                annotation=f"CASE WHEN {is_done} THEN {_id(f'turn {slot}')} END",
            )


def _jobs(cast, n):
    from facedb import models as m

    jobs, by = range(n // 25), cast.coordinator
    job = {"study": cast.study, "kind": "ingest", "title": "Read the upload", "state": "done", "created_by": by}
    _insert(m.Job, jobs, fixed=job, id=_id("job"), finished_at="now()")
    _insert(m.Job.centres.through, jobs, job=_id("job"), centre=_one_of(cast.large))
    _insert(m.Upload, jobs, fixed={"created_by": by}, id=_id("upload"), job=_id("job"), centre=_one_of(cast.large))
    cast.large_upload = cast.b.uploads.earliest("created_at")
    added = {"upload": cast.large_upload, "outcome": "added"}
    _insert(m.UploadOutcome, range(n // 10), fixed=added, name="i || '.obj'", scan=_id("scan", "3 * i"))


def _events(cast, n):
    """They count as sealed, so that no server spends its time on them. Their chain would not verify."""
    from facedb import models as m

    verbs = ["annotation.created"] * 10 + ["view.assignment", "assignment.submitted", "view.scan", "scan.added"] * 2
    _insert(
        m.AuditEvent,
        range(20 * n),
        fixed={"study": cast.study, "target_type": "scan", "digest": "0" * 64, "is_vouched": True},
        actor=_one_of(people := [cast.coordinator, *cast.annotators]),
        actor_name=_one_of([each.username for each in people]),
        position="i + 1",
        centre_id=_one_of(cast.large, f"i %% {n}"),
        subject_id=_id("subject", f"i %% {n}"),
        verb=_one_of([*verbs, "consent.granted"]),
        target_id=_id("scan", f"i %% {n}"),
        created_at=f"now() - interval '400 days' * (1 - i / {20 * n}.0)",
    )


def _work_on(cast):
    """What the product itself makes of the rows. Each step is made once."""
    from django.db import connection

    from analytics.analyses import analyses
    from facedb.actions import datasets, norms
    from facedb.actions.analyses import request_run
    from facedb.queries.analyses import Question
    from facedb.queries.cohort_criteria import Criteria
    from tests.jobs import run_queued

    study, by = cast.study, cast.statistician
    bias = Question(study, analyses()["bias"], list(study.centres.all()))
    cleft = Criteria(centres=[str(cast.b.pk)], where={"diagnosis": ["cleft"]})
    for name, made, make in (
        ("a dataset", study.datasets.filter(name="All"), lambda: datasets.freeze(study, "All", by=by)),
        ("a small one", study.datasets.filter(name="Cleft"), lambda: datasets.freeze(study, "Cleft", cleft, by=by)),
        ("norms", study.norm_sets, lambda: norms.derive(study, "Controls", ["diagnosis=none"], [cast.b], by=by)),
        ("an analysis", study.analysis_runs, lambda: (request_run(bias, by=by), run_queued())),
    ):
        if not made.exists():
            began = time.process_time()
            make()
            connection.cursor().execute("VACUUM ANALYZE facedb_datasetscan, facedb_datasetmember")
            print(f"Made {name} in {time.process_time() - began:.0f} s of CPU.", flush=True)
