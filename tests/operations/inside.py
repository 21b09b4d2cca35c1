"""Fill an installation, or read it. `python -m tests.operations.inside FUNCTION ARGUMENTS` prints JSON."""

import hashlib
import json
import os
import sys
from collections import Counter

import django

os.environ["DJANGO_SETTINGS_MODULE"] = "facedb.settings"
django.setup()

from django.apps import apps  # noqa: E402
from django.conf import settings  # noqa: E402

from facedb import models, schema  # noqa: E402
from facedb.store import files  # noqa: E402


def _cast():
    from tests.cast import Cast

    settings.PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
    schema.bring_up_to_date()
    return Cast()


def _token(user):
    from facedb.actions import accounts

    return accounts.create_token("test", 1, by=user)


def open_session(n_cases):
    """Two annotators, each with this many scans to do. The model leaves those alone: they are at another centre."""
    from tests.sessions import work

    cast = _cast()
    annotators = [cast.annotator_a, cast.annotator_a2]
    if n_cases := int(n_cases):
        work.session_of(cast, work.scans(cast, n_cases), annotators, repeat_share=0)
    return {
        "study": str(cast.study.pk),
        "centre": str(cast.b.pk),
        "coordinator": _token(cast.coordinator_b),
        "annotators": [_token(user) for user in annotators],
        "draft": work.draft_of(cast.protocol.names, work.TRUTH),
    }


def results():
    """What there is of each uploaded scan and each assignment, and what `facedb verify` finds."""
    import numpy as np

    from facedb.backups.verifying import verify
    from facedb.models.sessions import Assignment

    events = Counter(models.AuditEvent.objects.values_list("verb", "target_id"))
    scans = {}
    for scan in models.Scan.objects.filter(visit__subject__centre__name="B"):
        points = list(scan.annotations.all())
        counts = [len(points), scan.dense_fits.count(), scan.verdicts.exclude(doubt=None).count()]
        counts += [events[verb, str(scan.pk)] for verb in ("scan.created", "scan.fitted")]
        counts += [sum(events["annotation.created", str(each.pk)] for each in points)]
        scans.setdefault(scan.sha256, []).append(counts)
    assignments = {
        str(each.pk): {
            "version": each.draft_version,
            "n_submissions": events["assignment.submitted", str(each.pk)],
            "points": each.annotation and np.round(each.annotation.point_array, 2).tolist(),
        }
        for each in Assignment.objects.all()
    }
    return {
        "scans": scans,
        "assignments": assignments,
        "n_by_people": models.Annotation.objects.filter(source__kind="person").count(),
        "n_machines": models.Job.objects.values("machine").order_by().distinct().count(),
        "n_attempts": sum(models.Job.objects.values_list("attempt", flat=True)),
        "faults": [fault for finding in verify() for fault in finding.faults],
    }


def small_study():
    """Two raters and a model on six scans, with dashboards, a dataset, an export, and an upload that is under way."""
    import numpy as np
    from django.core.files.base import ContentFile

    from analytics.analyses import analyses
    from facedb.actions import uploads
    from facedb.actions.analyses import request_run
    from facedb.actions.datasets import freeze
    from facedb.actions.exports import request_export
    from facedb.exports.orders import Order
    from facedb.queries.analyses import Question
    from tests.faces import face, fitted_scan, true_points
    from tests.jobs import run_queued

    cast, rng = _cast(), np.random.default_rng(0)
    by = cast.coordinator
    for seed in range(6):
        subject = cast.subject(f"Zoë {seed}", diagnosis='a "quoted"\tword,\n\\N and \u2028 more')
        scan = fitted_scan(cast, face(seed).vertices, subject)
        for rater, repeat in (("R1", 1), ("R1", 2), ("R2", 1)):
            points = true_points(face(seed), cast.protocol)
            cast.annotation(scan, rater, points + rng.normal(0, 1, points.shape), repeat=repeat)
    for name in ("accuracy", "reliability"):
        request_run(Question(cast.study, analyses()[name], [cast.a, cast.b], "mesh", ""), by=by)
    request_export(freeze(cast.study, "Baseline", by=by), Order("archive"), by=by)
    run_queued()
    uploads.stage(uploads.open_upload(cast.a, by=by), "waiting.ply", ContentFile(b"ply"), by=by)
    return {"subject": str(subject.pk), "token": _token(by)}


def erase(subject):
    from facedb.actions import withdrawals

    subject = models.Subject.objects.get(pk=subject)
    withdrawals.erase(subject, subject.pseudonym, by=models.User.objects.get(username="coordinator"))
    return {}


def _digest(value):
    text = json.dumps(value, sort_keys=True, default=lambda each: each.hex() if isinstance(each, bytes) else str(each))
    return hashlib.sha256(text.encode()).hexdigest()


def figures():
    """Every table as the models read it. Then every dashboard that has been opened and every dataset, made afresh."""
    from analytics.analyses import analyses
    from facedb.actions.analyses import request_run
    from facedb.exports.contents import Contents
    from facedb.exports.orders import Order
    from facedb.exports.writing import write
    from facedb.jobs import runner
    from facedb.queries.analyses import Question
    from facedb.queries.datasets import open_records
    from facedb.queries.records import BLOBS

    found = {"secret": _digest(settings.SECRET_KEY), "n_subjects": models.Subject.objects.count()}
    for model in apps.get_app_config("facedb").get_models(include_auto_created=True):
        rows = model.objects.order_by("pk").values()
        if model is models.AuditEvent:  # `verify` checks the seals, of which the last come after the backup
            rows = rows.exclude(verb__in=("study.backed_up", "study.restored")).values("pk", "created_at", "verb")
        if model is not models.Machine:
            found[f"table {model.__name__}"] = _digest(list(rows))
    done = models.AnalysisRun.objects.filter(analysis__in=list(analyses())).exclude(finished_at=None)
    for run in {run.key: run for run in done.defer("stored_result")}.values():
        asked = {name: getattr(run, name) for name in ("scan_kind", "unit", "track", "dataset", "parameters")}
        question = Question(run.study, analyses()[run.analysis], list(run.centres.all()), **asked)
        again = request_run(question, by=run.created_by, again=True)
        runner.run(str(again.job_id))
        found[f"dashboard {run.analysis} {run.key}"] = _digest(
            models.AnalysisRun.objects.get(pk=again.pk).result.to_dict()
        )
    for dataset in models.Dataset.objects.filter(erased_at=None):
        with files.draft() as draft:
            write(Contents(dataset, open_records(dataset.created_by, dataset, BLOBS), []), Order("archive"), draft)
            draft.seek(0)
            found[f"dataset {dataset.pk}"] = hashlib.sha256(draft.read()).hexdigest()
    return found


def tables():
    """Each table's columns, constraints and indexes, without the names that a database makes up."""
    from django.db import connection

    from facedb.models import triggers

    found, look = {"guards": triggers.are_installed()}, connection.introspection
    with connection.cursor() as cursor:
        for table in look.table_names():
            columns = [(c.name, c.type_code, c.null_ok, c.default) for c in look.get_table_description(cursor, table)]
            rules = [
                ("" if name.startswith(("__", "fk_")) else name, each)
                for name, each in look.get_constraints(cursor, table).items()
            ]
            found[table] = sorted(map(repr, columns + rules))
        cursor.execute("SELECT app, name FROM django_migrations")
        return found | {"migrations": sorted(cursor.fetchall())}


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
