"""Open annotation sessions: choose their scans, and deal them out."""

import math
import random
import secrets
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import F, OuterRef, Q, QuerySet, Subquery
from django.utils import timezone

from analytics.cohort import CORRECTIONS, in_words
from analytics.grading import SCALES
from facedb import access, audit
from facedb.access import sessions as session_access
from facedb.actions.sessions_consensus import lock_scans
from facedb.actions.validation import check_fields
from facedb.errors import Refused
from facedb.models import (
    Annotation,
    AuditEvent,
    Centre,
    Correction,
    ProtocolVersion,
    Quality,
    Role,
    Scan,
    ScanKind,
    Source,
    SourceKind,
    Study,
    User,
)
from facedb.models.sessions import AnnotationSession, Assignment, Case, Mode, Qualification, Turn
from facedb.queries.model_versions import active_first
from facedb.queries.protocols import current_protocol, protocols_in_force
from facedb.queries.transfers import AT_REST

MAX_ASSIGNMENTS = 100_000
WITH_REFERENCE = (Mode.ASSISTED, Mode.QUALIFICATION)


@dataclass(frozen=True)
class Selection:
    """Which scans a session takes. What is left empty does not narrow the choice."""

    centres: Sequence[Centre] = ()
    scans: Sequence[UUID] = ()
    subjects: Sequence[str] = ()  # pseudonyms
    visit: str = ""
    doubted_only: bool = False  # those that the model doubted or failed on
    new_only: bool = False  # those in no other session of this mode
    sample_size: int | None = None


def _shown_points(users: Sequence[User], since: datetime) -> set[tuple[Any, UUID]]:
    """Who has had a model's points, a reference or other annotators' before them, and on which scan."""
    theirs = Assignment.objects.filter(annotator__in=users)
    submitted = (session_access.SHOWS_POINTS | Q(case__session__mode=Mode.QUALIFICATION)) & Q(submitted_at__gt=since)
    under_way = Q(turn=Turn.ADJUDICATION, submitted_at=None, cancelled_at=None)
    shown = set(theirs.filter(submitted | under_way).values_list("annotator", "case__scan"))
    # Withdrawn work counts only if it was opened, or a session closed by mistake would hold back all its scans.
    withdrawn = theirs.filter(session_access.SHOWS_POINTS, cancelled_at__gt=since)
    if rows := list(withdrawn.values_list("pk", "draft_version", "annotator", "case__scan")):
        views = AuditEvent.objects.filter(actor__in=users, created_at__gt=since, verb="view.assignment")
        viewed = set(views.values_list("target_id", flat=True))
        shown |= {(user, scan) for pk, n_saves, user, scan in rows if n_saves or str(pk) in viewed}
    corrected = Annotation.objects.filter(source__name=CORRECTIONS, created_at__gt=since)
    for corrections in (corrected, Correction.objects.all()):
        shown |= set(corrections.filter(created_by__in=users).values_list("created_by", "scan"))
    return shown


class Dealer:
    """Gives each scan to those who have least so far, and may work at its centre."""

    def __init__(self, session: AnnotationSession, annotators: Iterable[User], rng: random.Random) -> None:
        self.study, self.annotators, self.rng = session.study, sorted(annotators, key=lambda user: user.username), rng
        self.load: Counter[User] = Counter()
        self._staff: dict[UUID, list[User]] = {}
        # One person never has a scan in two open sessions: the one could show what the other keeps from them.
        held = Assignment.objects.filter(
            annotator__in=self.annotators, cancelled_at=None, case__session__closed_at=None
        )
        self.held = set(held.exclude(turn=Turn.ADJUDICATION).values_list("annotator", "case__scan"))
        if session.mode == Mode.BLIND and session.repeat_gap_days:
            # Whoever was shown points needs time to forget them.
            self.held |= _shown_points(self.annotators, timezone.now() - timedelta(days=session.repeat_gap_days))

    def staff(self, centre_id: UUID) -> list[User]:
        if centre_id not in self._staff:
            there = set(session_access.staff_at(self.study.centres.filter(pk=centre_id), Role.ANNOTATOR))
            self._staff[centre_id] = [user for user in self.annotators if user in there]
        return self._staff[centre_id]

    def free_for(self, scan_id: UUID, centre_id: UUID) -> list[User]:
        return [user for user in self.staff(centre_id) if (user.pk, scan_id) not in self.held]

    def deal(self, scan_id: UUID, centre_id: UUID, n: int) -> list[User]:
        free = self.free_for(scan_id, centre_id)
        chosen = sorted(free, key=lambda user: (self.load[user], self.rng.random()))[:n]
        self.load.update(chosen)
        self.held |= {(user.pk, scan_id) for user in chosen}
        return chosen


@transaction.atomic
def open_session(
    protocol_version: ProtocolVersion,
    annotators: Sequence[User],
    selection: Selection,
    *,
    by: User,
    reference: Source | None = None,
    **design: Any,
) -> AnnotationSession:
    """`design` holds the session's name and its other fields. A qualification needs the `reference` of its answers."""
    study = protocol_version.study
    access.require(access.studies_where(by, Role.COORDINATOR), study)
    Study.objects.select_for_update().get(pk=study.pk)
    design.setdefault("seed", secrets.randbits(62))
    session = AnnotationSession(study=study, protocol_version=protocol_version, created_by=by, **design)
    if session.mode == Mode.QUALIFICATION:
        session.n_annotators, session.repeat_share = max(len(annotators), 1), 0
    check_fields(session)
    _check_scales(session)
    if not (0 <= session.repeat_share <= 1 and 0 < session.tolerance_mm <= 100 and session.n_annotators >= 1):
        raise Refused(
            "A scan needs an annotator, repeats are 0 to 100%, and the tolerance is above 0 and up to 100 mm."
        )
    rng = random.Random(session.seed)
    dealer = Dealer(session, set(annotators), rng)
    scans = _scans(session, selection, by)
    if session.scales and session.scales[0].of_visit:
        scans = one_for_each_visit(scans)
    references = _references(session, scans, reference)
    rows = [row for row in scans.values_list("pk", "centre_id") if references is None or row[0] in references]
    rows = _staffed(rows, session, dealer)
    session.n_left_out = scans.count() - len(rows)
    if selection.sample_size:
        rows = [rows[i] for i in sorted(rng.sample(range(len(rows)), min(selection.sample_size, len(rows))))]
    if len(rows) * session.n_annotators > MAX_ASSIGNMENTS:
        raise Refused(f"A session holds up to {MAX_ASSIGNMENTS:,} assignments. Open one for each centre or visit.")
    check_qualified(annotators, session)

    session.save()
    session.centres.set(study.centres.filter(pk__in={centre_id for _, centre_id in rows}))
    cases = [
        Case(session=session, scan_id=pk, reference_id=(references or {}).get(pk), created_by=by) for pk, _ in rows
    ]
    Case.objects.bulk_create(cases, batch_size=1000)
    queues: dict[User, list[Assignment]] = defaultdict(list)
    now = timezone.now()
    for index, (case, (scan_id, centre_id)) in enumerate(zip(cases, rows, strict=True)):
        for user in dealer.deal(scan_id, centre_id, session.n_annotators):
            position = rng.random() if session.random_order else index / len(cases)
            queues[user].append(Assignment(case=case, annotator=user, position=position, available_at=now))
    if idle := [user.username for user in dealer.annotators if not any(user in dealer.staff(c) for _, c in rows)]:
        raise Refused(
            f"None of these scans is at a centre of {in_words(idle)}. Leave them out"
            + (", or give their centres reference cases too." if session.mode == Mode.QUALIFICATION else ".")
        )
    for user, firsts in queues.items():
        again = rng.sample(firsts, math.ceil(round(session.repeat_share * len(firsts), 6)))
        firsts += [Assignment(case=a.case, annotator=user, turn=Turn.REPEAT, position=rng.random()) for a in again]
    Assignment.objects.bulk_create((turn for turns in queues.values() for turn in turns), batch_size=1000)
    audit.record("session.opened", session, by=by)
    return session


def _scans(session: AnnotationSession, selection: Selection, by: User) -> Any:
    scans = session_access.workable_scans().annotate(centre_id=F("visit__subject__centre"))
    centres = access.managed_centres(by).filter(study=session.study)
    if selection.centres:
        centres = centres.filter(pk__in=[centre.pk for centre in selection.centres])
    scans = scans.filter(visit__subject__centre__in=centres, kind=session.protocol_version.scan_kind)
    for field, asked, what in (
        ("pk", selection.scans, "Scan"),
        ("visit__subject__pseudonym", selection.subjects, "Subject"),
    ):
        if asked:
            scans = scans.filter(**{f"{field}__in": asked})
            if missing := set(asked) - set(scans.values_list(field, flat=True)):
                raise Refused(
                    f"{what} {min(map(str, missing))} cannot be annotated here. It takes a file of the protocol's "
                    "kind at a chosen centre, consent to analysis, and a scan that is not rejected."
                )
    if selection.visit:
        scans = scans.filter(visit__label=selection.visit)
    if selection.doubted_only:
        scans = scans.filter(quality__in=(Quality.DOUBTFUL, Quality.FAILED, Quality.MANUAL))
    if selection.new_only:
        scans = scans.exclude(
            pk__in=Case.objects.filter(session__study=session.study, session__mode=session.mode).values("scan")
        )
    if not scans.exists():
        raise Refused("No scan fits this choice. A scan needs a file of the protocol's kind, and consent to analysis.")
    return scans.order_by("visit__subject__centre__name", "visit__subject__pseudonym", "visit__label", "created_at")


def _check_scales(session: AnnotationSession) -> None:
    asked = session.rating_scales if session.mode == Mode.RATING else []
    session.rating_scales = [key for key in SCALES if key in asked]
    kinds = {scale.of_visit for scale in session.scales}
    if session.mode == Mode.RATING and len(kinds) != 1:
        raise Refused("Choose the scales to grade by: those for palsy, which grade a visit, or else symmetry.")
    if True in kinds and session.protocol_version.scan_kind != ScanKind.FRONTAL_PHOTO:
        raise Refused("Palsy is graded on a visit's frontal photographs. Choose their protocol.")


def one_for_each_visit(scans: Any) -> Any:
    """The face at rest stands for its visit, or else the visit's first photograph."""
    siblings = scans.filter(visit=OuterRef("visit")).alias(is_moving=~Q(expression__iregex=AT_REST))
    return scans.filter(pk=Subquery(siblings.order_by("is_moving", "created_at", "pk").values("pk")[:1]))


def _references(session: AnnotationSession, scans: QuerySet[Scan], source: Source | None) -> dict[UUID, UUID] | None:
    """For the modes that need one, the annotation that each scan starts from or is marked against."""
    if session.mode not in WITH_REFERENCE:
        return None
    found = Annotation.objects.filter(scan__in=scans.values("pk"), protocol_version=session.protocol_version)
    found = found.filter(superseded_by=None)
    if session.mode == Mode.ASSISTED:
        found, whose = found.filter(source__kind=SourceKind.MODEL), "a model"
    elif source:
        found, whose = found.filter(source=source, assisted_by=None), source.name
    else:
        raise Refused("Choose whose points are the answers of the qualification cases.")
    order = found.order_by(*active_first("source__model_version"), "repeat", "-created_at")
    references = dict(order.reverse().values_list("scan", "pk"))
    if not references:
        raise Refused(f"None of these scans has points by {whose} in {session.protocol_version}.")
    return references


def _staffed(rows: list[tuple[UUID, UUID]], session: AnnotationSession, dealer: Dealer) -> list[tuple[UUID, UUID]]:
    """Leave out the scans that too few of the annotators are free to take."""
    n_needed = 1 if session.mode == Mode.QUALIFICATION else session.n_annotators
    for centre in session.study.centres.filter(pk__in={centre_id for _, centre_id in rows}):
        n_there = len(dealer.staff(centre.pk))
        if n_there < n_needed and session.mode != Mode.QUALIFICATION:
            raise Refused(
                f"Each scan needs {n_needed} annotators, and {n_there} of those chosen may work at {centre}. "
                "Choose more annotators, or leave that centre out."
            )
    free = [row for row in rows if len(dealer.free_for(*row)) >= n_needed]
    if not free:
        raise Refused(
            "These annotators have these scans in a session that is still open, were shown points on them within "
            "the least gap or in an unfinished adjudication or correction, or work at other centres."
        )
    return free


def check_qualified(annotators: Iterable[User], session: AnnotationSession) -> None:
    if not session.qualified_only:
        return
    version = session.protocol_version
    passed = Qualification.objects.filter(session__study=version.study, session__protocol_version__name=version.name)
    qualified = set(passed.filter(passed=True).values_list("annotator", flat=True))
    if others := sorted(user.username for user in annotators if user.pk not in qualified):
        raise Refused(f"No qualification in {version.name} has been passed by {', '.join(others)}.")


def landmarks_to_redo(session: AnnotationSession, in_force: Sequence[ProtocolVersion] = ()) -> list[str]:
    """What the protocol now in force has added or redefined since this session's, unless that is being redone."""
    known = in_force or protocols_in_force(session.study)
    newest = next((each for each in known if each.use == session.protocol_version.use), None)
    if not newest or session.mode in (Mode.QUALIFICATION, Mode.RATING) or hasattr(session, "redone_by"):
        return []
    return newest.protocol.changed_since(session.protocol_version.protocol)


@transaction.atomic
def redo_session(session: AnnotationSession, *, by: User) -> AnnotationSession:
    """Have each annotator place the changed landmarks alone. Work that is still open follows as it is submitted."""
    access.require(session_access.managed_sessions(by), session)
    session = AnnotationSession.objects.select_for_update().get(pk=session.pk)
    version = current_protocol(session.study, session.protocol_version.scan_kind, session.protocol_version.track)
    if not version or not landmarks_to_redo(session):
        raise Refused("No landmark has changed since this session's protocol version, or it is being redone already.")
    kept = ("study", "n_annotators", "repeat_share", "repeat_gap_days", "random_order", "tolerance_mm", "seed")
    redo = AnnotationSession.objects.create(
        name=f"{session.name[:80]} (v{version.version} redo)",
        protocol_version=version,
        redoes=session,
        qualified_only=session.qualified_only,
        created_by=by,
        **{field: getattr(session, field) for field in kept},
    )
    redo.centres.set(session.centres.all())
    lock_scans(session.cases.values("scan"))
    usable = Assignment.objects.filter(case__session=session, cancelled_at=None, unusable_reason="")
    scan_ids = session.cases.filter(pk__in=usable.values("case")).values_list("scan", flat=True)
    Case.objects.bulk_create((Case(session=redo, scan_id=pk, created_by=by) for pk in scan_ids), batch_size=1000)
    add_redos(redo, Assignment.objects.filter(case__session=session))
    audit.record("session.opened", redo, by=by)
    return redo


def add_redos(redo: AnnotationSession, earlier: QuerySet[Assignment]) -> None:
    """Give the annotators of the submitted `earlier` turns those scans again, in the session that redoes them."""
    done = earlier.filter(submitted_at__isnull=False, unusable_reason="", redone_by=None).exclude(
        turn=Turn.ADJUDICATION
    )
    scans = earlier.values("case__scan")
    case_ids = dict(redo.cases.filter(scan__in=scans).values_list("scan", "pk"))
    live = Assignment.objects.filter(case__session=redo, case__scan__in=scans, turn=Turn.FIRST, cancelled_at=None)
    firsts = {(turn.case_id, turn.annotator_id): turn for turn in live}
    made = []
    for old in done.select_related("case").order_by("turn"):
        key = (case_ids[old.case.scan_id], old.annotator_id)
        position = random.Random(f"{redo.seed} {old.position}").random() if redo.random_order else old.position
        new = Assignment(case_id=key[0], annotator_id=key[1], turn=old.turn, position=position, redoes=old)
        if old.turn == Turn.FIRST and key not in firsts:
            new.available_at, firsts[key] = timezone.now(), new
            made.append(new)
        elif old.turn == Turn.REPEAT and key in firsts:
            seen_at = firsts[key].submitted_at
            new.available_at = seen_at and seen_at + timedelta(days=redo.repeat_gap_days)
            made.append(new)
    Assignment.objects.bulk_create(made, batch_size=1000)
