"""Match a landmark table's placements to a study's subjects, visits and scans. Nothing is saved here."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from facedb import access
from facedb.errors import Refused
from facedb.intake import naming
from facedb.intake.details import Details, fill_in
from facedb.models import Centre, Scan, Subject, User, Visit


@dataclass
class Matcher:
    """Finds each placement's scan, and collects the unsaved rows that it had to make or fill in on the way."""

    default_centre: Centre
    kind: str
    user: User
    new: dict[type, list[Any]] = field(default_factory=lambda: {Subject: [], Visit: [], Scan: []})
    filled: dict[UUID, Subject | Visit] = field(default_factory=dict)

    def __post_init__(self) -> None:
        centres = access.managed_centres(self.user).filter(study=self.default_centre.study_id)
        self._centres = {centre.name.casefold(): centre for centre in centres}
        self._loaded: set[UUID] = set()
        self._stems: dict[tuple[UUID, str], str] = {}
        self._subjects: dict[tuple[UUID, str], Subject] = {}
        self._visits: dict[tuple[UUID, str], Visit] = {}
        self._scans: dict[UUID, list[Scan]] = defaultdict(list)  # by subject
        self._by_file: dict[tuple[UUID, str], list[Scan]] = defaultdict(list)

    def scan(self, centre_name: str, subject_name: str, visit_label: str, scan_name: str, details: Details) -> Scan:
        centre = self._centre(centre_name)
        if naming.stem(subject_name) != subject_name:  # a file's name stands in for the subject
            scan_name = subject_name
            bare = naming.clean_path(scan_name).casefold().rpartition("/")[2]
            if found := [
                scan for scan in self._by_file[centre.pk, bare] if _fits(scan, visit_label, scan_name, details)
            ]:
                return self._with_details(_only(found, "give its folder too"), details)
            subject_name = naming.stem(naming.clean_path(subject_name)).rpartition("/")[2]
            if self._stems.setdefault((centre.pk, subject_name), scan_name) != scan_name:
                raise Refused(
                    f"Another file is also named {subject_name}. Upload the scans first, or add a subject column."
                )
        subject = self._subject(centre, subject_name)
        found = [scan for scan in self._scans[subject.pk] if _fits(scan, visit_label, scan_name, details)]
        if not found:
            found = [self._new_scan(subject, visit_label or "1", scan_name, details)]
        return self._with_details(_only(found, "add a visit or a file column"), details)

    def _centre(self, name: str) -> Centre:
        centre = self._centres.get(name.casefold()) if name else self.default_centre
        if centre is None:
            yours = ", ".join(known.name for known in self._centres.values())
            raise Refused(f"The centre '{name}' is not one of yours ({yours}).")
        if centre.pk not in self._loaded:
            self._load(centre)
        return centre

    def _load(self, centre: Centre) -> None:
        self._loaded.add(centre.pk)
        subjects = {subject.pk: subject for subject in centre.subjects.all()}
        self._subjects |= {(centre.pk, subject.pseudonym): subject for subject in subjects.values()}
        visits = Visit.objects.filter(subject__centre=centre).in_bulk()
        for visit in visits.values():
            visit.subject = subjects[visit.subject_id]
            self._visits[visit.subject_id, visit.label] = visit
        for scan in Scan.objects.filter(visit__subject__centre=centre, kind=self.kind).select_related("scale"):
            scan.visit = visits[scan.visit_id]
            self._scans[scan.visit.subject_id].append(scan)
            self._by_file[centre.pk, scan.main_name.casefold()].append(scan)

    def _subject(self, centre: Centre, pseudonym: str) -> Subject:
        if (centre.pk, pseudonym) not in self._subjects:
            _check_length("subject", pseudonym, 100)
            self._subjects[centre.pk, pseudonym] = self._made(Subject, centre=centre, pseudonym=pseudonym)
        return self._subjects[centre.pk, pseudonym]

    def _new_scan(self, subject: Subject, visit_label: str, scan_name: str, details: Details) -> Scan:
        _check_length("visit", visit_label, 50)
        _check_length("scan", scan_name, 500)
        if (subject.pk, visit_label) not in self._visits:
            self._visits[subject.pk, visit_label] = self._made(Visit, subject=subject, label=visit_label)
        visit = self._visits[subject.pk, visit_label]
        scan = self._made(Scan, visit=visit, kind=self.kind, label=scan_name, **details["scan"])
        self._scans[subject.pk].append(scan)
        return scan

    def _made(self, model: type, **fields: Any) -> Any:
        self.new[model].append(model(**fields, created_by=self.user))
        return self.new[model][-1]

    def _with_details(self, scan: Scan, details: Details) -> Scan:
        rows: dict[str, Subject | Visit] = {"subject": scan.visit.subject, "visit": scan.visit}
        for owner, row in rows.items():
            if fill_in(row, details[owner]) and not row._state.adding:
                self.filled[row.pk] = row
        return scan


def _fits(scan: Scan, visit_label: str, scan_name: str, details: Details) -> bool:
    """What the table leaves unsaid fits any scan."""
    if (
        visit_label not in ("", scan.visit.label)
        or details["scan"].get("expression", scan.expression) != scan.expression
    ):
        return False
    if scan_name in ("", scan.label, str(scan.pk)):
        return True
    if not scan.file_name:
        return False
    given, held = naming.tails(scan_name), naming.tails(scan.file_name)
    return given[0] in held or held[0] in given


def _only(scans: list[Scan], advice: str) -> Scan:
    if len(scans) > 1:
        raise Refused(f"It fits {len(scans)} scans; {advice}.")
    return scans[0]


def _check_length(what: str, text: str, limit: int) -> None:
    if len(text) > limit:
        raise Refused(f"The {what} is longer than {limit} characters.")
