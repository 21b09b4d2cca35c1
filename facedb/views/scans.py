"""Scans: the list, one scan with its landmarks, and the review queue."""

import json
from typing import Any
from uuid import UUID

import numpy as np
from django import forms
from django.contrib import messages
from django.db.models import Q, QuerySet
from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_GET, require_POST

from analytics.cephalometry.skeleton import ESTIMATE_NOTE
from facedb import access
from facedb.access.cephalometry import readable_transfers, transfer_targets
from facedb.access.datasets import face_obstacle
from facedb.access.palsy import correctable_scans
from facedb.access.sessions import blind_scans
from facedb.actions import scans
from facedb.actions.landmarking import queue_landmarking
from facedb.downloads.scans import dense_fit_file, original_file, preview_file
from facedb.errors import Refused
from facedb.models import Annotation, PointStatus, Quality, Role, ScaleBasis, Scan, ScanKind, SourceKind, Study, User
from facedb.queries.model_versions import active_first
from facedb.queries.scans import TO_REVIEW, in_study, lacks_scale, review_queue, twins
from facedb.views.pages import Request, centre_field, paged, refusals_shown, study_or_404, study_page
from facedb.views.viewer import point_set, viewer_of

MAX_OVERLAYS = 12


class FilterForm(forms.Form):
    q = forms.CharField(required=False, label="Subject", max_length=100)
    kind = forms.ChoiceField(required=False, choices=[("", "Any"), *ScanKind.choices])
    quality = forms.ChoiceField(required=False, choices=[("", "Any"), *Quality.choices])
    scale = forms.ChoiceField(required=False, choices={"": "Any", "missing": "Missing"})

    def __init__(self, data: Any, study: Study, user: User) -> None:
        super().__init__(data)
        self.fields["centre"] = centre_field(access.data_centres(user), study, required=False)
        self.order_fields(["q", "centre"])
        self.rows = in_study(access.visible_scans(user), study)

    def matches(self) -> QuerySet[Scan]:
        if not self.is_valid():
            return self.rows.none()
        lookups = {"q": "visit__subject__pseudonym__icontains", "centre": "visit__subject__centre"}
        chosen = {lookups.get(name, name): value for name, value in self.cleaned_data.items() if value}
        unscaled = lacks_scale() | Q(kind=ScanKind.RADIOGRAPH, scale=None)
        return (self.rows.filter(unscaled) if chosen.pop("scale", None) else self.rows).filter(**chosen)


class ScaleForm(forms.Form):
    """The scale itself, or a distance: between two landmarks of the person, or the ends of a ruler in an image."""

    mm_per_unit = forms.FloatField(required=False)
    start = forms.CharField(required=False)
    end = forms.CharField(required=False)
    distance_mm = forms.FloatField(required=False)
    annotation = forms.UUIDField(required=False)
    ruler = forms.RegexField(r"^\[\[N,N\],\[N,N\]\]$".replace("N", r"-?(0|[1-9]\d{0,5})(\.\d+)?"), required=False)


@require_GET
def scan_list(request: Request, study_id: UUID) -> HttpResponse:
    study = study_or_404(request, study_id, Role.COORDINATOR, Role.STATISTICIAN)
    form = FilterForm(request.GET, study, request.user)
    order = ("visit__subject__centre__name", "visit__subject__pseudonym", "visit__label", "created_at")
    return study_page(
        request, study, "scans/list.html", {"form": form, "page": paged(request, form.matches().order_by(*order))}
    )


@require_GET
def detail(request: Request, scan_id: UUID) -> HttpResponse:
    by = request.user
    scan = get_object_or_404(
        access.visible_scans(by).select_related("visit__subject__centre__study", "scale"), pk=scan_id
    )
    study, is_managed = scan.visit.subject.centre.study, access.managed_scans(by).filter(pk=scan.pk).exists()
    visible = access.readable_annotations(by).filter(scan=scan).select_related("source", "protocol_version")
    # The model's come first, so that they keep their colour as others are ticked.
    ordered = visible.order_by(*active_first("source__model_version"), "source__name", "repeat")
    listed = sorted(ordered, key=lambda each: each.source.kind != SourceKind.MODEL)
    superseded, asked = {each.supersedes_id for each in listed}, set(request.GET.getlist("annotation"))
    current = [each for each in listed if each.pk not in superseded or str(each.pk) in asked]
    # A dashboard's outlier names its landmark, and is a disagreement, which one placement alone cannot show.
    unasked = current if "landmark" in request.GET else current[:1]
    shown = [each for each in current if str(each.pk) in asked] or unasked
    context = {
        "scan": scan,
        "is_managed": is_managed,
        "annotations": [(annotation, _label(annotation), annotation in shown) for annotation in current],
        "shown": shown[0] if shown else None,
        "label": _label(shown[0]) if shown else "",
        "points": _point_rows(shown[0], scan) if shown else [],
        "unit": "px" if scan.kind != ScanKind.MESH else "mm" if scan.scale else "file units",
        "decimals": 4 if scan.kind == ScanKind.MESH and not scan.scale else 2,
        "landmark": request.GET.get("landmark"),
        "is_blind": blind_scans(by).filter(pk=scan.pk).exists(),
        "has_fit": access.viewable_dense_fits(by).filter(scan=scan).exists(),
        "estimate_note": ESTIMATE_NOTE if any(each.estimates for each in shown) else "",
        "transfers": readable_transfers(by).filter(annotation__in=shown).select_related("tracing__source"),
        "can_transfer": transfer_targets(by)
        .filter(pk=scan.pk, visit__subject__visits__scans__kind=ScanKind.RADIOGRAPH)
        .exists(),
        "in_review": scan.quality in TO_REVIEW,
        "has_model_points": any(annotation.source.kind == SourceKind.MODEL for annotation in current),
    }
    context["may_correct"] = correctable_scans(by).filter(pk=scan.pk).exists()
    if is_managed and scan.sha256 and scan.kind != ScanKind.VIDEO:
        sets = [point_set(_label(each), _starred(each), each.point_array) for each in shown]
        context["viewer"] = viewer_of(scan, sets[:MAX_OVERLAYS])
        context["face_obstacle"] = face_obstacle(by, scan)
    return study_page(request, study, "scans/detail.html", context)


def _label(annotation: Annotation) -> str:
    is_repeated = annotation.source.kind == SourceKind.PERSON or annotation.repeat > 1
    return f"{annotation.source}, repeat {annotation.repeat}" if is_repeated else str(annotation.source)


def _starred(annotation: Annotation) -> list[str]:
    return [name + "*" * (name in annotation.estimates) for name in annotation.protocol_version.protocol.names]


def _point_rows(annotation: Annotation, scan: Scan) -> list[dict[str, Any]]:
    """Mesh points in millimetres where the scan has a scale; otherwise in the file's own unit."""
    factor = scan.scale.mm_per_unit if scan.scale and scan.kind == ScanKind.MESH else 1.0
    columns = (annotation.point_array * factor, annotation.radius95_array * factor, annotation.status_array)
    return [
        {
            "landmark": landmark,
            "point": point.tolist() if np.isfinite(point).all() else None,
            "radius95": float(radius) if np.isfinite(radius) else None,
            "status": PointStatus(status).label,
        }
        for landmark, point, radius, status in zip(
            annotation.protocol_version.protocol.landmarks, *columns, strict=True
        )
    ]


@require_GET
def preview(request: Request, scan_id: UUID) -> HttpResponseBase:
    return preview_file(scan_id, by=request.user)


@require_GET
def original(request: Request, scan_id: UUID) -> HttpResponseBase:
    return original_file(scan_id, by=request.user)


@require_GET
def dense_fit(request: Request, scan_id: UUID) -> HttpResponseBase:
    return dense_fit_file(scan_id, by=request.user)


@require_POST
def set_scale(request: Request, scan_id: UUID) -> HttpResponse:
    by, form = request.user, ScaleForm(request.POST)
    scan = get_object_or_404(access.managed_scans(by), pk=scan_id)
    with refusals_shown(request):
        given = form.cleaned_data if form.is_valid() else {}
        if given.get("mm_per_unit") is not None:
            scale = scans.set_scale(scan, given["mm_per_unit"], ScaleBasis.DECLARED, by=by)
        elif given.get("distance_mm") is not None and given["ruler"]:
            scale = scans.rule_scale(scan, json.loads(given["ruler"]), given["distance_mm"], by=by)
        elif given.get("distance_mm") is not None:
            annotation = get_object_or_404(access.visible_annotations(by), scan=scan, pk=given["annotation"])
            scale = scans.measure_scale(annotation, given["start"], given["end"], given["distance_mm"], by=by)
        else:
            raise Refused("Give the scale as a number.")
        messages.success(request, f"The scale is now {scale.mm_per_unit:.6g} mm a unit.")
    return redirect("scan", scan.pk)


@require_POST
def decide(request: Request, scan_id: UUID) -> HttpResponse:
    scan = get_object_or_404(access.managed_scans(request.user), pk=scan_id)
    was_queued, study = scan.quality in TO_REVIEW, scan.visit.subject.centre.study
    with refusals_shown(request):
        scans.review(scan, request.POST.get("decision", ""), request.POST.get("reason", ""), by=request.user)
        done = f"The scan of {scan.visit.subject.pseudonym} is marked: {scan.get_quality_display().lower()}."
        following = review_queue(request.user, study).first() if was_queued else None
        messages.success(request, f"{done} This is the next to review." if following else done)
        if was_queued:
            return redirect("scan", following.pk) if following else redirect("review", study.pk)
    return redirect("scan", scan.pk)


@require_GET
def review(request: Request, study_id: UUID) -> HttpResponse:
    by, study = request.user, study_or_404(request, study_id, Role.COORDINATOR)
    context = {
        "page": paged(request, review_queue(by, study)),
        "twins": twins(by, study)[:200],
        "n_manual": in_study(access.managed_scans(by), study).filter(quality=Quality.MANUAL).count(),
    }
    return study_page(request, study, "scans/review.html", context)


@require_POST
def dismiss_twin(request: Request, outcome_id: UUID) -> HttpResponse:
    outcome = get_object_or_404(access.visible_twins(request.user), pk=outcome_id)
    scans.dismiss_twin(outcome, by=request.user)
    return redirect("review", outcome.upload.study_id)


@require_POST
def landmark(request: Request, study_id: UUID) -> HttpResponse:
    study = study_or_404(request, study_id, Role.COORDINATOR)
    queue_landmarking(study, by=request.user)
    return redirect("study", study.pk)
