"""The log of erasures, withdrawals and refilings as a file."""

from django.db.models import Q
from django.http import HttpResponse
from django.utils import timezone

from facedb import audit
from facedb.access import managed_subjects
from facedb.access.withdrawals import visible_erasures
from facedb.actions.erasure_log import lines_of
from facedb.downloads.responses import file_response
from facedb.models import Consent, Refiling, Study, User

LOG_TYPE = "application/jsonl"


def log_file(study: Study, *, by: User) -> HttpResponse:
    """Of the centres that the user coordinates."""
    subjects = managed_subjects(by).filter(centre__study=study)
    consents = Consent.objects.filter(subject__in=subjects)
    erasures = visible_erasures(by).filter(centre__study=study)
    # Without the moves to other centres, an erasure would take those scans with it.
    away = Q(from_subject_id__in=subjects.values("pk")) | Q(from_subject_id__in=erasures.values("subject_id"))
    lines = lines_of(erasures, consents, Refiling.objects.filter(away | Q(scan__visit__subject__in=subjects)))
    audit.record("download.erasure_log", study, by=by)
    return file_response(f"erasures-{timezone.localdate()}.jsonl", b"".join(lines), LOG_TYPE)
