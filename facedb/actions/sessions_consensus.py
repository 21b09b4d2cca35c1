"""Bring a case's state and consensus up to date with its annotators' work. The callers authorise, and lock the case."""

import numpy as np

from facedb.actions import annotations
from facedb.models import Annotation, PointStatus, SourceKind, User
from facedb.models.sessions import Case, CaseState, Mode, Turn
from facedb.queries.annotate_drafts import Placement, current_draft
from facedb.queries.sessions_agreement import first_turns, mean_placement, spread_mm


def earlier_case(case: Case) -> Case | None:
    """The same scan in the session that this one redoes."""
    redoes = case.session.redoes_id
    return Case.objects.filter(session=redoes, scan=case.scan_id).first() if redoes else None


def settle(case: Case) -> None:
    """The consensus is the mean of the first turns. A disputed landmark stays out of it until it is adjudicated."""
    earlier = earlier_case(case)
    firsts = case.assignments.filter(turn=Turn.FIRST, cancelled_at=None)
    awaited = [firsts, *([earlier.assignments.filter(turn=Turn.FIRST, cancelled_at=None)] if earlier else [])]
    is_complete = not any(turns.filter(submitted_at=None).exists() for turns in awaited)
    case.disputed, case.worst_mm = [], None
    if is_complete and case.session.mode != Mode.QUALIFICATION:
        _compare(case, earlier)
    if case.disputed:
        case.state = CaseState.DISPUTED
    elif firsts.exclude(unusable_reason="").exclude(submitted_at=None).exists():
        case.state = CaseState.UNUSABLE
    elif is_complete:
        case.state = CaseState.DONE if firsts.exists() else CaseState.LAPSED
    else:
        case.state = CaseState.OPEN
    case.save()


def _compare(case: Case, earlier: Case | None) -> None:
    protocol = case.session.protocol_version.protocol
    placements = first_turns(case)[1]
    if len(placements) < 2:
        if case.consensus:  # one of those it came from has been taken back
            store_consensus(case, Placement.empty(protocol), by=None)
        return
    consensus, spread = mean_placement(placements), spread_mm(case, placements)
    disputed = spread > case.session.tolerance_mm
    if earlier and earlier.consensus:
        settled = Placement.of(earlier.consensus, protocol)
        kept = settled.statuses != PointStatus.MISSING
        settled.statuses[np.isfinite(settled.points[:, 0])] = PointStatus.CARRIED
        consensus.take(settled, kept)
        disputed &= ~kept
    # After an amendment, a landmark that was adjudicated for a shared bias must not fall back to the biased mean.
    for turn in case.assignments.filter(turn=Turn.ADJUDICATION, submitted_at__isnull=False):
        disputed |= np.isin(protocol.names, list(current_draft(turn)["marks"]))
    consensus.take(Placement.empty(protocol), disputed)
    case.disputed = [protocol.names[index] for index in np.flatnonzero(disputed)]
    case.worst_mm = float(spread[np.isfinite(spread)].max(initial=0))
    store_consensus(case, consensus, by=None)


def store_consensus(case: Case, placement: Placement, *, by: User | None) -> Annotation:
    version = case.session.protocol_version
    helpers = [turn.annotation.assisted_by for turn in first_turns(case)[0] if turn.annotation]
    assisted_by = next(filter(None, helpers), case.consensus.assisted_by if case.consensus else None)
    # Two names, so that assisted work never replaces an independent consensus.
    name = "Consensus (assisted)" if assisted_by else "Consensus"
    source = annotations.named_source(case.session.study, name, SourceKind.CONSENSUS, by=None)
    current = case.scan.annotations.filter(source=source, protocol_version=version, superseded_by=None).first()
    options = placement.stored(version.protocol)
    case.consensus = consensus = annotations.build(
        case.scan, version, source, by=by, assisted_by=assisted_by, supersedes=current, **options
    )
    annotations.store(consensus, by=by)
    return consensus
