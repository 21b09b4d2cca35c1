"""Work out what the sessions on a scan have made of it. The callers authorise, and lock the scan.

Nothing else writes a consensus. It follows from the record alone, so whatever changes the record settles the scan.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache, partial
from itertools import pairwise
from operator import attrgetter
from typing import Any
from uuid import UUID

import numpy as np
from django.db.models import QuerySet
from django.utils import timezone

from analytics.arrays import BoolArray, slices
from analytics.cohort import CORRECTIONS
from facedb.access import is_current
from facedb.actions import annotations
from facedb.models import Annotation, PointStatus, Scan, Source, SourceKind, Study, User
from facedb.models.sessions import AnnotationSession, Assignment, Case, CaseState, Mode, Turn
from facedb.queries.annotate_drafts import Placement, current_draft
from facedb.queries.sessions_agreement import first_turns, mean_placement, spread_mm

SETTLED = ("state", "disputed", "worst_mm", "consensus_id", "finished_at")
BATCH = 500


@dataclass
class Record:
    """What one scan's consensus follows from."""

    cases: list[Case] = field(default_factory=list)
    turns: dict[UUID, list[Assignment]] = field(default_factory=lambda: defaultdict(list))  # by session, not withdrawn
    finals: list[Annotation] = field(default_factory=list)  # each current consensus and correction, the newest first


def lock_scans(ids: QuerySet[Any, Any]) -> None:
    """Every write to a case or an assignment first locks its scan, so that two submissions settle it once."""
    list(Scan.objects.filter(pk__in=ids).select_for_update(no_key=True).order_by("pk").values_list("pk"))


def settle(*scan_ids: UUID, by: User | None = None) -> None:
    """Bring every case of these scans up to date. Settling twice changes nothing."""
    source_named = cache(partial(annotations.named_source, kind=SourceKind.CONSENSUS, by=None))
    for some in slices(len(scan_ids), BATCH):
        changed, made = [], []
        for record in _records(scan_ids[some]):
            for case in record.cases:
                before = attrgetter(*SETTLED)(case)
                if consensus := _settle(case, record, source_named, by):
                    made.append(consensus)
                if attrgetter(*SETTLED)(case) != before:
                    changed.append(case)
        if made:
            annotations.store(*made, by=by)
        for case in changed:
            case.save(update_fields=SETTLED)
        under_way = Assignment.objects.filter(turn=Turn.ADJUDICATION, submitted_at=None, cancelled_at=None)
        needless = under_way.filter(case__in=[case for case in changed if not case.disputed])
        needless.update(cancelled_at=timezone.now(), draft=None)


def _records(scan_ids: Sequence[UUID]) -> list[Record]:
    found = Case.objects.filter(scan__in=scan_ids).select_related("scan__scale", "consensus__source")
    cases = {case.pk: case for case in found.prefetch_related("session__protocol_version")}
    if not cases:
        return []
    records: dict[UUID, Record] = defaultdict(Record)
    # A redo builds on the version before it. Within a version the latest round goes first, and stands.
    latest_first = sorted(cases.values(), key=lambda case: _round_opened_at(case.session), reverse=True)
    for case in sorted(latest_first, key=attrgetter("session.protocol_version.created_at")):
        records[case.scan_id].cases.append(case)
    turns = Assignment.objects.filter(case__in=cases, cancelled_at=None).exclude(turn=Turn.REPEAT)
    for turn in turns.select_related("annotation").prefetch_related("annotation__protocol_version"):
        case = turn.case = cases[turn.case_id]
        records[case.scan_id].turns[case.session_id].append(turn)
    finals = Annotation.objects.filter(is_current(), scan__in=list(records), source__kind=SourceKind.CONSENSUS)
    for final in finals.select_related("source").prefetch_related("protocol_version").order_by("-created_at"):
        records[final.scan_id].finals.append(final)
    return list(records.values())


def _round_opened_at(session: AnnotationSession) -> datetime:
    return _round_opened_at(session.redoes) if session.redoes else session.created_at


def _settle(
    case: Case, record: Record, source_named: Callable[[Study, str], Source], by: User | None
) -> Annotation | None:
    """Set the case's fields, and return its new consensus if it needs one. Neither is saved."""
    session, version = case.session, case.session.protocol_version
    own = [turn for turn in record.turns[session.pk] if turn.turn == Turn.FIRST]
    awaited = own + [turn for turn in record.turns[session.redoes_id or session.pk] if turn.turn == Turn.FIRST]
    case.disputed, case.worst_mm, made = [], None, None
    case.state = CaseState.DONE if own else CaseState.LAPSED
    if not all(turn.submitted_at for turn in awaited):
        case.state = CaseState.OPEN
    elif own and session.mode not in (Mode.QUALIFICATION, Mode.RATING):
        # Two names, so that assisted work never replaces an independent consensus.
        is_assisted = any(turn.annotation and turn.annotation.assisted_by_id for turn in own)
        name = case.consensus.source.name if case.consensus else "Consensus" + " (assisted)" * is_assisted
        finals = [each for each in record.finals if each.source.name in (name, CORRECTIONS)]
        consensus, used = _agree(
            case, record, [each for each in finals if each.protocol_version.track == version.track]
        )
        later = [each.consensus for each in record.cases[: record.cases.index(case)] if each.consensus]
        in_force = [each for each in finals if each.protocol_version == version]
        # Work that was taken back empties its own consensus, but not a correction that came after.
        standing = in_force[0] if case.consensus and in_force and used else case.consensus
        if any((each.source.name, each.protocol_version_id) == (name, version.pk) for each in later):
            case.state, case.disputed = CaseState.SUPERSEDED, []
        elif _differs(consensus, Placement.of(standing, version.protocol)).any() if standing else used:
            options = consensus.stored(version.protocol)
            options["assisted_by"] = next((a.assisted_by for a in [*used, case.consensus] if a and a.assisted_by), None)
            options["supersedes"] = old = next((each for each in in_force if each.source.name == name), None)
            made = annotations.build(case.scan, version, source_named(session.study, name), by=by, **options)
            case.consensus, record.finals = made, [made, *(each for each in record.finals if each != old)]
    if not case.disputed and any(turn.submitted_at and turn.unusable_reason for turn in own):
        case.state = CaseState.UNUSABLE
    return made


def _agree(case: Case, record: Record, finals: list[Annotation]) -> tuple[Placement, list[Annotation]]:
    """The mean of the first turns, under what a redo carries, under what was decided, less what is disputed.

    Also returns the annotations that it comes from. Both are empty where one annotator's word is all that there is.
    """
    session, version = case.session, case.session.protocol_version
    protocol = version.protocol
    turns, placements = first_turns(case, record.turns[session.pk])
    if not (used := [turn.annotation for turn in turns if turn.annotation]):
        return Placement.empty(protocol), []
    amended_at = max(each.created_at for each in used)
    case.finished_at = case.finished_at or amended_at
    consensus, disputed, stands = mean_placement(placements), np.zeros(len(protocol.names), bool), len(used) > 1
    if stands:
        spread = spread_mm(case, placements)
        disputed, case.worst_mm = spread > session.tolerance_mm, float(spread[np.isfinite(spread)].max(initial=0))

    older = [each for each in finals if each.protocol_version.created_at < version.created_at]
    if session.redoes and older:
        standing = max(older, key=attrgetter("protocol_version.created_at", "created_at"))
        if session.n_annotators == 1:
            stands = any(each.consensus_id for each in record.cases if each.session_id == session.redoes_id)
        carried = Placement.of(standing, protocol)
        carried.statuses[np.isfinite(carried.points[:, 0])] = PointStatus.CARRIED
        redone = protocol.changed_since(session.redoes.protocol_version.protocol)
        kept = ~np.isin(protocol.names, redone + protocol.changed_since(standing.protocol_version.protocol))
        consensus.take(carried, kept)
        disputed[kept] = (carried.statuses[kept] == PointStatus.MISSING) & stands
        used.append(standing)

    for at, decided, correction in sorted(_decisions(case, record, finals), key=lambda decision: decision[0]):
        rows = decided.statuses != PointStatus.MISSING
        if correction:
            rows &= _differs(decided, consensus)
            stands |= bool(case.consensus)
            used.append(correction)
        elif at < amended_at:  # a landmark that was adjudicated for a shared bias must not fall back to the mean
            disputed |= rows
            continue
        else:
            case.state, stands = CaseState.ADJUDICATED, True
        consensus.take(decided, rows)
        disputed &= ~rows

    disputed |= np.isin(protocol.names, case.referred)
    if disputed.any():
        case.state, case.disputed = CaseState.DISPUTED, [protocol.names[index] for index in np.flatnonzero(disputed)]
    consensus.take(Placement.empty(protocol), disputed)
    return (consensus, used) if stands else (Placement.empty(protocol), [])


def _decisions(
    case: Case, record: Record, finals: list[Annotation]
) -> Iterator[tuple[datetime, Placement, Annotation | None]]:
    """The case's adjudications, and what each correction since it was finished has moved, each with its time."""
    protocol = case.session.protocol_version.protocol
    for turn in record.turns[case.session_id]:
        if turn.turn == Turn.ADJUDICATION and turn.submitted_at:
            placement = Placement.empty(protocol)
            placement.fill(current_draft(turn), protocol)
            yield turn.submitted_at, placement, None

    def is_since(each: Annotation) -> bool:
        return each.source.name == CORRECTIONS and bool(case.finished_at and each.created_at > case.finished_at)

    if any(map(is_since, finals)):
        track = case.session.protocol_version.track
        history = case.scan.annotations.filter(source__kind=SourceKind.CONSENSUS, protocol_version__track=track)
        for start, each in pairwise([None, *history.select_related("source").order_by("created_at")]):
            if each and is_since(each):
                moved = Placement.of(each, protocol)
                if start:
                    moved.take(Placement.empty(protocol), ~_differs(moved, Placement.of(start, protocol)))
                yield each.created_at, moved, each


def _differs(one: Placement, other: Placement) -> BoolArray:
    """For each landmark, at the precision that is stored."""
    a, b = (
        np.column_stack([each.points, each.radii, each.statuses == PointStatus.MISSING]).astype(np.float32)
        for each in (one, other)
    )
    return np.asarray(~np.isclose(a, b, rtol=0, atol=0, equal_nan=True).all(axis=1))
