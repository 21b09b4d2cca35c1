"""A study's withdrawal policy, a subject's withdrawal and erasure, and what each leaves behind."""

from typing import Any
from uuid import UUID

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_GET, require_http_methods, require_POST

from analytics.cohort import in_words
from facedb import access
from facedb.access.withdrawals import visible_erasures, withdrawn_subjects
from facedb.actions import subjects, withdrawals
from facedb.downloads.erasures import log_file
from facedb.models import Purpose, Role, Study, Subject, WithdrawalPolicy
from facedb.queries.holdings import Holdings
from facedb.queries.subjects import with_consent
from facedb.queries.uses import uses_before, uses_of
from facedb.views.pages import PAGE_SIZE, Request, paged, refusals_shown, study_or_404, study_page


class WithdrawalForm(forms.Form):
    purposes = forms.MultipleChoiceField(
        widget=forms.CheckboxSelectMultiple, label="They withdraw from", error_messages={"required": "Tick a purpose."}
    )

    def __init__(self, data: Any, open_purposes: list[Purpose]) -> None:
        super().__init__(data, initial={"purposes": open_purposes})
        self.fields["purposes"].choices = [(each.value, each.label) for each in open_purposes]  # type: ignore[attr-defined]


class ErasureForm(forms.Form):
    confirm = forms.CharField(
        max_length=200,
        label="To confirm, type the subject's pseudonym",
        widget=forms.TextInput({"autocomplete": "off"}),
    )


def _policy(study: Study) -> dict[str, Any]:
    return {"effects": withdrawals.EFFECTS[study.withdrawal_policy].items()}


@require_GET
def overview(request: Request, study_id: UUID) -> HttpResponse:
    user, study = request.user, study_or_404(request, study_id, Role.COORDINATOR)
    erasures = visible_erasures(user).filter(centre__study=study).select_related("centre", "created_by")
    withdrawn = withdrawn_subjects(user, study).select_related("centre").order_by("centre__name", "pseudonym")
    context = {
        "page": paged(request, withdrawn),
        "erasures": erasures if "all" in request.GET else erasures[:PAGE_SIZE],
        "has_more": "all" not in request.GET and erasures[PAGE_SIZE:].exists(),
        "policies": [(each, withdrawals.EFFECTS[each].items()) for each in WithdrawalPolicy],
    }
    return study_page(request, study, "withdrawals/overview.html", context | _policy(study))


@require_POST
def policy(request: Request, study_id: UUID) -> HttpResponse:
    study = get_object_or_404(access.led_studies(request.user), pk=study_id)
    with refusals_shown(request):
        withdrawals.set_policy(study, request.POST.get("policy", ""), by=request.user)
        messages.success(request, f"The policy is now: {study.get_withdrawal_policy_display().lower()}.")
    return redirect("withdrawals", study.pk)


@require_http_methods(["GET", "POST"])
def withdraw(request: Request, subject_id: UUID) -> HttpResponse:
    by = request.user
    subject = get_object_or_404(with_consent(access.managed_subjects(by)), pk=subject_id)
    study, left = subject.centre.study, [each for each in Purpose if getattr(subject, f"consent_{each}") is False]
    form = WithdrawalForm(
        request.POST if request.method == "POST" else None, [each for each in Purpose if each not in left]
    )
    if form.is_valid():
        purposes = form.cleaned_data["purposes"]
        subjects.record_consent(Subject.objects.filter(pk=subject.pk), purposes, False, by=by)
        messages.success(request, f"The withdrawal from {in_words(purposes)} is recorded.")
        is_due = study.withdrawal_policy == WithdrawalPolicy.ERASE and Purpose.ANALYSIS in purposes
        return redirect("subject-erase" if is_due else "subject-withdraw", subject.pk)
    context = {
        "subject": subject,
        "form": form if len(left) < len(Purpose) else None,
        "left": in_words([each.value for each in left]) if left else "",
        "is_due": study.withdrawal_policy == WithdrawalPolicy.ERASE and Purpose.ANALYSIS in left,
        "uses": uses_of(by, Holdings.of(subject)),
    }
    return study_page(request, study, "withdrawals/withdraw.html", context | _policy(study))


@require_http_methods(["GET", "POST"])
def erase(request: Request, subject_id: UUID) -> HttpResponse:
    by = request.user
    # A second click finds the subject gone.
    if done := visible_erasures(by).filter(subject_id=subject_id).first():
        return redirect("erasure", done.pk)
    subject, form = get_object_or_404(access.managed_subjects(by), pk=subject_id), ErasureForm(request.POST or None)
    if form.is_valid():
        with refusals_shown(form):
            return redirect("erasure", withdrawals.erase(subject, form.cleaned_data["confirm"], by=by).pk)
    held = Holdings.of(subject)
    context = {"subject": subject, "form": form, "counts": held.counts(), "uses": uses_of(by, held)}
    return study_page(request, subject.centre.study, "withdrawals/erase.html", context)


@require_GET
def erasure(request: Request, erasure_id: UUID) -> HttpResponse:
    found = get_object_or_404(visible_erasures(request.user), pk=erasure_id)
    context = {"erasure": found, "uses": uses_before(request.user, found)}
    return study_page(request, found.centre.study, "withdrawals/erasure.html", context)


@require_GET
def log(request: Request, study_id: UUID) -> HttpResponse:
    return log_file(study_or_404(request, study_id, Role.COORDINATOR), by=request.user)
