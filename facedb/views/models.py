"""A study's model versions: the list, each one's card, and what can be done with one."""

from typing import Any
from uuid import UUID

from django import forms
from django.contrib import messages
from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_GET, require_http_methods, require_POST

from facedb import access
from facedb.access import models as rules
from facedb.access.datasets import visible_datasets
from facedb.actions import promotions
from facedb.actions.evaluations import SPLITS, request_evaluation
from facedb.actions.model_versions import import_model
from facedb.downloads.models import model_file
from facedb.errors import Refused
from facedb.models import JobState, Role
from facedb.models.jobs import UNFINISHED
from facedb.queries.model_cards import Card, evaluations_of, listed_models
from facedb.queries.model_versions import active_model, promotable_uses, serves, standing_promotion
from facedb.views.analyses import rendered
from facedb.views.pages import Request, paged, refusals_shown, study_or_404, study_page
from landmarking.engines.model_file import SUFFIX

READERS = (Role.COORDINATOR, Role.STATISTICIAN)
N_RECENT = 10


class EvaluationForm(forms.Form):
    def __init__(self, data: Any, card: Card) -> None:
        super().__init__(data)
        version, served = card.version, card.protocol_version
        track = version.protocol_version.track if version.protocol_version else ""  # of its datasets
        datasets = visible_datasets(card.user).filter(
            study=card.study, protocol_version__scan_kind=version.scan_kind, protocol_version__track=track
        )
        others = listed_models(card.user, card.study).filter(scan_kind=version.scan_kind).exclude(pk=version.pk)
        others = others.filter(
            pk__in=[each.pk for each in others if (serves(each, served) if served else each.track == version.track)]
        )
        in_use = None if card.is_in_use or not card.evaluation else active_model(served)
        self.fields["dataset"] = forms.ModelChoiceField(datasets, initial=version.dataset_id, empty_label=None)
        self.fields["split"] = forms.ChoiceField(choices=SPLITS, initial="test", required=False, label="Subjects")
        self.fields["against"] = forms.ModelChoiceField(
            others, initial=in_use, required=False, label="Compare with", empty_label="Nothing: score it alone"
        )


class ImportForm(forms.Form):
    file = forms.FileField(label="Model file", widget=forms.FileInput({"accept": SUFFIX}))
    note = forms.CharField(max_length=200, required=False, help_text="Such as who sent it.")
    adopt_protocol = forms.BooleanField(
        required=False, label="If this study's protocol does not suit the model, put the model's own in force"
    )


def _card(request: Request, study_id: UUID, version_id: UUID) -> Card:
    study = study_or_404(request, study_id, *READERS)
    return Card(request.user, study, get_object_or_404(rules.study_models(request.user, study), pk=version_id))


@require_GET
def index(request: Request, study_id: UUID) -> HttpResponse:
    user, study = request.user, study_or_404(request, study_id, *READERS)
    uses = []
    for version in promotable_uses(study):
        standing = standing_promotion(version)
        can_roll_back = standing is not None and promotions.can_roll_back(standing)
        uses.append({"protocol": version, "model": active_model(version), "can_roll_back": can_roll_back})
    page = paged(request, listed_models(user, study))
    runs = rules.visible_training_runs(user).filter(study=study).exclude(job__state=JobState.DONE)
    jobs = access.visible_jobs(user).filter(study=study)
    imported = jobs.filter(kind="model_import").first()
    moves = rules.visible_promotions(user).filter(study=study).select_related("model_version", "created_by")
    scored = evaluations_of(user, study).filter(against=None, run__finished_at__isnull=False).order_by("created_at")
    context = {
        "uses": uses,
        "page": page,
        "in_use": [use["model"] for use in uses],
        "open": set(rules.open_models(user).filter(pk__in=[each.pk for each in page])),
        "rows": [(each, [e for e in scored if e.model_version_id == each.pk][:1]) for each in page],
        "runs": runs.select_related("job", "dataset").defer("curves")[:N_RECENT],
        "jobs": [*jobs.filter(kind="landmarking", state__in=UNFINISHED)[:4], *filter(None, [imported])],
        "promotions": moves.order_by("-pk")[:N_RECENT],
    }
    return study_page(request, study, "models/index.html", context)


@require_GET
def detail(request: Request, study_id: UUID, version_id: UUID) -> HttpResponse:
    card = _card(request, study_id, version_id)
    context = {
        "card": card,
        "version": card.version,
        "form": EvaluationForm(None, card),
        "may_export": rules.exportable_models(request.user).filter(pk=version_id).exists() and not card.notice,
        "evaluation": card.evaluation,
    }
    if card.evaluation and card.evaluation.run.finished_at:
        context |= rendered(card.evaluation.run_id)
    return study_page(request, card.study, "models/card.html", context)


@require_POST
def evaluate(request: Request, study_id: UUID, version_id: UUID) -> HttpResponse:
    card = _card(request, study_id, version_id)
    form = EvaluationForm(request.POST, card)
    with refusals_shown(request):
        if not form.is_valid():
            raise Refused("Choose a dataset, and any other version, from the lists.")
        evaluation = request_evaluation(card.version, **form.cleaned_data, by=request.user)
        return redirect("model-evaluation", study_id, evaluation.pk)
    return redirect("model", study_id, version_id)


@require_GET
def evaluation(request: Request, study_id: UUID, evaluation_id: UUID) -> HttpResponse:
    study = study_or_404(request, study_id, *READERS)
    found = get_object_or_404(evaluations_of(request.user, study), pk=evaluation_id)
    shown = rendered(found.run_id) if found.run.finished_at else {}
    return study_page(request, study, "models/evaluation.html", {"evaluation": found, **shown})


@require_POST
def promote(request: Request, study_id: UUID, version_id: UUID) -> HttpResponse:
    card = _card(request, study_id, version_id)
    with refusals_shown(request):
        promotions.promote(card.version, study=card.study, reason=request.POST.get("reason", ""), by=request.user)
        does = "Its scores are under Learned symmetry" if card.is_scorer else "It landmarks every scan"
        messages.success(request, f"{card.version} is in use. {does}, and earlier results are kept.")
        return redirect("models", study_id)
    return redirect("model", study_id, version_id)


@require_POST
def roll_back(request: Request, protocol_version_id: UUID) -> HttpResponse:
    version = get_object_or_404(rules.led_protocols(request.user), pk=protocol_version_id)
    with refusals_shown(request):
        of_scorer = "of_scorer" in request.POST
        promotions.roll_back(version, reason=request.POST.get("reason", ""), of_scorer=of_scorer, by=request.user)
        in_use = active_model(version.for_ratings() if of_scorer else version)
        messages.success(request, f"The promotion is undone. {in_use or 'No model'} is in use.")
    return redirect("models", version.study_id)


@require_GET
def export(request: Request, study_id: UUID, version_id: UUID) -> HttpResponseBase:
    _card(request, study_id, version_id)
    with refusals_shown(request):
        return model_file(version_id, by=request.user)
    return redirect("model", study_id, version_id)


@require_http_methods(["GET", "POST"])
def upload(request: Request, study_id: UUID) -> HttpResponse:
    study = get_object_or_404(access.led_studies(request.user), pk=study_id)
    form = ImportForm(*((request.POST, request.FILES) if request.method == "POST" else ()))
    if form.is_valid():
        with refusals_shown(form):
            import_model(study, **form.cleaned_data, by=request.user)
            return redirect("models", study.pk)
    return study_page(request, study, "models/import.html", {"form": form})
