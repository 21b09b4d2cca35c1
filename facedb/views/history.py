"""The audit trail of a study or, without one, of the accounts."""

from typing import Any
from uuid import UUID

from django import forms
from django.core.exceptions import BadRequest, PermissionDenied
from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.views.decorators.http import require_GET, require_POST

from facedb.access.history import is_blind, oversees
from facedb.actions.history import CHECK, request_check
from facedb.downloads.history import history_file
from facedb.models import Role, Study
from facedb.queries.history import MAX_ID, Search, described
from facedb.trail import chain, words
from facedb.views.pages import PAGE_SIZE, Request, study_or_404, study_page


class SearchForm(forms.Form):
    who = forms.CharField(required=False, max_length=150, widget=forms.TextInput({"placeholder": "User name"}))
    what = forms.ChoiceField(required=False, choices=[("", "Anything"), *words.choices()])
    since = forms.DateField(required=False, label="From", widget=forms.DateInput({"type": "date"}))
    until = forms.DateField(required=False, label="To", widget=forms.DateInput({"type": "date"}))
    record = forms.CharField(
        required=False,
        max_length=100,
        label="Subject or record",
        widget=forms.TextInput({"placeholder": "Pseudonym or id"}),
    )

    def search(self) -> Search:
        return Search(**self.cleaned_data)


class PlaceForm(forms.Form):
    before = forms.IntegerField(required=False, min_value=0, max_value=MAX_ID)


def _study(request: Request, study_id: UUID | None) -> Study | None:
    if study_id is None and not oversees(request.user, None):
        raise PermissionDenied
    return study_or_404(request, study_id, Role.COORDINATOR) if study_id else None


@require_GET
def search(request: Request, study_id: UUID | None = None) -> HttpResponse:
    by, study = request.user, _study(request, study_id)
    form, place = SearchForm(request.GET), PlaceForm(request.GET)
    before = place.cleaned_data["before"] if place.is_valid() else None
    events, following = form.search().page(by, study, before, PAGE_SIZE) if form.is_valid() else ([], None)
    context: dict[str, Any] = {"form": form, "events": described(events), "before": before, "following": following}
    context["is_blind"] = is_blind(by, study)
    if oversees(by, study):
        context |= {"oversees": True, "faults": list(chain.anchor_faults(study_id)), "head": chain.head(study_id)}
        context["check"] = study.jobs.filter(kind=CHECK).first() if study else None
    template = "history/search.html"
    return study_page(request, study, template, context) if study else render(request, template, context)


@require_GET
def export(request: Request, study_id: UUID | None = None) -> HttpResponseBase:
    study, form = _study(request, study_id), SearchForm(request.GET)
    if not form.is_valid():
        raise BadRequest
    return history_file(study, form.search(), by=request.user)


@require_POST
def check(request: Request, study_id: UUID) -> HttpResponse:
    request_check(study_or_404(request, study_id), by=request.user)
    return redirect("history", study_id)
