"""A subject's facial palsy across visits, one photograph with its map, and adding a set."""

import base64
from typing import Any
from uuid import UUID

import numpy as np
from django import forms
from django.contrib import messages
from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect
from django.urls import reverse
from django.utils.http import urlencode
from django.views.decorators.http import require_GET, require_http_methods, require_POST

from analytics.errors import NotEstimable
from analytics.palsy import rows
from analytics.palsy.expressions import EXPRESSIONS, SPELLINGS, expression_named
from analytics.palsy.measures import ASSUMED_IRIS_MM, MEASURES
from analytics.palsy.scores import SCORES
from facedb import access, audit
from facedb.access.palsy import correctable_scans
from facedb.access.sessions import blind_scans
from facedb.actions import palsy
from facedb.downloads.palsy import encoded, face_picture, subject_file
from facedb.errors import Refused
from facedb.models import Purpose, Role, ScanKind, Study, Subject, UploadOutcome, User
from facedb.models.subjects import Side
from facedb.models.uploads import Outcome
from facedb.queries.clips import pending_jobs
from facedb.queries.grades import grades_of_subject
from facedb.queries.palsy import PalsyReport, Photograph, VisitSet
from facedb.queries.palsy_sets import IRIS_COVARIATE
from facedb.views.pages import Request, centre_field, refusals_shown, study_or_404, study_page
from facedb.views.uploads import consent_field
from landmarking.formats import IMAGE_SUFFIXES, VIDEO_SUFFIXES
from landmarking.palsy import picture

SIDE_CHOICES = [("", "Not recorded"), *Side.choices]


class SetForm(forms.Form):
    subject = forms.CharField(max_length=100, help_text="A pseudonym. One that the centre does not have is added.")
    visit = forms.CharField(max_length=50, required=False, help_text="If empty, that of the date, or the next number.")
    date = forms.DateField(required=False, widget=forms.DateInput({"type": "date"}))
    affected_side = forms.ChoiceField(choices=SIDE_CHOICES, required=False, help_text="The subject's own.")
    consent = consent_field()
    clip = forms.FileField(
        required=False,
        label="A clip, if there is one",
        help_text="It should begin at rest. Up to 5 minutes and 1 GB.",
        widget=forms.FileInput({"accept": ",".join(VIDEO_SUFFIXES)}),
    )

    def __init__(self, *args: Any, study: Study, user: User, **options: Any) -> None:
        super().__init__(*args, **options)
        self.fields["centre"] = centre_field(access.managed_centres(user), study)
        self.fields["consent"].label = "This subject has consented to"
        for key, label in EXPRESSIONS.items():
            widget = forms.FileInput({"accept": ",".join(IMAGE_SUFFIXES), "class": "visually-hidden"})
            self.fields[key] = forms.FileField(required=False, label=label, widget=widget)

    def slots(self) -> list[forms.BoundField]:
        return [self[key] for key in EXPRESSIONS]


class DescriptionForm(forms.Form):
    affected_side = forms.ChoiceField(choices=SIDE_CHOICES, required=False)
    iris_diameter_mm = forms.FloatField(
        required=False,
        label="Measured iris, mm",
        widget=forms.NumberInput({"placeholder": f"{ASSUMED_IRIS_MM} assumed"}),
    )


def _uuids(texts: list[str]) -> list[UUID]:
    try:
        return [UUID(text) for text in texts[:10]]
    except ValueError:
        return []


def _standing(user: User, subject: Subject) -> dict[str, Any]:
    return {
        "correctable": set(correctable_scans(user).filter(visit__subject=subject).values_list("pk", flat=True)),
        "is_blind": blind_scans(user).filter(visit__subject=subject).exclude(kind=ScanKind.MESH).exists,
        "consents": access.consenting(Purpose.ANALYSIS).filter(pk=subject.pk).exists,
    }


@require_GET
def of_subject(request: Request, subject_id: UUID) -> HttpResponse:
    by = request.user
    subject = get_object_or_404(access.visible_subjects(by).select_related("centre__study"), pk=subject_id)
    # Read before the report, so that a job which ends meanwhile still has the page reloaded.
    jobs = list(pending_jobs(by, subject.centre_id)[:2])
    report, is_managed = PalsyReport(by, subject), access.managed_subjects(by).filter(pk=subject.pk).exists()
    sent = access.visible_uploads(by).filter(pk__in=_uuids(request.GET.getlist("upload")), centre=subject.centre)
    latest = (report.visits if sent else report.measured or report.visits)[-1:]
    shown = next(iter([each for each in report.visits if each.visit.label == request.GET.get("visit")] or latest), None)
    is_waiting = bool(sent) or (shown and any(not each.sets for each in shown.photographs.values()))
    initial = {"affected_side": subject.affected_side, IRIS_COVARIATE: subject.covariates.get(IRIS_COVARIATE)}
    context = {
        "subject": subject,
        "report": report,
        "shown": shown,
        "is_managed": is_managed,
        "is_one_sided": subject.affected_side in (Side.LEFT, Side.RIGHT),
        "form": DescriptionForm(initial=initial),
        "jobs": jobs if is_waiting else [],
        "refused": UploadOutcome.objects.filter(upload__in=sent).exclude(outcome=Outcome.ADDED),
        "grade_rows": grades_of_subject(by, subject, [each.visit for each in report.visits]),
        "score_rows": _score_rows(report.measured),
        "scored": [each for each in report.measured if each.overall is not None],
        **_standing(by, subject),
    }
    if shown:
        audit.record("view.palsy", subject, by=by)
        context |= {
            "cards": [_card(by, key, shown.photographs.get(key), is_managed) for key in EXPRESSIONS],
            "missing": [EXPRESSIONS[key].lower() for key in shown.missing],
            "measure_tables": _measure_tables(shown),
        }
    return study_page(request, subject.centre.study, "palsy/subject.html", context)


def _score_rows(visits: list[VisitSet]) -> list[dict[str, Any]]:
    return [
        {"score": score, "digits": int(score.unit != "%"), "cells": [visit.scores[index] for visit in visits]}
        for index, score in enumerate(SCORES)
    ]


def _measure_tables(shown: VisitSet) -> list[dict[str, Any]]:
    """Four expressions to a table, which is as many as fit on paper."""
    measured = [each for key in EXPRESSIONS if (each := shown.photographs.get(key)) and each.sets]
    return [
        {
            "photographs": group,
            "rows": [(measure, [each.measures[index] for each in group]) for index, measure in enumerate(MEASURES)],
        }
        for group in (measured[:4], measured[4:])
        if group and shown.is_measured
    ]


def _card(user: User, key: str, photograph: Photograph | None, is_managed: bool) -> dict[str, Any]:
    """A photograph as `palsy/face.html` draws it. Whoever may not see the face gets its lines alone."""
    card: dict[str, Any] = {"label": EXPRESSIONS.get(key), "photograph": photograph}
    if not photograph:
        return card
    scan, points = photograph.scan, photograph.points(user)
    window = picture.window_of(points[0]) if points else None
    if is_managed and scan.preview_sha256:
        place = window and ",".join(f"{value:.6g}" for value in (window.x, window.y, window.size, window.angle))
        card["image"] = reverse("scan-face", args=[scan.pk]) + (f"?window={place}" if place else "")
    if points and window:
        lines = picture.overlay(*points, window)
        circles = [
            np.column_stack([x + radius * np.cos(turn), y + radius * np.sin(turn)])
            for x, y, radius in lines.circles
            for turn in [np.linspace(0, 2 * np.pi, 33)]
        ]
        dots = [np.array([point, point]) for point in lines.points]
        groups = {"guides": lines.guides, "curves": lines.curves, "measured": lines.measured + circles, "dots": dots}
        card["paths"] = {
            name: "".join("M" + " ".join(f"{value:.1f}" for value in line.ravel()) for line in group)
            for name, group in groups.items()
        }
    return card


@require_GET
def of_photograph(request: Request, scan_id: UUID) -> HttpResponse:
    by = request.user
    scans = access.visible_scans(by).filter(kind=ScanKind.FRONTAL_PHOTO)
    scan = get_object_or_404(scans.select_related("visit__subject__centre__study"), pk=scan_id)
    subject, is_managed = scan.visit.subject, access.managed_scans(by).filter(pk=scan.pk).exists()
    photograph = PalsyReport(by, subject).photograph(scan)
    context = {
        "scan": scan,
        "subject": subject,
        "photograph": photograph,
        "card": _card(by, "", photograph, is_managed),
        "is_managed": is_managed,
        "expressions": EXPRESSIONS,
        "expression": expression_named(scan.expression),
        "rows": list(zip(MEASURES, photograph.measures, strict=False)),
        **_standing(by, subject),
    }
    if photograph.sets:
        audit.record("view.palsy", scan, by=by)
        context |= {"scale": photograph.sets.scale_in_words(0), "warnings": photograph.sets.warnings(0)}
        if is_managed and scan.preview_sha256:
            context |= _map(photograph)
    return study_page(request, subject.centre.study, "palsy/photograph.html", context)


def _map(photograph: Photograph) -> dict[str, Any]:
    try:
        found = photograph.asymmetry()
    except NotEstimable as reason:
        return {"no_map": str(reason)}
    layers = {"heights": found.height_layer(), "mismatch": found.mismatch_layer()}
    return {
        "map": {name: base64.b64encode(encoded(each, "PNG")).decode() for name, each in layers.items()},
        "limit_mm": picture.MAP_LIMIT_MM,
        "regions": [rows.tidied(vars(each)) for each in found.regions],
        "correlation": rows.rounded([found.correlation])[0],
    }


@require_http_methods(["GET", "POST"])
def add_set(request: Request, study_id: UUID) -> HttpResponse:
    by, study = request.user, study_or_404(request, study_id, Role.COORDINATOR)
    initial = {"visit": request.GET.get("visit")}
    known = access.managed_subjects(by).filter(centre__study=study, pk__in=_uuids(request.GET.getlist("subject")))
    if subject := known.first():
        initial |= {
            "subject": subject.pseudonym,
            "centre": str(subject.centre_id),
            "affected_side": subject.affected_side,
        }
    form = SetForm(request.POST or None, request.FILES or None, study=study, user=by, initial=initial)
    if form.is_valid():
        with refusals_shown(form):
            given = form.cleaned_data
            options = {name: given[name] for name in ("visit", "date", "affected_side", "consent")}
            subject, made = palsy.add_set(given["centre"], given["subject"], given, **options, by=by)
            label = next(iter(made[0].options["table"]["rows"].values()))["visit"]
            query = urlencode({"visit": label, "upload": [str(upload.pk) for upload in made]}, doseq=True)
            return redirect(f"{reverse('subject-palsy', args=[subject.pk])}?{query}")
    context = {"form": form, "spellings": SPELLINGS}
    return study_page(request, study, "palsy/add.html", context, status=400 if form.is_bound else 200)


@require_POST
def describe(request: Request, subject_id: UUID) -> HttpResponse:
    subject = get_object_or_404(access.managed_subjects(request.user), pk=subject_id)
    form = DescriptionForm(request.POST)
    with refusals_shown(request):
        if not form.is_valid():
            raise Refused("Choose a side from the list, and give the iris as a number.")
        palsy.describe(subject, **form.cleaned_data, by=request.user)
        messages.success(request, "Saved.")
    return redirect("subject-palsy", subject.pk)


@require_POST
def set_expression(request: Request, scan_id: UUID) -> HttpResponse:
    scan = get_object_or_404(access.managed_scans(request.user), pk=scan_id, kind=ScanKind.FRONTAL_PHOTO)
    with refusals_shown(request):
        palsy.set_expression(scan, request.POST.get("expression", ""), by=request.user)
    return redirect("scan-palsy", scan.pk)


@require_GET
def download(request: Request, subject_id: UUID, name: str) -> HttpResponseBase:
    return subject_file(subject_id, name, by=request.user)


@require_GET
def face(request: Request, scan_id: UUID) -> HttpResponse:
    return face_picture(scan_id, request.GET.get("window", ""), by=request.user)
