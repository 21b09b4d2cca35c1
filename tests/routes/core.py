from django.core.files.uploadedfile import SimpleUploadedFile

from tests.routes.table import (
    COORDINATORS,
    COORDINATORS_OF_A,
    LEAD,
    PUBLIC,
    READERS,
    READERS_OF_A,
    SIGNED_IN,
    STUDY_MEMBERS,
    Route,
)
from tests.routes.world import TABLE

ADMINISTRATOR = {"administrator"}
STAFF_OF_A = READERS_OF_A | {"annotator_a", "annotator_a2"}


def get(people):
    return {"GET": people}


def post(people):
    return {"POST": people}


def both(people):
    return get(people) | post(people)


def of(name):
    return lambda world: [getattr(world, name).pk]


def failed_job(world):
    world.study.jobs.filter(pk=world.job_a.pk).update(state="failed")
    return [world.job_a.pk]


def released(world):
    world.release_face(world.subject_a)
    return [world.scan_a.pk]


def visit(world):
    return [world.scan_a.visit_id]


def at_a(**given):
    return lambda world: {"centre": world.a.pk, **given}


def table_at_a(contents):
    return lambda world: {"centre": world.a.pk, "table": SimpleUploadedFile("t.csv", contents)}


STUDY, SUBJECT, SCAN, JOB = of("study"), of("subject_a"), of("scan_a"), of("job_a")

PAGES = {
    "home": Route(get(SIGNED_IN)),
    "study-new": Route(both(ADMINISTRATOR)),
    "study": Route(get(STUDY_MEMBERS), STUDY),
    "study-settings": Route(both(LEAD), STUDY, lambda world: {"part": "centre", "centre-name": "C"}),
    "subjects": Route(get(READERS), STUDY),
    "subject-new": Route(both(COORDINATORS), STUDY, at_a(pseudonym="new")),
    "subjects-consent": Route(post(COORDINATORS), STUDY, lambda world: {"purposes": "sharing", "decision": "all"}),
    "subject": Route(get(READERS_OF_A), SUBJECT),
    "subject-edit": Route(both(COORDINATORS_OF_A), SUBJECT, lambda world: {"pseudonym": "new"}),
    "subject-consent": Route(
        post(COORDINATORS_OF_A), SUBJECT, lambda world: {"purposes": "sharing", "decision": "granted"}
    ),
    "visit-new": Route(both(COORDINATORS_OF_A), SUBJECT, lambda world: {"label": "2"}),
    "visit-edit": Route(
        both(COORDINATORS_OF_A), lambda world: SUBJECT(world) + visit(world), lambda world: {"label": "2"}
    ),
    "scans": Route(get(READERS), STUDY),
    "review": Route(get(COORDINATORS), STUDY),
    "landmark": Route(post(COORDINATORS), STUDY),
    "scan": Route(get(READERS_OF_A), SCAN),
    "scan-preview": Route(get(COORDINATORS_OF_A), SCAN),
    "scan-original": Route(get(LEAD), released),
    "scan-dense-fit": Route(get(LEAD), released),
    "scan-scale": Route(post(COORDINATORS_OF_A), SCAN, lambda world: {"mm_per_unit": 2}),
    "scan-review": Route(post(COORDINATORS_OF_A), SCAN, lambda world: {"decision": "manual"}),
    "twin-dismiss": Route(post(COORDINATORS_OF_A), of("twin_a")),
    "upload-new": Route(both(COORDINATORS), STUDY, at_a(kind="mesh", pattern="{subject}")),
    "upload-filing": Route(post(COORDINATORS), STUDY),
    "upload": Route(get(COORDINATORS_OF_A), of("upload_a")),
    "upload-file": Route(
        post(COORDINATORS_OF_A),
        of("open_upload_a"),
        lambda world: {"path": "2.ply", "file": SimpleUploadedFile("2.ply", b"ply")},
    ),
    "upload-start": Route(post(COORDINATORS_OF_A), of("open_upload_a")),
    "import-new": Route(both(COORDINATORS), STUDY, table_at_a(TABLE)),
    "subject-import-new": Route(both(COORDINATORS), STUDY, table_at_a(b"subject,sex\n9,f\n")),
    "subject-import-plan": Route(both(LEAD), of("subject_table_a"), lambda world: {"import": "1"}),
    "import-plan": Route(both(LEAD), of("table_a")),
    "jobs": Route(get(READERS), STUDY),
    "job-progress": Route(get(READERS_OF_A), JOB),
    "job-retry": Route(post(COORDINATORS_OF_A), failed_job),
    "health": Route(get(PUBLIC)),
    "job-cancel": Route(post(COORDINATORS_OF_A), JOB),
}

LISTS = ("protocol-version", "job", "scan", "source", "annotation")
API = {
    "api-docs": Route(get(SIGNED_IN)),
    "api-schema": Route(get(SIGNED_IN)),
    **{f"api-{name}-list": Route(get(SIGNED_IN)) for name in LISTS},
    "api-study-list": Route(get(SIGNED_IN) | post(ADMINISTRATOR), data=lambda world: {"name": "S", "centres": ["A"]}),
    "api-study-detail": Route(get(STUDY_MEMBERS) | {"PATCH": LEAD}, STUDY, lambda world: {"name": "S"}),
    "api-study-landmark": Route(post(COORDINATORS), STUDY),
    "api-centre-list": Route(get(SIGNED_IN) | post(LEAD), data=lambda world: {"study": world.study.pk, "name": "C"}),
    "api-centre-detail": Route(get(STAFF_OF_A) | {"PATCH": LEAD}, of("a"), lambda world: {"name": "C"}),
    "api-protocol-version-detail": Route(get(STUDY_MEMBERS), of("protocol_version")),
    "api-job-detail": Route(get(READERS_OF_A), JOB),
    "api-job-retry": Route(post(COORDINATORS_OF_A), failed_job),
    "api-job-cancel": Route(post(COORDINATORS_OF_A), JOB),
    "api-subject-list": Route(
        get(SIGNED_IN) | post(COORDINATORS_OF_A), data=lambda world: {"centre": world.a.pk, "pseudonym": "new"}
    ),
    "api-subject-detail": Route(
        get(READERS_OF_A) | {"PATCH": COORDINATORS_OF_A}, SUBJECT, lambda world: {"sex": "male"}
    ),
    "api-subject-consent": Route(
        post(COORDINATORS_OF_A), SUBJECT, lambda world: {"purposes": ["sharing"], "granted": True}
    ),
    "api-visit-list": Route(
        get(SIGNED_IN) | post(COORDINATORS_OF_A), data=lambda world: {"subject": world.subject_a.pk, "label": "2"}
    ),
    "api-visit-detail": Route(get(READERS_OF_A) | {"PATCH": COORDINATORS_OF_A}, visit, lambda world: {"age_years": 9}),
    "api-scan-detail": Route(get(READERS_OF_A), SCAN),
    "api-scan-original": Route(get(LEAD), released),
    "api-scan-preview": Route(get(COORDINATORS_OF_A), SCAN),
    "api-scan-dense-fit": Route(get(LEAD), released),
    "api-scan-scale": Route(post(COORDINATORS_OF_A), SCAN, lambda world: {"mm_per_unit": 2}),
    "api-scan-review": Route(post(COORDINATORS_OF_A), SCAN, lambda world: {"decision": "manual"}),
    "api-source-detail": Route(get(READERS_OF_A), lambda world: [world.annotation_a.source_id]),
    "api-annotation-detail": Route(get(READERS_OF_A), of("annotation_a")),
    "api-upload-list": Route(
        get(SIGNED_IN) | post(COORDINATORS_OF_A),
        data=lambda world: {"centre": world.a.pk, "files": SimpleUploadedFile("1.ply", b"ply")},
        multipart=True,
    ),
    "api-upload-detail": Route(get(COORDINATORS_OF_A), of("upload_a")),
    "api-upload-subjects": Route(
        post(COORDINATORS_OF_A),
        data=table_at_a(b"subject,sex\n9,f\n"),
        multipart=True,
    ),
    "api-upload-landmarks": Route(
        post(COORDINATORS_OF_A),
        data=table_at_a(TABLE),
        multipart=True,
    ),
}

ROUTES = PAGES | API
