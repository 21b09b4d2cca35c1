"""The list of studies, a new one, and a study's settings."""

from uuid import UUID

from django import forms
from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_GET, require_http_methods

from facedb import access
from facedb.actions import studies
from facedb.actions.protocols import adopt_protocol
from facedb.models import Centre, ScanKind
from facedb.models.subjects import CovariateType
from facedb.queries.protocols import current_protocol
from facedb.views.pages import Request, refusals_shown, study_page
from landmarking.protocols import builtin_protocols, load_protocol


def mesh_protocols() -> list[tuple[str, str]]:
    protocols = (load_protocol(name) for name in builtin_protocols())
    return [(each.name, f"{each.name}: {len(each.names)} landmarks") for each in protocols if "mesh" in each.scan_kinds]


class StudyForm(forms.Form):
    name = forms.CharField(max_length=200)
    description = forms.CharField(max_length=2000, required=False, widget=forms.Textarea({"rows": 3}))


class ProtocolForm(forms.Form):
    protocol = forms.ChoiceField(choices=mesh_protocols, label="Landmarks for 3D scans")


class NewStudyForm(ProtocolForm, StudyForm):
    centres = forms.CharField(
        max_length=5000,
        widget=forms.Textarea({"rows": 3}),
        help_text="One on each line. Staff of one centre see nothing of another's. You can add more later.",
    )

    def clean_centres(self) -> list[str]:
        return [line.strip() for line in self.cleaned_data["centres"].splitlines() if line.strip()]


class CentreForm(forms.Form):
    name = forms.CharField(max_length=100, label="New centre")


class CovariateForm(forms.Form):
    name = forms.CharField(max_length=50, label="New covariate")
    type = forms.ChoiceField(choices=CovariateType)
    per_visit = forms.BooleanField(required=False, label="Changes by visit")


@require_GET
def home(request: Request) -> HttpResponse:
    user = request.user
    mine = list(access.visible_studies(user))
    if len(mine) == 1 and "all" not in request.GET:
        return redirect("study", mine[0].pk)
    return render(
        request, "studies/list.html", {"rows": [(each, sorted(access.roles_in(user, each))) for each in mine]}
    )


@require_http_methods(["GET", "POST"])
def new(request: Request) -> HttpResponse:
    if not request.user.is_superuser:
        raise PermissionDenied
    form = NewStudyForm(request.POST or None)
    if form.is_valid():
        with refusals_shown(form):
            return redirect("study", studies.create_study(**form.cleaned_data, by=request.user).pk)
    return render(request, "studies/new.html", {"form": form})


@require_http_methods(["GET", "POST"])
def settings(request: Request, study_id: UUID) -> HttpResponse:
    by, study = request.user, get_object_or_404(access.led_studies(request.user), pk=study_id)
    version, part = current_protocol(study), request.POST.get("part")
    initial = {"name": study.name, "description": study.description}
    classes = {"details": StudyForm, "centre": CentreForm, "covariate": CovariateForm, "protocol": ProtocolForm}
    parts = {name: cls(request.POST if name == part else None, prefix=name) for name, cls in classes.items()}
    parts["details"].initial = initial
    parts["protocol"].initial = {"protocol": version and version.name}
    if part in parts and (form := parts[part]).is_valid():
        with refusals_shown(form):
            if part == "details":
                studies.update_study(study, **form.cleaned_data, by=by)
            elif part == "centre":
                studies.save_centre(Centre(study=study), **form.cleaned_data, by=by)
            elif part == "covariate":
                studies.add_covariate(study, **form.cleaned_data, by=by)
            elif not version or version.name != form.cleaned_data["protocol"]:
                adopt_protocol(study, load_protocol(form.cleaned_data["protocol"]), by=by, scan_kind=ScanKind.MESH)
            messages.success(request, "Saved.")
            return redirect("study-settings", study.pk)
        study.refresh_from_db()
    return study_page(request, study, "studies/settings.html", {"forms": parts, "version": version})
