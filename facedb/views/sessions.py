"""The coordinator's pages on annotation sessions."""

from typing import Any
from uuid import UUID

from django.contrib import messages
from django.db.models import F, QuerySet
from django.forms import Form
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.template.defaultfilters import pluralize
from django.views.decorators.http import require_GET, require_http_methods, require_POST

from analytics.grading import SCORE_LABELS
from facedb import audit
from facedb.access import sessions as access
from facedb.access.grades import current_ratings
from facedb.actions import sessions, sessions_planning
from facedb.actions.briefs import brief
from facedb.downloads.responses import CSV, file_response
from facedb.errors import Refused
from facedb.models import Role
from facedb.models.sessions import AnnotationSession, Case, CaseState, Turn
from facedb.queries import sessions_progress
from facedb.queries.annotate_drafts import Placement
from facedb.views.pages import Request, paged, refusals_shown, study_or_404, study_page
from facedb.views.sessions_forms import AdjudicatorForm, DisputeForm, ReassignForm, ReopenForm, SessionForm
from facedb.views.viewer import point_set, viewer_of
from landmarking.formats.csv_writing import csv_bytes


def _session(request: Request, session_id: UUID) -> AnnotationSession:
    return get_object_or_404(access.visible_sessions(request.user), pk=session_id)


def _cleaned(form: Form) -> dict[str, Any]:
    if not form.is_valid():
        raise Refused(" ".join(f"{form[name].label}: {errors[0]}" for name, errors in form.errors.items()))
    return form.cleaned_data


@require_GET
def index(request: Request, study_id: UUID) -> HttpResponse:
    study = study_or_404(request, study_id, Role.COORDINATOR)
    answer = brief("sessions", study, by=request.user)
    listed = access.visible_sessions(request.user).filter(study=study).select_related("protocol_version")
    rows = [{"session": each, "counts": answer.content.get(str(each.pk))} for each in listed]
    return study_page(request, study, "sessions/index.html", {"rows": rows, "answer": answer})


@require_http_methods(["GET", "POST"])
def new(request: Request, study_id: UUID) -> HttpResponse:
    study = study_or_404(request, study_id, Role.COORDINATOR)
    form = SessionForm(request.POST or None, study, request.user)
    if "scans" in request.GET:
        form.initial = {"scans": request.GET.getlist("scans"), "protocol_version": request.GET.get("protocol_version")}
    elif "by_hand" in request.GET:
        form.initial = {"doubted_only": True, "new_only": True}
    if form.is_valid():
        with refusals_shown(form):
            session = sessions_planning.open_session(**form.arguments(), by=request.user)
            n_scans = session.cases.count()
            messages.success(request, f"The session is open, with {n_scans} scan{pluralize(n_scans)}.")
            if session.n_left_out:
                why = "the annotators have them in another open session, or saw points on them within the least gap"
                if session.mode in sessions_planning.WITH_REFERENCE:
                    why = "they lack the points that this kind of work needs, or annotators who are free for them"
                messages.warning(request, f"{session.n_left_out} more fit your choice, but {why}.")
            return redirect("session", session.pk)
    return study_page(request, study, "sessions/new.html", {"form": form})


@require_GET
def board(request: Request, session_id: UUID) -> HttpResponse:
    session, user = _session(request, session_id), request.user
    cases = access.managed_cases(user).filter(session=session).select_related("scan__visit__subject__centre")
    if (state := request.GET.get("state")) in CaseState.values:
        cases = cases.filter(state=state)
    answer = brief("progress", session.study, session=str(session.pk), by=user)
    n_cases = answer.content.get("cases", {})
    context = {
        "session": session,
        "answer": answer,
        "progress": answer.content,
        "states": [(value, label, n_cases.get(value)) for value, label in CaseState.choices],
        "page": paged(request, cases.order_by(F("worst_mm").desc(nulls_last=True), "created_at", "id")),
        "is_blind": session.cases.filter(scan__in=access.blind_scans(user)).exists(),
        "manages": access.managed_sessions(user).filter(pk=session.pk).exists(),
        "to_redo": sessions_planning.landmarks_to_redo(session),
        "qualifications": sessions_progress.qualifications(user, session),
        "reassign_form": ReassignForm(None, session, user),
        "dispute_form": DisputeForm(None, session, user),
        "adjudicator_form": AdjudicatorForm(None, session, user),
    }
    return study_page(request, session.study, "sessions/board.html", context)


@require_GET
def progress_table(request: Request, session_id: UUID) -> HttpResponse:
    progress = sessions_progress.progress(request.user, session := _session(request, session_id))
    audit.record("download.progress", session, by=request.user)
    columns = list(progress["all"])
    rows = [[by, row["name"], *map(row.get, columns)] for by in ("annotator", "centre") for row in progress[f"{by}s"]]
    return file_response("progress.csv", csv_bytes(["by", "name", *columns], rows), CSV)


@require_POST
def close(request: Request, session_id: UUID) -> HttpResponse:
    with refusals_shown(request):
        sessions.close_session(_session(request, session_id), by=request.user)
        messages.success(request, "The session is closed. Its annotators can now see their own results.")
    return redirect("session", session_id)


@require_POST
def redo(request: Request, session_id: UUID) -> HttpResponse:
    with refusals_shown(request):
        session_id = sessions_planning.redo_session(_session(request, session_id), by=request.user).pk
    return redirect("session", session_id)


@require_POST
def reassign(request: Request, session_id: UUID) -> HttpResponse:
    session = _session(request, session_id)
    with refusals_shown(request):
        data = _cleaned(ReassignForm(request.POST, session, request.user))
        n_moved, n_kept = sessions.reassign(session, data["annotator"], data["to"], by=request.user)
        messages.success(request, f"{n_moved} scan{pluralize(n_moved)} moved.")
        if n_kept:
            messages.warning(request, f"{n_kept} could not: the others have them already, or work at other centres.")
    return redirect("session", session_id)


@require_POST
def dispute(request: Request, session_id: UUID) -> HttpResponse:
    session = _session(request, session_id)
    with refusals_shown(request):
        data = _cleaned(DisputeForm(request.POST, session, request.user))
        n_cases = sessions.dispute(session, data["landmarks"], data["centre"], by=request.user)
        messages.success(request, f"{n_cases} finished scan{pluralize(n_cases)} sent to adjudication.")
    return redirect("session", session_id)


def _adjudicate(request: Request, session: AnnotationSession, cases: QuerySet[Case]) -> HttpResponse:
    with refusals_shown(request):
        adjudicator = _cleaned(AdjudicatorForm(request.POST, session, request.user))["adjudicator"] or request.user
        turns = sessions.adjudicate(cases, adjudicator, by=request.user)
        if adjudicator == request.user:
            return redirect("annotate", turns[0].pk)
        messages.success(request, f"{adjudicator} has {len(turns)} scan{pluralize(len(turns))} to adjudicate.")
    return redirect("session", session.pk)


@require_POST
def adjudicate_all(request: Request, session_id: UUID) -> HttpResponse:
    session = _session(request, session_id)
    return _adjudicate(request, session, session.cases.all())


@require_POST
def adjudicate(request: Request, case_id: UUID) -> HttpResponse:
    cases = access.managed_cases(request.user).filter(pk=case_id)
    return _adjudicate(request, get_object_or_404(cases).session, cases)


@require_GET
def case(request: Request, case_id: UUID) -> HttpResponse:
    case = get_object_or_404(access.managed_cases(request.user), pk=case_id)
    scan, protocol = case.scan, case.session.protocol_version.protocol
    turns = case.assignments.filter(cancelled_at=None).select_related("annotator", "annotation").order_by("created_at")
    shown = [
        (f"{turn.annotator}{' (repeat)' * (turn.turn == Turn.REPEAT)}", turn.annotation)
        for turn in turns.exclude(turn=Turn.ADJUDICATION)
    ]
    sets = [
        point_set(label, protocol.names, Placement.of(annotation, protocol).points)
        for label, annotation in [*shown, ("Consensus", case.consensus)]
        if annotation
    ]
    for turn in turns:
        given = current_ratings().filter(assignment=turn).values_list("scale_name", "value")
        turn.scores = [(SCORE_LABELS[name], value) for name, value in given.order_by("scale_name")]  # type: ignore[attr-defined]
    context = {"case": case, "session": case.session, "scan": scan, "turns": turns, "viewer": viewer_of(scan, sets)}
    return study_page(request, case.session.study, "sessions/case.html", context)


@require_POST
def reopen(request: Request, assignment_id: UUID) -> HttpResponse:
    assignment = get_object_or_404(access.managed_assignments(request.user), pk=assignment_id)
    with refusals_shown(request):
        sessions.reopen(assignment, _cleaned(ReopenForm(request.POST))["reason"], by=request.user)
        messages.success(request, f"It is back in the queue of {assignment.annotator}.")
    return redirect("session-case", assignment.case_id)
