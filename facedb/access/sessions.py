"""Who may see or do what in annotation sessions."""

from typing import Any
from uuid import UUID

from django.db.models import Q, QuerySet
from django.utils import timezone

from facedb.access.compiled import CompiledIds, compiled
from facedb.access.conditions import at_centres
from facedb.access.reading import found_once
from facedb.access.roles import centres_where, managed_centres, unended
from facedb.models import Centre, Purpose, Quality, Role, Scan, ScanKind, Still, Transfer, User
from facedb.models.sessions import AnnotationSession, Assignment, Case, Mode, Turn

CENTRE = "case__scan__visit__subject__centre"
QUEUE_ORDER = ("case__session__created_at", "position")
SHOWS_POINTS = Q(turn=Turn.ADJUDICATION) | Q(case__session__mode=Mode.ASSISTED)


def blind_assignments() -> QuerySet[Assignment]:
    """Everyone's assignments that keep their annotator from seeing any points on the scan."""
    # A blind round lasts until it is closed. Were it lifted scan by scan, those that stayed blind would be the repeats.
    blind = Q(case__session__mode__in=(Mode.BLIND, Mode.RATING)) | Q(
        case__session__mode=Mode.QUALIFICATION, submitted_at=None
    )
    live = Assignment.objects.filter(cancelled_at=None, case__session__closed_at=None)
    return live.filter(blind).exclude(turn=Turn.ADJUDICATION)


def blind_scans(user: User) -> QuerySet[Scan]:
    """The scans on which the user may see nobody's points, their own included."""
    return Scan.objects.filter(pk__in=blind_ids(user))


def blind_ids(user: User) -> CompiledIds:
    return found_once(_blind_ids(user))


@compiled
def _blind_ids(user: User) -> QuerySet[Any, Any]:
    # With `distinct`, PostgreSQL works each step out by itself, from the user's few rows.
    own = blind_assignments().filter(annotator_id=user.pk).values("case__scan").distinct()
    # A photograph shows the tracing that was transferred to it, and every scan of its visit the skeletal class.
    transferred = Transfer.objects.filter(tracing__scan__in=own).values("annotation__scan__visit").distinct()
    # The frames of one clip have nearly the same points.
    frames = Still.objects.filter(clip__stills__scan__in=own).values("scan")
    # Any scan's measures would sway a grade of its visit.
    graded = blind_assignments().filter(annotator_id=user.pk, case__session__mode=Mode.RATING)
    of_visits = Scan.objects.filter(visit__in=graded.values("case__scan__visit").union(transferred)).values("pk")
    return own.union(frames, of_visits)


def workable_scans() -> QuerySet[Scan]:
    return Scan.objects.filter(is_workable())


def is_workable(scan: str = "") -> Q:
    """Whether the scan at this prefix may be shown for annotation: its subject consents, and nobody has rejected it."""
    from facedb.access.records import consents  # which imports this module for `blind_scans`

    # A clip is annotated through its stills.
    barred = {"preview_sha256": "", "quality": Quality.REJECTED, "kind": ScanKind.VIDEO}
    return Q(consents(f"{scan}visit__subject", Purpose.ANALYSIS), *(~Q((scan + k, v)) for k, v in barred.items()))


def own_assignments(user: User) -> QuerySet[Assignment]:
    """The user's work, open or submitted. A repeat does not exist for them before its day."""
    return _due(user, _own_ids(user))


def open_assignments(user: User) -> QuerySet[Assignment]:
    """The user's queue, in order."""
    return _due(user, _own_ids(user, submitted_at=None)).order_by(*QUEUE_ORDER)


def own_assignment(user: User, pk: UUID | str) -> Assignment | None:
    """One of `own_assignments`, for each autosave: the blind is looked into only where it could matter."""
    given = _due(user, _own_ids(user, heeds_blind=False)).annotate(shows_points=SHOWS_POINTS).filter(pk=pk)
    for assignment in given.select_related("case__session__protocol_version", "case__scan"):
        if not assignment.shows_points or own_assignments(user).filter(pk=pk).exists():
            return assignment
    return None


def _due(user: User, ids: CompiledIds) -> QuerySet[Assignment]:
    return Assignment.objects.filter(pk__in=ids, annotator_id=user.pk, available_at__lte=timezone.now())


@compiled
def _own_ids(user: User, *, heeds_blind: bool = True, **only: None) -> QuerySet[Any, Any]:
    as_annotator = at_centres(CENTRE, centres_where(user, Role.ANNOTATOR))
    as_adjudicator = Q(turn=Turn.ADJUDICATION) & at_centres(CENTRE, managed_centres(user))
    own = Assignment.objects.filter(as_annotator | as_adjudicator, annotator_id=user.pk, cancelled_at=None, **only)
    own = own.filter(Q(redoes=None) | Q(redoes__submitted_at__isnull=False), is_workable("case__scan__"))
    if heeds_blind:
        own = own.exclude(SHOWS_POINTS & Q(case__scan__in=blind_scans(user)))
    return own.values("pk").distinct()  # which PostgreSQL plans by itself, in a fraction of the time


def practised_assignments(user: User) -> QuerySet[Assignment]:
    """The qualification cases whose answer the user may now see."""
    submitted = own_assignments(user).filter(case__session__mode=Mode.QUALIFICATION, submitted_at__isnull=False)
    return submitted.exclude(case__scan__in=blind_scans(user))


def reviewable_assignments(user: User) -> QuerySet[Assignment]:
    """The work on which the user may see their own bias and repeatability: that of closed rounds."""
    submitted = own_assignments(user).filter(case__session__closed_at__isnull=False, submitted_at__isnull=False)
    measured = submitted.exclude(annotation=None).exclude(turn=Turn.ADJUDICATION)
    return measured.exclude(case__scan__in=blind_scans(user))


def visible_sessions(user: User) -> QuerySet[AnnotationSession]:
    there = AnnotationSession.centres.through.objects.filter(centre__in=managed_centres(user))
    return AnnotationSession.objects.filter(pk__in=there.values("annotationsession"))


def managed_sessions(user: User) -> QuerySet[AnnotationSession]:
    """Those that the user may close or redo, because they coordinate all of their centres."""
    return visible_sessions(user).exclude(centres__in=Centre.objects.exclude(pk__in=managed_centres(user)))


def counted_assignments(user: User) -> QuerySet[Assignment]:
    """What the user's progress board may count. Only `managed_assignments` may be listed."""
    return Assignment.objects.filter(**{f"{CENTRE}__in": managed_centres(user)}, cancelled_at=None)


def managed_cases(user: User) -> QuerySet[Case]:
    # A case tells who repeats it, and where its annotators differ.
    there = Case.objects.filter(scan__visit__subject__centre__in=managed_centres(user))
    return there.exclude(scan__in=blind_scans(user))


def managed_assignments(user: User) -> QuerySet[Assignment]:
    return counted_assignments(user).exclude(case__scan__in=blind_scans(user))


def staff_at(centres: QuerySet[Centre], *roles: Role) -> QuerySet[User]:
    """The active accounts that hold one of the roles at any of the centres."""
    everywhere = Q(memberships__centre=None, memberships__study__in=centres.values("study"))
    held = (Q(memberships__centre__in=centres) | everywhere) & Q(memberships__role__in=roles) & unended("memberships__")
    return User.objects.filter(pk__in=User.objects.filter(held, is_active=True).values("pk")).order_by("username")
