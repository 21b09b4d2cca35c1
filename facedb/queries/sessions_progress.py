"""The progress board, and the annotator's queue."""

from typing import Any

from django.db.models import Avg, Count, Q, QuerySet
from django.utils import timezone

from facedb.access import sessions as access
from facedb.models import Study, User
from facedb.models.sessions import AnnotationSession, Assignment, Case, CaseState, Mode, Qualification, Turn


def _counts() -> dict[str, Any]:
    is_open = Q(submitted_at=None)
    return {
        "n_total": Count("pk"),
        "n_submitted": Count("pk", filter=~is_open),
        "n_started": Count("pk", filter=is_open & Q(draft__isnull=False)),
        "n_waiting": Count("pk", filter=is_open & (Q(available_at=None) | Q(available_at__gt=timezone.now()))),
        "mean_seconds": Avg("seconds", filter=~is_open & Q(unusable_reason="", seconds__gt=0)),
    }


def _work(user: User) -> QuerySet[Assignment]:
    # Open work on a scan that was since rejected, or whose subject withdrew, will never be done.
    possible = Q(submitted_at__isnull=False) | access.is_workable("case__scan__")
    return access.counted_assignments(user).filter(possible).exclude(turn=Turn.ADJUDICATION)


def progress(user: User, session: AnnotationSession) -> dict[str, Any]:
    """The session's work at the centres that the user coordinates."""
    work = _work(user).filter(case__session=session)

    def grouped(field: str) -> list[dict[str, Any]]:
        rows = work.values(field).annotate(**_counts()).order_by(field)
        return [{"name": row.pop(field), **row} for row in map(dict, rows)]

    states = access.managed_cases(user).filter(session=session).values_list("state").annotate(Count("pk"))
    return {
        "all": work.aggregate(**_counts()),
        "centres": grouped(f"{access.CENTRE}__name"),
        "annotators": grouped("annotator__username"),
        "cases": dict.fromkeys(CaseState.values, 0) | dict(states),
    }


def session_rows(user: User, study: Study) -> list[dict[str, Any]]:
    counts = _work(user).filter(case__session__study=study).values("case__session").annotate(**_counts())
    by_session = {row["case__session"]: row for row in counts}
    n_disputed = dict(disputed_cases(user, study).values_list("session").annotate(Count("pk")))
    return [
        {"session": session, "counts": by_session.get(session.pk), "n_disputed": n_disputed.get(session.pk, 0)}
        for session in access.visible_sessions(user).filter(study=study).select_related("protocol_version")
    ]


def disputed_cases(user: User, study: Study) -> QuerySet[Case]:
    cases = access.managed_cases(user).filter(session__study=study, state=CaseState.DISPUTED)
    return cases.filter(access.is_workable("scan__"))


def qualifications(user: User, session: AnnotationSession) -> QuerySet[Qualification]:
    annotators = access.counted_assignments(user).filter(case__session=session).values("annotator")
    return session.qualifications.filter(annotator__in=annotators).select_related("annotator")


def queue(user: User, study: Study) -> list[dict[str, Any]]:
    """A row for each session in which the user has had work. Repeats that are not yet due are not counted."""
    own = access.own_assignments(user).filter(case__session__study=study)
    rows = []
    for session in AnnotationSession.objects.filter(pk__in=own.values("case__session")).order_by("created_at"):
        waiting = access.open_assignments(user).filter(case__session=session)
        started = waiting.filter(draft__isnull=False)
        is_practice = session.mode == Mode.QUALIFICATION
        practised = access.practised_assignments(user).filter(case__session=session)
        rows.append(
            {
                "session": session,
                "n_open": waiting.count(),
                "n_submitted": own.filter(case__session=session).exclude(submitted_at=None).count(),
                "next": started.first() or waiting.first(),
                "is_started": started.exists(),
                "practised": practised.order_by("submitted_at") if is_practice else [],
                "qualification": session.qualifications.filter(annotator=user).first(),
                "has_results": access.reviewable_assignments(user).filter(case__session=session).exists(),
            }
        )
    return sorted(rows, key=lambda row: not row["n_open"])
