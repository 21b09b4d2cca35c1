"""The annotator's pages."""

import math
from operator import itemgetter
from pathlib import Path
from typing import Any
from uuid import UUID

import numpy as np
from django.conf import settings
from django.contrib import messages
from django.http import Http404, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.csrf import ensure_csrf_cookie
from django.views.decorators.http import require_GET

from facedb.access import sessions as access
from facedb.models import Role, Study
from facedb.queries import annotate_tasks as tasks
from facedb.queries import sessions_progress
from facedb.queries.annotate_directions import along_head, axes_of, direction
from facedb.queries.annotate_guide import template_glb
from facedb.queries.sessions_agreement import Practice, own_results
from facedb.views.pages import Request, study_or_404, study_page
from facedb.views.viewer import point_set

ANY_ID = UUID(int=0)  # the tool puts each assignment's id in its place
# Named in the page, so that the browser need not discover them one level of imports after another.
STATIC = Path(__file__).parent.parent / "static"
MODULES = [
    path.relative_to(STATIC).as_posix()
    for folder in ("annotate", "viewer")
    for path in sorted((STATIC / folder).glob("*.js"))
    if not path.name.startswith(("protocol", "viewer"))
]


@require_GET
def queue(request: Request, study_id: UUID) -> HttpResponse:
    study = study_or_404(request, study_id, Role.ANNOTATOR, Role.COORDINATOR)
    return study_page(request, study, "annotate/queue.html", {"rows": sessions_progress.queue(request.user, study)})


@require_GET
@ensure_csrf_cookie
def tool(request: Request, assignment_id: UUID) -> HttpResponse:
    assignment = get_object_or_404(tasks.loaded(access.own_assignments(request.user)), pk=assignment_id)
    if assignment.case.session.scales:
        return redirect("grade", assignment.pk)
    if assignment.submitted_at:
        messages.info(request, "That scan is submitted. A coordinator can reopen it if you need to change it.")
        return redirect("annotate-queue", assignment.study_id)
    urls = {
        "task": reverse("api-assignment-detail", args=[ANY_ID]),
        "draft": reverse("api-assignment-draft", args=[ANY_ID]),
        "submit": reverse("api-assignment-submit", args=[ANY_ID]),
        "tool": reverse("annotate", args=[ANY_ID]),
        "feedback": reverse("annotate-feedback", args=[ANY_ID]),
        "queue": reverse("annotate-queue", args=[assignment.study_id]),
    }
    return tool_page(request, assignment.case.session.study, tasks.task(assignment), urls)


def tool_page(request: Request, study: Study, task: dict[str, Any], urls: dict[str, str]) -> HttpResponse:
    if study.locked_at:  # nothing could be saved, as the overview says
        return redirect("study", study.pk)
    urls = urls | {"template": reverse("annotate-template")}
    setup = {"task": task, "urls": urls, "any_id": ANY_ID, "csrf_cookie": settings.CSRF_COOKIE_NAME}
    context = {"setup": setup, "task": task, "study": study, "modules": MODULES}
    return render(request, "annotate/tool.html", context)


@require_GET
def template(request: Request) -> HttpResponse:
    headers = {"Content-Encoding": "gzip", "Cache-Control": "private, max-age=3600"}
    return HttpResponse(template_glb(), content_type="model/gltf-binary", headers=headers)


@require_GET
def feedback(request: Request, assignment_id: UUID) -> HttpResponse:
    assignment = get_object_or_404(tasks.loaded(access.practised_assignments(request.user)), pk=assignment_id)
    session, scan, practice = assignment.case.session, assignment.case.scan, Practice.of(assignment)
    protocol = session.protocol_version.protocol
    measured = np.isfinite(practice.error_mm)
    answers, axes = practice.reference.points, axes_of(session.protocol_version)
    has_pose = np.isfinite(answers + protocol.template).all(axis=1).sum() >= 3
    offsets = along_head(practice.own.points - answers, answers, protocol) if has_pose else answers * np.nan
    rows = [
        {"landmark": landmark, "error_mm": error_mm if is_measured else None, "has_answer": np.isfinite(answer).all()}
        | {"direction": direction(offset, axes) if round(error_mm, 2) > 0 else ""}
        for landmark, error_mm, is_measured, answer, offset in zip(
            protocol.landmarks, practice.error_mm.tolist(), measured, answers, offsets, strict=True
        )
    ]
    viewer = {
        "kind": scan.kind,
        "url": reverse("api-assignment-scan", args=[assignment.pk]),
        "frame": tasks.coarse_frame(assignment),
        "mm_per_unit": scan.scale and scan.scale.mm_per_unit,
        "sets": [
            point_set("Reference", protocol.names, practice.reference.points),
            point_set("You", protocol.names, practice.own.points),
        ],
    }
    context = {
        "session": session,
        "rows": sorted(rows, key=lambda row: -float(row["error_mm"] or 0)),
        "mean_mm": practice.error_mm[measured].mean() if measured.any() else None,
        "n_points": measured.sum(),
        "is_scaled": scan.scale is not None,
        "viewer": viewer,
        "next": tasks.rest_of_queue(assignment).first(),
        "qualification": session.qualifications.filter(annotator=request.user).first(),
    }
    return study_page(request, session.study, "annotate/feedback.html", context)


@require_GET
def results(request: Request, session_id: UUID) -> HttpResponse:
    own = access.reviewable_assignments(request.user).filter(case__session=session_id)
    if not (one := own.first()):
        raise Http404
    session = one.case.session
    found = own_results(session, own)
    biased = [
        row | {"distance_mm": math.hypot(*row["bias_mm"]), "direction": direction(row["bias_mm"], found["axes"])}
        for row in found["landmarks"]
        if row["n_scans"]
    ]
    repeated = [row for row in found["landmarks"] if row["n_repeats"]]
    context = found | {
        "session": session,
        "most_biased": max(biased, key=itemgetter("distance_mm"), default=None),
        "least_steady": max(repeated, key=itemgetter("repeat_mm"), default=None),
    }
    return study_page(request, session.study, "annotate/results.html", context)
