"""Transfers from radiographs to photographs: the list of pairs, and the overlay of one."""

from typing import Any
from uuid import UUID

from django import forms
from django.core.paginator import Paginator
from django.http import Http404, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import reverse
from django.views.decorators.http import require_GET, require_http_methods

from facedb.access.cephalometry import transfer_targets
from facedb.actions.transfers import queue_transfers
from facedb.errors import Refused
from facedb.models import Role, Scan, ScanKind, Study
from facedb.queries.protocols import current_protocol
from facedb.queries.transfers import Pairing, doubts_of, latest_job, paired_photographs, placed, standing_transfers
from facedb.views.pages import PAGE_SIZE, Request, study_or_404, study_page

ORDER = ("is_fresh", "visit__subject__centre__name", "visit__subject__pseudonym", "visit__label", "created_at")


class QueueForm(forms.Form):
    left_out = forms.MultipleChoiceField(
        required=False,
        label="Never superimpose on",
        widget=forms.CheckboxSelectMultiple({"class": "inline"}),
        help_text="Tick a point that your tracers place otherwise than it is placed on photographs.",
    )

    def __init__(self, data: Any, study: Study) -> None:
        super().__init__(data)
        version = current_protocol(study, ScanKind.RADIOGRAPH)
        soft = [name for name in version.protocol.names if name not in version.protocol.skeletal] if version else []
        self.fields["left_out"].choices = [(name, name) for name in soft]  # type: ignore[attr-defined]


class TracingForm(forms.Form):
    tracing = forms.UUIDField(required=False)


@require_http_methods(["GET", "POST"])
def pairs(request: Request, study_id: UUID) -> HttpResponse:
    by, study = request.user, study_or_404(request, study_id, Role.COORDINATOR)
    job = latest_job(by, study)
    form = QueueForm(request.POST if request.method == "POST" else None, study)
    form.initial = job.parameters if job else {}
    if form.is_valid():
        queue_transfers(study, left_out=form.cleaned_data["left_out"], by=by)
        return redirect("transfers", study.pk)
    listed = list(paired_photographs(by, study).order_by(*ORDER).values_list("pk", "is_fresh"))
    page = Paginator(listed, PAGE_SIZE).get_page(request.GET.get("page"))
    scans = Scan.objects.select_related("visit__subject__centre").in_bulk([pk for pk, _ in page])
    made = standing_transfers().filter(annotation__scan__in=scans).select_related("annotation")
    by_scan, doubts = {each.annotation.scan_id: each for each in made}, doubts_of(job)
    context = {
        "n_owed": sum(not is_fresh for _, is_fresh in listed),
        "form": form,
        "job": job,
        "page": page,
        "rows": [
            (scans[pk], is_fresh, by_scan.get(pk), doubts.get(str(pk), "")) for pk, is_fresh in page if pk in scans
        ],
    }
    return study_page(request, study, "cephalometry/pairs.html", context)


@require_GET
def overlay(request: Request, scan_id: UUID) -> HttpResponse:
    photograph = get_object_or_404(transfer_targets(request.user), pk=scan_id)
    pairing, form = Pairing(request.user, photograph), TracingForm(request.GET)
    if not form.is_valid():
        raise Http404
    if asked := form.cleaned_data["tracing"]:
        pairing = Pairing(request.user, photograph, get_object_or_404(pairing.tracings, pk=asked))
    context: dict[str, Any] = {
        "scan": photograph,
        "standing": pairing.standing,
        "tracings": pairing.tracings.select_related("source", "scan__visit").order_by("scan__created_at", "created_at"),
    }
    try:
        context |= {"tracing": pairing.tracing, "setup": _setup(pairing)}
    except Refused as refusal:
        context["refusal"] = refusal
    return study_page(request, pairing.study, "cephalometry/overlay.html", context)


def _setup(pairing: Pairing) -> dict[str, Any]:
    """What static/cephalometry/overlay.js starts from."""
    tracing, standing = pairing.tracing, pairing.standing
    standing = standing if standing and standing.tracing.scan_id == tracing.scan_id else None
    traced, seen = (
        {name: point.tolist() for name, point in placed(each).items()} for each in (tracing, pairing.profile)
    )
    job = latest_job(pairing.user, pairing.study)
    return {
        "pair": {"photograph": pairing.photograph.pk, "tracing": tracing.pk},
        "traced": traced,
        "seen": seen,
        "shared": [name for name in traced if name in seen and name not in tracing.protocol_version.protocol.skeletal],
        "left_out": standing.left_out if standing else job.parameters["left_out"] if job else [],
        "matrix": standing and standing.matrix,
        "mm_per_pixel": tracing.scan.scale and tracing.scan.scale.mm_per_unit,
        "urls": {
            "radiograph": reverse("scan-preview", args=[tracing.scan_id]),
            "photograph": reverse("scan-preview", args=[pairing.photograph.pk]),
            "fit": reverse("api-transfer-fit"),
            "save": reverse("api-transfer-list"),
            "done": reverse("transfers", args=[pairing.study.pk]),
        },
    }
