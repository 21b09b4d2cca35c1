"""Centre B, with one of everything that a centre can hold or that is worked out from it, and a marker in each text.

The routes all point at centre A. So A's people ask for their own pages, lists and files while this lies beside them.
"""

import numpy as np
from django.apps import apps
from django.core.files.base import ContentFile
from django.db import IntegrityError, models, transaction
from django.db.models.functions import Concat, Left

from analytics.analyses import analyses
from facedb import audit
from facedb.actions import annotations, predictions, subjects, transfers, uploads
from facedb.actions.analyses import request_run
from facedb.actions.datasets import freeze
from facedb.actions.exports import request_export
from facedb.actions.model_versions import add_version
from facedb.exports.orders import Order
from facedb.jobs import runner
from facedb.jobs.queue import enqueue
from facedb.models import Centre, Covariate, Job, NormSet, Scan, Subject, TrainingRun, Visit
from facedb.models.paths import path_to
from facedb.queries.analyses import Question
from facedb.queries.cohort_criteria import Criteria
from facedb.queries.transfers import Pairing
from facedb.store import files
from landmarking.cephalometry.superimposition import Superimposition
from tests.cephalometry.pairs import stored_pair
from tests.faces import PlantedEngine, face
from tests.routes.models import model_of
from tests.sessions.work import TRIANGLE, hand_in, queue, session_of

MARKER = "secret-of-b"
# Text that programs read, and that no user types.
CODES = {
    "analysis", "clearance", "code_version", "engine", "expression", "key", "kind", "preview_type", "scope", "track",
    "version", "subgroup",
}  # fmt: skip


def fill(cast):
    lead, b = cast.coordinator, cast.b
    Covariate.objects.create(study=cast.study, name="remark", type="text", is_released=True)
    subject = cast.subject(MARKER, b, ("analysis", "training", "sharing"), covariates={"remark": MARKER})
    gone = cast.subject(f"{MARKER}-withdrawn", b)
    subjects.record_consent(Subject.objects.filter(pk=gone.pk), ["analysis"], False, by=cast.coordinator_b)
    scan = cast.scan(subject, mesh=TRIANGLE, file_name=f"{MARKER}/scan.ply")
    scan.files.create(name=f"{MARKER}.jpg", sha256=scan.sha256, n_bytes=1)
    cast.scan(subject, visit="2", mesh=TRIANGLE, quality="doubtful")
    found = PlantedEngine().predict(face(1), cast.protocol)
    predictions.record(scan, cast.protocol_version, annotations.source_of(cast.study, cast.model_version), found)
    cast.annotation(scan, f"rater {MARKER}", found.points + np.random.default_rng(1).normal(0, 1, (20, 3)))
    pair = stored_pair(cast, subject, seed=1)
    transfers.record(Pairing(lead, pair.photograph), Superimposition(pair.truth.matrix, "hand", {}, 0, [], []))
    session_of(cast, [scan], [cast.annotator_b])
    hand_in(queue(cast.annotator_b)[0], found.points + 3)
    upload = uploads.upload_scans(b, [("file.ply", ContentFile(b"ply"))], by=cast.coordinator_b)
    upload.outcomes.create(name="twin.ply", outcome="refused", scan=scan, twin=cast.scan_a)
    cast.upload_a.outcomes.create(name="twin.ply", outcome="refused", twin=scan)
    audit.record("scan.changed", scan, by=cast.coordinator_b, reason=MARKER)
    mark(b)

    # Of B alone, and of both centres together.
    for number, centres in enumerate(([b], [cast.a, b])):
        dataset = freeze(cast.study, f"{MARKER} {number}", Criteria(centres=[each.pk for each in centres]), by=lead)
        cast.export_b = request_export(dataset, Order(("xlsx", "archive")[number]), by=lead)
        cast.run_b = request_run(Question(cast.study, analyses()["accuracy"], centres), by=lead)
        runner.run(str(cast.run_b.job_id))
        job = enqueue("training", MARKER, {}, study=cast.study, centres=centres, by=lead)
        Job.objects.filter(pk=job.pk).update(state="failed", message=MARKER)
        about, data = model_of(cast, 7 + number)
        model = add_version(
            cast.protocol_version, about, files.put(data), centres, by=lead, dataset=dataset, note=MARKER
        )
        shared = {"study": cast.study, "job": job, "dataset": dataset, "engine": "mesh3d", "budget_s": 1}
        shared["counts"] = {"n_subjects": 0, "by": [["diagnosis", [[MARKER, 1]]]]}
        TrainingRun.objects.create(**shared, note=MARKER, model_version=model).centres.set(centres)
        norms = {"protocol_version": cast.protocol_version, "curves": [], "confirmed_at": job.created_at}
        NormSet.objects.create(study=cast.study, name=MARKER, citation=MARKER, n_controls=1, **norms).centres.set(
            centres
        )
    Job.objects.filter(centres=b).update(message=MARKER)
    rows = [*b.subjects.all(), *Visit.objects.filter(subject__centre=b), *Scan.objects.filter(visit__subject=subject)]
    cast.ids_b = [row.pk for row in (*rows, *scan.annotations.all(), upload, *b.jobs.all())]
    cast.subject_b, cast.scan_b = Subject.objects.get(pk=subject.pk), scan


def mark(centre):
    """Put the marker before every free text of the centre's rows, in whichever tables and columns there are by now."""
    for model in apps.get_app_config("facedb").get_models():
        if path := path_to(model, Centre):
            rows = model.objects.filter(**{"__".join(key.name for key in path): centre})
        elif any(each.name == "centres" for each in model._meta.many_to_many):
            rows = model.objects.filter(centres=centre)
        else:
            continue
        for field in model._meta.concrete_fields:
            is_text = isinstance(field, models.CharField | models.TextField)
            if is_text and not field.choices and field.name not in CODES and "sha256" not in field.name:
                text = Concat(models.Value(MARKER), field.name, output_field=models.TextField())
                try:
                    with transaction.atomic():
                        rows.update(**{field.name: Left(text, field.max_length or 1000)})
                except IntegrityError:
                    assert rows.filter(**{f"{field.name}__contains": MARKER}), f"{field} is frozen: mark it in `fill`"
