"""The dry run of a landmark table: what importing it would do, and what must be decided first."""

from collections import Counter
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from analytics.arrays import FloatArray
from analytics.geometry.anatomy import handedness, pairs_by_suffix, swapped_order
from facedb import access
from facedb.errors import Refused
from facedb.intake.details import listing, placement_details
from facedb.intake.placements import Matcher
from facedb.intake.raters import check_free, named_raters, repeat_numbers
from facedb.intake.units import unit_by_size
from facedb.models import Annotation, Centre, ProtocolVersion, Scan, ScanKind, Study, User
from facedb.queries.protocols import current_protocol
from landmarking.errors import UnreadableFile
from landmarking.formats.landmark_table import COLUMNS, LandmarkTable, landmark_table, placing_dates
from landmarking.formats.tables import BadRows, DateOrder, Problem, read_table
from landmarking.protocols import Landmark, builtin_protocols, load_protocol

SIDES = {
    "swap": "Swap left and right: they are named as a viewer sees them",
    "flip": "Negate x: the names are right, but one axis is reversed",
    "keep": "Import them as they are",
}
OF_PLACEMENTS = ("rater_kind", "assisted", "placed_on")


@dataclass(frozen=True)
class Choices:
    """What the importer decides. `sides` and `unknown` have no default: they are asked where they matter."""

    sides: str = ""  # a key of SIDES
    unknown: str = ""  # "skip" the landmarks that the protocol lacks, or "add" them to it
    rater: str = ""  # for a table without that column
    kinds: dict[str, str] = field(default_factory=dict)  # of the raters: "person" or "tool"
    unit: str = ""  # of scans that the table creates; empty infers it from the size of the face
    replace: bool = False  # whether changed points supersede those that were imported before
    consent: list[str] = field(default_factory=list)
    date_order: DateOrder | None = None


@dataclass(frozen=True)
class Rater:
    name: str
    kind: str
    is_known: bool
    n_placements: int
    n_mirrored: int


class Plan:
    """Reads the table and the database, and writes nothing. An unreadable table is refused; bad rows are `problems`."""

    def __init__(self, name: str, data: bytes, centre: Centre, choices: Choices, user: User) -> None:
        self.study, self.choices, self.user = centre.study, choices, user
        self.problems: list[Problem] = []
        try:
            rows = read_table(name, data, expect=COLUMNS)
            self.table = table = landmark_table(rows)
            details, used = placement_details(rows, table, self.study, self.problems, choices.date_order or None)
            self.placed_on = placing_dates(rows, table, choices.date_order or None, self.problems)
        except BadRows as error:
            raise Refused(listing(f"{name} has rows that cannot be used:", error.problems)) from error
        except UnreadableFile as error:
            raise Refused(str(error)) from error
        self.unused_columns = [rows.headings[key] for key in table.extra if key not in {*used, *OF_PLACEMENTS}]
        self.version = _protocol_for(self.study, table)
        spelling = {name.casefold(): name for name in self.version.protocol.names}
        spelling = {name.casefold(): name for name in standard_landmarks()} | spelling
        self.names = [spelling.get(name.casefold(), name) for name in table.landmarks]
        if twice := [name for name, n in Counter(name.casefold() for name in self.names).items() if n > 1]:
            raise Refused(f"The landmark {twice[0]} is spelt in two ways that differ only in case. Use one.")
        self.unknown = [name for name in self.names if name not in self.version.protocol.names]
        self.absent = [name for name in self.version.protocol.names if name not in self.names]

        if (np.abs(table.points) > 1e9).any():
            raise Refused("A coordinate is too large to be a place on a scan.")

        self.rater_names, self._likely_kinds = named_raters(table, choices.rater or "Imported")
        self.repeats = repeat_numbers(table.repeats)
        self.matcher = Matcher(table, centre, self.version.scan_kind, user)
        self.scans: dict[int, Scan] = {}  # by placement
        seen = set()
        placed = np.flatnonzero(np.isfinite(table.points).any(axis=(1, 2))).tolist()
        # Visits that have only a date are numbered as they come.
        for index in sorted(placed, key=lambda index: details[index]["visit"].get("date", "")):
            try:
                scan = self.matcher.scan(index, details[index])
                if (key := (scan.pk, self.rater_names[index], self.repeats[index])) in seen:
                    raise Refused("It names the same scan, rater and repeat as an earlier row, in other words.")
                seen.add(key)
                self.scans[index] = scan
            except Refused as refusal:
                self.problems.append(Problem(int(table.rows[index]), str(refusal)))
        self.problems.sort()
        self.hands = handedness(table.points, self.names)

    def choosing(self, **answers: Any) -> "Plan":
        """The same table under other answers, without reading it again. The rater and the date order are fixed."""
        plan = copy(self)
        plan.choices = replace(self.choices, **answers)
        for name in ("raters", "points", "effects"):
            vars(plan).pop(name, None)
        return plan

    @cached_property
    def raters(self) -> list[Rater]:
        known = dict(access.visible_sources(self.user).filter(study=self.study).values_list("name", "kind"))
        n_placements = Counter(self.rater_names[index] for index in self.scans)
        n_mirrored = Counter(self.rater_names[index] for index in self.scans if self.hands[index] < 0)
        raters = []
        for name, n in n_placements.items():
            kind = self.choices.kinds.get(name) or known.get(name) or self._likely_kinds[name]
            raters.append(Rater(name, str(kind), name in known, n, n_mirrored[name]))
        return raters

    @property
    def n_mirrored(self) -> int:
        return sum(rater.n_mirrored for rater in self.raters)

    @property
    def may_flip(self) -> bool:
        """Negating x would take points off a stored mesh, and apart from those of other raters on the same scan."""
        return not (self.hands > 0).any() and not any(scan.sha256 for scan in self.scans.values())

    @property
    def may_add_landmarks(self) -> bool:
        return access.led_studies(self.user).filter(pk=self.study.pk).exists()

    @property
    def centres(self) -> set[Centre]:
        by_id = {scan.visit.subject.centre_id: scan.visit.subject for scan in self.scans.values()}
        return {subject.centre for subject in by_id.values()}

    @cached_property
    def points(self) -> FloatArray:
        """(n_placements, n_landmarks, 2 or 3), with the sides set right, in each scan's own unit."""
        points = self.table.points.copy()
        if self.n_mirrored and self.choices.sides == "flip":
            points[..., 0] *= -1
        elif self.n_mirrored and self.choices.sides == "swap":
            # A placement with too few points to tell follows its rater's others.
            lean: Counter[str] = Counter()
            for rater, hand in zip(self.rater_names, self.hands.tolist(), strict=True):
                lean[rater] += hand
            mirrored = np.where(self.hands == 0, [lean[rater] for rater in self.rater_names], self.hands) < 0
            points[mirrored] = points[mirrored][:, swapped_order(len(self.names), self._pairs)]
        if self.table.unit == "mm":
            for index, scan in self.scans.items():
                points[index] /= scan.scale.mm_per_unit if scan.scale else 1
        return points

    @property
    def _pairs(self) -> list[tuple[int, int]]:
        listed = [pair for pair in self.version.protocol.pairs if set(pair) <= set(self.names)]
        return [*{(self.names.index(a), self.names.index(b)) for a, b in listed} | {*pairs_by_suffix(self.names)}]

    @cached_property
    def inferred_unit(self) -> str:
        return unit_by_size(self.table.points, self.names)

    @cached_property
    def earlier(self) -> dict[int, Annotation]:
        """By placement, the annotation that already stands for the same scan, rater and repeat."""
        standing = Annotation.objects.filter(
            source__study=self.study, source__name__in=set(self.rater_names), superseded_by=None
        ).filter(scan__visit__subject__centre__in=self.centres)
        by_key = {
            (row.scan_id, row.source.name, row.repeat): row
            for row in standing.select_related("source").order_by("created_at")
        }
        keys = {index: (scan.pk, self.rater_names[index], self.repeats[index]) for index, scan in self.scans.items()}
        return {index: by_key[key] for index, key in keys.items() if key in by_key}

    @cached_property
    def effects(self) -> dict[int, str]:
        """By placement: "new", "same", "extended" (only adds points) or "changed"."""
        kept = [name for name in self.names if self.choices.unknown == "add" or name not in self.unknown]
        columns = [self.names.index(name) for name in kept]
        versions = self.study.protocol_versions.in_bulk()
        effects = dict.fromkeys(self.scans, "new")
        for index, annotation in self.earlier.items():
            old_points = dict(
                zip(versions[annotation.protocol_version_id].protocol.names, annotation.point_array, strict=True)
            )
            old = np.array([old_points.get(name, np.full(self.points.shape[-1], np.nan)) for name in kept])
            new = self.points[index, columns]
            both = np.isfinite(old + new)
            # An export rounds to four decimals of a millimetre.
            if not np.allclose(old[both], new[both], rtol=1e-6, atol=2e-6 * np.nanmax(np.abs(old), initial=0)):
                effects[index] = "changed"
            else:
                effects[index] = "extended" if (np.isnan(old) & np.isfinite(new)).any() else "same"
        return effects

    def check(self) -> None:
        """Refuse unless the table is sound and every question that it raises is answered."""
        if self.problems:
            raise Refused(listing("Nothing was imported, because of these rows:", self.problems))
        if not self.scans:
            raise Refused("The table holds no coordinates.")
        if strangers := set(self.choices.kinds) - set(self.rater_names):
            raise Refused(f"The table has no rater {', '.join(sorted(strangers))}.")
        if any(len(rater.name) > 200 for rater in self.raters):
            raise Refused("A rater's name is longer than 200 characters.")
        for rater in self.raters:
            if source := self.study.sources.filter(name=rater.name).first():
                check_free(source, rater.kind)
        if self.n_mirrored and not self.choices.sides:
            raise Refused(
                f"{self.n_mirrored} of {len(self.scans)} placements are mirror-handed: their left is the subject's "
                "right. Say what to do with their sides: swap, flip or keep."
            )
        if self.n_mirrored and self.choices.sides == "flip" and not self.may_flip:
            raise Refused("An axis can be reversed only where all placements are mirrored and have no stored scan.")
        if self.unknown and not self.choices.unknown:
            raise Refused(
                f"{self.version} lacks {', '.join(self.unknown[:50])}. "
                "Say what to do with these unknown landmarks: skip or add."
            )
        if self.unknown and self.choices.unknown == "add":
            if not self.may_add_landmarks:
                raise Refused("Only a coordinator of all centres can add landmarks to the protocol.")
            if len(self.unknown) > 1000 or max(map(len, self.unknown)) > 50:
                raise Refused("A table can add 1,000 landmarks at most, with names of at most 50 characters.")
        elif len(self.unknown) == len(self.names):
            raise Refused(f"None of the table's landmarks is in {self.version}.")
        if not self.choices.replace and (n_changed := Counter(self.effects.values())["changed"]):
            raise Refused(
                f"{n_changed} placements differ from those already stored for the same scan, rater and repeat. "
                "Choose to replace them, or give them another rater or repeat."
            )

    def report(self) -> dict[str, Any]:
        effects, scans = Counter(self.effects.values()), {scan.pk: scan for scan in self.scans.values()}.values()
        new_subjects, _, new_scans = self.matcher.new.values()
        return {
            "protocol": str(self.version),
            "n_placements": len(self.scans),
            **{f"n_{effect}": effects[effect] for effect in ("new", "same", "extended", "changed")},
            "n_mirrored": self.n_mirrored,
            "n_right_handed": int((self.hands > 0).sum()),
            "n_subjects": len({scan.visit.subject_id for scan in scans}),
            "n_new_subjects": len(new_subjects),
            "n_scans_with_files": sum(bool(scan.sha256) for scan in scans),
            "n_new_scans": len(new_scans),
            "unit": self.table.unit or self.choices.unit or self.inferred_unit,
            "raters": [vars(rater) for rater in self.raters],
            "unknown_landmarks": self.unknown,
            "absent_landmarks": self.absent,
            "unused_columns": self.unused_columns,
            "problems": [str(problem) for problem in self.problems],
        }


def standard_landmarks() -> dict[str, Landmark]:
    """The landmarks that a built-in mesh protocol defines."""
    protocols = (load_protocol(name) for name in builtin_protocols())
    return {each.name: each for protocol in protocols if "mesh" in protocol.scan_kinds for each in protocol.landmarks}


def _protocol_for(study: Study, table: LandmarkTable) -> ProtocolVersion:
    """Of the protocols in force for points of this dimension, the one that shares most names with the table."""
    n_dimensions, names = table.points.shape[-1], {name.casefold() for name in table.landmarks}
    in_force = (current_protocol(study, kind) for kind in ScanKind.values)
    versions = [version for version in in_force if version and version.n_dimensions == n_dimensions]
    if not versions:
        hint = "It has no z column, and" if n_dimensions == 2 else "It has x, y and z, but"
        raise Refused(f"{hint} this study has no protocol for points in {n_dimensions}D.")
    if n_dimensions == 3 and table.unit == "px":
        raise Refused("Points in 3D cannot be in pixels.")
    return max(versions, key=lambda version: len(names & {name.casefold() for name in version.protocol.names}))
