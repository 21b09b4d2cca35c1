"""Choose a cohort, see who is left out, and download it."""

from typing import Any
from uuid import UUID

from django import forms
from django.http import HttpResponse, HttpResponseBase
from django.views.decorators.http import require_GET

from facedb import access, downloads
from facedb.models import Role, ScanKind, Study, User
from facedb.queries.cohort import Cohort
from facedb.views.pages import Request, study_or_404, study_page


class CohortForm(forms.Form):
    def __init__(self, data: Any, study: Study, user: User) -> None:
        super().__init__(data)
        self.study, self.user = study, user
        ticks: dict[str, Any] = {
            "required": False,
            "widget": forms.CheckboxSelectMultiple,
            "help_text": "None ticked means all.",
        }
        centres, sources = access.data_centres(user), access.visible_sources(user)
        self.fields["centre"] = forms.ModelMultipleChoiceField(centres.filter(study=study), label="Centres", **ticks)
        self.fields["source"] = forms.ModelMultipleChoiceField(sources.filter(study=study), label="Raters", **ticks)
        in_use = {ScanKind.MESH, *study.protocol_versions.values_list("scan_kind", flat=True)}
        if len(in_use) > 1:
            kinds = [choice for choice in ScanKind.choices if choice[0] in in_use]
            self.fields["kind"] = forms.ChoiceField(choices=kinds, required=False, label="Kind of scan")

    def cohort(self) -> Cohort:
        chosen = self.cleaned_data
        kind = chosen.get("kind") or ScanKind.MESH
        return Cohort(self.user, self.study, list(chosen["centre"]), list(chosen["source"]), kind)


def _form(request: Request, study_id: UUID) -> CohortForm:
    return CohortForm(request.GET, study_or_404(request, study_id, Role.COORDINATOR, Role.STATISTICIAN), request.user)


@require_GET
def page(request: Request, study_id: UUID) -> HttpResponse:
    form = _form(request, study_id)
    counts = form.cohort().counts() if form.is_valid() else None
    return study_page(request, form.study, "studies/cohort.html", {"form": form, "counts": counts})


@require_GET
def download(request: Request, study_id: UUID) -> HttpResponseBase:
    form = _form(request, study_id)
    if not form.is_valid():
        return study_page(request, form.study, "studies/cohort.html", {"form": form}, status=400)
    return downloads.cohort_csv(form.cohort())
