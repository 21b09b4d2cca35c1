"""What a coordinator does to a session that is under way."""

import random
from collections.abc import Sequence

from django.db import transaction
from django.db.models import Count, Exists, F, OuterRef, Q, QuerySet
from django.utils import timezone

from facedb import access, audit
from facedb.access import sessions as session_access
from facedb.actions import qualifications
from facedb.actions.sessions_consensus import lock_scans, settle
from facedb.actions.sessions_planning import Dealer, add_redos, check_qualified, one_for_each_visit
from facedb.errors import Refused
from facedb.models import Centre, Rating, Role, Scan, ScanKind, User, Visit
from facedb.models.sessions import AnnotationSession, Assignment, Case, CaseState, Mode, Turn
from facedb.queries.sessions_agreement import first_turns

NEVER_SUBMITTED = Q(annotation=None) & ~Exists(Rating.objects.filter(assignment=OuterRef("pk")))


def _locked(cases: QuerySet[Case]) -> list[Case]:
    lock_scans(cases.values("scan"))
    return list(Case.objects.filter(pk__in=cases.values("pk")).order_by("pk"))


def _settle(cases: QuerySet[Case]) -> None:
    settle(*(case.scan_id for case in _locked(cases)))


def _withdraw(unsubmitted: QuerySet[Assignment]) -> None:
    """Take work out of the queue. Where it had been reopened, what was submitted before stands."""
    now = timezone.now()
    unsubmitted.filter(NEVER_SUBMITTED).update(cancelled_at=now, draft=None)
    unsubmitted.filter(cancelled_at=None).update(submitted_at=now, draft_version=F("draft_version") + 1)


def _pass_on(session: AnnotationSession) -> None:
    """The session's redo may have been waiting for work that is now withdrawn, or that stands as it was submitted."""
    if redo := AnnotationSession.objects.filter(redoes=session, closed_at=None).first():
        add_redos(redo, Assignment.objects.filter(case__session=session))
    later = Case.objects.filter(session__redoes=session, state=CaseState.OPEN)
    owed = Assignment.objects.filter(case__in=later, turn=Turn.FIRST, submitted_at=None, cancelled_at=None)
    _settle(later.exclude(pk__in=owed.values("case")))


@transaction.atomic
def close_session(session: AnnotationSession, *, by: User) -> None:
    """End the round and lift its blind. Unsubmitted work is withdrawn; adjudication goes on."""
    access.require(session_access.managed_sessions(by), session)
    if session.mode == Mode.QUALIFICATION and not session.closed_at:
        # Someone's last case may have left their queue with its subject.
        for annotator in User.objects.filter(assignments__case__session=session).distinct():
            qualifications.grade(session, annotator)
    if not AnnotationSession.objects.filter(pk=session.pk, closed_at=None).update(closed_at=timezone.now()):
        raise Refused("This session is closed already.")
    left = Assignment.objects.filter(case__session=session, submitted_at=None, cancelled_at=None)
    left = left.exclude(turn=Turn.ADJUDICATION)
    _locked(session.cases.filter(pk__in=left.values("case")))
    _withdraw(left)
    _pass_on(session)
    # Most unfinished cases have nothing to compare, and a round may hold thousands of them.
    firsts = Assignment.objects.filter(case__session=session, turn=Turn.FIRST, cancelled_at=None)
    unfinished = session.cases.filter(state=CaseState.OPEN)
    unfinished.exclude(pk__in=firsts.values("case")).update(state=CaseState.LAPSED)
    alone = firsts.values("case").annotate(n=Count("pk")).filter(n=1).values("case")
    unfinished.filter(pk__in=alone, consensus=None, referred=[]).update(state=CaseState.DONE)
    _settle(session.cases.filter(state__in=(CaseState.OPEN, CaseState.UNUSABLE)))
    audit.record("session.closed", session, by=by)


@transaction.atomic
def reassign(session: AnnotationSession, leaver: User, to: Sequence[User], *, by: User) -> tuple[int, int]:
    """Share out someone's unsubmitted scans. Returns how many moved, and how many nobody in `to` could take.

    Drafts do not move. A repeat goes with its first turn, or lapses if the leaver has submitted that.
    """
    access.require(session_access.visible_sessions(by), session)
    if session.mode == Mode.QUALIFICATION:
        raise Refused("Qualification cases are personal. Open a qualification for the new annotator.")
    theirs = session_access.counted_assignments(by).filter(case__session=session, annotator=leaver, submitted_at=None)
    _locked(session.cases.filter(pk__in=theirs.values("case")))
    if not theirs.exists():
        raise Refused(f"{leaver} has no open work in this session.")
    check_qualified(set(to) - {leaver}, session)
    dealer = Dealer(session, set(to) - {leaver}, random.Random(session.seed))
    repeats = {turn.case_id: turn for turn in theirs.filter(turn=Turn.REPEAT)}
    firsts = theirs.filter(NEVER_SUBMITTED, turn=Turn.FIRST).annotate(centre_id=F(session_access.CENTRE))
    moved, kept = [], []
    for old in firsts.select_related("case").order_by("position"):
        if not (taker := dealer.deal(old.case.scan_id, old.centre_id, 1)):
            kept.append(old.case_id)
            continue
        moved.append(Assignment(case=old.case, annotator=taker[0], position=old.position, available_at=timezone.now()))
        if repeat := repeats.get(old.case_id):
            moved.append(Assignment(case=old.case, annotator=taker[0], position=repeat.position, turn=Turn.REPEAT))
    if kept and not moved:
        raise Refused("Those annotators have these scans already, or work at other centres. Choose others.")
    amended = _locked(
        session.cases.filter(pk__in=theirs.filter(turn=Turn.FIRST).exclude(NEVER_SUBMITTED).values("case"))
    )
    _withdraw(theirs.exclude(case__in=kept))
    Assignment.objects.bulk_create(moved, batch_size=1000)
    _pass_on(session)
    settle(*(case.scan_id for case in amended))
    audit.record("session.reassigned", session, by=by, reason=f"from {leaver}")
    return sum(turn.turn == Turn.FIRST for turn in moved), len(kept)


def leave_centre(scans: Sequence[Scan], centre: Centre) -> None:
    """The scans have moved to this centre. Withdraw the open work of those who may not see them there."""
    there = Centre.objects.filter(pk=centre.pk)
    stays = Q(annotator__in=session_access.staff_at(there, Role.ANNOTATOR))
    stays |= Q(turn=Turn.ADJUDICATION, annotator__in=session_access.staff_at(there, Role.COORDINATOR))
    lost = Assignment.objects.filter(case__scan__in=scans, submitted_at=None, cancelled_at=None).exclude(stays)
    lock_scans(lost.values("case__scan"))
    _withdraw(lost)
    settle(*(scan.pk for scan in scans))


def _stands_for_visit(case: Case) -> bool:
    return any(scale.of_visit for scale in case.session.scales)


def _was_refiled(case: Case) -> bool:
    return case.scan.refilings.filter(created_at__gt=case.created_at).exists()


def leave_visit(scans: Sequence[Scan], visit: Visit) -> None:
    """The scans are about to leave the visit. Where one stands for it, its raters start anew on another photograph."""
    graded = Case.objects.filter(scan__in=scans, session__mode=Mode.RATING, session__closed_at=None)
    staying = session_access.workable_scans().filter(visit=visit, kind=ScanKind.FRONTAL_PHOTO)
    staying = staying.exclude(pk__in=[scan.pk for scan in scans])
    for old in _locked(graded):
        if not _stands_for_visit(old) or _was_refiled(old):
            continue
        turns = old.assignments.filter(cancelled_at=None)
        if turns.exists() and (scan := one_for_each_visit(staying.exclude(cases__session=old.session)).first()):
            case = Case.objects.create(session=old.session, scan=scan)
            for turn in turns:
                due_at = timezone.now() if turn.turn == Turn.FIRST else None
                case.assignments.create(
                    annotator_id=turn.annotator_id, turn=turn.turn, position=turn.position, available_at=due_at
                )
        _withdraw(turns.filter(submitted_at=None))
        settle(old.scan_id)


@transaction.atomic
def reopen(assignment: Assignment, reason: str, *, by: User) -> None:
    """Put submitted work back in its annotator's queue. What they submit next is an amendment."""
    access.require(session_access.managed_assignments(by), assignment)
    (case,) = _locked(Case.objects.filter(pk=assignment.case_id))
    assignment.refresh_from_db()
    if not reason.strip():
        raise Refused("Say why it is reopened.")
    if case.session.closed_at:
        raise Refused("The session is closed, so its annotators may have seen other points. Adjudicate instead.")
    if not assignment.submitted_at or assignment.turn == Turn.ADJUDICATION or case.session.mode == Mode.QUALIFICATION:
        raise Refused("Only a submitted annotation can be reopened.")
    if _stands_for_visit(case) and _was_refiled(case):
        raise Refused("This photograph has been refiled, so it no longer stands for the visit that was graded.")
    if assignment.redone_by.exclude(annotation=None).exists():
        raise Refused("This has been carried into a newer protocol version. Adjudicate it there.")
    assignment.submitted_at = None
    assignment.draft_version += 1
    assignment.save()
    if assignment.turn == Turn.FIRST:
        # They are about to see their points again, so the gap before a repeat starts anew.
        others = case.assignments.filter(submitted_at=None, cancelled_at=None)
        others.filter(annotator=assignment.annotator, turn=Turn.REPEAT).update(available_at=None)
        _withdraw(others.filter(turn=Turn.ADJUDICATION))
        settle(case.scan_id)
    audit.record("assignment.reopened", assignment, by=by, reason=reason)


@transaction.atomic
def dispute(session: AnnotationSession, names: Sequence[str], centre: Centre | None = None, *, by: User) -> int:
    """Send landmarks to adjudication on every finished case, as when a centre's annotators share a bias."""
    access.require(session_access.visible_sessions(by), session)
    if session.mode in (Mode.QUALIFICATION, Mode.RATING):
        raise Refused(f"{session.get_mode_display()} cases are not adjudicated.")
    if hasattr(session, "redone_by"):
        raise Refused(f"This work has been carried into {session.redone_by}. Have it adjudicated there.")
    if not names or set(names) - set(session.protocol_version.protocol.names):
        raise Refused("Choose landmarks of this session's protocol.")
    finished = (CaseState.DONE, CaseState.DISPUTED, CaseState.ADJUDICATED)
    chosen = session_access.managed_cases(by).filter(session=session, state__in=finished)
    cases = _locked(chosen.filter(scan__visit__subject__centre=centre) if centre else chosen)
    for case in cases:
        case.referred = list(dict.fromkeys([*case.referred, *names]))
    Case.objects.bulk_update(cases, ["referred"], batch_size=500)
    settle(*(case.scan_id for case in cases))
    audit.record_many("case.disputed", cases, by=by, study=session.study, reason=", ".join(names))
    return len(cases)


@transaction.atomic
def adjudicate(cases: QuerySet[Case], adjudicator: User, *, by: User) -> list[Assignment]:
    """Put the disputed ones among the cases in someone's queue, the widest disagreement first."""
    blind = session_access.blind_scans(adjudicator)
    centres = access.centres_where(adjudicator, Role.COORDINATOR, Role.ANNOTATOR)
    possible = session_access.managed_cases(by).filter(
        state=CaseState.DISPUTED, scan__in=session_access.workable_scans()
    )
    possible = possible.filter(scan__visit__subject__centre__in=centres).exclude(scan__in=blind)
    turns = []
    for case in _locked(possible.filter(pk__in=cases.values("pk"))):
        under_way = case.assignments.filter(turn=Turn.ADJUDICATION, submitted_at=None, cancelled_at=None)
        turn = under_way.filter(annotator=adjudicator).first()
        if not turn and first_turns(case)[0]:
            _withdraw(under_way)
            turn = Assignment(case=case, annotator=adjudicator, turn=Turn.ADJUDICATION, created_by=by)
            turn.position, turn.available_at = -(case.worst_mm or 0), timezone.now()
            turn.save()
            audit.record("adjudication.assigned", turn, by=by)
        turns += [turn] if turn else []
    if not turns:
        raise Refused(
            f"There is nothing here for {adjudicator} to adjudicate. "
            "Nobody adjudicates a scan of another centre, or one that they annotate blind in an open session."
        )
    return sorted(turns, key=lambda turn: turn.position)
