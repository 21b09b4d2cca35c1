"""The log of erasures, withdrawals and refilings as a file."""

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
    refilings = Refiling.objects.filter(scan__visit__subject__in=subjects)
    lines = lines_of(visible_erasures(by).filter(centre__study=study), consents, refilings)
    audit.record("download.erasure_log", study, by=by)
    return file_response(f"erasures-{timezone.localdate()}.jsonl", b"".join(lines), LOG_TYPE)
