"""Start a training, and watch it."""

from typing import Any
from uuid import UUID

from django import forms
from django.http import HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_GET, require_http_methods

from analytics.analysis import Parameter
from analytics.figures.training import loss_curves
from facedb.access.models import starting_models, trainable_datasets, visible_training_runs
from facedb.actions.briefs import brief
from facedb.actions.training import MAX_BUDGET_S, can_join, can_start, start_training
from facedb.models import Dataset, Role, Study, TrainingRun, User
from facedb.queries.model_cards import listed_models
from facedb.queries.model_versions import active_model, builtin_for
from facedb.views.pages import Request, refusals_shown, study_or_404, study_page
from landmarking.engines import ENGINES, SCAN_KINDS, EngineInfo, learners

PARAMETER = "parameter_"


class TrainingForm(forms.Form):
    """The dataset, the engine and the subgroup come first, in the address: the rest of the form depends on them."""

    minutes = forms.FloatField(
        label="Time budget (minutes)",
        initial=10,
        min_value=0.1,
        max_value=MAX_BUDGET_S / 60,
        help_text="It stops sooner when the validation error no longer falls.",
    )
    note = forms.CharField(max_length=200, required=False, help_text="What sets this version apart.")
    seed = forms.IntegerField(initial=0, min_value=0, max_value=2**32 - 1)

    def __init__(self, data: Any, user: User, dataset: Dataset, info: EngineInfo, start: str | None) -> None:
        super().__init__(data)
        known = listed_models(user, dataset.study).filter(pk__in=starting_models(user).values("pk"))
        if starts := [each for each in known if can_start(info, dataset, each)]:
            version = dataset.protocol_version.for_engine(info.name)
            usual = (active_model(version), builtin_for(version))
            self.fields["start"] = forms.ModelChoiceField(
                known.filter(pk__in=[each.pk for each in starts]),
                label="Start from",
                required=False,
                initial=start if start is not None else next((each for each in usual if each in starts), None),
                empty_label="Nothing: train it afresh",
                help_text="Fine-tuning needs fewer scans and less time.",
            )
        if info.stacks and len(members := [each.pk for each in known if can_join(dataset, each)]) > 1:
            self.fields["members"] = forms.ModelMultipleChoiceField(
                known.filter(pk__in=members),
                label="Versions to stack",
                help_text="Tick two or more, or none to have the quick engines trained first.",
                required=False,
                widget=forms.CheckboxSelectMultiple,
            )
        for each in info.parameters:
            self.fields[PARAMETER + each.name] = _parameter_field(each)

    def advanced(self) -> list[forms.BoundField]:
        return [field for field in self if field.name.startswith(PARAMETER) or field.name == "seed"]

    def arguments(self) -> dict[str, Any]:
        """As `start_training` takes them."""
        given = dict(self.cleaned_data)
        parameters = {
            name.removeprefix(PARAMETER): given.pop(name) for name in list(given) if name.startswith(PARAMETER)
        }
        return {"budget_s": round(60 * given.pop("minutes")), "parameters": parameters, **given}


def _parameter_field(parameter: Parameter) -> forms.Field:
    options: dict[str, Any] = {"label": parameter.label, "help_text": parameter.help, "required": False}
    options["initial"] = parameter.text(parameter.default)
    if parameter.choices:
        return forms.ChoiceField(choices=parameter.choices, **options)
    return forms.CharField(max_length=100, **options)


@require_http_methods(["GET", "POST"])
def new(request: Request, study_id: UUID) -> HttpResponse:
    user, study = request.user, study_or_404(request, study_id, Role.COORDINATOR)
    datasets = trainable_datasets(user).filter(study=study, protocol_version__scan_kind__in=SCAN_KINDS, erased_at=None)
    offered = {str(each.pk): each for each in datasets.select_related("protocol_version").defer("provenance")}
    if not offered:
        return study_page(request, study, "models/train.html", {})
    dataset = offered.get(request.GET.get("dataset", "")) or next(iter(offered.values()))
    engines = {info.name: info for info in learners(dataset.scan_kind)}
    info = engines.get(request.GET.get("engine", "")) or next(iter(engines.values()))
    subgroup = request.GET.get("subgroup", "")
    form = TrainingForm(request.POST or None, user, dataset, info, request.GET.get("start"))
    if form.is_valid():
        with refusals_shown(form):
            run = start_training(dataset, info.name, subgroup=subgroup, **form.arguments(), by=user)
            return redirect("training", study.pk, run.pk)
    context: dict[str, Any] = {"datasets": offered.values(), "dataset": dataset}
    context |= {"engines": engines.values(), "engine": info}
    answer = brief("lessons", study, dataset=str(dataset.pk), subgroup=subgroup, rated=info.rates, by=user)
    context |= {"form": form, "subgroup": subgroup, "answer": answer, **answer.content}
    return study_page(request, study, "models/train.html", context)


def _run(request: Request, study_id: UUID, run_id: UUID) -> tuple[Study, TrainingRun]:
    study = study_or_404(request, study_id, Role.COORDINATOR, Role.STATISTICIAN)
    return study, get_object_or_404(visible_training_runs(request.user).select_related("job"), study=study, pk=run_id)


@require_GET
def detail(request: Request, study_id: UUID, run_id: UUID) -> HttpResponse:
    study, run = _run(request, study_id, run_id)
    return study_page(request, study, "models/training.html", {"run": run, "engine": ENGINES.get(run.engine)})


@require_GET
def curves(request: Request, study_id: UUID, run_id: UUID) -> HttpResponse:
    run = _run(request, study_id, run_id)[1]
    return JsonResponse({"plots": list(loss_curves(run.curves).items()), "is_finished": run.job.is_finished})
