"""Uploading scans. The page's script opens an upload, sends its files one by one, and starts it."""

from dataclasses import replace
from typing import Any
from uuid import UUID

from django import forms
from django.db.models import QuerySet
from django.http import HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_GET, require_http_methods, require_POST

from facedb import access, limits
from facedb.actions import uploads
from facedb.errors import Refused
from facedb.intake import naming
from facedb.intake.paths import DEFAULT_PATTERN, clean_path
from facedb.intake.spellings import Spellings
from facedb.models import Centre, Purpose, Role, Study, Subject, User
from facedb.models.jobs import UNFINISHED
from facedb.models.uploads import Contents
from facedb.queries.uploads import in_order, outcomes
from facedb.views.pages import Request, centre_field, paged, refusals_shown, study_or_404, study_page

UNIT_CHOICES = {"": "Tell from the size of the face", "mm": "Millimetres", "cm": "Centimetres", "m": "Metres"}
DATE_ORDERS = {"": "Tell from the table", "dmy": "Day first", "mdy": "Month first"}


def consent_field() -> forms.Field:
    return forms.MultipleChoiceField(
        choices=Purpose,
        required=False,
        widget=forms.CheckboxSelectMultiple({"class": "inline"}),
        label="These subjects have consented to",
        help_text="Dashboards and downloads use only subjects who consent to analysis. You can record it later. "
        "A withdrawal on record is never overruled.",
    )


class NamingForm(forms.Form):
    kind = forms.ChoiceField(choices=uploads.KINDS, label="Kind of scan")
    pattern = forms.CharField(
        max_length=200,
        required=False,
        initial=DEFAULT_PATTERN,
        label="File names follow",
        help_text="Such as {subject}_{visit}, or {subject}/* for a folder per subject. Also {expression}.",
    )
    table = forms.FileField(
        required=False,
        label="Or a table says whose they are",
        help_text="CSV or Excel with file and subject. It may add visit, date, age, sex, diagnosis and covariates.",
    )
    date_order = forms.ChoiceField(choices=DATE_ORDERS, required=False, label="Dates in the table")


class UploadForm(NamingForm):
    unit = forms.ChoiceField(choices=UNIT_CHOICES, required=False, label="Unit of 3D scans")
    device = forms.CharField(max_length=100, required=False, label="Scanner or camera")
    consent = consent_field()

    def __init__(self, *args: Any, study: Study, user: User) -> None:
        super().__init__(*args)
        self.fields["centre"] = centre_field(access.managed_centres(user), study)


@require_http_methods(["GET", "POST"])
def new(request: Request, study_id: UUID) -> HttpResponse:
    by, study = request.user, study_or_404(request, study_id, Role.COORDINATOR)
    if request.method == "GET":
        recent = access.visible_uploads(by).filter(centre__study=study, contents=Contents.SCANS).exclude(job=None)
        context = {"form": UploadForm(study=study, user=by), "recent": recent.select_related("job", "centre")[:5]}
        return study_page(request, study, "uploads/new.html", context | {"max_bytes": limits.MAX_FILE_BYTES})
    form = UploadForm(request.POST, request.FILES, study=study, user=by)
    if form.is_valid():
        with refusals_shown(form):
            upload = uploads.open_upload(**form.cleaned_data, by=by)
            return JsonResponse({step: reverse(f"upload-{step}", args=[upload.pk]) for step in ("file", "start")})
    faults = [
        f"{form[name].label}: {error}" if name in form.fields else error
        for name, errors in form.errors.items()
        for error in errors
    ]
    return JsonResponse({"detail": "\n".join(map(str, faults))}, status=400)


@require_POST
def filing(request: Request, study_id: UUID) -> HttpResponse:
    """Show whose the chosen files would be, before any is sent."""
    study, form = study_or_404(request, study_id, Role.COORDINATOR), NamingForm(request.POST, request.FILES)
    paths = [clean_path(name)[:500] for name in request.POST.get("names", "").splitlines()[: limits.MAX_FILES]]
    context: dict[str, Any] = {"form": form, "has_zip": any(path.lower().endswith(".zip") for path in paths)}
    if form.is_valid():
        with refusals_shown(form):
            given = form.cleaned_data
            centres = access.managed_centres(request.user).filter(study=study)
            centre = next((each for each in centres if str(each.pk) == request.POST.get("centre")), None)
            table = given["table"] and uploads.read_file_table(given["table"], study, centre, given["date_order"])
            names = [path for path in paths if naming.is_scan(path, given["kind"])]
            filings = naming.file_names(names, given["pattern"] or DEFAULT_PATTERN, table)
            context |= _foreseen(filings, centres, centre)
            context["unused"] = table and table["unused"]
    return render(request, "uploads/filing.html", context)


def _foreseen(
    filings: dict[str, naming.Filing | str], centres: QuerySet[Centre], centre: Centre | None
) -> dict[str, Any]:
    """The filings, set against the records. A wrong centre or a misspelt name shows as subjects who are new."""
    filed = {name: each for name, each in filings.items() if isinstance(each, naming.Filing)}
    refused = {name: why for name, why in filings.items() if isinstance(why, str)}
    pseudonyms = {each.subject for each in filed.values()}
    known = Subject.objects.filter(centre__in=centres, pseudonym__in=pseudonyms)
    known = known.select_related("centre").prefetch_related("visits")
    here = {each.pseudonym: each for each in known if each.centre == centre}
    spellings = Spellings.at(centre) if centre else Spellings(())
    for name, each in filed.items():
        try:
            if each.subject not in here:
                spellings.refuse(each.subject)
                spellings.add(each.subject)
            if each.visit or not each.date:
                visits = list(here[each.subject].visits.all()) if each.subject in here else []
                filed[name] = replace(each, visit=each.label_among(visits))
        except Refused as refusal:
            refused[name] = str(refusal)
    filed = {name: each for name, each in filed.items() if name not in refused}
    new = {each.subject for each in filed.values()} - here.keys() if centre else set()
    return {
        "n_scans": len(filed),
        "n_subjects": len({each.subject for each in filed.values()}),
        "filed": list(filed.items())[:5],
        "unfiled": list(refused.items()),
        "new": sorted(new),
        "elsewhere": [each for each in known if each.pseudonym in new],
    }


@require_POST
def add_file(request: Request, upload_id: UUID) -> HttpResponse:
    upload = get_object_or_404(access.visible_uploads(request.user), pk=upload_id, contents=Contents.SCANS)
    try:
        if "file" not in request.FILES:
            raise Refused("No file arrived.")
        uploads.stage(upload, request.POST.get("path", ""), request.FILES.getlist("file")[0], by=request.user)
    except Refused as refusal:
        return JsonResponse({"detail": str(refusal)}, status=400)
    return JsonResponse({})


@require_POST
def start(request: Request, upload_id: UUID) -> HttpResponse:
    upload = get_object_or_404(access.visible_uploads(request.user), pk=upload_id, contents=Contents.SCANS)
    try:
        uploads.start_ingest(upload, by=request.user)
    except Refused as refusal:
        return JsonResponse({"detail": str(refusal)}, status=400)
    return JsonResponse({"page": reverse("upload", args=[upload.pk])})


@require_GET
def detail(request: Request, upload_id: UUID) -> HttpResponse:
    by = request.user
    upload = get_object_or_404(access.visible_uploads(by), pk=upload_id)
    study, job = upload.centre.study, upload.job
    if job is None:
        dry_runs: dict[str, str] = {Contents.LANDMARKS: "import-plan", Contents.SUBJECTS: "subject-import-plan"}
        dry_run = dry_runs.get(upload.contents)
        return redirect(dry_run, upload.pk) if dry_run else redirect("upload-new", study.pk)
    landmarking = access.visible_jobs(by).filter(kind="landmarking", centres=upload.centre, state__in=UNFINISHED)
    page = paged(request, in_order(upload).select_related("scan__visit__subject", "scan__scale"))
    context = {
        "upload": upload,
        "job": job,
        "landmarking": landmarking.order_by("created_at"),
        "page": page,
        "outcomes": outcomes(upload, by, page),
        "n_unrecorded": upload.centre.subjects.filter(consents=None).count(),
    }
    return study_page(request, study, "uploads/detail.html", context)
