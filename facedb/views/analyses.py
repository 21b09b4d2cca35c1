"""The dashboard of any analysis. It shows a stored result, and has a job refresh it."""

from datetime import timedelta
from functools import lru_cache
from typing import Any
from urllib.parse import urlencode
from uuid import UUID

from django.http import Http404, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils import timezone
from django.utils.safestring import mark_safe
from django.views.decorators.http import require_GET, require_http_methods
from django_htmx.http import HttpResponseClientRefresh

from analytics.analyses import analyses
from analytics.reports.html import Links, result_html
from facedb.access.datasets import obstacle
from facedb.actions.analyses import request_run
from facedb.downloads.analyses import run_file
from facedb.errors import Refused
from facedb.models import Role, Study
from facedb.models.analyses import AnalysisRun
from facedb.models.jobs import UNFINISHED
from facedb.queries.analyses import Question, Standing, data_changes, data_version, is_stale, standing
from facedb.queries.learned import CHOICES
from facedb.views.analyses_form import SHARED, AnalysisForm
from facedb.views.pages import Request, refusals_shown, study_or_404, study_page

# A page reloads when its job ends. While work pours in it would do so for ever, so it lets a result that was overtaken
# as it was computed, or while scans are being processed, stand this long.
REST = timedelta(seconds=60)


@require_http_methods(["GET", "POST"])
def dashboard(request: Request, study_id: UUID, name: str) -> HttpResponse:
    study = study_or_404(request, study_id, Role.COORDINATOR, Role.STATISTICIAN)
    if name not in analyses():
        raise Http404
    form = AnalysisForm(request.GET, analyses()[name], study, request.user)
    context: dict[str, Any] = {"analysis": analyses()[name], "form": form}
    if not form.is_valid():
        form.offer({})
        return study_page(request, study, "analyses/dashboard.html", context, status=400)
    question, state = form.question(), form.state()
    address = f"{request.path}?{state.urlencode()}".removesuffix("?")
    if request.method == "POST":
        return _compute(request, question, address)
    if dict(state.lists()) != dict(request.GET.lists()):
        return redirect(address)

    if question.dataset and (notice := obstacle(request.user, question.dataset)):
        form.offer({})
        context |= {"dataset": question.dataset, "notice": notice}
        return study_page(request, study, "analyses/dashboard.html", context)

    found = standing(request.user, question)
    kinds = CHOICES.keys() & {parameter.offers for parameter in question.analysis.parameters}
    form.offer(found.offers | {kind: CHOICES[kind](request.user, study, question.centres) for kind in kinds})
    version = data_version(study)
    context |= {
        "address": address,
        "dataset": question.dataset,
        "shared_query": urlencode([(key, value) for key in SHARED for value in state.getlist(key)]),
        "run": found.shown,
        "job": found.latest.job if found.latest and not found.latest.finished_at else None,
        "is_stale": found.shown and is_stale(found.shown, version),
        "computes_itself": _computes_itself(study, found, version),
    }
    context |= rendered(found.shown.pk) if found.shown else {}
    return study_page(request, study, "analyses/dashboard.html", context)


def _compute(request: Request, question: Question, address: str) -> HttpResponse:
    if not request.htmx:
        with refusals_shown(request):
            request_run(question, by=request.user, again=True)
        return redirect(address)
    try:
        job = request_run(question, by=request.user).job
    except Refused as refusal:
        return render(request, "analyses/refused.html", {"refusal": refusal})
    return HttpResponseClientRefresh() if job.is_finished else render(request, "parts/job_progress.html", {"job": job})


def _computes_itself(study: Study, found: Standing, version: int) -> bool:
    """Whether the page should ask for a job unbidden. It does not try again what failed or was cancelled."""
    if found.latest is None:
        return True
    if not found.latest.job.is_finished or not is_stale(found.latest, version):
        return False
    if found.shown is None or found.shown.finished_at is None:
        return True
    overtaken = data_changes(study).filter(id__gt=found.shown.data_version, created_at__lt=found.shown.finished_at)
    processing = study.jobs.filter(state__in=UNFINISHED).exclude(kind="analyses")
    return timezone.now() - found.shown.finished_at > REST or not (processing.exists() or overtaken.exists())


@lru_cache(maxsize=32)
def rendered(run_id: UUID) -> dict[str, Any]:
    """A result never changes, and looks the same to all who may see it. The caller has checked that this user may."""
    if (result := AnalysisRun.objects.get(pk=run_id).result) is None:
        return {}
    links = Links(
        table=lambda key: reverse("analysis-download", args=[run_id, f"{key}.csv"]),
        file=lambda name: reverse("analysis-download", args=[run_id, name]),
        scan=lambda key, landmark: f"{reverse('scan', args=[key])}?{urlencode({'landmark': landmark})}",
    )
    body = mark_safe(result_html(result, links))
    return {"body": body, "used": result.used, "has_dropped": bool(result.dropped), "has_tables": bool(result.tables)}


@require_GET
def download(request: Request, run_id: UUID, name: str) -> HttpResponse:
    return run_file(run_id, name, by=request.user)
