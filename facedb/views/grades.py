"""The page on which an annotator grades a visit or a scan."""

from typing import Any
from uuid import UUID

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.utils.html import format_html
from django.views.decorators.http import require_http_methods

from facedb.access import sessions as access
from facedb.actions import grades
from facedb.errors import Refused
from facedb.models.sessions import Assignment, Mode
from facedb.queries.annotate_tasks import loaded, rest_of_queue
from facedb.queries.grades import grading_task
from facedb.views.pages import Request, study_page

MAX_REASON = Assignment._meta.get_field("unusable_reason").max_length


def _answers(request: Request, assignment: Assignment) -> dict[str, Any]:
    typed = {
        item.key: request.POST.get(item.key, "") for scale in assignment.case.session.scales for item in scale.items
    }
    return {key: int(text) if text.isdecimal() and len(text) < 9 else text for key, text in typed.items() if text}


def _outcome(words: str) -> HttpResponse:
    return HttpResponse(format_html('<span id="outcome">{}</span>', words))


@require_http_methods(["GET", "POST"])
def grade(request: Request, assignment_id: UUID) -> HttpResponse:
    own = loaded(access.own_assignments(request.user)).filter(case__session__mode=Mode.RATING)
    assignment, problem = get_object_or_404(own, pk=assignment_id), ""
    answers = _answers(request, assignment)
    if request.method == "POST":
        try:
            if request.htmx:
                # Another tab may have answered what this one has left blank.
                kept = (assignment.draft or {}).get("answers", {})
                grades.keep_answers(assignment.pk, kept | answers, by=request.user)
                return _outcome("Saved.")
            reason = request.POST.get("unusable_reason", "")[:MAX_REASON] if "report" in request.POST else ""
            if "report" in request.POST and not reason.strip():
                raise Refused("Say why this cannot be graded.")
            grades.submit_grades(assignment.pk, answers, unusable_reason=reason, by=request.user)
        except Refused as refusal:
            if request.htmx:
                return _outcome(f"Not saved. {refusal}")
            problem = str(refusal)
        else:
            following = rest_of_queue(assignment).first()
            return redirect("grade", following.pk) if following else redirect("annotate-queue", assignment.study_id)
    if assignment.submitted_at:
        messages.info(request, "Those grades are submitted. A coordinator can reopen them if you need to change them.")
        return redirect("annotate-queue", assignment.study_id)
    task = grading_task(assignment)
    for item in (item for scale in task["scales"] for group in scale["groups"] for item in group["items"]):
        item["value"] = (answers if problem else task["answers"]).get(item["key"], "")
        item["choices"] = list(enumerate(item["words"], item["lowest"]))
    context = {"task": task, "problem": problem, "viewer": task["views"][0] | {"frame": task["frame"], "sets": []}}
    return study_page(request, assignment.case.session.study, "grades/grade.html", context)
