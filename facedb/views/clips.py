"""A clip beside the plots of its two sides."""

from typing import Any
from uuid import UUID

from django import forms
from django.http import Http404, HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect
from django.urls import reverse
from django.views.decorators.http import require_GET, require_POST

from analytics.figures.palsy import through_a_clip
from analytics.palsy import rows
from analytics.palsy.face import CURVES, SIDES
from facedb import access, audit
from facedb.access.palsy import blind_clips, visible_clips
from facedb.actions import clips, corrections
from facedb.downloads.palsy import clip_file
from facedb.errors import Refused
from facedb.models import Purpose, Scan
from facedb.queries.clips import TrackedClip, tracked_clip, tracking_jobs
from facedb.views.pages import Request, refusals_shown, study_page


class FramesForm(forms.Form):
    rest = forms.IntegerField(min_value=0, required=False)
    frame = forms.IntegerField(min_value=0, required=False)

    def number(self, name: str) -> int:
        if not self.is_valid():
            raise Http404
        return self.cleaned_data[name] or 0


def _managed(request: Request, scan_id: UUID) -> Scan:
    return get_object_or_404(visible_clips(request.user) & access.managed_scans(request.user), pk=scan_id)


@require_GET
def page(request: Request, scan_id: UUID) -> HttpResponse:
    by, form = request.user, FramesForm(request.GET)
    clip = get_object_or_404(visible_clips(by).select_related("visit__subject__centre__study"), pk=scan_id)
    subject, is_managed = clip.visit.subject, access.managed_scans(by).filter(pk=clip.pk).exists()
    model, job = clips.tracker(subject.centre.study), tracking_jobs(clip).first()
    context: dict[str, Any] = {
        "scan": clip,
        "subject": subject,
        "is_managed": is_managed,
        "rest": form.number("rest"),
        "job": job,
        "no_model": "" if model else clips.NO_MODEL,
        "may_track": is_managed and model and clips.is_owed(clip, model) and (not job or job.is_finished),
        "is_blind": blind_clips(by).filter(pk=clip.pk).exists,
        "consents": access.consenting(Purpose.ANALYSIS).filter(pk=subject.pk).exists,
        "player": {"video": is_managed and reverse("scan-preview", args=[clip.pk]), "frame": form.number("frame")},
    }
    try:
        tracked = tracked_clip(by, clip, context["rest"])
    except Refused as reason:
        context["refusal"] = str(reason)
    else:
        if tracked:
            audit.record("view.motion", clip, by=by)
            context |= {"tracked": tracked, "events": list(rows.event_rows(tracked.motion))}
            context["rest_s"] = tracked.track.times[tracked.motion.rest_frames[[0, -1]]].tolist()
            context["stills"] = clip.stills.order_by("frame")
            context["player"] |= _player(clip, tracked)
    return study_page(request, subject.centre.study, "palsy/clip.html", context)


def _player(clip: Scan, tracked: TrackedClip) -> dict[str, Any]:
    """The rest of the Config of static/palsy/clip.js."""
    side = clip.visit.subject.affected_side
    return {
        "points": reverse("scan-motion-download", args=[clip.pk, "points.f32"]),
        "size": [clip.width_px, clip.height_px],
        "curves": CURVES,
        "corrected": tracked.exact,
        "plot": through_a_clip(tracked.motion, SIDES.index(side) if side in SIDES else -1),
    }


@require_GET
def download(request: Request, scan_id: UUID, name: str) -> HttpResponseBase:
    try:
        return clip_file(scan_id, name, FramesForm(request.GET).number("rest"), by=request.user)
    except Refused as reason:
        raise Http404 from reason


@require_POST
def track(request: Request, scan_id: UUID) -> HttpResponse:
    clip = _managed(request, scan_id)
    with refusals_shown(request):
        clips.track_clip(clip, by=request.user)
    return redirect("scan-motion", clip.pk)


@require_POST
def annotate_frame(request: Request, scan_id: UUID) -> HttpResponse:
    clip = _managed(request, scan_id)
    with refusals_shown(request):
        still = clips.take_still(clip, FramesForm(request.POST).number("frame"), by=request.user)
        if "keep" in request.POST:
            return redirect("scan-palsy", still.pk)
        return redirect("correction", corrections.begin(still, by=request.user).pk)
    return redirect("scan-motion", clip.pk)
