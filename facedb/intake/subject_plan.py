"""The dry run of a table of subjects, visits, consent and covariates."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Any

from facedb import access
from facedb.errors import Refused
from facedb.exports.allow_list import RESERVED
from facedb.intake.details import SPELLINGS, UNKNOWN, DetailColumns, read_details
from facedb.intake.naming import unlabelled_visit
from facedb.intake.refusals import listing
from facedb.intake.roster import Roster, SubjectRow, VisitRow
from facedb.intake.subject_columns import MEANINGS, NEW, TARGETS, Sheet, new_covariate
from facedb.models import Centre, Purpose, User
from facedb.queries.subjects import consents_in_force
from landmarking.formats import redcap
from landmarking.formats.cells import as_code
from landmarking.formats.landmark_table import faulty_names
from landmarking.formats.tables import MISSING, AmbiguousDates, DateOrder, Problem, Table

DAYS_A_YEAR = 365.25


@dataclass(frozen=True)
class SubjectChoices:
    columns: dict[str, str] = field(default_factory=dict)  # by heading; see Sheet.mapping
    values: dict[str, dict[str, str]] = field(default_factory=dict)  # by heading, what each code stands for
    replace: bool = False  # whether the table overrules details that are on record
    consent: list[str] = field(default_factory=list)  # for those of whom neither the table nor the record says
    date_order: DateOrder | None = None


class SubjectPlan:
    """Reads the database, and writes nothing. `faults` are of the mapping, and `problems` of the rows."""

    def __init__(self, sheet: Sheet, centre: Centre, choices: SubjectChoices, user: User) -> None:
        self.sheet, self.study, self.choices, self.user = sheet, centre.study, choices, user
        self.mapping = sheet.mapping(self.study, choices.columns)
        self.codes = {sheet.key(heading): codes for heading, codes in choices.values.items()}
        self.new_covariates = {key: new_covariate(self.study, key, to) for key, to in self.mapping.items() if to in NEW}
        self.roster = Roster(centre, user)
        self.problems: list[Problem] = []
        self.subjects: dict[SubjectRow, None] = {}
        self.n_replaced = self.n_contradicting = 0
        self.consents: dict[tuple[str, bool], list[SubjectRow]] = defaultdict(list)  # to record, by purpose and answer
        self.kept_withdrawn: set[SubjectRow] = set()
        self.faults = self._faults()
        if not self.faults:
            try:
                self._read(self._mapped())
            except AmbiguousDates as question:
                self.faults.append(str(question))
        self.problems.sort()

    def _faults(self) -> list[str]:
        headings, targets = self.sheet.export.table.headings, Counter(self.mapping.values())
        faults = [] if targets["subject"] else ["Say which column holds the subject's pseudonym."]
        for target, count in targets.items():
            if count > 1 and target and target not in NEW:
                sharing = " and ".join(headings[key] for key, each in self.mapping.items() if each == target)
                faults.append(f"{sharing} cannot both be {target.removeprefix('covariate:')}.")
        if bool(targets["consent"]) != bool(targets["purpose"]):
            faults.append("A column of consent and a column of its purpose go together.")
        if self.new_covariates and not access.led_studies(self.user).filter(pk=self.study.pk).exists():
            faults.append("Only a coordinator of all centres can add covariates.")
        names = Counter(each.name for each in self.new_covariates.values())
        for key, covariate in self.new_covariates.items():
            name = covariate.name
            if name in {*RESERVED, *TARGETS} or names[name] > 1 or not re.fullmatch(r"[a-z0-9_]+", name):
                faults.append(f"{headings[key]} cannot name a covariate. Add one in the settings, and choose that.")
        for key in filter(self.is_box_or_question, self.mapping):
            if not all({text, "0"} & self.codes.get(key, {}).keys() for text in self.open_codes(key)):
                faults.append(
                    f"{headings[key]} may be a REDCap checkbox whose heading has lost its ___. Say whether its 0 means "
                    "no, which is recorded as a refusal, or unticked; or send the data dictionary."
                )
        for key in sorted(self.sheet.export.identifiers):
            # An age or a sex that is so marked is not a name. A pseudonym is on every row of every export.
            if self.mapping.get(key, "").partition(":")[0] in ("new", "covariate", "subject", "family", "visit"):
                faults.append(f"The data dictionary marks {headings[key]} as an identifier, so it cannot be stored.")
        return faults

    def _mapped(self) -> Table:
        """The table under our own names for its columns, with the user's words for its codes."""
        given = self.sheet.export.table
        table = replace(given, headings={}, cells={})
        for key, target in self.mapping.items():
            if target:
                codes = self.codes.get(key, {})
                name = self.new_covariates[key].name if target in NEW else target.removeprefix("covariate:")
                texts = (codes.get(text, text) for text in given.text(key))
                if target in MEANINGS:
                    texts = (codes.get(code, code) for code in map(as_code, texts))
                table = table.with_column(name, texts, given.headings[key])
        return table

    def _read(self, table: Table) -> None:
        order = self.choices.date_order or None
        covariates = [*self.study.covariates.all(), *self.new_covariates.values()]
        details = read_details(table, covariates, self.problems, order)
        subjects = self._subjects(table)
        if table.find("birth_date"):
            self._add_ages(table, details, subjects, table.dates("birth_date", order=order, problems=self.problems))
        rows = [details.of(index) for index in range(len(table))]
        is_visit = [bool(row["visit"]) for row in rows]
        own = table.text("visit") if table.find("visit") else [""] * len(table)
        labels = redcap.visit_labels(self.sheet.export.table, is_visit)
        stated: dict[SubjectRow | VisitRow, dict[str, tuple[Any, int]]] = defaultdict(dict)
        # Visits that have only a date are numbered as they come.
        for index in sorted(range(len(table)), key=lambda index: rows[index]["visit"].get("date", "")):
            if subject := subjects[index]:
                number, given = int(table.row_numbers[index]), rows[index]
                self._fill(subject, given["subject"], number, stated)
                if is_visit[index] or own[index]:
                    try:
                        label, day = own[index] or labels[index], given["visit"].get("date")
                        label = label or unlabelled_visit(subject.visits, day, "Add a visit column.")
                        self._fill(self.roster.visit(subject, label), given["visit"], number, stated)
                    except Refused as refusal:
                        self.problems.append(Problem(number, str(refusal)))
        self._read_consent(table, subjects)

    def _subjects(self, table: Table) -> list[SubjectRow | None]:
        names = table.text("subject")
        centres = self.roster.centre_names(table.text("centre") if table.find("centre") else [""] * len(table), names)
        faults, subjects = faulty_names("subject", names), list[SubjectRow | None]()
        for number, name, centre in zip(table.row_numbers.tolist(), names, centres, strict=True):
            try:
                if name in faults or name.casefold() in MISSING:
                    raise Refused(faults.get(name, "has no subject"))
                subject = self.roster.subject(self.roster.centre(centre), name)
                self.subjects[subject] = None
                subjects.append(subject)
            except Refused as refusal:
                subjects.append(None)
                self.problems.append(Problem(number, str(refusal)))
        return subjects

    def _add_ages(
        self, table: Table, details: DetailColumns, subjects: list[SubjectRow | None], births: list[date | None]
    ) -> None:
        born: dict[SubjectRow | None, date] = {}
        for number, subject, day in zip(table.row_numbers.tolist(), subjects, births, strict=True):
            if subject and day and born.setdefault(subject, day) != day:
                self.problems.append(Problem(number, "gives another date of birth than an earlier row"))
        ages = details.values.setdefault("age_years", ("visit", [None] * len(table)))[1]
        for index, day in enumerate(details.values.get("date", ("visit", []))[1]):
            if day and ages[index] is None and subjects[index] in born:
                age = (date.fromisoformat(day) - born[subjects[index]]).days / DAYS_A_YEAR
                if 0 <= age <= 130:
                    ages[index] = round(age, 2)
                else:
                    fault = f"has a visit {abs(age):.1f} years {'before' if age < 0 else 'after'} the birth"
                    self.problems.append(Problem(int(table.row_numbers[index]), fault))

    def _fill(
        self, row: SubjectRow | VisitRow, values: dict[str, Any], number: int, stated: dict[Any, dict[str, Any]]
    ) -> None:
        """The table may overrule the record, if asked to, but never itself."""
        for name, value in values.items():
            held, other = stated[row].setdefault(name, (value, number))
            if held != value:
                whose = "subject" if isinstance(row, SubjectRow) else "visit"
                self.problems.append(
                    Problem(number, f"gives this {whose}'s {name} as {value}, but row {other} as {held}")
                )
            elif other == number:
                try:
                    self.n_replaced += self.roster.fill(row, {name: value}, replace=self.choices.replace)
                except Refused as refusal:
                    self.n_contradicting += 1
                    self.problems.append(Problem(number, str(refusal)))

    def _answers(self, table: Table, target: str) -> list[str]:
        if not table.find(target):
            return [""] * len(table)
        texts, meanings = table.text(target), MEANINGS[target]
        allowed = ", ".join(each for each in dict.fromkeys(meanings.values()) if each != "unticked")
        for number, text in zip(table.row_numbers.tolist(), texts, strict=True):
            if text.casefold() not in meanings and text.casefold() not in MISSING:
                self.problems.append(Problem(number, f"{table.headings[target]} '{text[:40]}' is not one of {allowed}"))
        return [meanings.get(text.casefold(), "") for text in texts]

    def _read_consent(self, table: Table, subjects: list[SubjectRow | None]) -> None:
        """A "no" on any row counts, and a withdrawal on record is never overruled."""
        purposes, general = self._answers(table, "purpose"), self._answers(table, "consent")
        withdrawn = self._answers(table, "withdrawn")
        for number, purpose, answer in zip(table.row_numbers.tolist(), purposes, general, strict=True):
            if answer and not purpose:
                self.problems.append(Problem(number, "has consent without its purpose"))
        for purpose in Purpose.values:
            said: dict[SubjectRow | None, set[str]] = defaultdict(set)
            for index, answer in enumerate(self._answers(table, f"consent_{purpose}")):
                also = general[index] * (purposes[index] == purpose), "no" * (withdrawn[index] == "yes")
                if answer or any(also):
                    said[subjects[index]] |= {answer, *also}
            on_record = consents_in_force(self.centres, purpose)
            for subject in self.subjects:
                answers, held = said.get(subject, ()), on_record.get(subject.id)
                if "no" in answers or (held and "unticked" in answers and "yes" not in answers):
                    self.consents[purpose, False] += [subject] * (held is not False)
                elif "yes" in answers or (not answers and purpose in self.choices.consent):
                    self.consents[purpose, True] += [subject] * (held is None)
                    self.kept_withdrawn |= {subject} if held is False else set()

    @property
    def centres(self) -> set[Centre]:
        return {subject.centre for subject in self.subjects}

    def is_box_or_question(self, key: str) -> bool:
        """Of consent, the 0 of a question is a refusal. That of a checkbox may be a form that nobody has opened."""
        return self.mapping[key].startswith("consent") and key in self.sheet.export.perhaps_boxes

    def open_codes(self, key: str) -> list[str]:
        """The texts of a column that its target does not know, such as 1 and 2 for sex. They are never guessed."""
        target, texts = self.mapping[key], self.sheet.export.table.levels(key)[1]
        if self.is_box_or_question(key):
            return [text for text in texts if as_code(text) == "0"]
        known = {each.name.casefold() for each in self.roster.managed} if target == "centre" else MEANINGS.get(target)
        gaps = MISSING | UNKNOWN if target in SPELLINGS else MISSING
        return [text for text in texts if as_code(text).casefold() not in {*known, *gaps}] if known else []

    def check(self) -> None:
        if self.faults:
            raise Refused("\n".join(self.faults))
        if self.problems:
            advice = "\nTo let the table overrule the record, choose to replace." * bool(self.n_contradicting)
            raise Refused(listing("Nothing was imported, because of these rows:", self.problems) + advice)

    def report(self) -> dict[str, Any]:
        table, roster = self.sheet.export.table, self.roster
        n_changed = Counter(type(row) for row in roster.changed)
        return {
            "n_rows": len(table),
            "n_subjects": len(self.subjects),
            "n_new_subjects": len(roster.new_subjects),
            "n_changed_subjects": n_changed[SubjectRow],
            "n_new_visits": len(roster.new_visits),
            "n_changed_visits": n_changed[VisitRow],
            "n_replaced_values": self.n_replaced,
            "n_grants": sum(len(each) for (_, granted), each in self.consents.items() if granted),
            "n_withdrawals": sum(len(each) for (_, granted), each in self.consents.items() if not granted),
            "n_kept_withdrawn": len(self.kept_withdrawn),
            "columns": {key: target for key, target in self.mapping.items() if target},
            "new_covariates": [each.name for each in self.new_covariates.values()],
            "unused_columns": [table.headings[key] for key, target in self.mapping.items() if not target],
            "problems": [*self.faults, *map(str, self.problems)],
        }
