"""The log of erasures as a file, for pages and API alike."""

from django.http import HttpResponse
from django.utils import timezone
from django.utils.http import content_disposition_header

from facedb import audit
from facedb.access.withdrawals import visible_erasures
from facedb.actions.erasure_log import lines_of
from facedb.models import Study, User

MEDIA_TYPE = "application/jsonl"


def log(study: Study, *, by: User) -> HttpResponse:
    """Of the centres that the user coordinates."""
    lines = lines_of(visible_erasures(by).filter(centre__study=study))
    audit.record("download.erasure_log", study, by=by)
    disposition = content_disposition_header(True, f"erasures-{timezone.localdate()}.jsonl")
    return HttpResponse(b"".join(lines), content_type=MEDIA_TYPE, headers={"Content-Disposition": disposition})
