"""Match a landmark table's placements to a study's subjects, visits and scans. Nothing is saved here."""

from collections import defaultdict
from itertools import pairwise

from analytics.palsy.expressions import expression_named
from facedb.errors import Refused
from facedb.intake import naming
from facedb.intake.contact import TOUCHING, Contact
from facedb.intake.details import Details, expression_key
from facedb.intake.landmark_files import Found
from facedb.intake.paths import clean_path, stem, tails
from facedb.intake.roster import Roster, ScanRow, SubjectRow
from facedb.models import Centre, Scan


class Matcher:
    def __init__(self, found: Found, roster: Roster) -> None:
        table = self.table = found.table
        self.roster, self.hints = roster, found.hints
        self._centres: list[str | None] = []
        for start, end in pairwise([*found.starts, len(table.rows)]):
            self._centres += roster.centre_names(table.centres[start:end], table.subjects[start:end])
        self._labels = [""] * len(table.visits) if table.columns.get("visit") == "visit_date" else table.visits
        self._has_dates = "visit_date" in table.details.headings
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
        centre, subject_name = roster.centre(self._centres[index]), table.subjects[index]
        visit_label, scan_name = self._labels[index], table.scans[index]
        hint = self.hints[index] if self.hints else None
        if hint is not None and (scan := self._namesake(centre, index, hint, details)):
            return scan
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
            return _only(found, "add a visit or a file column" if hint is None else "name the visit in the pattern")
        date = details["visit"].get("date") if self._has_dates else None
        visit = roster.visit(subject, visit_label or naming.unlabelled_visit(subject.visits, date))
        return roster.new_scan(visit, scan_name, **details["scan"])

    def _namesake(self, centre: Centre, index: int, hint: str, details: Details) -> ScanRow | None:
        """P1.fcsv belongs to P1.ply, whatever its subject is called.

        A name inside a file may be left over from a template, so alone it never overrules a subject who is on record.
        """
        name = self.table.subjects[index]
        known = self.roster.known_subject(centre, name)
        called, hinted = (self._among(self._called(centre, each), index, "", details) for each in (name, hint))
        own = [[scan for scan in scans if known in (None, scan.visit.subject)] for scans in (called, hinted)]
        for found in ([scan for scan in called if scan in hinted], *own):
            if len(found) == 1:
                return found[0]
        if called and not own[0]:
            other = called[0]
            raise Refused(
                f"{name} is both a subject and a scan of subject {other.visit.subject.pseudonym}. For the scan, call "
                f"it {other.file_name.rpartition('/')[2]}. For the subject, use a table with a subject column."
            )
        return None

    def _scans(self, subject: SubjectRow, visit_label: str) -> list[ScanRow]:
        if visit_label:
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
        visit_label, expression = self._labels[index], details["scan"].get("expression")
        if self._has_dates and not visit_label:
            date = details["visit"].get("date")
            dated = [scan for scan in scans if scan.visit.date == date]
            scans = dated or [scan for scan in scans if None in (date, scan.visit.date)]
        elif visit_label:
            scans = [scan for scan in scans if scan.visit is self.roster.known_visit(scan.visit.subject, visit_label)]
        if expression:
            spelt = [scan for scan in scans if expression_key(scan.expression) == expression_key(expression)]
            # A palsy set stores a smile as large_smile. But a visit may have both, and two tables two kinds of smile.
            alike = (scan for scan in scans if scan.file_name and scan.expression == expression_named(expression))
            scans = [*spelt, *(scan for scan in alike if all(each.visit is not scan.visit for each in spelt))]
        # The files may have been moved since the table was made. Then the points must show which one is meant.
        moved = (scan for scan in scans if scan.file_name and _bare(scan.file_name) == _bare(scan_name))
        found = [scan for scan in scans if _is_called(scan, scan_name)]
        return found or [scan for scan in moved if self._gap(scan, index) < TOUCHING]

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
