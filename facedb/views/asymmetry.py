"""A scan's asymmetry, and its change since another scan, as a colour map with its tables."""

from dataclasses import replace
from typing import Any
from uuid import UUID

import numpy as np
from django import forms
from django.http import Http404, HttpResponse
from django.shortcuts import get_object_or_404
from django.urls import reverse
from django.utils.safestring import mark_safe
from django.views.decorators.http import require_GET

from analytics.reports.html import Links, result_html
from analytics.results import plain
from facedb import audit
from facedb.downloads.asymmetry import asymmetry_file
from facedb.errors import Refused
from facedb.models import Scan, User
from facedb.queries.asymmetry import Measured, comparable_scans, measure, scans_of
from facedb.views.pages import Request, study_page
from landmarking.asymmetry.face import METHODS
from landmarking.asymmetry.maps import FaceMap
from landmarking.asymmetry.regions import STABLE_REGIONS
from landmarking.mask import load_mask


class OtherScan(forms.ModelChoiceField):
    def label_from_instance(self, obj: Any) -> str:
        return f"Visit {obj.visit.label}, {obj.expression}" + f", {obj.device}" * bool(obj.device)


class OptionsForm(forms.Form):
    method = forms.ChoiceField(required=False, label="Midsagittal plane", choices=METHODS)
    stable = forms.ChoiceField(
        required=False, label="Stable region", choices={name: label for name, (label, *_) in STABLE_REGIONS.items()}
    )

    def __init__(self, data: Any, user: User, scan: Scan) -> None:
        super().__init__(data)
        self.user, self.scan = user, scan
        self.fields["against"] = OtherScan(
            comparable_scans(user, scan), required=False, label="Compare with", empty_label="Its mirror image"
        )

    def measured(self) -> Measured:
        if not self.is_valid():
            raise Refused("The address asks for something that is not among the choices above. Choose again.")
        return measure(self.user, self.scan, **{name: value for name, value in self.cleaned_data.items() if value})


@require_GET
def page(request: Request, scan_id: UUID) -> HttpResponse:
    scan = get_object_or_404(scans_of(request.user), pk=scan_id)
    form, query = OptionsForm(request.GET, request.user, scan), request.GET.urlencode()
    context: dict[str, Any] = {"scan": scan, "form": form, "query": query, "is_change": request.GET.get("against")}
    try:
        measured = form.measured()
    except Refused as reason:
        context["refusal"] = str(reason)
    else:
        result = measured.result
        links = Links(
            table=lambda key: f"{reverse('scan-asymmetry-download', args=[scan.pk, f'{key}.csv'])}?{query}",
            scan=lambda key, landmark: "",
        )
        # The answers stand beside the map, so each section is rendered without them above it.
        bare = replace(result, cautions=[], used="")
        body = "".join(result_html(replace(bare, sections=[section]), links) for section in result.sections)
        context |= {"result": result, "scans": measured.scans, "body": mark_safe(body)}
        if measured.map:
            audit.record_many(f"view.{result.analysis}", measured.scans, by=request.user)
            context["map"] = _map_config(measured.map)
    return study_page(request, scan.visit.subject.centre.study, "asymmetry/scan.html", context)


@require_GET
def download(request: Request, scan_id: UUID, name: str) -> HttpResponse:
    scan = get_object_or_404(scans_of(request.user), pk=scan_id)
    try:
        measured = OptionsForm(request.GET, request.user, scan).measured()
    except Refused as reason:
        raise Http404 from reason
    return asymmetry_file(measured, name, by=request.user)


def _map_config(face_map: FaceMap) -> dict[str, Any]:
    """The Config of static/viewer/colour-map.js."""
    frame = face_map.frame
    return {
        "points": face_map.points.round(2).ravel().tolist(),
        "triangles": load_mask().triangles.ravel().tolist(),
        "planes": {"axes": frame.axes.tolist(), "origin": frame.origin.tolist()}
        if np.isfinite(frame.axes).all()
        else None,
        "has_scale": face_map.has_scale,
        "layers": [vars(layer) | {"values": plain(layer.values.round(2))} for layer in face_map.layers],
    }
