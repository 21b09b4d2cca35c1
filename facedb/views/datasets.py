"""A study's datasets, their exports, and what may leave with them."""

from typing import Any
from uuid import UUID

from django import forms
from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect
from django.utils.safestring import mark_safe
from django.views.decorators.http import require_GET, require_http_methods, require_POST

from facedb import access
from facedb.access.datasets import (
    export_obstacle,
    lapse,
    lapses,
    may_export_faces,
    obstacle,
    visible_datasets,
    visible_exports,
    withheld_covariates,
)
from facedb.actions import exports
from facedb.actions.briefs import brief
from facedb.actions.datasets import request_successor
from facedb.downloads.datasets import changes_file, export_file, summary_file
from facedb.exports.flow_diagram import flow_svg, steps_of
from facedb.exports.orders import FORMATS, FRAMES, TABLES, Order
from facedb.models import Dataset, Job, Role, ScanKind
from facedb.queries.outdated import outdated_datasets
from facedb.views.cohort_form import builder_query
from facedb.views.pages import PAGE_SIZE, Request, paged, refusals_shown, study_or_404, study_page


class OrderForm(forms.Form):
    """It has only the controls that the chosen format has a use for."""

    def __init__(self, data: Any, dataset: Dataset, *, with_faces: bool) -> None:
        is_mesh = dataset.scan_kind == ScanKind.MESH
        formats = {name: each.title for name, each in FORMATS.items() if is_mesh or name != "slicer"}
        data = data.copy()
        name = data["format"] = data["format"] if data.get("format") in formats else "archive"
        super().__init__(data)
        self.fields["format"] = forms.ChoiceField(choices=formats)
        if tables := FORMATS[name].tables:
            data["table"] = data["table"] if data.get("table") in tables else tables[0]
            self.fields["table"] = forms.ChoiceField(choices={each: TABLES[each] for each in tables})
        if name != "archive" and (not tables or data["table"] in ("long", "wide")):
            frames = {key: title for key, title in FRAMES.items() if name != "plink" or key != "raw"}
            data["frame"] = data["frame"] if data.get("frame") in frames else next(iter(frames))
            self.fields["frame"] = forms.ChoiceField(choices=frames)
        switches = {"with_doubted": "With the points that a model doubted"} if dataset.provenance["models"] else {}
        if name == "archive" and with_faces:
            switches["with_scans"] = "With the meshes" if is_mesh else "With the images"
            switches |= {"with_fits": "With the dense fits"} if dataset.dense_fits.exists() else {}
        for key, label in switches.items() if name != "plink" else ():
            self.fields[key] = forms.BooleanField(required=False, label=label)


def _dataset(request: Request, study_id: UUID, dataset_id: UUID) -> Dataset:
    datasets = visible_datasets(request.user).select_related("study", "protocol_version", "created_by")
    return get_object_or_404(datasets, study=study_id, pk=dataset_id)


@require_GET
def dataset_list(request: Request, study_id: UUID) -> HttpResponse:
    study = study_or_404(request, study_id, Role.COORDINATOR, Role.STATISTICIAN)
    datasets = visible_datasets(request.user).filter(study=study).select_related("protocol_version", "created_by")
    page = paged(request, datasets.defer("provenance"))
    closed = lapses(list(page))
    outdated = outdated_datasets([each for each in page if not closed[each]])
    rows = [(each, closed[each], outdated.get(each)) for each in page]
    job = access.visible_jobs(request.user).filter(study=study, kind="freezing", created_by=request.user).first()
    is_overtaken = job and job.finished_at and datasets.filter(created_at__gt=job.finished_at).exists()
    context = {"page": page, "rows": rows, "job": None if is_overtaken else job}
    return study_page(request, study, "datasets/list.html", context)


@require_http_methods(["GET", "POST"])
def detail(request: Request, study_id: UUID, dataset_id: UUID) -> HttpResponse:
    user, dataset = request.user, _dataset(request, study_id, dataset_id)
    with_faces = may_export_faces(user, dataset)
    form = OrderForm(request.POST or request.GET, dataset, with_faces=with_faces)
    if request.method == "POST" and form.is_valid():
        with refusals_shown(form):
            export = exports.request_export(dataset, Order(**form.cleaned_data), by=user)
            if export.sha256:
                messages.success(request, f"{export.file_name} is ready to download, under Files.")
            return redirect("dataset", study_id, dataset_id)
    others = visible_datasets(user).filter(study=study_id).exclude(pk=dataset.pk).defer("provenance")
    context = {
        "dataset": dataset,
        "form": form,
        "with_faces": with_faces,
        "notice": (notice := obstacle(user, dataset)),
        "is_lapsed": bool(notice and lapse(dataset)),
        "successors": others.filter(succeeds=dataset),
        "others": others.filter(protocol_version__scan_kind=dataset.scan_kind),
        "flow": mark_safe(flow_svg(steps_of(dataset), is_simulated=dataset.study.is_simulated)),
        "again": builder_query(dataset),
        "withheld": withheld_covariates(dataset.study).filter(name__in=dict(dataset.provenance["covariates"])),
        "exports": [
            (each, Order(each.format, **each.options), notice or export_obstacle(user, each))
            for each in dataset.exports.select_related("job", "created_by")[:PAGE_SIZE]
        ],
    }
    if not notice:
        answer = brief("dataset", dataset.study, dataset=str(dataset.pk), by=user)
        context |= {"answer": answer, **answer.content}
    return study_page(request, dataset.study, "datasets/detail.html", context)


@require_POST
def successor(request: Request, study_id: UUID, dataset_id: UUID) -> HttpResponse:
    dataset = _dataset(request, study_id, dataset_id)
    with refusals_shown(request):
        if isinstance(made := request_successor(dataset, by=request.user), Job):
            return redirect("datasets", study_id)
        dataset = made
        messages.success(request, "This is the successor: the same data and splits, less those who left.")
    return redirect("dataset", study_id, dataset.pk)


@require_GET
def changes(request: Request, study_id: UUID, dataset_id: UUID, other_id: UUID) -> HttpResponse:
    both = [_dataset(request, study_id, key) for key in (dataset_id, other_id)]
    earlier, later = sorted(both, key=lambda dataset: dataset.created_at)
    with refusals_shown(request):
        if "csv" in request.GET:
            return changes_file(earlier, later, by=request.user)
        answer = brief("changes", later.study, earlier=str(earlier.pk), later=str(later.pk), by=request.user)
        page = Paginator(answer.content.get("changes", []), PAGE_SIZE).get_page(request.GET.get("page"))
        context = {"earlier": earlier, "later": later, "answer": answer, "found": answer.content, "page": page}
        return study_page(request, later.study, "datasets/changes.html", context)
    return redirect("dataset", study_id, dataset_id)


@require_GET
def summary(request: Request, study_id: UUID, dataset_id: UUID, name: str) -> HttpResponse:
    with refusals_shown(request):
        return summary_file(_dataset(request, study_id, dataset_id), name, by=request.user)
    return redirect("dataset", study_id, dataset_id)


@require_GET
def download(request: Request, export_id: UUID) -> HttpResponseBase:
    export = get_object_or_404(visible_exports(request.user), pk=export_id)
    with refusals_shown(request):
        return export_file(export, by=request.user)
    return redirect("dataset", export.study_id, export.dataset_id)


@require_http_methods(["GET", "POST"])
def rules(request: Request, study_id: UUID) -> HttpResponse:
    """Each button names one row and its new state, so that a page left open undoes nobody's later decision."""
    user, study = request.user, study_or_404(request, study_id, Role.COORDINATOR)
    members = access.visible_memberships(user).filter(study=study).exclude(role=Role.ANNOTATOR)
    if request.method == "POST":
        key, is_allowed = request.POST.get("allow") or request.POST.get("forbid"), "allow" in request.POST
        if covariate := next((each for each in study.covariates.all() if str(each.pk) == key), None):
            exports.release_covariate(covariate, is_allowed, by=user)
        elif member := next((each for each in members if str(each.pk) == key), None):
            exports.permit_faces(member, is_allowed, by=user)
        return redirect("export-rules", study.pk)
    withheld = set(withheld_covariates(study))
    context = {
        "covariates": [(each, each not in withheld) for each in study.covariates.all()],
        "members": members.select_related("user", "centre").order_by("user__username", "role", "centre__name"),
    }
    return study_page(request, study, "datasets/rules.html", context)
