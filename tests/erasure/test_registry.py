"""Whoever adds a table, or a column of checksums, must say here what an erasure and a backup make of it."""

from django.apps import apps
from django.db.models import CASCADE

from facedb.actions.erasing_text import NOTES
from facedb.models import Subject
from facedb.store.columns import FILE_COLUMNS

# Rows that go with their subject. The world of `test_erasure` must have one of each.
OWN = {
    "Subject", "Consent", "Visit", "Scan", "ScanFile", "Scale", "Refiling", "Annotation", "Rating", "Verdict",
    "DenseFit", "Tracking", "Still", "Correction", "Transfer", "Case", "Assignment", "DatasetScan", "DatasetMember",
    "SeenSubject", "HeldOutPrediction", "UploadOutcome",
}  # fmt: skip
# Rows about many subjects, which a step of the erasure deletes or changes.
SHARED = {
    "AnalysisRun", "Evaluation", "Brief", "Dataset", "Export", "Job", "NormSet", "TrainingRun", "Upload", "UploadFile",
    "AuditEvent", "Session", "AccessAttempt",
} | {model.__name__ for model, _, _ in NOTES}  # fmt: skip
# Of accounts and a study's design. A ticket holds a job's id, a qualification an annotator's mean, a tombstone ids.
NO_SUBJECT = {
    "User", "ApiToken", "RequestCount", "Membership", "Centre", "Covariate", "ProtocolVersion", "Source", "Machine",
    "Qualification", "Erasure", "Group", "Permission", "ContentType", "OrmQ", "Task", "Schedule", "AccessLog",
    "AccessFailureLog", "AccessAttemptExpiration",
}  # fmt: skip
NO_STORED_FILE = {"ApiToken.sha256", "Dataset.sha256"}


def test_every_table_is_classified():
    names = {model.__name__ for model in apps.get_models() if not model._meta.proxy}
    assert names - OWN - SHARED - NO_SUBJECT == set()


def test_a_subjects_own_rows_are_those_that_cascade_from_them():
    reached = [Subject]
    for model in reached:
        for link in model._meta.get_fields(include_hidden=True):
            is_link_table = link.related_model and link.related_model._meta.auto_created
            if getattr(link, "on_delete", None) is CASCADE and not is_link_table and link.related_model not in reached:
                reached.append(link.related_model)
    assert {model.__name__ for model in reached} == OWN


def test_every_column_of_checksums_is_classified():
    columns = {
        f"{model.__name__}.{field.name}"
        for model in apps.get_models()
        for field in model._meta.concrete_fields
        if "sha256" in field.name
    }
    assert columns - set(map(str, FILE_COLUMNS)) == NO_STORED_FILE
