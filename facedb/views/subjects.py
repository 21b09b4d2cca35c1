"""Subjects, their visits and their consent."""

from collections.abc import Collection
from typing import Any
from uuid import UUID

from django import forms
from django.contrib import messages
from django.db.models import Count, OuterRef, Q, QuerySet, Subquery
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.template.defaultfilters import pluralize
from django.urls import reverse
from django.views.decorators.http import require_GET, require_http_methods, require_POST

from facedb import access
from facedb.access.datasets import hidden_covariates, hidden_of_visits
from facedb.actions import subjects
from facedb.models import Purpose, Role, Scan, Study, Subject, User, Visit
from facedb.models.subjects import CovariateType
from facedb.queries.subjects import consent_is, with_consent
from facedb.views.pages import Request, centre_field, paged, refusals_shown, study_or_404, study_page


class FilterForm(forms.Form):
    q = forms.CharField(required=False, label="Pseudonym", max_length=100)
    consent = forms.ChoiceField(
        required=False,
        label="Consent to analysis",
        choices={"": "Any", "granted": "Granted", "withdrawn": "Withdrawn", "unrecorded": "Not recorded"},
    )

    def __init__(self, data: Any, study: Study, user: User) -> None:
        super().__init__(data)
        self.fields["centre"] = centre_field(access.data_centres(user), study, required=False)
        self.rows = with_consent(access.visible_subjects(user).filter(centre__study=study))

    def matches(self) -> QuerySet[Subject]:
        if not self.is_valid():
            return self.rows.none()
        chosen = self.cleaned_data
        rows = self.rows.filter(centre=chosen["centre"]) if chosen["centre"] else self.rows
        return rows.filter(
            consent_is(chosen["consent"]) if chosen["consent"] else Q(), pseudonym__icontains=chosen["q"]
        )


class ConsentForm(forms.Form):
    purposes = forms.MultipleChoiceField(choices=Purpose, widget=forms.CheckboxSelectMultiple)
    decision = forms.ChoiceField(choices={"granted": "granted", "withdrawn": "withdrawn"})


class RecordForm(forms.ModelForm):
    """A subject's or a visit's own fields, followed by the covariates that the study defines for it."""

    def __init__(self, data: Any, study: Study, instance: Subject | Visit, hidden: Collection[str] = ()) -> None:
        super().__init__(data, instance=instance)
        self.covariates = list(study.covariates.filter(per_visit=isinstance(instance, Visit)).exclude(name__in=hidden))
        for covariate in self.covariates:
            make = forms.FloatField if covariate.type == CovariateType.NUMBER else forms.CharField
            initial = instance.covariates.get(covariate.name)
            self.fields[f"covariate_{covariate.name}"] = make(required=False, label=covariate.name, initial=initial)
        for field in self.fields.values():
            field.show_hidden_initial = not instance._state.adding

    def values(self) -> dict[str, Any]:
        """Of a stored row, only those that the user changed: a colleague may have changed others meanwhile."""
        names = self.cleaned_data if self.instance._state.adding else self.changed_data
        values = {name: self.cleaned_data[name] for name in names}
        fields = {each.name: f"covariate_{each.name}" for each in self.covariates}
        covariates = {name: values.pop(field) for name, field in fields.items() if field in values}
        return values | {"covariates": covariates}


class SubjectForm(RecordForm):
    class Meta:
        model = Subject
        fields = ("pseudonym", "sex", "ancestry", "diagnosis", "affected_side", "family", "zygosity")
        help_texts = {"pseudonym": "A code, never a name."}


class VisitForm(RecordForm):
    class Meta:
        model = Visit
        fields = ("label", "date", "age_years")
        labels = {"label": "Visit", "age_years": "Age in years"}
        widgets = {"date": forms.DateInput({"type": "date"}, format="%Y-%m-%d")}


@require_GET
def subject_list(request: Request, study_id: UUID) -> HttpResponse:
    study = study_or_404(request, study_id, Role.COORDINATOR, Role.STATISTICIAN)
    form = FilterForm(request.GET, study, request.user)
    n_scans = Scan.objects.filter(visit__subject=OuterRef("pk")).values("visit__subject").annotate(n=Count("pk"))
    rows = form.matches().annotate(n_scans=Subquery(n_scans.values("n"))).select_related("centre")
    page = paged(request, rows.order_by("centre__name", "pseudonym"))
    return study_page(request, study, "subjects/list.html", {"form": form, "page": page, "purposes": Purpose.choices})


@require_POST
def record_consent(request: Request, study_id: UUID) -> HttpResponse:
    """For the ticked subjects; or a grant for all that the filter matches, which overrules nothing on record."""
    by, study = request.user, study_or_404(request, study_id, Role.COORDINATOR)
    managed = access.managed_subjects(by).filter(centre__study=study)
    form, to_all = ConsentForm(request.POST), request.POST.get("decision") == "all"
    form.fields["decision"] = forms.ChoiceField(choices={key: key for key in ("granted", "withdrawn", "all")})
    form.fields["subjects"] = forms.ModelMultipleChoiceField(managed, required=not to_all)
    if not form.is_valid():
        messages.error(
            request, "Tick at least one purpose." if to_all else "Tick at least one subject and one purpose."
        )
    elif to_all:
        matching = managed.filter(pk__in=FilterForm(request.GET, study, by).matches().values("pk"))
        subjects.grant_where_unrecorded(list(matching.select_related("centre")), form.cleaned_data["purposes"], by=by)
        messages.success(request, "Consent is recorded as granted wherever there was no record.")
    else:
        chosen, purposes, decision = (form.cleaned_data[key] for key in ("subjects", "purposes", "decision"))
        n_subjects = subjects.record_consent(chosen, purposes, decision == "granted", by=by)
        messages.success(request, f"Consent is recorded as {decision} for {n_subjects} subject{pluralize(n_subjects)}.")
    return redirect(f"{reverse('subjects', args=[study.pk])}?{request.GET.urlencode()}")


@require_GET
def detail(request: Request, subject_id: UUID) -> HttpResponse:
    by = request.user
    subject = get_object_or_404(with_consent(access.visible_subjects(by)), pk=subject_id)
    context = {
        "subject": subject,
        "may_edit": access.managed_subjects(by).filter(pk=subject.pk).exists(),
        "hidden": hidden_of_visits(by, subject.visits.all()).union(hidden_covariates(by).get(subject.centre_id, ())),
        "consent": [(purpose, getattr(subject, f"consent_{purpose}")) for purpose in Purpose.values],
        "history": subject.consents.select_related("created_by").order_by("-pk"),
        "visits": subject.visits.prefetch_related("scans").order_by("date", "label"),
    }
    return study_page(request, subject.centre.study, "subjects/detail.html", context)


@require_POST
def own_consent(request: Request, subject_id: UUID) -> HttpResponse:
    subject = get_object_or_404(access.managed_subjects(request.user), pk=subject_id)
    if (form := ConsentForm(request.POST)).is_valid():
        purposes, decision = form.cleaned_data["purposes"], form.cleaned_data["decision"]
        subjects.record_consent(Subject.objects.filter(pk=subject.pk), purposes, decision == "granted", by=request.user)
        messages.success(request, f"Consent to {' and '.join(purposes)} is recorded as {decision}.")
        if decision == "withdrawn":
            return redirect("subject-withdraw", subject.pk)
    return redirect("subject", subject.pk)


@require_http_methods(["GET", "POST"])
def new(request: Request, study_id: UUID) -> HttpResponse:
    study = study_or_404(request, study_id, Role.COORDINATOR)
    form = SubjectForm(request.POST or None, study, Subject())
    form.fields = {"centre": centre_field(access.managed_centres(request.user), study), **form.fields}
    if form.is_valid():
        with refusals_shown(form):
            values = form.values()
            subject = subjects.save_subject(Subject(centre=values.pop("centre")), **values, by=request.user)
            return redirect("subject", subject.pk)
    context = {"form": form, "heading": "New subject", "back": reverse("subjects", args=[study.pk])}
    return study_page(request, study, "subjects/form.html", context)


@require_http_methods(["GET", "POST"])
def edit(request: Request, subject_id: UUID) -> HttpResponse:
    subject = get_object_or_404(access.managed_subjects(request.user), pk=subject_id)
    heading = f"Subject {subject.pseudonym}"
    return _edit(request, subject, SubjectForm(request.POST or None, subject.centre.study, subject), heading)


@require_http_methods(["GET", "POST"])
def edit_visit(request: Request, subject_id: UUID, visit_id: UUID | None = None) -> HttpResponse:
    subject = get_object_or_404(access.managed_subjects(request.user), pk=subject_id)
    new_visit = Visit(subject=subject, label=str(subject.visits.count() + 1))
    visit = get_object_or_404(subject.visits, pk=visit_id) if visit_id else new_visit
    heading = f"{'Visit' if visit_id else 'New visit'} of {subject.pseudonym}"
    hidden = hidden_of_visits(request.user, subject.visits.filter(pk=visit.pk))
    return _edit(request, subject, VisitForm(request.POST or None, subject.centre.study, visit, hidden), heading)


def _edit(request: Request, subject: Subject, form: RecordForm, heading: str) -> HttpResponse:
    back = reverse("subject", args=[subject.pk])
    if form.is_valid():
        with refusals_shown(form):
            save = subjects.save_visit if isinstance(form, VisitForm) else subjects.save_subject
            if not form.instance._state.adding:
                form.instance.refresh_from_db()  # validation has put all the form's values into it
            save(form.instance, **form.values(), by=request.user)
            return redirect(back)
    context = {"form": form, "heading": heading, "back": back}
    return study_page(request, subject.centre.study, "subjects/form.html", context)
