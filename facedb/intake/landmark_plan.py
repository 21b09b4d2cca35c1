"""The dry run of a landmark import: what it would do, and what must be decided first."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
from django.db.models import QuerySet

from analytics.arrays import BoolArray, FloatArray, IntArray
from facedb import access
from facedb.errors import Refused
from facedb.intake.details import DetailColumns, read_details
from facedb.intake.geometry import BATCH, Geometry, batches
from facedb.intake.landmark_files import Found
from facedb.intake.landmark_names import match_names, standard_landmarks
from facedb.intake.placements import Matcher
from facedb.intake.raters import check_free, named_raters, repeat_numbers
from facedb.intake.refusals import listing, refusing
from facedb.intake.roster import Roster, ScanRow
from facedb.intake.scaling import Scaling
from facedb.models import Annotation, Centre, ProtocolVersion, ScanKind, User
from facedb.models.annotations import unpack
from landmarking.formats.landmark_table import placing_dates
from landmarking.formats.landmarks import FORMATS
from landmarking.formats.tables import DateOrder, Problem

SIDES = {
    "swap": "Swap left and right: they are named as a viewer sees them",
    "flip": "Negate x: the names are right, but one axis is reversed",
    "keep": "Import them as they are",
}
FRAMES = {"fix": "Do that", "keep": "Import them as they are"}
RULER_TOLERANCE = 0.05  # two people's readings of one ruler differ by less
OF_PLACEMENTS = ("rater_kind", "assisted", "placed_on")
NEW, SAME, EXTENDED, CHANGED = EFFECTS = range(4)  # extended: it only adds points


@dataclass(frozen=True)
class Choices:
    """What the importer decides. What could change the points has no default: it is asked where it matters."""

    sides: str = ""  # a key of SIDES
    frame: str = ""  # a key of FRAMES, for points in another unit or other axes than their scan's
    unknown: str = ""  # "skip" the landmarks that the protocol lacks, or "add" them to it
    names: dict[str, str] = field(default_factory=dict)  # what a file's landmark is in the protocol; "" leaves it out
    accept_names: bool = False  # confirms the names that are suggested
    accept_shapes: bool = False  # of placements that look nothing like a face
    accept_positions: bool = False  # of placements that may not belong on their scans
    rater: str = ""  # where the files name none
    kinds: dict[str, str] = field(default_factory=dict)  # of the raters: "person" or "tool"
    kind: str = ""  # of the scans, where the landmarks do not tell it
    pattern: str = ""  # of the names of landmark files
    unit: str = ""  # of points without an uploaded scan, and of SCALE=; empty infers it from the size of the face
    replace: bool = False  # whether changed points and scales supersede those that were imported before
    consent: list[str] = field(default_factory=list)
    date_order: DateOrder | None = None


@dataclass(frozen=True)
class Rater:
    name: str
    kind: str
    is_known: bool
    n_placements: int
    n_mirrored: int


def raters_of(found: Found, choices: Choices) -> tuple[list[str], dict[str, str]]:
    """Each placement's rater, and each rater's likely kind."""
    names, kinds = named_raters(found.table, choices.rater or found.tool or "Imported")
    return names, dict.fromkeys(kinds, "tool") if found.tool == "Cliniface" else kinds


class Plan:
    """Reads the database, and writes nothing. Lists and arrays are by placement; rows that are bad are `problems`."""

    def __init__(self, found: Found, centre: Centre, choices: Choices, user: User) -> None:
        self.found, self.study, self.choices, self.user = found, centre.study, choices, user
        self.table = table = found.table
        if set(table.extra.get("coordinate_frame", ())) - {"", "raw"}:
            raise Refused(
                "These coordinates were aligned for an export. Only those in each scan's own frame fit a study."
            )
        problems: list[Problem] = []
        with refusing(table.details.name):
            order = choices.date_order or None
            details = read_details(table.details, self.study.covariates.all(), problems, order)
            self.placed_on = placing_dates(table.details, table, order, problems)
        problems += [problem for key in details.used for problem in table.conflicts.get(key, ())]
        unused = (key for key in table.conflicts if key not in {*details.used, *OF_PLACEMENTS})
        self.unused_columns = [table.details.headings[key] for key in unused]

        self.names = match_names(found, self.study, choices.kind, user)
        self.version, protocol = self.names.version, self.names.version.protocol
        self.targets = self.names.targets(found, choices.names)
        self.unknown = [name for name in self.targets if name and name not in protocol.names]
        self.rater_names, self._likely_kinds = raters_of(found, choices)
        self.repeats, self._ranks = repeat_numbers(table.repeats)
        self.roster = Roster(centre, user, self.version.scan_kind)
        self.scans = self._matched(details, problems)
        self.geometry = Geometry(found, self.version, self.targets, self.scans, self.rater_names, choices.unit)
        self.indices = self.geometry.indices
        self.problems = found.located(problems + self.geometry.problems)

    def _matched(self, details: DetailColumns, problems: list[Problem]) -> list[ScanRow | None]:
        table = self.table
        scans: list[ScanRow | None] = [None] * len(table.rows)
        matcher, seen = Matcher(self.found, self.roster), set()
        placed = [
            i for b in batches(np.arange(len(scans))) for i in b[np.isfinite(table.points[b]).any(axis=(1, 2))].tolist()
        ]
        if "date" in details.values:  # visits that have only a date are numbered as they come
            placed.sort(key=lambda index: details.values["date"][1][index] or "")
        for index in placed:
            try:
                scan = matcher.scan(index, details.of(index))
                if (key := (scan, self.rater_names[index], self.repeats[index])) in seen:
                    raise Refused("It names the same scan, rater and repeat as an earlier one, in other words.")
                seen.add(key)
                scans[index] = scan
            except Refused as refusal:
                problems.append(Problem(int(table.rows[index]), str(refusal)))
        return scans

    @cached_property
    def distinct_scans(self) -> dict[ScanRow, int]:
        """Each with one of its placements."""
        return {scan: index for index, scan in enumerate(self.scans) if scan}

    @cached_property
    def raters(self) -> list[Rater]:
        known = dict(access.visible_sources(self.user).filter(study=self.study).values_list("name", "kind"))
        n_placements = Counter(self.rater_names[index] for index in self.indices.tolist())
        n_mirrored = Counter(self.rater_names[index] for index in np.flatnonzero(self.geometry.hands < 0).tolist())
        raters = []
        for name, n in n_placements.items():
            kind = self.choices.kinds.get(name) or known.get(name) or self._likely_kinds[name]
            raters.append(Rater(name, str(kind), name in known, n, n_mirrored[name]))
        return raters

    @cached_property
    def n_mirrored(self) -> int:
        return int((self.geometry.hands < 0).sum())

    @property
    def may_flip(self) -> bool:
        """Negating x would take points off a stored scan, and apart from those of other raters on the same scan."""
        return not (self.geometry.hands > 0).any() and not any(scan.file_name for scan in self.distinct_scans)

    @property
    def may_add_landmarks(self) -> bool:
        return access.led_studies(self.user).filter(pk=self.study.pk).exists()

    @property
    def centres(self) -> set[Centre]:
        return {scan.visit.subject.centre for scan in self.distinct_scans}

    @property
    def kept_names(self) -> list[str]:
        return self.geometry.names if self.choices.unknown == "add" else list(self.version.protocol.names)

    @property
    def unconfirmed(self) -> dict[str, str]:
        """The suggested names that would be stored, and that the user has not chosen."""
        used, kept = dict(zip(self.table.landmarks, self.targets, strict=True)), set(self.kept_names)
        open_ = {name: to for name, to in self.names.suggested.items() if name not in self.choices.names}
        return {name: to for name, to in open_.items() if used[name] == to and to in kept}

    def points(self, indices: IntArray) -> FloatArray:
        """(n, len(kept_names), 2 or 3), set right as chosen, in each scan's own unit."""
        sides = self.choices.sides if self.n_mirrored else ""
        return self.geometry.points(indices, fixed=self.choices.frame != "keep", sides=sides)[:, : len(self.kept_names)]

    def radii(self, indices: IntArray) -> FloatArray:
        """(n, len(kept_names)), NaN but for circles."""
        if self.found.radii is None:
            return np.full((len(indices), len(self.kept_names)), np.nan)
        return self._kept(self.found.radii[indices], indices)

    def is_mentioned(self, indices: IntArray) -> BoolArray:
        """(n, len(kept_names)): the points that each placement gives, or says are missing."""
        absent = self.table.is_absent
        shape = len(indices), len(self.table.landmarks)
        return self._kept(np.zeros(shape) if absent is None else absent[indices].astype(float), indices) == 0

    def _kept(self, values: FloatArray, indices: IntArray) -> FloatArray:
        values = self.geometry.named(values)
        values = self.geometry.swapped(values, indices) if self.choices.sides == "swap" else values
        return values[:, : len(self.kept_names)]

    @cached_property
    def scaling(self) -> Scaling:
        return Scaling(self.geometry, self.distinct_scans, self.choices.unit, replace=self.choices.replace)

    @property
    def _standing(self) -> QuerySet[Annotation]:
        return Annotation.objects.filter(
            source__study=self.study,
            source__name__in=set(self.rater_names),
            superseded_by=None,
            protocol_version__track=self.version.track,
            scan__visit__subject__centre__in=self.centres,
        )

    @property
    def notes(self) -> list[str]:
        ranks = ", ".join(f"{text[:40] or 'blank'} = {number}" for text, number in islice(self._ranks.items(), 10))
        return self.found.notes + [f"Its repeats are numbered by their order: {ranks}."] * bool(ranks)

    @cached_property
    def earlier(self) -> tuple[dict[int, str], IntArray]:
        """The ids of the annotations that would be superseded, and each placement's effect."""
        effects, superseded = np.full(len(self.scans), NEW, dtype=np.int8), {}
        keys = {(s.id, self.rater_names[i], self.repeats[i]): i for i, s in enumerate(self.scans) if s and s.id}
        standing = self._standing
        versions = self.study.protocol_versions.in_bulk()
        columns = ("scan", "source__name", "repeat", "pk", "protocol_version", "points", "iris_radii", "created_at")
        rows, newest = (
            (standing if keys else standing.none()).values_list(*columns).iterator(BATCH),
            np.zeros(len(effects)),
        )
        while batch := list(islice(rows, BATCH)):
            by_version: dict[Any, dict[int, tuple[bytes, Any]]] = defaultdict(dict)
            for scan, rater, repeat, pk, version, points, radii, created_at in batch:
                index = keys.get((scan.hex, rater, repeat))
                # Under several protocol versions, the latest stands.
                if index is not None and newest[index] <= created_at.timestamp():
                    newest[index], superseded[index] = created_at.timestamp(), pk.hex
                    for others in by_version.values():
                        others.pop(index, None)
                    by_version[version][index] = points, radii
            for version, stored in by_version.items():
                if stored:
                    effects[list(stored)] = self._effects(np.array(list(stored)), versions[version], [*stored.values()])
                    for index in (index for index in stored if effects[index] == SAME):
                        del superseded[index]
        return superseded, effects

    def _effects(self, indices: IntArray, version: ProtocolVersion, stored: list[tuple[bytes, Any]]) -> IntArray:
        new = np.dstack([self.points(indices), self.radii(indices)])
        held = np.full((len(indices), len(version.protocol.names) + 1, new.shape[2]), np.nan)
        held[:, :-1, :-1] = unpack(b"".join(points for points, _ in stored)).reshape(len(indices), -1, new.shape[2] - 1)
        circles = [place for place, each in enumerate(version.protocol.landmarks) if each.has_radius]
        for row, (_, radii) in enumerate(stored):
            held[row, circles, -1] = unpack(radii) if radii else np.nan
        places = {name: place for place, name in enumerate(version.protocol.names)}
        old = held[:, [places.get(name, -1) for name in self.kept_names]]
        # An export rounds to four decimals of a millimetre.
        allowed = 3e-6 * np.nanmax(np.abs(old), axis=(1, 2), initial=0, keepdims=True)
        is_extended = (np.isnan(old) & np.isfinite(new))[..., 0].any(axis=1)
        is_blanked = ((np.isfinite(old) & np.isnan(new))[..., 0] & self.is_mentioned(indices)).any(axis=1)
        # A wide table that only adds points has empty cells for all the others.
        is_blanked &= ~is_extended | self.choices.replace
        is_changed = (np.abs(new - old) > allowed).any(axis=(1, 2)) | is_blanked
        return np.select([is_changed, is_extended], [CHANGED, EXTENDED], SAME)

    @property
    def fixes(self) -> dict[str, int]:
        return dict(Counter(fix.words for fix in self.geometry.fixes.values()))

    def check(self) -> None:
        """Refuse unless the files are sound and every question that they raise is answered."""
        choices, n = self.choices, len(self.indices)
        if self.problems:
            what = "files" if self.found.places else "rows"
            raise Refused(listing(f"Nothing was imported, because of these {what}:", self.problems))
        if not n:
            raise Refused("There are no coordinates to import.")
        self._check_raters()
        self._check_names()
        if self.fixes and not choices.frame:
            fixes = "; ".join(f"{words} ({count})" for words, count in self.fixes.items())
            raise Refused(
                f"{len(self.geometry.fixes)} of {n} placements are not in their scan's frame. To set them right: "
                f"{fixes}. Say what to do with their frame: fix or keep."
            )
        if self.geometry.n_far and choices.frame == "keep":
            raise Refused(f"{self.geometry.n_far} placements do not lie on their scans as they are, so cannot be kept.")
        if (n_unlike := int(self.geometry.is_unlike.sum())) and not choices.accept_shapes:
            raise Refused(
                f"{n_unlike} of {n} placements look nothing like a face ({', '.join(self.unlike[:5])}). Check the "
                "names and the order of their landmarks, and any code for missing points, or accept their shapes."
            )
        if self.geometry.doubts and not choices.accept_positions:
            title = f"{len(self.geometry.doubts)} of {n} placements may not belong on their scans:"
            raise Refused("\n".join([title, *self.doubts, "Correct them, or accept their positions."]))
        if self.n_mirrored and not choices.sides:
            raise Refused(
                f"{self.n_mirrored} of {n} placements are mirror-handed: their left is the subject's "
                "right. Say what to do with their sides: swap, flip or keep."
            )
        if self.n_mirrored and choices.sides == "flip" and not self.may_flip:
            raise Refused("An axis can be reversed only where all placements are mirrored and have no stored scan.")
        self._check_scales()
        if (n_changed := int((self.earlier[1] == CHANGED).sum())) and self._ranks:
            self._check_ranks()
        if n_changed and not choices.replace:
            raise Refused(
                f"{n_changed} placements differ from those already stored for the same scan, rater and repeat. "
                "Choose to replace them, or give them another rater or repeat."
            )

    def _check_scales(self) -> None:
        far = self.scaling.other_scales(RULER_TOLERANCE)
        for scan, index in (self.scaling.rescaled or far).items():
            if not (self.choices.replace and self.scaling.unit):
                remedy = "Choose to replace it" + " and give the unit" * (not self.scaling.unit) + ", or remove SCALE="
            elif not scan.file_name and self.earlier[1][index] == NEW and scan in far:
                remedy = "Its other points may be in other pixels, so give these another scan or visit"
            else:
                continue
            raise Refused(
                f"{self.label(index)}: its SCALE= contradicts the scale of {scan.visit.subject.pseudonym}'s scan, "
                f"which is {scan.mm_per_unit:.4g} mm a unit. {remedy}."
            )

    def _check_ranks(self) -> None:
        """A repeat's label is not stored, so one that comes without the others could replace any of them."""
        changed = np.flatnonzero(self.earlier[1] == CHANGED).tolist()
        pairs = {(scan.id, self.rater_names[index]) for index in changed if (scan := self.scans[index])}
        beyond = self._standing.filter(repeat__gt=len(self._ranks)).values_list("scan", "source__name")
        if len(self._ranks) == 1 or any((scan.hex, rater) in pairs for scan, rater in beyond):
            raise Refused(
                f"The repeats ({', '.join(islice(self._ranks, 10))[:200]}) are told only by their order, and may not "
                "be the stored ones from which they differ. Number them from 1, or send all of the repeats together."
            )

    def _check_raters(self) -> None:
        if strangers := set(self.choices.kinds) - set(self.rater_names):
            raise Refused(f"The table has no rater {', '.join(sorted(strangers))}.")
        if any(len(rater.name) > 200 for rater in self.raters):
            raise Refused("A rater's name is longer than 200 characters.")
        sources = {source.name: source for source in self.study.sources.all()}
        for rater in self.raters:
            if rater.name in sources:
                check_free(sources[rater.name], rater.kind)

    def _check_names(self) -> None:
        if self.unconfirmed and not self.choices.accept_names:
            pairs = ", ".join(f"{name} = {target}" for name, target in islice(self.unconfirmed.items(), 80))
            raise Refused(f"These names seem to mean landmarks of the protocol: {pairs}. Accept them, or give others.")
        if self.unknown and not self.choices.unknown:
            raise Refused(
                f"{self.version} lacks {', '.join(self.unknown[:50])}. "
                "Say what to do with these unknown landmarks: skip or add."
            )
        if self.unknown and self.choices.unknown == "add":
            if not self.may_add_landmarks:
                raise Refused("Only a coordinator of all centres can add landmarks to the protocol.")
            bones = [name for name, each in standard_landmarks(self.version).items() if each.is_skeletal]
            is_profile = self.version.scan_kind == ScanKind.LATERAL_PHOTO and not self.version.track
            if is_profile and set(self.unknown) & set(bones):
                raise Refused("Skeletal landmarks cannot join a profile's. Adopt a cephalometric protocol for them.")
            if len(self.unknown) > 1000 or max(map(len, self.unknown)) > 50:
                raise Refused("An import can add 1,000 landmarks at most, with names of at most 50 characters.")
        elif not set(self.targets) & set(self.version.protocol.names):
            raise Refused(f"None of the landmarks is in {self.version}. Say which is which.")

    def label(self, index: int) -> str:
        """What to call a placement."""
        return self.found.places[index] if self.found.places else f"row {self.table.rows[index]}"

    @property
    def unlike(self) -> list[str]:
        return [self.label(index) for index in np.flatnonzero(self.geometry.is_unlike)[:50].tolist()]

    @property
    def doubts(self) -> list[str]:
        return [f"{self.label(index)}: {doubt}" for index, doubt in sorted(self.geometry.doubts.items())[:50]]

    def report(self) -> dict[str, Any]:
        effects, scans = np.bincount(self.earlier[1][self.indices], minlength=len(EFFECTS)), self.distinct_scans
        return {
            "protocol": str(self.version),
            "formats": [FORMATS[kind].title for kind in self.found.formats],
            "n_placements": len(self.indices),
            "n_empty": len(self.scans) - len(self.indices) if not self.problems else 0,
            **dict(zip(("n_new", "n_same", "n_extended", "n_changed"), effects.tolist(), strict=True)),
            "n_mirrored": self.n_mirrored,
            "n_right_handed": int((self.geometry.hands > 0).sum()),
            "n_unlike_a_face": int(self.geometry.is_unlike.sum()),
            "n_doubtful_positions": len(self.geometry.doubts),
            "n_subjects": len({scan.visit.subject for scan in scans}),
            "n_new_subjects": len(self.roster.new_subjects),
            "n_scans_with_files": sum(bool(scan.file_name) for scan in scans),
            "n_new_scans": len(self.roster.new_scans),
            "n_other_scales": len(self.scaling.other_scales()),
            "unit": self.table.unit or self.scaling.unit,
            "raters": [vars(rater) for rater in self.raters],
            "fixes": self.fixes,
            "suggested_names": self.unconfirmed,
            "unknown_landmarks": self.unknown,
            "absent_landmarks": [name for name in self.version.protocol.names if name not in self.targets],
            "unlike_a_face": self.unlike,
            "doubtful_positions": self.doubts,
            "unused_columns": self.unused_columns,
            "notes": self.notes,
            "problems": [str(problem) for problem in self.problems],
        }
