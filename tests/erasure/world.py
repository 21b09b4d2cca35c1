"""A subject who has one of everything, each with a mark, and a search of all that is stored for those marks."""

import gzip
import io
import json
import subprocess
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path

import numpy as np
from axes.models import AccessAttempt
from django.conf import settings
from django.contrib.sessions.backends.db import SessionStore
from django.contrib.sessions.models import Session
from django.core.files.base import ContentFile
from django.db import connection
from django.utils import timezone

from facedb import audit
from facedb.actions import exports, sessions, subject_import, uploads
from facedb.actions.promotions import promote
from facedb.actions.refiling import refile
from facedb.exports.orders import Order
from facedb.jobs import checkpoints
from facedb.jobs.queue import enqueue
from facedb.jobs.runner import run
from facedb.models import (
    Annotation,
    Brief,
    Correction,
    Covariate,
    DenseFit,
    HeldOutPrediction,
    Job,
    Membership,
    NormSet,
    Rating,
    Refiling,
    Scan,
    ScanFile,
    Still,
    Tracking,
    TrainingRun,
    Transfer,
    Verdict,
    Visit,
)
from facedb.queries.cohort_criteria import Criteria
from facedb.store import files
from tests.cephalometry.pairs import in_force
from tests.jobs import run_queued
from tests.lifecycle import studies
from tests.sessions import work

PSEUDONYM = "Zq-4711"
TEXTS = {
    "pseudonym": PSEUDONYM,
    "diagnosis": "mark-diagnosis",
    "covariate": "mark-covariate",
    "visit date": "1961-07-23",
    "device": "mark-device",
    "file name": "mark-surname",
    "refused file name": "mark-maiden-name",
    "draft": "mark-draft",
    "reason": "mark-reason",
    "norm": "mark-norm",
    "file bytes": "mark-bytes",
}
EVERY_CONSENT = ("analysis", "training", "sharing")


def zipped(**members):
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return data.getvalue()


def fill(cast):
    """Return the marks, by what they mark. Needs the stand-in engine."""
    cast.subject_z = cast.subject(PSEUDONYM, consent=EVERY_CONSENT, diagnosis=TEXTS["diagnosis"])
    _records(cast, cast.subject_z)
    _work_on(cast, cast.subject_z)
    _uploads(cast)
    _mentions(cast)
    scans = Scan.objects.filter(visit__subject=cast.subject_z)
    hashes = {*scans.values_list("sha256", flat=True), cast.fit.sha256, cast.tracking.sha256} - {""}
    points = [bytes(each.points) for each in Annotation.objects.filter(scan__in=scans)]
    return (
        {name: text.encode() for name, text in TEXTS.items()}
        | {f"hash {n}": each.encode() for n, each in enumerate(sorted(hashes))}
        | {f"points {n}": each[:32] for n, each in enumerate(points)}
    )


def _stored_scan(cast, subject, kind):
    data = f"{TEXTS['file bytes']} {kind}".encode()
    stored = {"sha256": files.put(data), "preview_sha256": files.put(gzip.compress(data, mtime=0))}
    scan = cast.scan(subject, kind=kind, file_name=f"{TEXTS['file name']}/{kind}", **stored)
    ScanFile.objects.create(scan=scan, name=f"{TEXTS['file name']}.png", sha256=scan.sha256, n_bytes=len(data))
    return scan


def _records(cast, subject):
    Covariate.objects.create(study=cast.study, name="notes", type="text", is_released=True)
    subject.covariates = {"notes": TEXTS["covariate"]}
    subject.save()
    version, random = studies.protocol_of(cast.study), np.random.default_rng(3)
    cast.others = studies.enrol(cast, range(8), consent=EVERY_CONSENT)
    cast.radiograph = studies.coded_scan(cast, subject, 99, device=TEXTS["device"])
    points = studies.truth(version, 99) + random.random((19, 2))
    tracing = cast.annotation(cast.radiograph, "R1", points, version)
    Visit.objects.filter(subject=subject).update(date=TEXTS["visit date"])

    mesh, photograph, clip, still = (
        _stored_scan(cast, subject, kind) for kind in ("mesh", "lateral_photo", "video", "frontal_photo")
    )
    carried = cast.annotation(photograph, "R2", points + 0.5, in_force(cast, "ceph19", "lateral_photo"))
    fitted = {"scale": cast.radiograph.scale, "matrix": [], "method": "hand", "n_shared_points": 0}
    Transfer.objects.create(annotation=carried, tracing=tracing, **fitted)
    Still.objects.create(clip=clip, frame=0, scan=still)
    Refiling.objects.create(scan=clip, from_subject_id=subject.pk, from_visit_id=clip.visit_id)
    Rating.objects.create(visit=clip.visit, source=tracing.source, scale_name="house_brackmann", value=3)
    Correction.objects.create(scan=cast.radiograph, protocol_version=version, draft={"note": TEXTS["draft"]})

    cast.session = work.session_of(cast, [mesh], [cast.annotator_a], name=f"Again for {PSEUDONYM}")
    turn = work.hand_in(work.queue(cast.annotator_a)[0], work.TRUTH + random.random((20, 3)) / 10)
    sessions.reopen(turn, TEXTS["reason"], by=cast.coordinator)
    norms = {"curves": [{"measure": TEXTS["norm"]}], "n_controls": 1, "confirmed_at": timezone.now()}
    NormSet.objects.create(study=cast.study, name="Ours", protocol_version=cast.protocol_version, **norms).controls.add(
        mesh
    )
    cast.mesh, cast.clip = mesh, clip


def _work_on(cast, subject):
    by, everyone = cast.coordinator, [PSEUDONYM, *(f"S{number}" for number in range(8))]
    Membership.objects.filter(user=by).update(may_export_faces=True)
    cast.without = studies.frozen(cast, "Healthy", where={"diagnosis": ["healthy"]})
    cast.dataset = studies.frozen(cast, "Everyone", shares=(100, 0, 0), where={"subject": everyone})
    cast.model = studies.trained(cast, cast.dataset, note=f"With {PSEUDONYM}")
    promote(cast.model, reason=f"Better on {PSEUDONYM}", by=by)
    Job.objects.filter(state="queued").update(state="cancelled")
    cast.export = exports.request_export(cast.dataset, Order("archive", with_scans=True), by=by)
    cast.kept_export = exports.request_export(cast.without, Order("csv"), by=by)
    run_queued()
    for export in (cast.export, cast.kept_export):
        export.refresh_from_db()
        exports.open_export(export, by=by).close()

    by_model = {"model_version": cast.model}
    cast.fit = DenseFit.objects.create(scan=cast.mesh, sha256=files.put(b"mark-bytes of a fit"), **by_model)
    cast.tracking = Tracking.objects.create(scan=cast.clip, sha256=files.put(b"mark-bytes of a track"), **by_model)
    Verdict.objects.create(scan=cast.clip, **by_model)
    HeldOutPrediction.objects.create(
        scan=cast.mesh, protocol_version=cast.protocol_version, points=b"mark-bytes", radii95=b"", **by_model
    )

    def job(kind, parameters=None):
        return enqueue(kind, "Work", parameters or {}, study=cast.study, centres=[cast.a], by=by)

    result = zlib.compress(json.dumps({"worst": PSEUDONYM}).encode())
    cast.run = cast.study.analysis_runs.create(job=job("analyses"), stored_result=result, analysis="reliability")
    cast.run.centres.set([cast.a])
    for _ in range(2):  # PostgreSQL samples no table of one row
        Brief.objects.create(study=cast.study, job=job("briefs"), content=TEXTS["diagnosis"])
    query = json.dumps(Criteria(where={"subject": [PSEUDONYM.lower()]}).to_dict())
    failed = job("freezing", {"name": f"Only {PSEUDONYM}", "query": query})
    Job.objects.filter(pk=failed.pk).update(state="failed", message=f"There are: '{TEXTS['diagnosis']}'.")
    training = TrainingRun.objects.create(study=cast.study, job=job("training"), dataset=cast.dataset, budget_s=1)
    (folder := checkpoints.folder(training.job, "inputs")).mkdir(parents=True)
    (folder / "patches").write_text(TEXTS["file bytes"])


def _uploads(cast):
    by, refused = cast.coordinator, TEXTS["refused file name"]
    table = ContentFile(f"file,subject\n{refused}.ply,{PSEUDONYM}\nother.ply,S1\n".encode(), name="files.csv")
    sent = [(name, ContentFile(b"broken")) for name in (f"{refused}.ply", f"{refused}.png", "other.ply")]
    cast.upload = uploads.upload_scans(cast.a, sent, table=table, by=by)
    run(str(cast.upload.job_id))
    cast.upload.outcomes.create(name=f"{TEXTS['file name']}/mesh", outcome="added", scan=cast.mesh)
    waiting = uploads.upload_scans(
        cast.a, [("all.zip", ContentFile(zipped(**{f"{PSEUDONYM}.ply": "mark-bytes"})))], by=by
    )
    Job.objects.filter(pk=waiting.job_id).update(state="running", result={"at": f"{refused}.ply", "n_deaths": 0})
    # Sent at another centre, by someone who may import for both.
    subject_import.stage_table(
        cast.b, ContentFile(f"centre,subject\nA,{PSEUDONYM}\n".encode(), name="t.csv"), None, by=by
    )


def _mentions(cast):
    other = cast.others[0]
    stray = cast.scan(cast.subject_z, mesh=work.TRIANGLE, file_name=f"{PSEUDONYM}/{PSEUDONYM}.ply")
    ScanFile.objects.create(scan=stray, name=stray.main_name, sha256=stray.sha256, n_bytes=1)
    cast.stray = refile(stray, other.visit, TEXTS["reason"], by=cast.coordinator)
    Scan.objects.filter(pk=other.pk).update(quality_reason=f"Looks like {PSEUDONYM.upper()}.")
    audit.record("study.locked", cast.study, by=cast.coordinator, reason=f"After {PSEUDONYM}'s visit")
    session = SessionStore()
    session["_messages"] = f"The scan of {PSEUDONYM} is marked."
    session.create()
    AccessAttempt.objects.create(username="x", get_data=f"next=/subjects/?q={PSEUDONYM}", failures_since_start=1)


def _opened(data):
    """The bytes, and whatever is packed in them."""
    yield data
    with suppress(zlib.error):
        yield from _opened(zlib.decompress(data, 32 + zlib.MAX_WBITS))
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(io.BytesIO(data)) as archive:
        for name in archive.namelist():
            yield from _opened(archive.read(name))


def in_tables():
    with connection.cursor() as cursor:
        for table in connection.introspection.table_names():
            cursor.execute(f'SELECT * FROM "{table}"')
            for value in (value for row in cursor.fetchall() for value in row):
                is_binary = isinstance(value, bytes | memoryview)
                yield from ((table, data) for data in (_opened(bytes(value)) if is_binary else [str(value).encode()]))
    yield from (("a session", str(each.get_decoded()).encode()) for each in Session.objects.all())


def in_files():
    """The store, and beside it the checkpoints and the log of erasures."""
    for path in Path(settings.MEDIA_ROOT).parent.rglob("*"):
        if path.is_file():
            yield from ((f"the file {path.name}", data) for data in (path.name.encode(), *_opened(path.read_bytes())))


def in_raw_database():
    if connection.vendor == "sqlite":
        # Closing a file would drop this process's locks on it, so another process reads them.
        name = Path(connection.settings_dict["NAME"])
        for path in name.parent.glob(f"{name.name}*"):
            yield path.name, subprocess.run(["cat", path], capture_output=True, check=True).stdout
    else:
        with connection.cursor() as cursor:
            cursor.execute(
                "SELECT most_common_vals::text, histogram_bounds::text FROM pg_stats WHERE schemaname = 'public'"
            )
            yield "pg_stats", str(cursor.fetchall()).encode()


def traces(marks, *places):
    """Each mark that is found, with where."""
    gathered = {}
    for where, data in (each for place in places for each in place()):
        gathered.setdefault(where, []).append(data)
    stores = {where: b"\n".join(parts).lower() for where, parts in gathered.items()}
    return {(name, where) for name, mark in marks.items() for where, data in stores.items() if mark.lower() in data}
