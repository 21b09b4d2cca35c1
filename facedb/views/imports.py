"""Importing a landmark table: send it, see the dry run, answer its questions."""

from typing import Any
from uuid import UUID

from django import forms
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_http_methods

from facedb import access
from facedb.actions import landmark_import
from facedb.errors import Refused
from facedb.intake.landmark_plan import SIDES, Choices, Plan, standard_landmarks
from facedb.models import Annotation, Role
from facedb.models.uploads import Contents
from facedb.views.pages import Request, centre_field, refusals_shown, study_or_404, study_page
from facedb.views.uploads import DATE_ORDERS, UNIT_CHOICES, consent_field


class TableForm(forms.Form):
    table = forms.FileField(help_text="CSV or Excel, with a row for each landmark.")
    rater = forms.CharField(
        max_length=200, required=False, label="Placed by", help_text="Needed only if the table has no rater column."
    )
    date_order = forms.ChoiceField(choices=DATE_ORDERS, required=False, label="Dates in the table")


class ChoicesForm(forms.Form):
    """Asks only what this table raises."""

    consent = consent_field()

    def __init__(self, data: Any, plan: Plan) -> None:
        super().__init__(data)
        self.raters = plan.raters
        for index, rater in enumerate(plan.raters):
            kinds = {"person": "A person", "tool": "A tool"}
            widget = forms.Select({"aria-label": f"{rater.name} is"})
            self.fields[f"kind_{index}"] = forms.ChoiceField(choices=kinds, initial=rater.kind, widget=widget)
        if plan.n_mirrored:
            sides = {key: text for key, text in SIDES.items() if key != "flip" or plan.may_flip}
            self.fields["sides"] = forms.ChoiceField(choices=sides, initial="swap", widget=forms.RadioSelect)
        if plan.unknown:
            options = {"skip": "Leave them out"}
            if plan.may_add_landmarks:
                options["add"] = "Add them to the protocol, as its next version"
            # A new version costs nothing before the first annotation, and leaving points out would lose them.
            is_free = plan.may_add_landmarks and not Annotation.objects.filter(protocol_version=plan.version).exists()
            initial = "add" if is_free and set(plan.unknown) <= set(standard_landmarks()) else "skip"
            self.fields["unknown"] = forms.ChoiceField(choices=options, initial=initial, widget=forms.RadioSelect)
        if (
            any(not scan.sha256 and scan.scale is None for scan in plan.scans.values())
            and plan.version.n_dimensions == 3
            and not plan.table.unit
        ):
            found = UNIT_CHOICES[plan.inferred_unit] + ", by the size of the faces" if plan.inferred_unit else "Unknown"
            self.fields["unit"] = forms.ChoiceField(choices=UNIT_CHOICES | {"": found}, required=False)
        if plan.earlier:
            label = "Where points differ from the stored ones, replace those. The old ones stay on record."
            self.fields["replace"] = forms.BooleanField(required=False, label=label)

    def rater_rows(self) -> list[tuple[Any, forms.BoundField]]:
        return [(rater, self[f"kind_{index}"]) for index, rater in enumerate(self.raters)]

    def answers(self) -> dict[str, Any]:
        answers = dict(self.cleaned_data)
        kinds = {rater.name: answers.pop(f"kind_{index}") for index, rater in enumerate(self.raters)}
        return answers | {"kinds": kinds}


@require_http_methods(["GET", "POST"])
def new(request: Request, study_id: UUID) -> HttpResponse:
    by, study = request.user, study_or_404(request, study_id, Role.COORDINATOR)
    form = TableForm(request.POST or None, request.FILES or None)
    form.fields["centre"] = centre_field(access.managed_centres(by), study)
    form.fields["centre"].help_text = "For rows that name no centre."
    form.order_fields(["table", "centre"])
    if form.is_valid():
        with refusals_shown(form):
            centre, table = form.cleaned_data.pop("centre"), form.cleaned_data.pop("table")
            upload = landmark_import.stage_table(centre, table, Choices(**form.cleaned_data), by=by)
            return redirect("import-plan", upload.pk)
    return study_page(request, study, "imports/new.html", {"form": form})


@require_http_methods(["GET", "POST"])
def dry_run(request: Request, upload_id: UUID) -> HttpResponse:
    by = request.user
    upload = get_object_or_404(access.visible_uploads(by), pk=upload_id, contents=Contents.LANDMARKS)
    if upload.job_id:
        return redirect("upload", upload.pk)
    study = upload.centre.study
    try:
        plan = landmark_import.plan_upload(upload, Choices(**upload.options), by=by)
    except Refused as refusal:
        return study_page(request, study, "imports/plan.html", {"refusal": str(refusal)})
    form = ChoicesForm(request.POST or None, plan)
    if form.is_valid():
        with refusals_shown(form):
            landmark_import.start_import(upload, plan.choosing(**form.answers()), by=by)
            return redirect("upload", upload.pk)
    # The counts follow the answers that are offered first.
    offered = {name: form[name].value() or "" for name in ("sides", "unknown") if name in form.fields}
    return study_page(request, study, "imports/plan.html", {"form": form, "report": plan.choosing(**offered).report()})
