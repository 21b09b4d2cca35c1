"""Subjects, their visits and their consent."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models import QuerySet

from facedb import access, audit
from facedb.access.datasets import OWN_CATEGORIES, shown_value
from facedb.actions.validation import save_valid
from facedb.errors import Refused
from facedb.intake.visit_labels import check_label
from facedb.models import Consent, Study, Subject, User, Visit
from facedb.models.subjects import CovariateType


@transaction.atomic
def save_subject(subject: Subject, *, by: User, **fields: Any) -> Subject:
    """Add a subject, or change one. Covariates that are not named keep their values."""
    access.require(access.managed_centres(by), subject.centre)
    pseudonym = fields.get("pseudonym", subject.pseudonym)
    if subject.centre.subjects.filter(pseudonym=pseudonym).exclude(pk=subject.pk).exists():
        raise Refused(f"{subject.centre} already has a subject {pseudonym}.")
    _save(subject, subject.centre.study, fields, by)
    return subject


@transaction.atomic
def save_visit(visit: Visit, *, by: User, **fields: Any) -> Visit:
    access.require(access.managed_subjects(by), visit.subject)
    label = fields.get("label", visit.label)
    check_label(label)
    if visit.subject.visits.filter(label=label).exclude(pk=visit.pk).exists():
        raise Refused(f"This subject already has a visit {label}.")
    _save(visit, visit.subject.centre.study, fields, by)
    return visit


def _save(row: Subject | Visit, study: Study, fields: dict[str, Any], by: User) -> None:
    given = _checked_covariates(study, fields.pop("covariates", {}), per_visit=isinstance(row, Visit))
    for name, value in given.items():
        if value not in (shown_value(name, value), row.covariates.get(name)):
            raise Refused(f"The covariate {name} must be one of {', '.join(OWN_CATEGORIES[name])}.")
    covariates = {name: value for name, value in (row.covariates | given).items() if value not in (None, "")}
    is_new = row._state.adding
    save_valid(row, **fields, covariates=covariates, created_by=by if is_new else row.created_by)
    audit.record(f"{row._meta.model_name}.{'created' if is_new else 'changed'}", row, by=by)


def _checked_covariates(study: Study, values: Any, *, per_visit: bool) -> dict[str, Any]:
    if not isinstance(values, Mapping):
        raise Refused("Covariates must be given as names with values.")
    types = dict(study.covariates.filter(per_visit=per_visit).values_list("name", "type"))
    for name, value in values.items():
        if name not in types:
            raise Refused(f"The study defines no covariate '{name}' of a {'visit' if per_visit else 'subject'}.")
        is_number = type(value) in (int, float) and abs(value) < 1e300  # a larger integer may fit no float
        is_text = isinstance(value, str) and len(value) <= 200 and value.isprintable()
        if value is not None and not (is_number if types[name] == CovariateType.NUMBER else is_text):
            raise Refused(f"The covariate {name} must be a {types[name]}, of at most 200 characters.")
    return dict(values)


@transaction.atomic
def record_consent(subjects: QuerySet[Subject], purposes: Iterable[str], granted: bool, *, by: User) -> int:
    """Record a grant or a withdrawal for each subject of one study. Return how many subjects there were."""
    rows = list(subjects.select_related("centre"))
    if subjects.exclude(pk__in=access.managed_subjects(by)).exists():
        raise PermissionDenied("Your role does not allow this.")
    for purpose in purposes:
        _append(rows, purpose, granted, by)
    return len(rows)


@transaction.atomic
def grant_where_unrecorded(subjects: Collection[Subject], purposes: Iterable[str], *, by: User) -> None:
    """Consent for a batch. It never overrules what is on record, least of all a withdrawal."""
    centres = {subject.centre_id for subject in subjects}
    if not centres <= set(access.managed_centres(by).values_list("pk", flat=True)):
        raise PermissionDenied("Your role does not allow this.")
    narrow = {"subject__in": subjects} if len(subjects) < 500 else {"subject__centre__in": centres}
    for purpose in purposes:
        on_record = set(Consent.objects.filter(purpose=purpose, **narrow).values_list("subject", flat=True))
        _append([subject for subject in subjects if subject.pk not in on_record], purpose, True, by)


def _append(subjects: list[Subject], purpose: str, granted: bool, by: User) -> None:
    Consent.objects.bulk_create(
        Consent(subject=subject, purpose=purpose, granted=granted, created_by=by) for subject in subjects
    )
    audit.record_many("consent.granted" if granted else "consent.withdrawn", subjects, by=by, reason=purpose)
