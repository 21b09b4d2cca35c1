"""The progress board, and the annotator's queue."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from django.db.models import Count, F, Q, QuerySet, Sum, Window
from django.db.models.functions import RowNumber
from django.utils import timezone

from facedb.access import sessions as access
from facedb.models import Study, User
from facedb.models.sessions import AnnotationSession, Assignment, Case, CaseState, Qualification, Turn

COUNTS = ("n_total", "n_submitted", "n_started", "n_waiting", "n_timed", "total_seconds")


def _counts() -> dict[str, Any]:
    is_open = Q(submitted_at=None)
    is_timed = ~is_open & Q(unusable_reason="", seconds__gt=0)
    return {
        "n_total": Count("pk"),
        "n_submitted": Count("pk", filter=~is_open),
        "n_started": Count("pk", filter=is_open & Q(draft__isnull=False)),
        "n_waiting": Count("pk", filter=is_open & (Q(available_at=None) | Q(available_at__gt=timezone.now()))),
        "n_timed": Count("pk", filter=is_timed),
        "total_seconds": Sum("seconds", filter=is_timed, default=0.0),
    }


def _summed(rows: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    total = {name: sum(row[name] for row in rows) for name in COUNTS}
    seconds, n_timed = total.pop("total_seconds"), total.pop("n_timed")
    return total | {"mean_seconds": seconds / n_timed if n_timed else None}


def _work(user: User) -> QuerySet[Assignment]:
    # Open work on a scan that was since rejected, or whose subject withdrew, will never be done.
    possible = Q(submitted_at__isnull=False) | access.is_workable("case__scan__")
    return access.counted_assignments(user).filter(possible).exclude(turn=Turn.ADJUDICATION)


def progress(user: User, session: AnnotationSession) -> dict[str, Any]:
    """The session's work at the centres that the user coordinates."""
    work = _work(user).filter(case__session=session)
    cells = list(work.values(centre=F(f"{access.CENTRE}__name"), person=F("annotator__username")).annotate(**_counts()))

    def grouped(field: Literal["centre", "person"]) -> list[dict[str, Any]]:
        names = sorted({cell[field] for cell in cells}, key=str.casefold)
        return [{"name": name, **_summed([cell for cell in cells if cell[field] == name])} for name in names]

    states = access.managed_cases(user).filter(session=session).values_list("state").annotate(Count("pk"))
    return {
        "all": _summed(cells),
        "centres": grouped("centre"),
        "annotators": grouped("person"),
        "cases": dict.fromkeys(CaseState.values, 0) | dict(states),
    }


def session_counts(user: User, study: Study) -> dict[str, dict[str, Any]]:
    """By the id of each session that has work at the centres which the user coordinates."""
    counts = _work(user).filter(case__session__study=study).values("case__session").annotate(**_counts())
    n_disputed = dict(disputed_cases(user, study).values_list("session").annotate(Count("pk")))
    return {
        str(row["case__session"]): _summed([row]) | {"n_disputed": n_disputed.get(row["case__session"], 0)}
        for row in counts
    }


def disputed_cases(user: User, study: Study) -> QuerySet[Case]:
    cases = access.managed_cases(user).filter(session__study=study, state=CaseState.DISPUTED)
    return cases.filter(access.is_workable("scan__"))


def qualifications(user: User, session: AnnotationSession) -> QuerySet[Qualification]:
    annotators = access.counted_assignments(user).filter(case__session=session).values("annotator")
    return session.qualifications.filter(annotator__in=annotators).select_related("annotator")


def queue(user: User, study: Study) -> list[dict[str, Any]]:
    """A row for each session in which the user has had work. Repeats that are not yet due are not counted."""
    own = access.own_assignments(user).filter(case__session__study=study)
    is_open = Q(submitted_at=None)
    counts = own.values("case__session").annotate(
        n_open=Count("pk", filter=is_open), n_submitted=Count("pk", filter=~is_open)
    )
    by_session = {row["case__session"]: row for row in counts}
    waiting = own.filter(is_open).annotate(session=F("case__session"), is_started=Q(draft__isnull=False))
    rank = Window(RowNumber(), "case__session", [F("is_started").desc(), "position"])
    firsts = {
        row["session"]: row for row in waiting.alias(rank=rank).filter(rank=1).values("pk", "session", "is_started")
    }
    practised = access.practised_assignments(user).filter(case__session__study=study).order_by("submitted_at")
    practice = list(practised.values_list("case__session", "pk"))
    results = {each.session_id: each for each in user.qualifications.filter(session__study=study)}
    reviewable = set(access.reviewable_assignments(user).values_list("case__session", flat=True).distinct())
    sessions = AnnotationSession.objects.filter(pk__in=by_session).order_by("created_at")
    rows = [
        {
            **by_session[session.pk],
            "session": session,
            "next": firsts.get(session.pk),
            "practised": [pk for of_session, pk in practice if of_session == session.pk],
            "qualification": results.get(session.pk),
            "has_results": session.pk in reviewable,
        }
        for session in sessions.select_related("protocol_version")
    ]
    return sorted(rows, key=lambda row: not row["n_open"])
