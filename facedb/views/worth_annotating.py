"""The part of the review queue that offers scans to annotate."""

from urllib.parse import urlencode
from uuid import UUID

from django.http import HttpResponse
from django.views.decorators.http import require_GET

from facedb.actions import briefs
from facedb.models import Role
from facedb.queries.model_versions import active_model
from facedb.queries.protocols import protocols_in_force
from facedb.views.pages import Request, study_or_404, study_page
from landmarking.engines import SCAN_KINDS

SIZES = (10, 20, 50)


@require_GET
def page(request: Request, study_id: UUID) -> HttpResponse:
    study = study_or_404(request, study_id, Role.COORDINATOR)
    versions = {str(each.pk): each for each in protocols_in_force(study) if each.scan_kind in SCAN_KINDS}
    version = versions.get(request.GET.get("protocol_version", "")) or next(iter(versions.values()), None)
    size = next((each for each in SIZES if str(each) == request.GET.get("n")), SIZES[1])
    suggestions, answer = briefs.suggestions(version, size, by=request.user) if version else ([], None)
    chosen = {"protocol_version": version and version.pk, "scans": [each.scan.pk for each in suggestions]}
    context = {
        "versions": versions.values(),
        "version": version,
        "model": active_model(version),
        "sizes": SIZES,
        "size": size,
        "answer": answer,
        "suggestions": suggestions,
        "session_query": urlencode(chosen, doseq=True),
    }
    return study_page(request, study, "models/worth_annotating.html", context)
