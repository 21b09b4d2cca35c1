"""What an annotator does: save a draft, and submit it."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any
from uuid import UUID

import numpy as np
from django.db import transaction
from django.http import Http404
from django.utils import timezone

from facedb import audit
from facedb.access import sessions as access
from facedb.actions import annotations, qualifications
from facedb.actions.scans import record_scale, scale_by_hand_placed_points
from facedb.actions.sessions_consensus import lock_scans, settle
from facedb.actions.sessions_planning import add_redos
from facedb.errors import Refused
from facedb.models import Annotation, PointStatus, ScaleBasis, User
from facedb.models.sessions import AnnotationSession, Assignment, Mode, Turn
from facedb.queries.annotate_drafts import (
    Placement,
    check_complete,
    checked_draft,
    current_draft,
    names_to_place,
    ruler_scale,
    suggestion,
)
from facedb.queries.sessions_agreement import first_turns, mean_placement
from landmarking.protocols.plausibility import Doubt, doubts

MAX_SECONDS = 24 * 3600


class Submitted(Refused):
    def __init__(self) -> None:
        super().__init__("This scan is already submitted. Ask a coordinator to reopen it.")


class Outdated(Refused):
    def __init__(self, holder: Any) -> None:
        """`holder` is the assignment or the correction, as it is now."""
        super().__init__("The draft has changed since that version, perhaps in another tab.")
        self.holder = holder


class Doubted(Refused):
    def __init__(self, found: list[Doubt]) -> None:
        super().__init__(" ".join(doubt.message for doubt in found))
        self.doubts = found


def locked_assignment(assignment_id: UUID | str, by: User, *, is_rating: bool = False) -> Assignment:
    # The scan is locked first, so that the assignment is read as whoever held the lock has left it.
    lock_scans(Assignment.objects.filter(pk=assignment_id, annotator=by).values("case__scan"))
    if (assignment := access.own_assignment(by, assignment_id)) is None:
        raise Http404("No Assignment matches the given query.")
    assignment.annotator = by
    if is_rating != (assignment.case.session.mode == Mode.RATING):
        raise Refused(f"This session takes {'points, not grades' if is_rating else 'grades, not points'}.")
    return assignment


@transaction.atomic
def save_draft(assignment_id: UUID | str, draft: Any, version: int, seconds: float = 0, *, by: User) -> Assignment:
    """Replace the draft of that version by the next. `seconds` is the time on task so far."""
    assignment = locked_assignment(assignment_id, by)
    if assignment.submitted_at:
        raise Submitted
    if version != assignment.draft_version:
        raise Outdated(assignment)
    if assignment.draft is None:
        audit.record("assignment.started", assignment, by=by)
    assignment.draft = checked_draft(draft, assignment)
    assignment.draft_version += 1
    assignment.seconds = min(max(assignment.seconds, seconds), MAX_SECONDS)
    assignment.save(update_fields=["draft", "draft_version", "seconds"])
    return assignment


@transaction.atomic
def submit(
    assignment_id: UUID | str, version: int, *, by: User, overrule: Sequence[str] = (), unusable_reason: str = ""
) -> Assignment:
    """Submit the draft of that version, or report the scan as unusable. Asking twice does it once.

    Raises Doubted until `overrule` holds the code of every warning.
    """
    assignment = locked_assignment(assignment_id, by)
    if version != assignment.draft_version:
        raise Submitted if assignment.submitted_at else Outdated(assignment)
    if assignment.submitted_at:
        return assignment
    case, session = assignment.case, assignment.case.session
    assignment.unusable_reason = unusable_reason.strip()
    if assignment.unusable_reason:
        if assignment.turn == Turn.ADJUDICATION:
            raise Refused("Mark the points as not visible, or have a coordinator reject the scan on its page.")
        placement = Placement.empty(session.protocol_version.protocol)
    else:
        placement = _placement(assignment)
        found = _doubts(assignment, placement)
        if any(doubt.code not in overrule for doubt in found):
            raise Doubted(found)
        assignment.overruled = [doubt.message for doubt in found]
        _measure_scale(assignment)

    if assignment.turn == Turn.ADJUDICATION:
        # Its draft is the record of what was decided, so it keeps no landmark that has ceased to be disputed.
        assignment.draft, case.referred = checked_draft(current_draft(assignment), assignment), []
        case.save(update_fields=["referred"])
    # Practice is no data, and a report only needs an annotation where it takes back earlier points.
    elif session.mode != Mode.QUALIFICATION and (assignment.annotation or not assignment.unusable_reason):
        assignment.annotation = _store(assignment, placement)
        scale_by_hand_placed_points(case.scan)
    assignment.submitted_at = timezone.now()
    assignment.save()
    audit.record("assignment.unusable" if assignment.unusable_reason else "assignment.submitted", assignment, by=by)
    follow_up(assignment)
    return assignment


def _placement(assignment: Assignment) -> Placement:
    """The draft, completed with the landmarks that were not this assignment's to place."""
    case, protocol = assignment.case, assignment.case.session.protocol_version.protocol
    draft = checked_draft(current_draft(assignment), assignment)
    marks = {
        name: mark for name, mark in draft["marks"].items() if mark["status"] != "suggested" or suggestion(assignment)
    }
    check_complete(marks, protocol, names_to_place(assignment))
    placement = Placement.empty(protocol)
    if assignment.turn == Turn.ADJUDICATION:
        placement = Placement.of(case.consensus, protocol) if case.consensus else mean_placement(first_turns(case)[1])
    elif assignment.redoes and assignment.redoes.annotation:
        placement = Placement.of(assignment.redoes.annotation, protocol)
        placement.statuses[np.isfinite(placement.points[:, 0])] = PointStatus.CARRIED
    placement.fill(draft, protocol)
    if model := suggestion(assignment):
        offered = Placement.of(model, protocol).points
        corrected = np.isfinite(offered + placement.points).all(axis=1)
        placement.statuses[corrected] = PointStatus.MOVED
        placement.statuses[(offered == placement.points).all(axis=1)] = PointStatus.ACCEPTED
    return placement


def _doubts(assignment: Assignment, placement: Placement) -> list[Doubt]:
    protocol, names = assignment.case.session.protocol_version.protocol, set(names_to_place(assignment))
    found = [doubt for doubt in doubts(placement.points, protocol) if names & set(doubt.landmarks)]
    marks = current_draft(assignment)["marks"]
    if unseen := tuple(name for name, mark in marks.items() if mark["status"] == "suggested"):
        found.append(Doubt("unchecked", f"You have not checked {len(unseen)} of the model's points.", unseen))
    return found


def _measure_scale(assignment: Assignment) -> None:
    """The first ruler sets an image's scale. After that only its owner's amendment, or a coordinator, changes it."""
    ruler, scan = current_draft(assignment)["ruler"], assignment.case.scan
    if not ruler or assignment.case.session.mode == Mode.QUALIFICATION:
        return
    mm_per_pixel, scale = ruler_scale(ruler), scan.scale
    if scale and scale.basis in (ScaleBasis.DECLARED, ScaleBasis.MEASURED):
        is_own = scale.basis == ScaleBasis.MEASURED and scale.created_by_id == assignment.annotator_id
        if not (is_own and assignment.annotation_id and scale.mm_per_unit != mm_per_pixel):
            return
    record_scale(scan, mm_per_pixel, ScaleBasis.MEASURED, by=assignment.annotator)


def _store(assignment: Assignment, placement: Placement) -> Annotation:
    scan, version, by = assignment.case.scan, assignment.case.session.protocol_version, assignment.annotator
    source = annotations.source_of(assignment.case.session.study, by)
    model, carried = suggestion(assignment), assignment.redoes and assignment.redoes.annotation
    # One number in two protocol versions means the same work, redone. New work takes a number that no version has.
    taken = set(scan.annotations.filter(source=source).values_list("protocol_version", "repeat"))
    unused = max((number for _, number in taken), default=0) + 1
    repeat = carried.repeat if carried and (version.pk, carried.repeat) not in taken else unused
    annotation = annotations.build(
        scan,
        version,
        source,
        by=by,
        repeat=assignment.annotation.repeat if assignment.annotation else repeat,
        supersedes=assignment.annotation,
        assisted_by=model.source.model_version if model else carried.assisted_by if carried else None,
        **placement.stored(version.protocol),
    )
    annotations.store(annotation, by=by, reason="amendment" if assignment.annotation else "")
    return annotation


def follow_up(assignment: Assignment) -> None:
    """Start the wait for the repeat, pass the work on to a redo, and settle the scan."""
    case, session, now = assignment.case, assignment.case.session, timezone.now()
    if assignment.turn == Turn.FIRST:
        repeat = case.assignments.filter(annotator=assignment.annotator, turn=Turn.REPEAT, cancelled_at=None)
        repeat = repeat.filter(submitted_at=None)
        if assignment.unusable_reason:
            repeat.update(cancelled_at=now)
        else:
            repeat.update(available_at=now + timedelta(days=session.repeat_gap_days))
    if session.mode == Mode.QUALIFICATION:
        qualifications.grade(session, assignment.annotator)
    if redo := AnnotationSession.objects.filter(redoes=session, closed_at=None).first():
        redo.cases.get_or_create(scan=case.scan)
        if assignment.unusable_reason:
            assignment.redone_by.filter(submitted_at=None).update(cancelled_at=now)
        add_redos(redo, case.assignments.filter(pk=assignment.pk))
    if assignment.turn == Turn.FIRST:
        settle(case.scan_id)
    elif assignment.turn == Turn.ADJUDICATION:
        settle(case.scan_id, by=assignment.annotator)
        case.refresh_from_db()
        assignment.annotation = case.consensus
        assignment.save(update_fields=["annotation"])
