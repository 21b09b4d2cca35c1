"""Build a cohort, see who is left out and what is missing, and freeze it."""

from typing import Any
from uuid import UUID

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect
from django.utils.safestring import mark_safe
from django.views.decorators.http import require_http_methods

from facedb.actions.briefs import brief
from facedb.actions.datasets import request_freeze
from facedb.exports.flow_diagram import flow_svg
from facedb.models import Job, Role
from facedb.queries.cohort_criteria import Criteria
from facedb.queries.cohort_flow import Step
from facedb.views.cohort_form import CohortForm, FreezeForm
from facedb.views.pages import Request, refusals_shown, study_or_404, study_page


@require_http_methods(["GET", "POST"])
def builder(request: Request, study_id: UUID) -> HttpResponse:
    user, study = request.user, study_or_404(request, study_id, Role.COORDINATOR, Role.STATISTICIAN)
    is_freezing = request.method == "POST"
    form = CohortForm(request.POST if is_freezing else request.GET, study, user)
    naming = FreezeForm(request.POST if is_freezing else None, request.GET, study, user)
    if is_freezing and form.is_valid() and naming.is_valid():
        with refusals_shown(naming):
            dataset = request_freeze(study, naming.cleaned_data["name"], form.criteria(), naming.splitting(), by=user)
            if isinstance(dataset, Job):
                return redirect("datasets", study.pk)
            messages.success(request, "The dataset is frozen. No later correction will change it.")
            return redirect("dataset", study.pk, dataset.pk)

    context: dict[str, Any] = {"form": form, "naming": naming}
    if "protocol" not in form.errors:
        # Where the criteria are at fault, the controls must still be there to mend them.
        criteria = Criteria(*form.cleaned_data["protocol"].split(" "))
        with refusals_shown(form):
            criteria = form.criteria() if form.is_valid() else criteria
        context["answer"] = answer = brief("cohort", study, criteria=criteria.to_dict(), by=user)
        if form.is_valid() and "refusal" in answer.content:
            form.add_error(None, answer.content["refusal"])
        if form.is_valid() and answer.content:
            steps = [Step(**step) for step in answer.content["steps"]]
            flow = mark_safe(flow_svg(steps, is_simulated=study.is_simulated))
            context |= {"last": steps[-1], "flow": flow, "is_mean": criteria.mean, **answer.content["tables"]}
        form.offer(answer.content.get("variables", {}))
        naming.offer(answer.content.get("variables", {}))
    return study_page(request, study, "datasets/builder.html", context)
