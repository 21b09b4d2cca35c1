from collections.abc import Callable
from uuid import UUID

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render
from django.views.decorators.http import require_GET, require_POST
from django_htmx.http import HttpResponseClientRefresh

from facedb import access, machines
from facedb.actions import jobs
from facedb.models import JobState, Role
from facedb.models.jobs import UNFINISHED
from facedb.views.pages import Request, paged, refusals_shown, study_or_404, study_page

MAX_BARS = 6  # each asks the server for news more than once a second


class StateFilter(forms.Form):
    state = forms.ChoiceField(choices=[("", "Any"), *JobState.choices], required=False)


@require_GET
def job_list(request: Request, study_id: UUID) -> HttpResponse:
    study = study_or_404(request, study_id, Role.COORDINATOR, Role.STATISTICIAN)
    visible, form = access.visible_jobs(request.user).filter(study=study), StateFilter(request.GET)
    chosen = visible.filter(state=form.cleaned_data["state"]) if form.is_valid() and form.has_changed() else visible
    page = paged(request, chosen.select_related("created_by"))
    shown = [job.pk for job in page]
    upload_ids = dict(access.visible_uploads(request.user).filter(job__in=shown).values_list("job", "pk"))
    own = access.cancellable_jobs(request.user).filter(pk__in=shown)
    retriable = set(jobs.retriable(own).values_list("pk", flat=True))
    under_way = visible.filter(state__in=UNFINISHED).order_by("-state", "created_at")  # running, then queued
    context = {
        "form": form,
        "page": page,
        "rows": [(job, upload_ids.get(job.pk), job.pk in retriable) for job in page],
        "under_way": under_way[:MAX_BARS],
        "n_more": under_way.count() - MAX_BARS,
        "n_workers": machines.n_workers(),
        "has_room": machines.has_room(),
    }
    return study_page(request, study, "jobs/list.html", context)


@require_GET
def progress(request: Request, job_id: UUID) -> HttpResponse:
    job = get_object_or_404(access.visible_jobs(request.user), pk=job_id)
    return HttpResponseClientRefresh() if job.is_finished else render(request, "parts/job_progress.html", {"job": job})


@require_POST
def cancel(request: Request, job_id: UUID) -> HttpResponse:
    return _steer(request, job_id, jobs.cancel)


@require_POST
def retry(request: Request, job_id: UUID) -> HttpResponse:
    return _steer(request, job_id, jobs.retry)


def _steer(request: Request, job_id: UUID, action: Callable[..., None]) -> HttpResponse:
    job = get_object_or_404(access.visible_jobs(request.user), pk=job_id)
    if not access.cancellable_jobs(request.user).filter(pk=job.pk).exists():
        messages.error(request, f"Only a coordinator, or whoever started a job, can {action.__name__} it.")
        return HttpResponse(status=403, headers={"HX-Refresh": "true"})
    with refusals_shown(request):
        action(job, by=request.user)
    return HttpResponseClientRefresh()
