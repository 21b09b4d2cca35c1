"""Which subject and visit a file belongs to, from a table or from its name."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, count
from pathlib import PurePosixPath
from typing import Any

from facedb.errors import Refused
from facedb.intake.centres import NO_CENTRE, centre_named
from facedb.intake.details import Details, read_details, tidy_expression
from facedb.intake.paths import clean_path, compile_pattern, stem, tails
from facedb.intake.refusals import refusing
from facedb.intake.visit_labels import date_named
from facedb.models import Centre, ScanKind, Study
from landmarking.formats import IMAGE_SUFFIXES, MESH_SUFFIXES, VIDEO_SUFFIXES
from landmarking.formats.cells import plain_spelling
from landmarking.formats.landmark_table import IDENTIFIERS, SUBJECT_COLUMNS
from landmarking.formats.tables import SHEET_ROWS, BadRows, DateOrder, Problem, read_table
from landmarking.isolation import isolated

FILE_COLUMNS = ("file", "file_name", "filename", "path", "scan")


@dataclass(frozen=True)
class Filing:
    subject: str
    visit: str = ""  # empty where the name or the table gives only its date, or nothing
    details: Details = field(default_factory=lambda: {"subject": {}, "visit": {}, "scan": {}})

    @property
    def expression(self) -> str:
        return self.details["scan"].get("expression", "rest")

    @property
    def date(self) -> str:
        return self.details["visit"].get("date", "")

    def label_among(self, visits: Sequence[Any]) -> str:
        """Its visit's label, given the visits that its subject has. Raises Refused."""
        if not self.visit:
            return unlabelled_visit(visits, self.date)
        return known.label if (known := visit_called(visits, self.visit)) else self.visit


def suffixes(kind: str) -> tuple[str, ...]:
    return MESH_SUFFIXES if kind == ScanKind.MESH else VIDEO_SUFFIXES if kind == ScanKind.VIDEO else IMAGE_SUFFIXES


def is_scan(name: str, kind: str) -> bool:
    """DICOM files often have no suffix, or end in a number. DICOMDIR is the index of a disc."""
    path = PurePosixPath(name.lower())
    is_bare = not path.suffix.strip(".0123456789") and path.name != "dicomdir"
    return path.name.endswith(suffixes(kind)) or (kind == ScanKind.RADIOGRAPH and is_bare)


def label_by_date(visits: Collection[Any], date: str) -> str:
    """The label of the subject's visit on that date, or else the next number.

    The date itself would not do: statisticians see labels, and with an age it gives a date of birth.
    """
    taken = {visit.label for visit in visits}
    numbers = (str(number) for number in count(len(visits) + 1) if str(number) not in taken)
    return next(chain((visit.label for visit in visits if str(visit.date) == date), numbers))


def unlabelled_visit(
    visits: Sequence[Any], date: str | None, remedy: str = "Name the visit in the pattern or the table."
) -> str:
    """The label for what names no visit. A subject's only visit takes a date, if it has none yet.

    A visit made beside that one would lack the subject's age.
    """
    if date and [visit.date for visit in visits] != [None]:
        return label_by_date(visits, date)
    if len(visits) > 1:
        raise Refused(f"It could be any of this subject's {len(visits)} visits. {remedy}")
    return visits[0].label if visits else "1"


def visit_called(visits: Sequence[Any], label: str) -> Any:
    """Month 6 and month_6 are one visit. None where there is no such visit."""
    exact = next((visit for visit in visits if visit.label == label), None)
    if exact or not any(map(str.isalpha, label)):
        return exact
    return next((visit for visit in visits if _spoken(visit.label) == _spoken(label)), None)


def _spoken(label: str) -> str:
    return plain_spelling(label.replace("_", " "))


def read_file_table(
    name: str, data: bytes, study: Study, centre: Centre | None, date_order: DateOrder | None = None
) -> dict[str, Any]:
    """Read a table of files and their subjects into {"rows": by file, "unused": the columns that are not stored}.

    Of a row that is not of this centre, only the reason to refuse its file is kept.
    """
    with refusing(name):
        expect = {*FILE_COLUMNS, *SUBJECT_COLUMNS, "visit"}
        table = isolated(partial(read_table, expect=expect, max_rows=SHEET_ROWS), name, data)
        file, subject = table.require(*FILE_COLUMNS), table.require(*SUBJECT_COLUMNS)
        of_centre = table.find(*IDENTIFIERS["centre"])
        foreign = _foreign(table.levels(of_centre)[1], study, centre) if of_centre else {}
        problems: list[Problem] = []
        details = read_details(table, study.covariates.all(), problems, date_order)
        rows, refused = {}, {}
        for index, (number, cells) in enumerate(table.rows()):
            key, row_details = clean_path(cells[file]).casefold(), details.of(index)
            if of_centre and cells[of_centre] in foreign:
                refused[key] = foreign[cells[of_centre]]
                continue
            if not key or not cells[subject]:
                problems.append(Problem(number, "lacks its file or its subject"))
            elif key in rows:
                problems.append(Problem(number, f"names the file {cells[file]} a second time"))
            rows[key] = {"subject": cells[subject], "visit": cells.get("visit") or "", "details": row_details}
        if problems:
            raise BadRows(name, problems)
    used = {file, subject, of_centre, "visit", *details.used}
    return {"rows": refused | rows, "unused": [heading for key, heading in table.headings.items() if key not in used]}


def _foreign(names: Sequence[str], study: Study, centre: Centre | None) -> dict[str, str]:
    """For each text in a column of centres that does not mean this one, why its file is refused."""
    centres = list(study.centres.all())
    others = [name for name in names if name and (not centre or centre_named(name, centres) != centre)]
    faults = {name: f"Its row names the centre '{name[:40]}', which is not the one chosen." for name in others}
    return faults and faults | {"": f"Its row {NO_CENTRE}."}


def _undated(filing: Filing) -> Filing | str:
    try:
        if not (date := date_named(filing.visit)):
            return filing
    except Refused as refusal:
        return str(refusal)
    return replace(filing, visit="", details=filing.details | {"visit": {"date": date} | filing.details["visit"]})


def file_names(names: Sequence[str], pattern: str, table: dict[str, Any] | None) -> dict[str, Filing | str]:
    """For each file, its filing or the reason that it has none."""
    expression = compile_pattern(pattern)
    rows = table["rows"] if table else {}
    # A table may give longer paths than the upload has, so its rows answer to their tails as well.
    by_tail = defaultdict(list)
    for key in rows:
        for tail in tails(key):
            by_tail[tail].append(key)
    filings: dict[str, Filing | str] = {}
    for name in names:
        if table:
            keys = [tail for tail in tails(name) if tail in rows][:1] or by_tail[tails(name)[0]]
            keys = [key for key in keys if not isinstance(rows[key], str)] or keys[:1]
            row = rows[keys[0]] if len(keys) == 1 else f"{len(keys) or 'No'} rows of the table name it."
            filings[name] = row if isinstance(row, str) else _undated(Filing(**row))
        elif match := expression.search(stem(name)):
            parts = {part: text.strip() for part, text in match.groupdict().items()}
            scan = {"expression": tidy_expression(parts.pop("expression"))} if "expression" in parts else {}
            filings[name] = _undated(Filing(**parts, details={"subject": {}, "visit": {}, "scan": scan}))
        else:
            filings[name] = f"Its name does not fit the pattern {pattern}."

    # Scanners call every capture the same, in a folder per person. Those must not become one subject.
    namesakes = defaultdict(list)
    for name, filing in filings.items():
        if isinstance(filing, Filing):
            visit = filing.visit or filing.date
            namesakes[PurePosixPath(name).name.casefold(), filing.subject, visit, filing.expression].append(name)
    for group in namesakes.values():
        rows_apart = table and len({next((tail for tail in tails(name) if tail in rows), "") for name in group}) > 1
        if len(group) > 1 and not rows_apart:
            advice = (
                "Give their folders in the table." if table else "If the folder names the subject, use {subject}/*."
            )
            filings |= dict.fromkeys(
                group, f"{len(group)} files of this name would be filed as the same scan. {advice}"
            )
    return filings
