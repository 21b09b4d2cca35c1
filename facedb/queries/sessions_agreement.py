"""How far annotators lie from each other, from themselves and from a reference."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from django.db.models import QuerySet

from analytics.arrays import FloatArray
from analytics.geometry.procrustes import mean_shape
from facedb.models import PointStatus, Scan
from facedb.models.annotations import unpack
from facedb.models.sessions import AnnotationSession, Assignment, Case, Turn
from facedb.queries.annotate_directions import along_head, axes_of
from facedb.queries.annotate_drafts import Placement, current_draft
from landmarking.protocols import Protocol
from landmarking.protocols.plausibility import onto_template


def mm_per_unit(scan: Scan, points: FloatArray, protocol: Protocol) -> float:
    """The scan's scale. Without one, the scale that gives the face a typical size: enough to apply a tolerance."""
    if scan.scale:
        return scan.scale.mm_per_unit
    n_placed = np.isfinite(points + protocol.template).all(axis=1).sum()
    return float(onto_template(points, protocol)[0].scale) if n_placed >= 3 else np.nan


def first_turns(case: Case, loaded: Sequence[Assignment] = ()) -> tuple[list[Assignment], list[Placement]]:
    """The submitted first turns on a case that placed points, and those points. Its turns may be `loaded` already."""
    every = sorted(loaded or case.assignments.select_related("annotation"), key=lambda turn: turn.pk)
    done = [turn for turn in every if turn.turn == Turn.FIRST and turn.submitted_at and not turn.unusable_reason]
    turns = [turn for turn in done if turn.annotation]
    protocol = case.session.protocol_version.protocol
    return turns, [Placement.of(turn.annotation, protocol) for turn in turns if turn.annotation]


def mean_placement(placements: list[Placement]) -> Placement:
    points = mean_shape(np.stack([placement.points for placement in placements]))
    statuses = np.where(np.isfinite(points[:, 0]), PointStatus.PLACED, PointStatus.NOT_VISIBLE).astype(np.uint8)
    return Placement(points, statuses, mean_shape(np.stack([placement.radii for placement in placements])))


def spread_mm(case: Case, placements: list[Placement]) -> FloatArray:
    """For each landmark, the largest distance between two annotators; for circles, between their edges.

    It is infinite where only some of them saw the point, and NaN where none did.
    """
    points = np.stack([placement.points for placement in placements])
    radii = np.nan_to_num(np.stack([placement.radii for placement in placements]))
    apart = np.linalg.norm(points[:, None] - points, axis=-1) + np.abs(radii[:, None] - radii)
    scale = mm_per_unit(case.scan, mean_shape(points), case.session.protocol_version.protocol)
    seen = np.isfinite(points[..., 0])
    spread = apart.max(axis=(0, 1)) * scale
    return np.where(seen.any(axis=0) & np.isnan(spread), np.inf, spread)


@dataclass(frozen=True)
class Practice:
    """One qualification case beside its answer."""

    own: Placement
    reference: Placement
    error_mm: FloatArray  # NaN where either has no point

    @classmethod
    def of(cls, assignment: Assignment) -> "Practice":
        case, protocol = assignment.case, assignment.case.session.protocol_version.protocol
        assert case.reference
        own, reference = Placement.empty(protocol), Placement.of(case.reference, protocol)
        if not assignment.unusable_reason:
            own.fill(current_draft(assignment), protocol)
        distance = np.linalg.norm(own.points - reference.points, axis=1)
        return cls(own, reference, distance * mm_per_unit(case.scan, reference.points, protocol))

    @property
    def n_skipped(self) -> int:
        return int((np.isfinite(self.reference.points[:, 0]) & np.isnan(self.own.points[:, 0])).sum())


def own_results(session: AnnotationSession, own: QuerySet[Assignment]) -> dict[str, Any]:
    """For each landmark, an annotator's mean offset from the other annotators, and the distance between their turns.

    Offsets are along the head's axes. Scans without a scale are left out, and so are points that were carried over.
    """
    protocol = session.protocol_version.protocol
    mine = dict(own.values_list("pk", "case"))
    turns = Assignment.objects.filter(case__in=set(mine.values()), unusable_reason="", case__scan__scale__isnull=False)
    by_case: dict[Any, dict[str, list[FloatArray]]] = defaultdict(lambda: defaultdict(list))
    read = ("pk", "case", "turn", "annotation__points", "annotation__statuses", "case__scan__scale__mm_per_unit")
    for pk, case, turn, stored, statuses, scale in turns.exclude(annotation=None).values_list(*read):
        points = unpack(stored).reshape(len(statuses), -1) * scale
        points[np.frombuffer(statuses, np.uint8) == PointStatus.CARRIED.value] = np.nan
        by_case[case][turn if pk in mine else f"other {turn}"].append(points)
    nothing = np.full(protocol.template.shape, np.nan)
    offsets, repeats, firsts, others = [nothing], [nothing[:, 0]], [], []
    for found in by_case.values():
        first = found["first"][0] if found["first"] else nothing
        if found["repeat"]:
            repeats.append(np.linalg.norm(found["repeat"][0] - first, axis=1))
        if found["other first"] and np.isfinite(first[:, 0]).sum() >= 3:
            firsts.append(first)
            others.append(mean_shape(np.stack(found["other first"])))
    if firsts:
        offsets += list(along_head(np.subtract(firsts, others), np.stack(firsts), protocol))

    offset, repeat = np.stack(offsets), np.stack(repeats)
    columns = (mean_shape(offset), np.isfinite(offset[..., 0]).sum(0), mean_shape(repeat), np.isfinite(repeat).sum(0))
    rows = [
        {"landmark": landmark.name, "label": landmark.label}
        | {"bias_mm": bias.tolist() if n_scans else None, "n_scans": int(n_scans)}
        | {"repeat_mm": float(again) if n_repeats else None, "n_repeats": int(n_repeats)}
        for landmark, bias, n_scans, again, n_repeats in zip(protocol.landmarks, *columns, strict=True)
    ]
    return {"axes": axes_of(session.protocol_version), "landmarks": rows}
