"""Importing landmarks: send the files, see the dry run, answer its questions."""

from dataclasses import replace
from typing import Any
from uuid import UUID

from django import forms
from django.http import HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_http_methods

from facedb import access
from facedb.actions import landmark_import
from facedb.errors import Refused
from facedb.intake.landmark_files import Found
from facedb.intake.landmark_names import KINDS, standard_landmarks
from facedb.intake.landmark_plan import FRAMES, SIDES, Choices, Plan, raters_of
from facedb.models import Annotation, Role, Upload, User
from facedb.models.uploads import Contents
from facedb.views.imports_dry_run import dry_run_of
from facedb.views.imports_preview import preview
from facedb.views.pages import Request, centre_field, refusals_shown, study_or_404, study_page
from facedb.views.uploads import DATE_ORDERS, UNIT_CHOICES, consent_field

UNKNOWN = {"skip": "Leave them out", "add": "Add them to the protocol, as its next version"}
OWN_NAME = "*"  # in a landmark's menu: it is none of the protocol's
MAX_MENUS = 200


class ManyFiles(forms.FileInput):
    allow_multiple_selected = True


class FilesField(forms.FileField):
    widget = ManyFiles

    def clean(self, data: Any, initial: Any = None) -> list[Any]:
        return [forms.FileField.clean(self, each) for each in data or [None]]


class FilesForm(forms.Form):
    table = FilesField(label="Files", help_text="Any number of tables or landmark files, or a zip of them.")
    rater = forms.CharField(
        max_length=200,
        required=False,
        label="Placed by",
        help_text="A person, or a tool such as Cliniface. Needed only if the files do not say.",
    )
    pattern = forms.CharField(
        max_length=200,
        required=False,
        label="Names of landmark files follow",
        widget=forms.TextInput({"placeholder": "{subject}"}),
        help_text="Such as {subject}_{rater}_{repeat}, or {subject}/{visit}/*. Also {expression}.",
    )
    kind = forms.ChoiceField(choices=[("", "Tell from the landmarks"), *KINDS], required=False, label="Kind of scan")
    date_order = forms.ChoiceField(choices=DATE_ORDERS, required=False, label="Dates in the table")


class ChoicesForm(forms.Form):
    """Has every question. The page shows those that the files raise."""

    sides = forms.ChoiceField(choices=SIDES, required=False, widget=forms.RadioSelect)
    frame = forms.ChoiceField(choices=FRAMES, required=False, widget=forms.RadioSelect)
    unknown = forms.ChoiceField(choices=UNKNOWN, required=False, widget=forms.RadioSelect)
    unit = forms.ChoiceField(choices=UNIT_CHOICES, required=False)
    accept_shapes = forms.BooleanField(required=False, label="Import them all the same")
    accept_positions = forms.BooleanField(required=False, label="They are right: import them where they are")
    replace = forms.BooleanField(
        required=False, label="Replace the stored points and scales that differ. The old ones stay on record."
    )
    consent = consent_field()
    show = forms.IntegerField(required=False, min_value=0)

    def __init__(self, data: Any, found: Found, raters: list[str], **options: Any) -> None:
        super().__init__(data, **options)
        self.landmarks, self.raters = found.table.landmarks, raters
        for index, rater in enumerate(raters):
            widget = forms.Select({"aria-label": f"{rater} is"})
            kinds = {"person": "A person", "tool": "A tool"}
            self.fields[f"kind_{index}"] = forms.ChoiceField(choices=kinds, required=False, widget=widget)

    def answers(self) -> dict[str, Any]:
        answers = dict(self.cleaned_data)
        del answers["show"]
        kinds = {rater: kind for index, rater in enumerate(self.raters) if (kind := answers.pop(f"kind_{index}"))}
        names = {name: self.data.get(f"name_{index}", OWN_NAME) for index, name in enumerate(self.landmarks)}
        return answers | {"kinds": kinds, "names": {name: to for name, to in names.items() if to != OWN_NAME}}

    def fit_to(self, plan: Plan) -> None:
        """Offer only what is possible."""
        for name, options, barred in (
            ("sides", SIDES, "" if plan.may_flip else "flip"),
            ("frame", FRAMES, "keep" if plan.geometry.n_far else ""),
            ("unknown", UNKNOWN, "" if plan.may_add_landmarks else "add"),
        ):
            self.fields[name].widget.choices = [choice for choice in options.items() if choice[0] != barred]
        inferred = (
            f"{UNIT_CHOICES[plan.scaling.inferred_unit]}, by the size of the faces"
            if plan.scaling.inferred_unit
            else ""
        )
        inferred = inferred or ("Unknown" if plan.scaling.unscaled else "That of their scans")
        self.fields["unit"].widget.choices = list((UNIT_CHOICES | {"": inferred}).items())
        self.fields["unit"].label = "Unit" if plan.found.scales is None else "Unit of SCALE="


@require_http_methods(["GET", "POST"])
def new(request: Request, study_id: UUID) -> HttpResponse:
    by, study = request.user, study_or_404(request, study_id, Role.COORDINATOR)
    form = FilesForm(request.POST or None, request.FILES or None)
    form.fields["centre"] = centre_field(access.managed_centres(by), study)
    form.fields["centre"].help_text = "For files and rows that name no centre."
    form.order_fields(["table", "centre"])
    if form.is_valid():
        with refusals_shown(form):
            centre, files = form.cleaned_data.pop("centre"), form.cleaned_data.pop("table")
            upload = landmark_import.stage_table(centre, files, Choices(**form.cleaned_data), by=by)
            return redirect("import-plan", upload.pk)
    return study_page(request, study, "imports/new.html", {"form": form})


@dry_run_of(Contents.LANDMARKS, again="import-new")
def dry_run(request: Request, upload: Upload) -> HttpResponse:
    by = request.user
    study, choices, refusal = upload.centre.study, Choices(**upload.options), ""
    found = landmark_import.staged_landmarks(upload, by=by)
    raters = list(raters_of(found, choices)[1])
    sent = ChoicesForm(request.POST or None, found, raters)
    if sent.is_valid():
        answered = replace(choices, **sent.answers())
        try:
            plan = landmark_import.plan_file(upload.centre, found, answered, by=by)
            choices = answered
            if "check" not in request.POST:
                landmark_import.start_import(upload, plan, by=by)
                return redirect("upload", upload.pk)
        except Refused as error:
            refusal, choices = str(error), replace(answered, names=choices.names)
    plan = _as_offered(upload, found, choices, by)
    kinds = {f"kind_{raters.index(rater.name)}": rater.kind for rater in plan.raters}
    form = ChoicesForm(None, found, raters, initial=vars(plan.choices) | kinds)
    form.fit_to(plan)
    context = {
        "form": form,
        "plan": plan,
        "refusal": refusal,
        "report": plan.report(),
        "raters": [(rater, form[name]) for rater, name in zip(plan.raters, kinds, strict=True)],
        "preview": preview(plan, sent.cleaned_data["show"] if sent.is_valid() else None),
        **_name_menus(plan),
    }
    return study_page(request, study, "imports/plan.html", context)


def _as_offered(upload: Upload, found: Found, choices: Choices, by: User) -> Plan:
    """The counts and the preview follow the answers that the page offers first."""
    offered = replace(choices, sides=choices.sides or "swap", frame=choices.frame or "fix")
    plan = landmark_import.plan_file(upload.centre, found, offered, by=by)
    # A new version costs nothing before the first annotation, and leaving points out would lose them.
    is_free = plan.may_add_landmarks and not Annotation.objects.filter(protocol_version=plan.version).exists()
    is_standard = set(plan.unknown) <= set(standard_landmarks(plan.version))
    plan.choices = replace(offered, unknown=choices.unknown or ("add" if is_free and is_standard else "skip"))
    return plan


def _name_menus(plan: Plan) -> dict[str, Any]:
    """A menu for each landmark whose name is not the protocol's own."""
    protocol = plan.version.protocol
    landmarks = {each.name: each for each in protocol.landmarks} | standard_landmarks(plan.version)
    menus: dict[str, list[Any]] = {"matched": [], "unmatched": []}
    for index, (name, target) in enumerate(zip(plan.table.landmarks, plan.targets, strict=True)):
        if plan.names.certain.get(name) not in protocol.names:
            is_alias = target in protocol.names or plan.names.suggested.get(name) == target
            value = target if target in landmarks or not target else OWN_NAME
            menus["matched" if is_alias and target in plan.kept_names else "unmatched"].append((index, name, value))
    options = [(name, each.label, name in protocol.names) for name, each in landmarks.items()]
    return {"matched": menus["matched"], "unmatched": menus["unmatched"][:MAX_MENUS], "landmarks": options}
