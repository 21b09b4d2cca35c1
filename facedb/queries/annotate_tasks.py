"""Everything that an annotator's browser learns about an assignment. Nothing in it is the same for a repeat."""

from typing import Any

import numpy as np
from django.db.models import Count, QuerySet, Window
from django.urls import reverse
from django.utils.crypto import salted_hmac

from facedb.access import sessions as access
from facedb.models import ScaleBasis, ScanKind, SourceKind
from facedb.models.sessions import Assignment, Turn
from facedb.queries.annotate_drafts import Placement, current_draft, names_to_place, suggestion
from facedb.queries.annotate_guide import FACE_CENTRE, FACE_SPAN_MM, guide
from facedb.queries.sessions_agreement import first_turns
from landmarking.protocols.plausibility import LEAST_POINTS, onto_template


def loaded(assignments: QuerySet[Assignment]) -> QuerySet[Assignment]:
    return assignments.select_related("case__session__protocol_version", "case__scan__scale", "annotator")


def rest_of_queue(assignment: Assignment) -> QuerySet[Assignment]:
    """The annotator's other work of the same sort, which the tool can open without a new page."""
    rest = access.open_assignments(assignment.annotator).filter(case__session=assignment.case.session_id)
    choose = rest.filter if assignment.turn == Turn.ADJUDICATION else rest.exclude
    return choose(turn=Turn.ADJUDICATION).exclude(pk=assignment.pk)


def mode_of(assignment: Assignment) -> str:
    return "adjudication" if assignment.turn == Turn.ADJUDICATION else assignment.case.session.mode


def task(assignment: Assignment) -> dict[str, Any]:
    session, scan = assignment.case.session, assignment.case.scan
    protocol, names = session.protocol_version.protocol, names_to_place(assignment)
    if model := suggestion(assignment):
        doubt = dict(zip(model.protocol_version.protocol.names, model.radius95_array, strict=True))
        names.sort(key=lambda name: -np.nan_to_num(doubt.get(name, np.nan), nan=np.inf))
    placements = []
    if assignment.turn == Turn.ADJUDICATION:
        placements = [placement.marks(protocol, names) for placement in first_turns(assignment.case)[1]]
    following, n_rest = rest_of_queue(assignment).values_list("pk", Window(Count("pk"))).first() or (None, 0)
    # An image's measured scale may come from this annotator's own ruler, which would give a repeat away.
    scale = (
        scan.scale if scan.scale and (scan.kind == ScanKind.MESH or scan.scale.basis == ScaleBasis.DECLARED) else None
    )
    return {
        "id": assignment.pk,
        "session_name": session.name,
        "mode": mode_of(assignment),
        "kind": scan.kind,
        "scan_url": reverse("api-assignment-scan", args=[assignment.pk]),
        "frame": coarse_frame(assignment),
        "mm_per_unit": scale and float(f"{scale.mm_per_unit:.2g}"),
        "guide": guide(protocol, scan.kind),
        "names": names,
        "placements": placements,
        "is_amendment": assignment.annotation_id is not None,
        "n_left": n_rest + 1,
        "next": following,
        **saved_state(assignment),
    }


def saved_state(assignment: Assignment) -> dict[str, Any]:
    return {"draft": current_draft(assignment), "version": assignment.draft_version, "seconds": assignment.seconds}


def coarse_frame(assignment: Assignment) -> dict[str, Any] | None:
    """How to show the face upright, where a model found it.

    It is put off by a few degrees and millimetres, differently for each assignment. So it is no copy of the model's
    answer, and a repeat does not open on the same pixels as the first turn.
    """
    scan = assignment.case.scan
    found = scan.annotations.filter(source__kind=SourceKind.MODEL).order_by("created_at").last()
    if scan.kind != ScanKind.MESH or not found:
        return None
    protocol = found.protocol_version.protocol
    points = Placement.of(found, protocol).points
    if np.isfinite(points + protocol.template).all(axis=1).sum() < LEAST_POINTS:
        return None
    to_head = onto_template(points, protocol)[0]
    rng = np.random.default_rng(list(salted_hmac("frame", str(assignment.pk), algorithm="sha256").digest()))
    left, _, right = np.linalg.svd(to_head.rotation.T + rng.uniform(-0.04, 0.04, (3, 3)))
    centre = (FACE_CENTRE + rng.uniform(-3, 3, 3) - to_head.shift) @ to_head.rotation.T / to_head.scale
    span = FACE_SPAN_MM * rng.uniform(0.97, 1.03) / to_head.scale
    return {"rotation": (left @ right).tolist(), "centre": centre.tolist(), "span": float(span)}
