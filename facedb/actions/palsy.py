"""Add a set of photographs, and record what its measures depend on."""

from collections.abc import Iterable, Mapping
from datetime import date as Date
from typing import Any

from django.core.files import File
from django.db import transaction

from analytics.palsy.expressions import EXPRESSIONS
from analytics.palsy.measures import HUMAN_IRIS_MM
from facedb import access, audit
from facedb.actions import uploads
from facedb.actions.subjects import save_subject
from facedb.errors import Refused
from facedb.intake import naming
from facedb.intake.erased import Erased
from facedb.intake.paths import clean_path
from facedb.intake.spellings import Spellings
from facedb.intake.visit_labels import check_label
from facedb.models import Centre, Covariate, Scan, ScanKind, Subject, Upload, User
from facedb.models.subjects import CovariateType
from facedb.queries.palsy_sets import IRIS_COVARIATE

CLIP = "clip"


def add_set(
    centre: Centre,
    pseudonym: str,
    given: Mapping[str, File | None],
    *,
    by: User,
    visit: str = "",
    date: Date | None = None,
    affected_side: str = "",
    consent: Iterable[str] = (),
) -> tuple[Subject, list[Upload]]:
    """Upload the files, by expression or as CLIP, to one visit: the named one, else that of the date, else a new one.

    A subject that the centre does not have is added.
    """
    access.require(access.managed_centres(by), centre)
    chosen = {key: file for key in (*EXPRESSIONS, CLIP) if (file := given.get(key))}
    if not chosen:
        raise Refused("Choose at least one photograph, or a clip.")
    for key, file in chosen.items():
        if not naming.is_scan(file.name or "", _kind(key)):
            formats = "an MP4, MOV, MKV, WebM or AVI video" if key == CLIP else "a JPEG, PNG or TIFF image"
            raise Refused(f"{file.name} is not {formats}. Convert it, and choose the files again.")

    check_label(visit)
    subject = centre.subjects.filter(pseudonym=pseudonym).first() or Subject(centre=centre)
    if subject._state.adding:
        Spellings.at(centre).refuse(pseudonym)
        Erased(centre).refuse(pseudonym)
    visits = [] if subject._state.adding else list(subject.visits.all())
    label = visit or naming.label_by_date(visits, str(date or ""))
    if affected_side and subject.affected_side not in ("", affected_side):
        raise Refused(f"{pseudonym}'s affected side is recorded as {subject.affected_side}. Correct one of them.")
    if date and any(each.label == label and each.date not in (None, date) for each in visits):
        raise Refused(f"{pseudonym}'s visit {label} was on another day. Give another visit, or leave it empty.")
    if subject._state.adding or (affected_side and not subject.affected_side):
        save_subject(subject, pseudonym=pseudonym, affected_side=affected_side, by=by)

    made = []
    for kind in dict.fromkeys(map(_kind, chosen)):
        upload, rows = uploads.open_upload(centre, kind=kind, consent=consent, by=by), {}
        for key in (key for key in chosen if _kind(key) == kind):
            path = clean_path(f"{key}/{chosen[key].name}")
            details = {"subject": {}, "visit": {"date": str(date)} if date else {}, "scan": {"expression": key}}
            rows[path.casefold()] = {"subject": pseudonym, "visit": label, "details": details}
            uploads.stage(upload, path, chosen[key], by=by)
        upload.options["table"] = {"rows": rows, "unused": []}
        upload.save(update_fields=["options"])
        made.append(upload)
    for upload in made:
        uploads.start_ingest(upload, by=by)
    return subject, made


def _kind(key: str) -> str:
    return ScanKind.VIDEO if key == CLIP else ScanKind.FRONTAL_PHOTO


@transaction.atomic
def describe(subject: Subject, *, by: User, **given: Any) -> Subject:
    """Record `affected_side`, `iris_diameter_mm` or both. The iris is a covariate, which is defined when first used."""
    access.require(access.managed_subjects(by), subject)
    if IRIS_COVARIATE in given:
        iris_mm = given.pop(IRIS_COVARIATE)
        if iris_mm is not None and not HUMAN_IRIS_MM[0] <= iris_mm <= HUMAN_IRIS_MM[1]:
            raise Refused("The diameter of an iris is from {} to {} mm.".format(*HUMAN_IRIS_MM))
        if iris_mm is not None or IRIS_COVARIATE in subject.covariates:
            defaults = {"type": CovariateType.NUMBER, "created_by": by}
            covariate, is_new = Covariate.objects.get_or_create(
                study=subject.centre.study, name=IRIS_COVARIATE, defaults=defaults
            )
            if is_new:
                audit.record("covariate.created", covariate, by=by)
            given["covariates"] = {IRIS_COVARIATE: iris_mm}
    return save_subject(subject, by=by, **given)


@transaction.atomic
def set_expression(scan: Scan, expression: str, *, by: User) -> None:
    """Say which of the eight a frontal photograph shows, or with "other" that it is none of them."""
    access.require(access.managed_scans(by).filter(kind=ScanKind.FRONTAL_PHOTO), scan)
    if expression not in (*EXPRESSIONS, "other"):
        raise Refused(f"The expression must be one of {', '.join(EXPRESSIONS)}, or other.")
    scan.expression = expression
    scan.save(update_fields=["expression"])
    audit.record("scan.changed", scan, by=by, reason="expression")
