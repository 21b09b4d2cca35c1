"""Move a scan to another subject or visit."""

from typing import Any
from uuid import UUID

from django import forms
from django.db import transaction
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_http_methods

from facedb import access
from facedb.access.datasets import visible_datasets
from facedb.access.models import open_models
from facedb.access.sessions import visible_sessions
from facedb.actions import refiling, subjects
from facedb.errors import Refused
from facedb.models import Scan, User, Visit
from facedb.queries.holdings import Holdings
from facedb.views.pages import Request, centre_field, refusals_shown, study_page


class RefilingForm(forms.Form):
    subject = forms.CharField(max_length=100, help_text="The pseudonym of a subject who is on record.")
    visit = forms.CharField(max_length=50)
    is_new = forms.BooleanField(required=False, label="Add this visit, if the subject has none of that name")
    reason = forms.CharField(
        max_length=refiling.MAX_REASON, help_text="It goes into the history of the centre that gets the scan."
    )

    def __init__(self, data: Any, scan: Scan, user: User) -> None:
        subject = scan.visit.subject
        super().__init__(
            data, initial={"centre": subject.centre, "subject": subject.pseudonym, "visit": scan.visit.label}
        )
        self.fields = {"centre": centre_field(access.managed_centres(user), subject.centre.study), **self.fields}

    def destination(self, by: User) -> Visit:
        given = self.cleaned_data
        if (subject := given["centre"].subjects.filter(pseudonym=given["subject"]).first()) is None:
            raise Refused(f"Centre {given['centre']} has no subject {given['subject']}. Add them under Subjects first.")
        if visit := subject.visits.filter(label=given["visit"]).first():
            return visit
        if not given["is_new"]:
            known = ", ".join(subject.visits.order_by("date", "label").values_list("label", flat=True)) or "none"
            raise Refused(
                f"{subject.pseudonym} has no visit {given['visit']} (they have: {known}). Tick the box to add it."
            )
        return subjects.save_visit(Visit(subject=subject), label=given["visit"], by=by)


@require_http_methods(["GET", "POST"])
def refile(request: Request, scan_id: UUID) -> HttpResponse:
    by = request.user
    scan = get_object_or_404(access.managed_scans(by), pk=scan_id)
    form, centre = RefilingForm(request.POST or None, scan, by), scan.visit.subject.centre
    if form.is_valid():
        with refusals_shown(form), transaction.atomic():
            refiling.refile(scan, form.destination(by), form.cleaned_data["reason"], by=by)
            return redirect("scan", scan.pk)
    held = Holdings(centre, UUID(int=0), [scan.pk])  # of no subject: the scan and its stills alone
    context = {
        "scan": scan,
        "form": form,
        "n_stills": len(held.scan_ids) - 1,
        "datasets": visible_datasets(by).filter(pk__in=[each.pk for each in held.datasets]),
        "versions": open_models(by).filter(study=centre.study, pk__in=[each.pk for each in held.model_versions]),
        "sessions": visible_sessions(by).filter(cases__scan__in=held.scan_ids).distinct(),
    }
    return study_page(request, centre.study, "scans/refile.html", context)
