"""Match a landmark table's placements to a study's subjects, visits and scans. Nothing is saved here."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from facedb import access
from facedb.errors import Refused
from facedb.intake import naming
from facedb.intake.contact import NEAR, TOUCHING, gap_to_scan
from facedb.intake.details import Details, fill_in
from facedb.models import Centre, Scan, Subject, User, Visit
from landmarking.formats.landmark_table import LandmarkTable


@dataclass
class Matcher:
    """Finds each placement's scan, and collects the unsaved rows that it had to make or fill in on the way."""

    table: LandmarkTable
    default_centre: Centre
    kind: str
    user: User
    new: dict[Any, list[Any]] = field(default_factory=lambda: {Subject: [], Visit: [], Scan: []})
    filled: dict[UUID, Subject | Visit] = field(default_factory=dict)

    def __post_init__(self) -> None:
        centres = access.managed_centres(self.user).filter(study=self.default_centre.study_id)
        self._centres = {centre.name.casefold(): centre for centre in centres}
        self._loaded: set[UUID] = set()
        self._gaps: dict[object, float] = {}
        self._stems: dict[tuple[UUID, str], str] = {}
        self._spellings: dict[tuple[UUID, str], str] = {}
        self._subjects: dict[tuple[UUID, str], Subject] = {}
        self._visits: dict[UUID, dict[str, Visit]] = defaultdict(dict)  # by subject and label
        self._by_date = self.table.columns.get("visit") == "visit_date"
        self._scans: dict[UUID, list[Scan]] = defaultdict(list)  # by subject
        self._by_file: dict[tuple[UUID, str], list[Scan]] = defaultdict(list)

    def scan(self, index: int, details: Details) -> Scan:
        """The scan of the table's placement at this index. Raises Refused."""
        table = self.table
        centre, subject_name = self._centre(table.centres[index]), table.subjects[index]
        visit_label, scan_name = table.visits[index], table.scans[index]
        if naming.stem(subject_name) != subject_name:  # a file's name stands in for the subject
            scan_name = subject_name
            if found := self._among(self._by_file[centre.pk, _bare(scan_name)], index, scan_name, details):
                return self._checked(_only(found, "give its folder too"), index, details)
            subject_name = naming.stem(naming.clean_path(subject_name)).rpartition("/")[2]
            if self._stems.setdefault((centre.pk, subject_name), scan_name) != scan_name:
                raise Refused(
                    f"Another file is also named {subject_name}. Upload the scans first, or add a subject column."
                )
        subject = self._subject(centre, subject_name)
        found = self._among(self._scans[subject.pk], index, scan_name, details)
        if self._by_date and not found:
            visit_label = naming.label_by_date(self._visits[subject.pk].values(), details["visit"].get("date", ""))
        found = found or [self._new_scan(subject, visit_label or "1", scan_name, details)]
        return self._checked(_only(found, "add a visit or a file column"), index, details)

    def _among(self, scans: list[Scan], index: int, scan_name: str, details: Details) -> list[Scan]:
        """What the table leaves unsaid fits any scan."""
        visit_label, expression = self.table.visits[index], details["scan"].get("expression")
        if self._by_date:
            visit_label, date = "", details["visit"].get("date")
            dated = [scan for scan in scans if str(scan.visit.date) == date]
            scans = dated or [scan for scan in scans if None in (date, scan.visit.date)]
        scans = [
            scan for scan in scans if visit_label in ("", scan.visit.label) and expression in (None, scan.expression)
        ]
        # The files may have been moved since the table was made. Then the points must show which one is meant.
        moved = (scan for scan in scans if scan.sha256 and scan.main_name.casefold() == _bare(scan_name))
        return [scan for scan in scans if _is_called(scan, scan_name)] or [
            scan for scan in moved if self._gap(scan, index) < TOUCHING
        ]

    def _gap(self, scan: Scan, index: int) -> float:
        """One placement stands for the rater's repeats."""
        key = scan.pk, self.table.raters[index], self.table.subjects[index], self.table.scans[index]
        if key not in self._gaps:
            if self.table.unit == "mm" and scan.scale is None:
                raise Refused("It is in millimetres, but its scan has no scale yet. Enter that, or wait for the model.")
            mm_per_unit = scan.scale.mm_per_unit if scan.scale and self.table.unit == "mm" else 1
            self._gaps[key] = gap_to_scan(self.table.points[index] / mm_per_unit, scan)
        return self._gaps[key]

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
        self._spellings |= {(centre.pk, _plain(each.pseudonym)): each.pseudonym for each in subjects.values()}
        visits = Visit.objects.filter(subject__centre=centre).in_bulk()
        for visit in visits.values():
            visit.subject = subjects[visit.subject_id]
            self._visits[visit.subject_id][visit.label] = visit
        for scan in Scan.objects.filter(visit__subject__centre=centre, kind=self.kind).select_related("scale"):
            scan.visit = visits[scan.visit_id]
            self._scans[scan.visit.subject_id].append(scan)
            self._by_file[centre.pk, scan.main_name.casefold()].append(scan)

    def _subject(self, centre: Centre, pseudonym: str) -> Subject:
        if (centre.pk, pseudonym) not in self._subjects:
            _check_length("subject", pseudonym, 100)
            if known := self._spellings.get((centre.pk, _plain(pseudonym))):
                raise Refused(
                    f"There is no subject {pseudonym}, but there is {known}. Spell it the same, or, if this is "
                    "someone else, add them under Subjects first."
                )
            self._subjects[centre.pk, pseudonym] = self._made(Subject, centre=centre, pseudonym=pseudonym)
        return self._subjects[centre.pk, pseudonym]

    def _new_scan(self, subject: Subject, visit_label: str, scan_name: str, details: Details) -> Scan:
        _check_length("visit", visit_label, 50)
        _check_length("scan", scan_name, 500)
        visits = self._visits[subject.pk]
        if visit_label not in visits:
            visits[visit_label] = self._made(Visit, subject=subject, label=visit_label)
        scan = self._made(Scan, visit=visits[visit_label], kind=self.kind, label=scan_name, **details["scan"])
        self._scans[subject.pk].append(scan)
        return scan

    def _made(self, model: type, **fields: Any) -> Any:
        self.new[model].append(model(**fields, created_by=self.user))
        return self.new[model][-1]

    def _checked(self, scan: Scan, index: int, details: Details) -> Scan:
        if scan.sha256 and self._gap(scan, index) > NEAR:
            raise Refused(
                f"Its points do not lie on the scan of {scan.visit.subject.pseudonym}. They may be in another unit or "
                "frame, or belong to another visit."
            )
        rows: dict[str, Subject | Visit] = {"subject": scan.visit.subject, "visit": scan.visit}
        for owner, row in rows.items():
            if fill_in(row, details[owner]) and not row._state.adding:
                self.filled[row.pk] = row
        return scan


def _plain(pseudonym: str) -> str:
    """What is left after a spreadsheet has dropped the zeros of 007, or someone has typed it in another case."""
    return pseudonym.casefold().lstrip("0")


def _bare(path: str) -> str:
    return naming.clean_path(path).casefold().rpartition("/")[2]


def _is_called(scan: Scan, scan_name: str) -> bool:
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
