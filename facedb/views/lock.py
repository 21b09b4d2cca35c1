"""Locking a study, and the page for a write that a locked study refuses."""

from uuid import UUID

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.deprecation import MiddlewareMixin
from django.views.decorators.http import require_http_methods

from facedb import access
from facedb.actions.lock import MAX_REASON, set_lock
from facedb.errors import Locked
from facedb.models.jobs import UNFINISHED
from facedb.models.lock import READING_JOBS
from facedb.queries.history import Search, described
from facedb.views.pages import Request, refusals_shown, study_page


class ReasonForm(forms.Form):
    reason = forms.CharField(max_length=MAX_REASON, help_text="It goes into the study's history.")


@require_http_methods(["GET", "POST"])
def lock(request: Request, study_id: UUID) -> HttpResponse:
    by, study = request.user, get_object_or_404(access.led_studies(request.user), pk=study_id)
    form = ReasonForm(request.POST or None)
    if form.is_valid():
        with refusals_shown(form):
            set_lock(study, "unlock" not in request.POST, form.cleaned_data["reason"], by=by)
            if not study.locked_at:
                messages.success(request, "The study is unlocked.")
            return redirect("study-lock", study.pk)
    events = Search(what="lock").page(by, study, None, 20)[0]
    context = {
        "form": form,
        "events": described(events),
        "n_jobs": study.jobs.filter(state__in=UNFINISHED).exclude(kind__in=READING_JOBS).count(),
        "n_sessions": study.annotation_sessions.filter(closed_at=None).count(),
    }
    return study_page(request, study, "history/lock.html", context)


class LockedMiddleware(MiddlewareMixin):
    """For the pages that expect no refusal, and so have no form to show one on."""

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if not isinstance(error, Locked):
            return None
        return render(request, "403.html", {"exception": str(error)}, status=423)
