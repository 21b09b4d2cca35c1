"""The measurements of a scan, a subject's report, and their download."""

from typing import Any
from uuid import UUID

from django import forms
from django.db.models import QuerySet
from django.http import Http404, HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect
from django.utils.http import urlencode
from django.views.decorators.http import require_GET

from facedb import access, audit
from facedb.access.norms import usable_norms
from facedb.access.sessions import blind_scans
from facedb.downloads.measurements import measurements_file
from facedb.models import NormSet, Purpose, Role, ScanKind, Source, Study, User
from facedb.queries.cephalometry import KINDS
from facedb.queries.measurements import measure_subject, readings_of
from facedb.queries.norms import in_force
from facedb.queries.protocols import current_protocol
from facedb.queries.subject_report import SubjectReport
from facedb.views.pages import Request, centre_field, study_or_404, study_page


class ChoiceForm(forms.Form):
    """Whose points to measure, and against which norms."""

    def __init__(self, data: Any, study: Study, user: User, **of_annotations: Any) -> None:
        super().__init__(data)
        self.study = study
        sources: QuerySet[Source] = access.visible_sources(user).filter(study=study)
        if of_annotations:
            sources = study.sources.filter(
                pk__in=access.usable_annotations(user).filter(**of_annotations).values("source")
            )
        self.fields["source"] = forms.ModelChoiceField(
            sources, required=False, empty_label="The best on each scan", label="Landmarks"
        )
        self.norm_sets = {str(each.pk): each for each in usable_norms(user).filter(study=study).defer("curves")}
        self.fields["norms"] = forms.TypedChoiceField(
            choices={key: each.name for key, each in self.norm_sets.items()}, coerce=self.norm_sets.get, required=False
        )

    def id_of(self, name: str) -> UUID | None:
        if not self.is_valid():
            raise Http404
        return getattr(self.cleaned_data[name], "pk", None)

    def norm_set(self) -> NormSet | None:
        return self.cleaned_data["norms"] if self.id_of("norms") else next(iter(self.norm_sets.values()), None)

    def query(self, **more: Any) -> str:
        return urlencode({name: str(value) for name in ("source", "norms") if (value := self.id_of(name))} | more)


class DownloadForm(ChoiceForm):
    subject = forms.UUIDField(required=False, widget=forms.HiddenInput)

    def __init__(self, data: Any, study: Study, user: User) -> None:
        super().__init__(data, study, user)
        self.fields["centre"] = centre_field(access.data_centres(user), study, required=False)


@require_GET
def of_scan(request: Request, scan_id: UUID) -> HttpResponse:
    by = request.user
    scan = get_object_or_404(access.visible_scans(by).select_related("visit__subject__centre__study"), pk=scan_id)
    if scan.kind in KINDS:
        return redirect("scan-cephalometry", scan.pk)
    subject = scan.visit.subject
    form = ChoiceForm(request.GET, subject.centre.study, by, scan=scan)
    norm_set = form.norm_set() if scan.kind == ScanKind.MESH else None
    source, readings = readings_of(by, scan, source=form.id_of("source"), norms=in_force(norm_set))
    regions = [each.measurement.region for each in readings]
    context = {
        "scan": scan,
        "subject": subject,
        "form": form,
        "norm_set": norm_set,
        "source": source,
        "readings": sorted(readings, key=lambda each: regions.index(each.measurement.region)),
        "n_scored": sum(each.z is not None for each in readings),
        "unusual": sorted((each for each in readings if each.is_unusual), key=lambda each: -abs(each.z or 0)),
        "query": form.query(subject=subject.pk),
        "is_blind": blind_scans(by).filter(pk=scan.pk).exists,
        "consents": access.consenting(Purpose.ANALYSIS).filter(pk=subject.pk).exists,
    }
    return study_page(request, form.study, "anthropometry/scan.html", context)


@require_GET
def report(request: Request, subject_id: UUID) -> HttpResponse:
    by = request.user
    subject = get_object_or_404(access.visible_subjects(by).select_related("centre__study"), pk=subject_id)
    form = ChoiceForm(request.GET, subject.centre.study, by, scan__visit__subject=subject, scan__kind=ScanKind.MESH)
    norm_set = form.norm_set()
    measured = measure_subject(by, subject, source=form.id_of("source"), norms=in_force(norm_set))
    found, chosen = SubjectReport(by, subject, measured), request.GET.getlist("chart")
    if found.columns:
        audit.record("view.report", subject, by=by)
    context = {
        "subject": subject,
        "form": form,
        "norm_set": norm_set,
        "report": found,
        "charts": found.charts(chosen) if found.columns else [],
        "chosen": chosen,
        "protocol": current_protocol(form.study),
        "query": form.query(subject=subject.pk),
        "shows_dates": access.managed_subjects(by).filter(pk=subject.pk).exists(),
        "is_blind": blind_scans(by).filter(visit__subject=subject).exists,
        "consents": access.consenting(Purpose.ANALYSIS).filter(pk=subject.pk).exists,
    }
    return study_page(request, form.study, "anthropometry/report.html", context)


@require_GET
def download(request: Request, study_id: UUID) -> HttpResponseBase:
    study = study_or_404(request, study_id, Role.COORDINATOR, Role.STATISTICIAN)
    form = DownloadForm(request.GET, study, request.user)
    source, norms, given = form.id_of("source"), form.id_of("norms"), form.cleaned_data
    centres = [given["centre"]] if given["centre"] else []
    return measurements_file(study, centres, subject=given["subject"], source=source, norms=norms, by=request.user)
