"""Cephalometry: the study's workflow, a scan's report, their download, and the norms."""

from typing import Any
from urllib.parse import urlencode
from uuid import UUID

import numpy as np
from django import forms
from django.contrib import messages
from django.core.paginator import Paginator
from django.http import Http404, HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_GET, require_http_methods, require_POST

from analytics.cephalometry.skeleton import CLASSES, ESTIMATE_NOTE
from facedb import access, audit
from facedb.access.cephalometry import cephalometric_norms, readable_transfers
from facedb.access.datasets import visible_datasets
from facedb.access.models import trainable_datasets
from facedb.access.norms import norm_keeping_studies
from facedb.access.sessions import blind_scans
from facedb.actions import norms
from facedb.actions.briefs import brief
from facedb.actions.cephalometric_norms import load_table
from facedb.actions.transfers import CLASS_COVARIATE
from facedb.downloads.cephalometry import cephalometry_file
from facedb.models import Purpose, Role, Scan, ScanKind, SourceKind, Study, Track, User
from facedb.queries.cephalometry import CLASSIC, KINDS, Analysed, analyse_scan
from facedb.queries.model_versions import active_model
from facedb.queries.protocols import current_protocol
from facedb.queries.transfers import fresh_transfers
from facedb.views.norms import TableForm
from facedb.views.pages import PAGE_SIZE, Request, refusals_shown, study_or_404, study_page
from landmarking.cephalometry.drawing import Drawing, draw


class ChoiceForm(forms.Form):
    source = forms.UUIDField(required=False, label="Points", widget=forms.Select)
    norms = forms.ChoiceField(required=False)
    scan = forms.UUIDField(required=False)

    def __init__(self, data: Any, study: Study, user: User) -> None:
        super().__init__(data)
        own = [(str(each.pk), each.name) for each in cephalometric_norms(user).filter(study=study).defer("curves")]
        self.fields["norms"].choices = [*own, (CLASSIC, "The classic norms")]  # type: ignore[attr-defined]
        self.has_norms = bool(own)

    def chosen(self) -> dict[str, Any]:
        if not self.is_valid():
            raise Http404
        return {name: value for name, value in self.cleaned_data.items() if value}


@require_GET
def index(request: Request, study_id: UUID) -> HttpResponse:
    by, study = request.user, study_or_404(request, study_id, Role.COORDINATOR, Role.STATISTICIAN)
    answer, subject = brief("cephalometry", study, by=by), request.GET.get("q", "")[:100]
    listed = [key for key, name in answer.content.get("reports", ()) if subject.casefold() in name.casefold()]
    page = Paginator(listed, PAGE_SIZE).get_page(request.GET.get("page"))
    context = answer.content | {
        "answer": answer,
        "traced_under": current_protocol(study, ScanKind.RADIOGRAPH),
        **_learning(by, study),
        "norm_sets": cephalometric_norms(by).filter(study=study).defer("curves"),
        "keeps_norms": norm_keeping_studies(by).filter(pk=study.pk).exists(),
        "page": page,
        "rows": _summaries(by, study, [UUID(key) for key in page]),
        "q": subject,
    }
    return study_page(request, study, "cephalometry/index.html", context)


def _learning(user: User, study: Study) -> dict[str, Any]:
    """The newest dataset of photographs with skeletal points, and the ways to train on it."""
    dataset = (
        visible_datasets(user).filter(study=study, protocol_version__track=Track.SKELETAL).order_by("created_at").last()
    )
    variants = []
    if dataset and trainable_datasets(user).filter(pk=dataset.pk).exists():
        afresh = {"dataset": dataset.pk, "engine": "twostage", "start": ""}
        pooled = dataset.training_runs.filter(engine="twostage", subgroup="").exclude(model_version=None).first()

        def by_class(**more: Any) -> list[tuple[str, str]]:
            return [(each, urlencode(afresh | {"subgroup": f"{CLASS_COVARIATE}={each}"} | more)) for each in CLASSES]

        variants = [("Pooled", [("all classes", urlencode(afresh))]), ("One class alone", by_class())]
        if pooled:
            variants.append(
                (f"{pooled.model_version}, fine-tuned on one class", by_class(start=pooled.model_version_id))
            )
    cohort = {"protocol": f"{ScanKind.LATERAL_PHOTO} {Track.SKELETAL}", "source_kind": SourceKind.TRANSFER}
    return {
        "dataset": dataset,
        "variants": variants,
        "cohort_query": urlencode(cohort),
        "model": active_model(current_protocol(study, ScanKind.LATERAL_PHOTO, Track.SKELETAL)),
    }


def _summaries(user: User, study: Study, scans: list[UUID]) -> list[dict[str, Any]]:
    found = {}
    for kind in KINDS:
        analysed = Analysed(user, study, kind, Scan.objects.filter(pk__in=scans))
        for row, traced in enumerate(analysed.rows):
            readings = {each.measurement.name: each for each in analysed.tracings.readings(row)}
            found[traced.scan.pk] = {
                "traced": traced,
                "skeletal_class": analysed.tracings.classes[row],
                "is_estimate": analysed.tracings.is_class_estimated(row),
                "readings": [readings.get(name) for name in ("ANB", "Wits", "FMA", "Facial convexity")],
            }
    return [found[pk] for pk in scans if pk in found]


@require_GET
def report(request: Request, scan_id: UUID) -> HttpResponse:
    by = request.user
    scans = access.visible_scans(by).filter(kind__in=KINDS).select_related("visit__subject__centre__study", "scale")
    scan = get_object_or_404(scans, pk=scan_id)
    subject = scan.visit.subject
    form = ChoiceForm(request.GET, subject.centre.study, by)
    chosen = {name: value for name, value in form.chosen().items() if name != "scan"}
    analysed = analyse_scan(by, scan, **chosen)
    context = {
        "scan": scan,
        "subject": subject,
        "form": form,
        "query": urlencode(chosen | {"scan": scan.pk}),
        "shows_image": access.viewable_scans(by).filter(pk=scan.pk).exists(),
        "is_blind": blind_scans(by).filter(pk=scan.pk).exists,
        "consents": access.consenting(Purpose.ANALYSIS).filter(pk=subject.pk).exists,
    }
    if analysed.rows:
        audit.record("view.cephalometry", scan, by=by)
        context |= _findings(analysed, form)
    return study_page(request, subject.centre.study, "cephalometry/report.html", context)


def _findings(analysed: Analysed, form: ChoiceForm) -> dict[str, Any]:
    (traced,), tracings = analysed.rows, analysed.tracings
    readings, transfer = tracings.readings(0), None
    if traced.skeletal:
        version = traced.skeletal.protocol_version
        others = access.usable_annotations(analysed.user).filter(
            scan=traced.scan, protocol_version__track=version.track
        )
        sources = dict(others.order_by("source__name").values_list("source", "source__name"))
        form.fields["source"].widget.choices = [("", "The best on this scan"), *sources.items()] * (len(sources) > 1)
        transfer = readable_transfers(analysed.user).filter(annotation=traced.skeletal).first()
    else:
        readings = [each for each in readings if set(each.measurement.landmarks) <= set(tracings.landmarks)]
    cited = [tracings.norms.sources[each.measurement.name] for each in readings if None not in (each.value, each.mean)]
    return {
        "traced": traced,
        "readings": readings,
        "anb": next((each for each in readings if each.measurement.name == "ANB"), None),
        "skeletal_class": tracings.classes[0],
        "class_limits": tracings.class_limits,
        "is_class_estimated": tracings.is_class_estimated(0),
        "unusual": [each for each in readings if each.is_unusual],
        "estimate_note": ESTIMATE_NOTE if tracings.estimated.any() else "",
        "norms_name": tracings.norms.name,
        "norm_sources": list(dict.fromkeys(cited)),
        "drawing": _drawing(analysed),
        "transfer": transfer,
        "is_stale": transfer and not fresh_transfers().filter(pk=transfer.pk).exists(),
    }


def _drawing(analysed: Analysed) -> Drawing | None:
    tracings, skeletal = analysed.tracings, analysed.rows[0].skeletal
    named = zip(tracings.landmarks, tracings.points[0], strict=True)
    estimated = np.array(tracings.landmarks)[tracings.estimated[0]].tolist()
    radii = zip(skeletal.protocol_version.protocol.names, skeletal.radius95_array, strict=True) if skeletal else ()
    return draw(
        {name: point for name, point in named if np.isfinite(point).all()},
        estimated,
        {name: float(radius) for name, radius in radii if name in estimated and radius > 0},
    )


@require_GET
def download(request: Request, study_id: UUID) -> HttpResponseBase:
    study = study_or_404(request, study_id, Role.COORDINATOR, Role.STATISTICIAN)
    chosen = ChoiceForm(request.GET, study, request.user).chosen()
    return cephalometry_file(study, **chosen, by=request.user)


@require_http_methods(["GET", "POST"])
def load_norms(request: Request, study_id: UUID) -> HttpResponse:
    study = get_object_or_404(norm_keeping_studies(request.user), pk=study_id)
    form = TableForm(request.POST, request.FILES) if request.method == "POST" else TableForm()
    if form.is_valid():
        with refusals_shown(form):
            loaded = load_table(study, form.cleaned_data["table"], form.cleaned_data["name"], by=request.user)
            messages.success(request, f"Reports now use '{loaded}', for {len(loaded.mapping)} of their measures.")
            return redirect("cephalometry", study.pk)
    return study_page(request, study, "cephalometry/norms.html", {"form": form})


@require_POST
def retire_norms(request: Request, norms_id: UUID) -> HttpResponse:
    norm_set = get_object_or_404(cephalometric_norms(request.user), pk=norms_id)
    norms.retire(norm_set, by=request.user)
    messages.success(request, f"'{norm_set}' is no longer in use.")
    return redirect("cephalometry", norm_set.study_id)
