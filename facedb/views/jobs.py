from uuid import UUID

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render
from django.views.decorators.http import require_GET, require_POST
from django_htmx.http import HttpResponseClientRefresh

from facedb import access
from facedb.actions import jobs
from facedb.models import Role
from facedb.views.pages import Request, paged, refusals_shown, study_or_404, study_page


@require_GET
def job_list(request: Request, study_id: UUID) -> HttpResponse:
    study = study_or_404(request, study_id, Role.COORDINATOR, Role.STATISTICIAN)
    page = paged(request, access.visible_jobs(request.user).filter(study=study).select_related("created_by"))
    uploads = access.visible_uploads(request.user).filter(job__in=[job.pk for job in page])
    upload_ids = dict(uploads.values_list("job", "pk"))
    rows = [(job, upload_ids.get(job.pk)) for job in page]
    return study_page(request, study, "jobs/list.html", {"page": page, "rows": rows})


@require_GET
def progress(request: Request, job_id: UUID) -> HttpResponse:
    job = get_object_or_404(access.visible_jobs(request.user), pk=job_id)
    return HttpResponseClientRefresh() if job.is_finished else render(request, "parts/job_progress.html", {"job": job})


@require_POST
def cancel(request: Request, job_id: UUID) -> HttpResponse:
    job = get_object_or_404(access.visible_jobs(request.user), pk=job_id)
    if not access.cancellable_jobs(request.user).filter(pk=job.pk).exists():
        messages.error(request, "Only a coordinator, or whoever started a job, can cancel it.")
        return HttpResponse(status=403, headers={"HX-Refresh": "true"})
    with refusals_shown(request):
        jobs.cancel(job, by=request.user)
    return HttpResponseClientRefresh()
