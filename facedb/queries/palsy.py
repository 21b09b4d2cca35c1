"""One subject's palsy: each visit's photographs and clips, with what was measured on them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from analytics.arrays import FloatArray
from analytics.errors import NotEstimable
from analytics.figures.palsy import recovery
from analytics.palsy import rows, scores
from analytics.palsy.expressions import EXPRESSIONS, SLOT, expression_named
from analytics.palsy.face import IRISES, NAMES
from analytics.palsy.sets import Sets
from analytics.results import Figure
from facedb import access
from facedb.models import Quality, Scan, ScanKind, Subject, User, Visit
from facedb.queries.annotate_drafts import Placement
from facedb.queries.current_points import current_annotations
from facedb.queries.palsy_sets import Photographs, live_photographs
from facedb.queries.protocols import current_protocol
from facedb.queries.visits import in_order_of_time
from facedb.store import files
from landmarking.formats.image import read_image
from landmarking.palsy.picture import PhotoAsymmetry, photo_asymmetry


@dataclass(frozen=True)
class Photograph:
    """A scan, and where its numbers are: `sets.measures[0, slot]`. Without usable points there are no sets."""

    scan: Scan
    sets: Sets | None = None
    slot: int = 0
    points_by: str = ""

    @property
    def expression(self) -> str:
        return EXPRESSIONS.get(expression_named(self.scan.expression) or "", self.scan.expression.capitalize())

    @cached_property
    def measures(self) -> list[rows.Row]:
        found = rows.measure_rows(self.sets, 0, [self.slot]) if self.sets else ()
        return [row | {"expression": expression_named(self.scan.expression) or self.scan.expression} for row in found]

    @property
    def is_turned(self) -> bool:
        return bool(self.sets and self.sets.is_turned[0, self.slot])

    def points(self, user: User) -> tuple[FloatArray, FloatArray] | None:
        """The face and iris radii to draw: as measured, or else a model's that nobody has accepted yet."""
        if self.sets:
            return self.sets.completed[0, self.slot], self.sets.iris_radii[0, self.slot]
        version = current_protocol(self.scan.visit.subject.centre.study, ScanKind.FRONTAL_PHOTO)
        if not version or not set(NAMES) <= set(version.protocol.names):
            return None
        found = current_annotations(access.usable_annotations(user, with_doubted=True).filter(scan=self.scan), version)
        if not found:
            return None
        placed, order = Placement.of(found[self.scan.pk], version.protocol), map(version.protocol.names.index, NAMES)
        both = np.column_stack([placed.points, placed.radii])[list(order)]
        return both[:, :2], both[IRISES, 2]

    def asymmetry(self) -> PhotoAsymmetry:
        """It comes from the pixels: the caller checks that the user may see them. Raises NotEstimable."""
        if not self.sets or not self.scan.preview_sha256:
            raise NotEstimable("The map needs a photograph with usable points.")
        image = read_image(files.read(self.scan.preview_sha256))
        return photo_asymmetry(image, self.sets.completed[0, self.slot], self.sets.scales[0, self.slot])


@dataclass(frozen=True)
class VisitSet:
    """photographs: by expression, for those that were taken. others: retakes, rejects and other expressions."""

    visit: Visit
    sets: Sets
    photographs: dict[str, Photograph]
    others: list[Photograph]
    clips: list[Scan]

    @property
    def is_measured(self) -> bool:
        return bool(np.isfinite(self.sets.measures).any())

    @cached_property
    def scores(self) -> list[rows.Row]:
        return list(rows.score_rows(self.sets, 0))

    @property
    def overall(self) -> float | None:
        return self.scores[-1]["ratio_percent"]

    @property
    def missing(self) -> list[str]:
        return [key for key in EXPRESSIONS if key not in self.photographs]

    @property
    def scale(self) -> str:
        return self.sets.scale_in_words(0)

    @property
    def weaker_side(self) -> str:
        return self.sets.weaker[0]

    @cached_property
    def warnings(self) -> list[str]:
        return self.sets.warnings(0)

    def export(self) -> dict[str, Any]:
        return {
            "id": self.visit.pk,
            "label": self.visit.label,
            "scale": self.sets.scale_basis(0),
            "overall_percent": self.overall,
            "weaker_side": self.weaker_side,
            "missing": self.missing,
            "warnings": self.warnings,
            "photographs": {
                key: {"scan": each.scan.pk, "points_by": each.points_by} for key, each in self.photographs.items()
            },
            "clips": [clip.pk for clip in self.clips],
            "scores": self.scores,
            "measures": list(rows.measure_rows(self.sets, 0)),
        }


@dataclass(frozen=True)
class PalsyReport:
    """The caller has checked that the user may see the subject."""

    user: User
    subject: Subject

    @cached_property
    def _usable(self) -> Photographs | None:
        return live_photographs(self.user, self.subject.centre.study, [self.subject.centre], [self.subject.pk])

    @cached_property
    def visits(self) -> list[VisitSet]:
        """Those with a frontal photograph or a clip, in order of time."""
        scans = access.visible_scans(self.user).filter(
            visit__subject=self.subject, kind__in=(ScanKind.FRONTAL_PHOTO, ScanKind.VIDEO)
        )
        listed = list(scans.select_related("visit").order_by("created_at"))
        members = self._usable.by_visit() if self._usable else {}
        return [
            self._visit(visit, [scan for scan in listed if scan.visit == visit], members)
            for visit in in_order_of_time({scan.visit for scan in listed})
        ]

    def _visit(self, visit: Visit, scans: list[Scan], members: dict[tuple[str, str], Any]) -> VisitSet:
        usable, positions = self._usable, members.get((self.subject.pk.hex, visit.label), np.full(len(SLOT), -1))
        sets = usable.sets([positions]) if usable and (positions >= 0).any() else Sets.empty(1)
        photographs: dict[str, Photograph] = {}
        stills = [scan for scan in scans if scan.kind == ScanKind.FRONTAL_PHOTO]
        for scan in stills:
            key, position = expression_named(scan.expression), usable.position(scan.pk) if usable else None
            if usable and key and position is not None and position == positions[SLOT[key]]:
                photographs[key] = Photograph(scan, sets, SLOT[key], usable.source(position)["name"])
            elif key and positions[SLOT[key]] < 0 and scan.quality != Quality.REJECTED:
                photographs[key] = Photograph(scan)
        taken = {each.scan for each in photographs.values()}
        others = [self._alone(scan) for scan in stills if scan not in taken]
        return VisitSet(visit, sets, photographs, others, [scan for scan in scans if scan.kind == ScanKind.VIDEO])

    def _alone(self, scan: Scan) -> Photograph:
        if not self._usable or (position := self._usable.position(scan.pk)) is None:
            return Photograph(scan)
        sets = self._usable.sets([np.array([position] + [-1] * (len(SLOT) - 1))])
        return Photograph(scan, sets, 0, self._usable.source(position)["name"])

    def photograph(self, scan: Scan) -> Photograph:
        every = (each for visit in self.visits for each in (*visit.photographs.values(), *visit.others))
        return next(each for each in every if each.scan == scan)

    @property
    def measured(self) -> list[VisitSet]:
        return [each for each in self.visits if each.is_measured]

    @cached_property
    def recovery(self) -> Figure | None:
        ratios = np.array([each.sets.ratios[0] for each in self.measured]).reshape(-1, len(scores.SCORES))
        if np.isfinite(ratios[:, scores.ZONES]).any(axis=1).sum() < 2:
            return None
        series = {"Overall": scores.overall(ratios)} | {scores.SCORES[i].label: ratios[:, i] for i in scores.ZONES}
        return Figure("recovery", "Recovery", recovery([each.visit.label for each in self.measured], series))

    def table(self, name: str) -> Iterator[rows.Row]:
        """name: "measures" or "scores"."""
        about = {"centre": self.subject.centre.name, "subject": self.subject.pseudonym}
        for each in self.measured:
            found = each.scores if name == "scores" else rows.measure_rows(each.sets, 0)
            checks = dict(zip(rows.CHECK_COLUMNS, (each.weaker_side, " ".join(each.warnings)), strict=True))
            yield from (about | {"visit": each.visit.label} | row | checks for row in found)
