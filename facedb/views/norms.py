"""A study's norms: loading, matching, deriving, and how the study's own faces lie against them."""

from collections import Counter
from typing import Any
from uuid import UUID

import numpy as np
from django import forms
from django.contrib import messages
from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_GET, require_http_methods, require_POST

from analytics import inference
from analytics.figures.growth import growth_chart
from analytics.measurements import naming
from analytics.results import Figure, plain
from facedb import access
from facedb.access.norms import listed_norms, norm_keeping_studies, usable_norms
from facedb.actions import norms
from facedb.downloads.measurements import norms_file
from facedb.errors import Refused
from facedb.models import NormSet, ProtocolVersion, Purpose, Role, Study, User
from facedb.queries.measurements import measure_scans
from facedb.queries.norms import control_groups, guesses, in_force, measurements_of, typical_value
from facedb.queries.protocols import current_protocol
from facedb.views.measurements import DownloadForm
from facedb.views.pages import Request, refusals_shown, study_or_404, study_page

MAX_SUBJECTS_SHOWN = 500


class TableForm(forms.Form):
    table = forms.FileField(
        help_text="CSV or Excel, with the columns measure, sex, age, mean and sd. Ages are in years, and may be "
        "bands such as 18-25. Lengths are in millimetres, unless a column named unit says cm."
    )
    name = forms.CharField(max_length=100, required=False, help_text="Empty: the table's source, or the file's name.")


class DeriveForm(forms.Form):
    name = forms.CharField(max_length=100)
    controls = forms.MultipleChoiceField(
        widget=forms.CheckboxSelectMultiple, help_text="Each control counts once, with their first scan at rest."
    )
    by_sex = forms.BooleanField(required=False, initial=True, label="Separate norms for females and males")

    def __init__(self, data: Any, study: Study, user: User) -> None:
        super().__init__(data)
        self.fields["controls"].choices = control_groups(user, study)  # type: ignore[attr-defined]
        self.fields["centres"] = forms.ModelMultipleChoiceField(
            study.centres.all(),
            required=False,
            widget=forms.CheckboxSelectMultiple,
            help_text="None ticked means all. Only people who may see all these centres will see the norms.",
        )


class MatchForm(forms.Form):
    """A choice for each of a table's measures, set to the likely one."""

    def __init__(self, data: Any, draft: NormSet, version: ProtocolVersion) -> None:
        super().__init__(data)
        self.draft = draft
        self.targets = naming.with_sides_joined(measurements_of(version))
        suggested, doubts = guesses(draft, version)
        choices = [("", "Not used")]
        for label, (first, *_) in self.targets.items():
            typical = typical_value(first, version)
            adult = f" · adult about {typical:z.{first.digits}f}{first.unit(' mm')}" * bool(np.isfinite(typical))
            choices.append((label, f"{label} ({' '.join(first.landmarks)}){adult}"))
        for index, measure in enumerate(draft.by_measure):
            fitting = (
                label
                for label, members in self.targets.items()
                if all(suggested.get(each.name) == measure for each in members)
            )
            self.fields[f"measure_{index}"] = forms.ChoiceField(
                choices=choices,
                required=False,
                label=measure,
                initial=next(fitting, ""),
                help_text=doubts.get(measure, ""),
            )

    def rows(self) -> list[tuple[forms.BoundField, Any]]:
        return [(field, self.draft.by_measure[str(field.label)].values()) for field in self]

    def mapping(self) -> dict[str, str]:
        pairs = [
            (each.name, str(field.label))
            for field in self
            for each in self.targets.get(self.cleaned_data[field.name], ())
        ]
        if twice := [name for name, n in Counter(name for name, _ in pairs).items() if n > 1]:
            raise Refused(f"'{twice[0]}' is chosen for two of the table's measures. Keep one.")
        return dict(pairs)


@require_GET
def index(request: Request, study_id: UUID) -> HttpResponse:
    by, study = request.user, study_or_404(request, study_id, Role.COORDINATOR, Role.STATISTICIAN)
    version, form = current_protocol(study), DownloadForm(None, study, by)
    context = {
        "form": form,
        "version": version,
        "n_measurements": len(measurements_of(version)) if version else 0,
        "listed": listed_norms(by).filter(study=study).defer("curves").order_by("-created_at"),
        "usable": [each.pk for each in form.norm_sets.values()],
        "keeps_norms": norm_keeping_studies(by).filter(pk=study.pk).exists(),
    }
    return study_page(request, study, "anthropometry/index.html", context)


@require_http_methods(["GET", "POST"])
def load(request: Request, study_id: UUID) -> HttpResponse:
    study = get_object_or_404(norm_keeping_studies(request.user), pk=study_id)
    form = TableForm(request.POST, request.FILES) if request.method == "POST" else TableForm()
    if form.is_valid():
        with refusals_shown(form):
            draft = norms.load_table(study, form.cleaned_data["table"], form.cleaned_data["name"], by=request.user)
            return redirect("norms-match", draft.pk)
    context = {"form": form, "title": "Load norms from a table", "submit": "Read the table"}
    return study_page(request, study, "anthropometry/new.html", context)


@require_http_methods(["GET", "POST"])
def derive(request: Request, study_id: UUID) -> HttpResponse:
    study = get_object_or_404(norm_keeping_studies(request.user), pk=study_id)
    form = DeriveForm(request.POST if request.method == "POST" else None, study, request.user)
    if form.is_valid():
        with refusals_shown(form):
            return redirect("norms", norms.derive(study, **form.cleaned_data, by=request.user).pk)
    context = {"form": form, "title": "Derive norms from the study's controls", "submit": "Derive the norms"}
    return study_page(request, study, "anthropometry/new.html", context)


@require_http_methods(["GET", "POST"])
def match(request: Request, norms_id: UUID) -> HttpResponse:
    draft = get_object_or_404(listed_norms(request.user), pk=norms_id, confirmed_at=None)
    form = MatchForm(
        request.POST if request.method == "POST" else None,
        draft,
        current_protocol(draft.study) or draft.protocol_version,
    )
    if form.is_valid():
        with refusals_shown(form):
            return redirect("norms", norms.confirm(draft, form.mapping(), by=request.user).pk)
    return study_page(request, draft.study, "anthropometry/match.html", {"form": form, "norm_set": draft})


@require_GET
def detail(request: Request, norms_id: UUID) -> HttpResponse:
    by = request.user
    norm_set = get_object_or_404(usable_norms(by), pk=norms_id)
    study, curves = norm_set.study, in_force(norm_set)
    centres = list(access.data_centres(by).filter(study=study))
    # Ids are random, so the first few are a fair sample.
    subjects = access.consenting(Purpose.ANALYSIS).filter(centre__in=centres).order_by("pk")
    sample = list(subjects.values_list("pk", flat=True)[:MAX_SUBJECTS_SHOWN])
    measured = measure_scans(by, study, centres, subjects=sample, norms=curves)
    first = measured.first_at_rest
    chosen = request.GET.get("measurement") or next(iter(curves.curves), "")
    rows, charts = [], []
    for each in measurements_of(current_protocol(study) or norm_set.protocol_version):
        if each.name not in curves.curves:
            continue
        values, z = (
            table[first, measured.names.index(each.name)] if len(first) else np.zeros(0)
            for table in (measured.values, measured.z_scores)
        )
        by_sex = curves.curves[each.name]
        n, mean, sd = plain([inference.count(z), inference.mean(z), inference.sd(z)])
        rows.append({"measurement": each, "curves": list(by_sex.values()), "n": n, "mean": mean, "sd": sd})
        for sex, curve in by_sex.items() if each.name == chosen else ():
            sexes = measured.factor("sex")[first]
            own = sexes == sex if sex else ~np.isin(sexes, [level for level in by_sex if level])
            plot = growth_chart(
                curve, measured.number("age")[first][own], values[own], each.unit("mm"), is_one_person=False
            )
            charts.append(Figure(f"growth_{sex or 'all'}", f"{each.name}: {sex or 'either sex'}", plot))
    context = {
        "norm_set": norm_set,
        "rows": rows,
        "charts": charts,
        "chosen": chosen,
        "n_subjects": len(first),
        "is_sample": len(sample) == MAX_SUBJECTS_SHOWN,
        "n_lapsed": max(0, len(norm_set.mapping) - len(rows)),
    }
    return study_page(request, study, "anthropometry/norms.html", context)


@require_GET
def download(request: Request, norms_id: UUID) -> HttpResponseBase:
    return norms_file(norms_id, by=request.user)


@require_POST
def retire(request: Request, norms_id: UUID) -> HttpResponse:
    norm_set = get_object_or_404(listed_norms(request.user), pk=norms_id)
    norms.retire(norm_set, by=request.user)
    messages.success(request, f"'{norm_set}' is no longer in use.")
    return redirect("anthropometry", norm_set.study_id)
