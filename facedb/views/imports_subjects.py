"""Importing subjects, visits, consent and covariates: send a table, map its columns, see the dry run."""

from typing import Any
from uuid import UUID

from django import forms
from django.http import HttpResponse, QueryDict
from django.shortcuts import redirect
from django.views.decorators.http import require_http_methods

from facedb import access
from facedb.actions import subject_import
from facedb.intake.subject_columns import MEANINGS, NEW, TARGETS, Sheet
from facedb.intake.subject_plan import SubjectChoices, SubjectPlan
from facedb.models import Role, Upload
from facedb.models.uploads import Contents
from facedb.views.imports_dry_run import dry_run_of
from facedb.views.pages import Request, centre_field, refusals_shown, study_or_404, study_page
from facedb.views.uploads import DATE_ORDERS, consent_field

MAX_CODES = 12  # a column with more unknown texts is more likely the wrong column


class TableForm(forms.Form):
    table = forms.FileField(help_text="CSV or Excel, or a REDCap export, raw or with labels.")
    dictionary = forms.FileField(
        required=False,
        label="REDCap data dictionary",
        help_text="Optional. It turns a raw export's codes into their labels, and keeps identifiers out.",
    )


class ChoicesForm(forms.Form):
    date_order = forms.ChoiceField(choices=DATE_ORDERS, required=False, label="Dates in the table")
    replace = forms.BooleanField(required=False, label="Where the table differs from the record, the table is right")
    consent = consent_field()


@require_http_methods(["GET", "POST"])
def new(request: Request, study_id: UUID) -> HttpResponse:
    by, study = request.user, study_or_404(request, study_id, Role.COORDINATOR)
    form = TableForm(request.POST or None, request.FILES or None)
    form.fields["centre"] = centre_field(access.managed_centres(by), study)
    form.fields["centre"].help_text = "For rows that name no centre."
    if form.is_valid():
        with refusals_shown(form):
            return redirect("subject-import-plan", subject_import.stage_table(**form.cleaned_data, by=by).pk)
    return study_page(request, study, "imports/subjects_new.html", {"form": form})


@dry_run_of(Contents.SUBJECTS, again="subject-import-new")
def dry_run(request: Request, upload: Upload) -> HttpResponse:
    by = request.user
    study, form = upload.centre.study, ChoicesForm(request.POST or None)
    sheet = subject_import.staged_sheet(upload, by=by)
    choices = SubjectChoices(*_mapping(sheet, request.POST), **form.cleaned_data if form.is_valid() else {})
    plan = SubjectPlan(sheet, upload.centre, choices, by)
    report = plan.report()
    if form.is_valid() and "import" in request.POST and not report["problems"]:
        subject_import.start_import(upload, plan, by=by)
        return redirect("upload", upload.pk)
    context = {"form": form, "plan": plan, "report": report, "name": sheet.export.table.name, **_columns(plan)}
    return study_page(request, study, "imports/subjects_plan.html", context)


def _mapping(sheet: Sheet, posted: QueryDict) -> tuple[dict[str, str], dict[str, dict[str, str]]]:
    columns, values = {}, dict[str, dict[str, str]]()
    for index, key in enumerate(sheet.keys):
        if f"column_{index}" in posted:
            columns[key] = str(posted[f"column_{index}"])
        # Codes that were explained for one target mean nothing for another.
        if posted.get(f"coded_{index}") == columns.get(key, ""):
            pairs = zip(posted.getlist(f"code_{index}"), posted.getlist(f"meaning_{index}"), strict=False)
            values[key] = {code: meaning for code, meaning in pairs if meaning}
    return columns, values


def _columns(plan: SubjectPlan) -> dict[str, Any]:
    export, rows = plan.sheet.export, []
    labels = export.labels | {key: choice for key, (_, choice) in export.boxes.items()}
    labels |= {group: "All its ticked boxes together" for group, _ in export.boxes.values()}
    for index, (key, target) in enumerate(plan.mapping.items()):
        is_identifier, is_box, codes = key in export.identifiers, plan.is_box_or_question(key), plan.open_codes(key)
        names = [each.name for each in plan.roster.managed] if target == "centre" else MEANINGS.get(target, {}).values()
        rows.append(
            {
                "index": index,
                "heading": export.table.headings[key],
                "label": labels.get(key, ""),
                "examples": [] if is_identifier else [text[:30] for text in export.table.levels(key)[1] if text][:3],
                "is_identifier": is_identifier,
                "target": target,
                "codes": [(code, plan.codes.get(key, {}).get(code)) for code in codes if len(codes) <= MAX_CODES],
                "meanings": [name for name in dict.fromkeys(names) if name != ("yes" if is_box else "unticked")],
            }
        )
    groups = {
        "Fields": {target: label for target, (label, _) in TARGETS.items()},
        "The study's covariates": {f"covariate:{each.name}": each.name for each in plan.study.covariates.all()},
        "New": NEW if access.led_studies(plan.user).filter(pk=plan.study.pk).exists() else {},
    }
    return {"columns": rows, "groups": [(name, list(each.items())) for name, each in groups.items() if each]}
