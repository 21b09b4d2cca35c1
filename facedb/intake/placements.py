"""Match a landmark table's placements to a study's subjects, visits and scans. Nothing is saved here."""

from collections import defaultdict
from collections.abc import Sequence

from facedb.errors import Refused
from facedb.intake import naming
from facedb.intake.contact import TOUCHING, Contact
from facedb.intake.details import Details
from facedb.intake.paths import clean_path, stem, tails
from facedb.intake.roster import Roster, ScanRow, SubjectRow
from facedb.models import Centre, Scan
from landmarking.formats.landmark_table import LandmarkTable


class Matcher:
    """hints: for placements from landmark files, the scan that each file says it was placed on, or ""."""

    def __init__(self, table: LandmarkTable, roster: Roster, hints: Sequence[str] = ()) -> None:
        self.table, self.roster, self.hints = table, roster, hints
        self._by_date = table.columns.get("visit") == "visit_date"
        self._stems: dict[tuple[Centre, str], str] = {}
        self._by_file: dict[Centre, dict[str, list[ScanRow]]] = {}

    def scan(self, index: int, details: Details) -> ScanRow:
        """The scan of the table's placement at this index, with its subject and visit filled in. Raises Refused."""
        scan = self._scan(index, details)
        if self.table.unit == "mm" and scan.file_name and scan.mm_per_unit is None:
            raise Refused("It is in millimetres, but its scan has no scale yet. Enter that, or wait for the model.")
        self.roster.fill(scan.visit.subject, details["subject"])
        self.roster.fill(scan.visit, details["visit"])
        return scan

    def _scan(self, index: int, details: Details) -> ScanRow:
        table, roster = self.table, self.roster
        centre, subject_name = roster.centre(table.centres[index]), table.subjects[index]
        visit_label, scan_name = table.visits[index], table.scans[index]
        if self.hints:  # P1.fcsv belongs to P1.ply, whatever its subject is called
            for name in filter(None, (subject_name, self.hints[index])):
                found = self._among(self._called(centre, name), index, "", details)
                if len(found) == 1 and self._may_be(found[0], subject_name, name):
                    return found[0]
        if "." in subject_name and stem(subject_name) != subject_name:  # a file's name stands in for the subject
            scan_name = subject_name
            if found := self._among(self._called(centre, scan_name), index, scan_name, details):
                return _only(found, "give its folder too")
            subject_name = stem(clean_path(subject_name)).rpartition("/")[2]
            if self._stems.setdefault((centre, subject_name), scan_name) != scan_name:
                raise Refused(
                    f"Another file is also named {subject_name}. Upload the scans first, or add a subject column."
                )
        subject = roster.subject(centre, subject_name)
        if found := self._among(self._scans(subject, visit_label), index, scan_name, details):
            return _only(found, "name the visit in the pattern" if self.hints else "add a visit or a file column")
        if self._by_date:
            visit_label = naming.label_by_date(subject.visits, details["visit"].get("date", ""))
        visit = roster.visit(subject, visit_label or naming.only_visit(subject.visits))
        return roster.new_scan(visit, scan_name, **details["scan"])

    def _may_be(self, scan: ScanRow, subject_name: str, name: str) -> bool:
        """A name inside a file may be left over from a template, so it never overrules a subject who is on record."""
        subject = scan.visit.subject
        return name == subject_name or self.roster.known_subject(subject.centre, subject_name) in (None, subject)

    def _scans(self, subject: SubjectRow, visit_label: str) -> list[ScanRow]:
        if visit_label and not self._by_date:
            visit = self.roster.known_visit(subject, visit_label)
            return list(visit.scans) if visit else []
        return [scan for visit in subject.visits for scan in visit.scans]

    def _called(self, centre: Centre, name: str) -> list[ScanRow]:
        if centre not in self._by_file:
            self._by_file[centre] = defaultdict(list)
            for scan in self.roster.stored_scans[centre]:
                for form in {_bare(scan.file_name), stem(_bare(scan.file_name))}:
                    self._by_file[centre][form].append(scan)
        return self._by_file[centre].get(_bare(name), [])

    def _among(self, scans: list[ScanRow], index: int, scan_name: str, details: Details) -> list[ScanRow]:
        """What the table leaves unsaid fits any scan."""
        if not scans:
            return scans
        visit_label, expression = self.table.visits[index], details["scan"].get("expression")
        if self._by_date:
            date = details["visit"].get("date")
            dated = [scan for scan in scans if scan.visit.date == date]
            scans = dated or [scan for scan in scans if None in (date, scan.visit.date)]
        elif visit_label:
            scans = [scan for scan in scans if scan.visit is self.roster.known_visit(scan.visit.subject, visit_label)]
        scans = [scan for scan in scans if expression in (None, scan.expression)]
        # The files may have been moved since the table was made. Then the points must show which one is meant.
        moved = (scan for scan in scans if scan.file_name and _bare(scan.file_name) == _bare(scan_name))
        return [scan for scan in scans if _is_called(scan, scan_name)] or [
            scan for scan in moved if self._gap(scan, index) < TOUCHING
        ]

    def _gap(self, scan: ScanRow, index: int) -> float:
        mm_per_unit = scan.mm_per_unit if self.table.unit == "mm" else 1
        return Contact(Scan.objects.get(pk=scan.id)).gap(self.table.points[index].astype(float) / (mm_per_unit or 1))


def _bare(path: str) -> str:
    return clean_path(path).casefold().rpartition("/")[2]


def _is_called(scan: ScanRow, scan_name: str) -> bool:
    if scan_name in ("", scan.label) or (scan.id and scan_name.replace("-", "") == scan.id):
        return True
    if not scan.file_name:
        return False
    given, held = tails(scan_name), tails(scan.file_name)
    return given[0] in held or held[0] in given


def _only(scans: list[ScanRow], advice: str) -> ScanRow:
    if len(scans) > 1:
        raise Refused(f"It fits {len(scans)} scans; {advice}.")
    return scans[0]
