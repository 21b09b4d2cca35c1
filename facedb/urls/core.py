from django.urls import path

from facedb.views import health, imports, imports_subjects, jobs, overview, scans, studies, subjects, uploads

STUDY = "studies/<uuid:study_id>/"
SUBJECT = "subjects/<uuid:subject_id>/"
SCAN = "scans/<uuid:scan_id>/"
UPLOAD = "uploads/<uuid:upload_id>/"

urlpatterns = [
    path("", studies.home, name="home"),
    path("studies/new/", studies.new, name="study-new"),
    path(STUDY, overview.overview, name="study"),
    path(STUDY + "settings/", studies.settings, name="study-settings"),
    path(STUDY + "subjects/", subjects.subject_list, name="subjects"),
    path(STUDY + "subjects/new/", subjects.new, name="subject-new"),
    path(STUDY + "subjects/consent/", subjects.record_consent, name="subjects-consent"),
    path(SUBJECT, subjects.detail, name="subject"),
    path(SUBJECT + "edit/", subjects.edit, name="subject-edit"),
    path(SUBJECT + "consent/", subjects.own_consent, name="subject-consent"),
    path(SUBJECT + "visits/new/", subjects.edit_visit, name="visit-new"),
    path(SUBJECT + "visits/<uuid:visit_id>/", subjects.edit_visit, name="visit-edit"),
    path(STUDY + "scans/", scans.scan_list, name="scans"),
    path(STUDY + "review/", scans.review, name="review"),
    path(STUDY + "landmark/", scans.landmark, name="landmark"),
    path(SCAN, scans.detail, name="scan"),
    path(SCAN + "preview/", scans.preview, name="scan-preview"),
    path(SCAN + "original/", scans.original, name="scan-original"),
    path(SCAN + "dense-fit/", scans.dense_fit, name="scan-dense-fit"),
    path(SCAN + "scale/", scans.set_scale, name="scan-scale"),
    path(SCAN + "review/", scans.decide, name="scan-review"),
    path("twins/<uuid:outcome_id>/dismiss/", scans.dismiss_twin, name="twin-dismiss"),
    path(STUDY + "upload/", uploads.new, name="upload-new"),
    path(STUDY + "upload/filing/", uploads.filing, name="upload-filing"),
    path(UPLOAD, uploads.detail, name="upload"),
    path(UPLOAD + "file/", uploads.add_file, name="upload-file"),
    path(UPLOAD + "start/", uploads.start, name="upload-start"),
    path(STUDY + "import/", imports.new, name="import-new"),
    path(STUDY + "import-subjects/", imports_subjects.new, name="subject-import-new"),
    path(UPLOAD + "columns/", imports_subjects.dry_run, name="subject-import-plan"),
    path(UPLOAD + "dry-run/", imports.dry_run, name="import-plan"),
    path(STUDY + "jobs/", jobs.job_list, name="jobs"),
    path("jobs/<uuid:job_id>/progress/", jobs.progress, name="job-progress"),
    path("jobs/<uuid:job_id>/cancel/", jobs.cancel, name="job-cancel"),
    path("jobs/<uuid:job_id>/retry/", jobs.retry, name="job-retry"),
    path("health/", health.health, name="health"),
]
