"""A study's subjects, visits and scans as light records, which an import looks up, adds to and fills in.

A hundred thousand of each as model instances would take a gigabyte. Nothing is saved here.
"""

import datetime
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from django.db.models import Max
from django.utils import timezone

from facedb import access
from facedb.errors import Refused
from facedb.intake.centres import NO_CENTRE, centre_named
from facedb.intake.details import FIELDS, news
from facedb.intake.erased import Erased
from facedb.intake.naming import label_by_date, visit_called
from facedb.intake.spellings import Spellings
from facedb.intake.visit_labels import date_named
from facedb.models import AuditEvent, Centre, Scan, Subject, User, Visit

SUBJECT_FIELDS = [name for name, (owner, _, _) in FIELDS.items() if owner == "subject"]


@dataclass(slots=True, eq=False)
class SubjectRow:
    centre: Centre
    pseudonym: str
    id: str = ""  # in hex; a new record gets one when it is staged
    values: dict[str, Any] = field(default_factory=dict)  # its fields and covariates that are not blank
    visits: tuple["VisitRow", ...] = ()


@dataclass(slots=True, eq=False)
class VisitRow:
    subject: SubjectRow
    label: str
    id: str = ""
    values: dict[str, Any] = field(default_factory=dict)
    scans: tuple["ScanRow", ...] = ()

    @property
    def date(self) -> str | None:
        return self.values.get("date")


@dataclass(slots=True, eq=False)
class ScanRow:
    visit: VisitRow
    label: str
    expression: str = "rest"
    device: str = ""
    id: str = ""
    file_name: str = ""  # empty where it is only coordinates
    mm_per_unit: float | None = None
    height_px: int | None = None


class Roster:
    """kind: of the scans that are loaded; none are without it."""

    def __init__(self, default_centre: Centre, user: User, kind: str = "") -> None:
        self.default_centre, self.study, self.user, self.kind = default_centre, default_centre.study, user, kind
        # What happens after this is looked for when the import is published.
        self.read_at: datetime.datetime = timezone.now()
        self.last_event: int = AuditEvent.objects.aggregate(last=Max("pk"))["last"] or 0
        self.managed = list(access.managed_centres(user).filter(study=self.study))
        self.new_subjects: list[SubjectRow] = []
        self.new_visits: list[VisitRow] = []
        self.new_scans: list[ScanRow] = []
        self.changed: dict[SubjectRow | VisitRow, None] = {}
        self._named = {"": default_centre}
        self._subjects: dict[Centre, dict[str, SubjectRow]] = {}
        self._spellings: dict[Centre, Spellings] = {}
        self._erased: dict[Centre, Erased] = {}
        self.stored_scans: dict[Centre, list[ScanRow]] = defaultdict(list)  # those with files

    def centre(self, name: str | None) -> Centre:
        """The default where the name is empty."""
        if name is None:
            raise Refused(NO_CENTRE)
        if name not in self._named:
            if not (found := centre_named(name, self.managed)):
                yours = ", ".join(each.name for each in self.managed)
                raise Refused(f"The centre '{name[:40]}' is not one of yours ({yours}).")
            self._named[name] = found
        if (centre := self._named[name]) not in self._subjects:
            self._load(centre)
        return centre

    def centre_names(self, names: Sequence[str], subjects: Sequence[str]) -> Sequence[str | None]:
        """Fill the blanks in one table's column of centres, for `centre`. None where a row's cannot be told.

        A centre on only one of a subject's rows holds for the others, unless the centre above has such a subject too.
        """
        centres = {name: centre_named(name, self.managed) for name in set(names) - {""}}
        if all(names) or set(centres.values()) <= {self.default_centre}:
            return names
        stated: dict[str, str | None] = {}
        for name, subject in zip(names, subjects, strict=True):
            if name and centres.get(stated.setdefault(subject, name) or "") != centres[name]:
                stated[subject] = None
        filled, above = list[str | None](), ""
        for name, subject in zip(names, subjects, strict=True):
            own, above = name or stated.get(subject), name or above
            is_other = own and centres.get(above) not in (None, centres[own])
            filled.append(None if is_other and self.known_subject(self.centre(above), subject) else own)
        return filled

    def _load(self, centre: Centre) -> None:
        subjects, visits = {}, {}
        rows = Subject.objects.filter(centre=centre).values_list("pk", "pseudonym", "covariates", *SUBJECT_FIELDS)
        for pk, pseudonym, covariates, *values in rows.iterator():
            given = {name: value for name, value in zip(SUBJECT_FIELDS, values, strict=True) if value}
            subjects[pk.hex] = SubjectRow(centre, pseudonym, pk.hex, covariates | given)
        self._subjects[centre] = {subject.pseudonym: subject for subject in subjects.values()}
        self._spellings[centre] = Spellings(self._subjects[centre])
        self._erased[centre] = Erased(centre)
        at_centre = Visit.objects.filter(subject__centre=centre)
        columns = ("pk", "subject", "label", "date", "age_years", "covariates")
        # The queries do not see one moment, so a row may have a parent that came after the query for those.
        for pk, parent, label, date, age_years, covariates in at_centre.values_list(*columns).iterator():
            if subject := subjects.get(parent.hex):
                given = {"date": date and date.isoformat(), "age_years": age_years}
                held = covariates | {name: value for name, value in given.items() if value is not None}
                visits[pk.hex] = visit = VisitRow(subject, label, pk.hex, held)
                subject.visits += (visit,)
        scans = Scan.objects.filter(visit__subject__centre=centre, kind=self.kind) if self.kind else Scan.objects.none()
        for pk, parent, label, expression, file_name, mm_per_unit, height_px in scans.values_list(
            "pk", "visit", "label", "expression", "file_name", "scale__mm_per_unit", "height_px"
        ).iterator():
            if parent.hex in visits:
                scan = ScanRow(visits[parent.hex], label, expression, "", pk.hex, file_name, mm_per_unit, height_px)
                scan.visit.scans += (scan,)
                if scan.file_name:
                    self.stored_scans[centre].append(scan)

    def known_subject(self, centre: Centre, pseudonym: str) -> SubjectRow | None:
        return self._subjects[centre].get(pseudonym)

    def subject(self, centre: Centre, pseudonym: str) -> SubjectRow:
        """Find the subject, or add one."""
        subjects = self._subjects[centre]
        if pseudonym not in subjects:
            _check_text("subject", pseudonym, 100)
            self._spellings[centre].refuse(pseudonym)
            self._erased[centre].refuse(pseudonym)
            subjects[pseudonym] = SubjectRow(centre, pseudonym)
            self.new_subjects.append(subjects[pseudonym])
        return subjects[pseudonym]

    def known_visit(self, subject: SubjectRow, label: str) -> VisitRow | None:
        if not (visit := visit_called(subject.visits, label)) and (date := date_named(label)):
            return next((visit for visit in subject.visits if visit.date == date), None)
        return visit

    def visit(self, subject: SubjectRow, label: str) -> VisitRow:
        if (visit := self.known_visit(subject, label)) is None:
            _check_text("visit", label, 50)
            visit = VisitRow(subject, label)
            if date := date_named(label):
                visit.label, visit.values["date"] = label_by_date(subject.visits, date), date
            self.new_visits.append(visit)
            subject.visits += (visit,)
        return visit

    def new_scan(self, visit: VisitRow, label: str, **fields: str) -> ScanRow:
        _check_text("scan", label, 500)
        self.new_scans.append(scan := ScanRow(visit, label, **fields))  # type: ignore[arg-type]
        visit.scans += (scan,)
        return scan

    def fill(self, row: SubjectRow | VisitRow, values: dict[str, Any], *, replace: bool = False) -> int:
        """Return how many values were replaced."""
        if not values:
            return 0
        found = news("subject" if isinstance(row, SubjectRow) else "visit", row.values, values, replace=replace)
        n_replaced = len(found.keys() & row.values.keys())
        row.values.update(found)
        if found and row.id:
            self.changed[row] = None
        return n_replaced


def _check_text(what: str, text: str, limit: int) -> None:
    if len(text) > limit:
        raise Refused(f"The {what} is longer than {limit} characters.")
    if not text.isprintable():
        raise Refused(f"The {what} has a line break, or a character that cannot be printed.")
