"""A coordinator's correction of the points on an image, made in the annotation tool and outside any session.

It is the study's last word on the scan, as an adjudication is, so it is stored as a consensus. It is never counted as
an annotator's independent work.
"""

from collections.abc import Sequence
from typing import Any
from uuid import UUID

import numpy as np
from django.db import transaction
from django.shortcuts import get_object_or_404

from analytics.cohort import CORRECTIONS
from facedb import access, audit
from facedb.access.palsy import correctable_scans, own_corrections
from facedb.actions import annotations
from facedb.actions.annotate import Doubted, Outdated
from facedb.actions.scans import record_quality, record_scale
from facedb.actions.sessions_consensus import settle
from facedb.errors import Refused
from facedb.models import (
    Annotation,
    Correction,
    PointStatus,
    ProtocolVersion,
    Quality,
    ScaleBasis,
    Scan,
    SourceKind,
    User,
)
from facedb.queries.annotate_drafts import Placement, check_complete, checked_marks, ruler_scale
from facedb.queries.current_points import current_annotations
from facedb.queries.protocols import current_protocol
from landmarking.protocols.plausibility import doubts


def _standing(scan: Scan, version: ProtocolVersion, by: User) -> Annotation | None:
    return current_annotations(access.readable_annotations(by).filter(scan=scan), version).get(scan.pk)


@transaction.atomic
def begin(scan: Scan, *, by: User) -> Correction:
    """Start from the scan's current points, or carry on with the user's draft if they have not changed since."""
    access.require(correctable_scans(by), scan)
    Scan.objects.select_for_update(no_key=True).get(pk=scan.pk)
    version = current_protocol(scan.visit.subject.centre.study, scan.kind)
    if version is None:
        raise Refused("The study has no protocol for this kind of scan. Its lead can choose one under Protocols.")
    start, own = _standing(scan, version, by), own_corrections(by).filter(scan=scan)
    if known := own.filter(protocol_version=version, start=start).first():
        return known
    own.delete()
    marks = Placement.of(start, version.protocol).marks(version.protocol, list(version.protocol.names)) if start else {}
    # A model may place a point beyond the edge, where nobody could check it.
    for name, mark in marks.items():
        if not scan.holds(mark.get("point", ())):
            marks[name] = {"status": "hidden"}
    draft = {"marks": marks, "ruler": None}
    correction = Correction.objects.create(scan=scan, protocol_version=version, start=start, draft=draft, created_by=by)
    audit.record("correction.started", correction, by=by)
    return correction


def _locked(correction_id: UUID | str, version: int, by: User) -> Correction:
    own = own_corrections(by)
    Scan.objects.select_for_update(no_key=True).get(pk=get_object_or_404(own, pk=correction_id).scan_id)
    correction = get_object_or_404(own, pk=correction_id)
    if version != correction.draft_version:
        raise Outdated(correction)
    return correction


@transaction.atomic
def save_draft(correction_id: UUID | str, draft: Any, version: int, *, by: User) -> Correction:
    correction = _locked(correction_id, version, by)
    protocol = correction.protocol_version.protocol
    correction.draft = checked_marks(draft, protocol, correction.scan, protocol.names)
    correction.draft_version += 1
    correction.save(update_fields=["draft", "draft_version"])
    return correction


@transaction.atomic
def submit(correction_id: UUID | str, version: int, *, by: User, overrule: Sequence[str] = ()) -> Annotation:
    """Store the draft as the scan's points. Raises Doubted until `overrule` holds the code of every warning."""
    correction = _locked(correction_id, version, by)
    scan, start, under = correction.scan, correction.start, correction.protocol_version
    if _standing(scan, under, by) != start:
        raise Refused("This scan's points have changed since you began. Go back, and start again from the new ones.")
    protocol, marks = under.protocol, correction.draft["marks"]
    check_complete(
        {name: mark for name, mark in marks.items() if mark["status"] != "suggested"}, protocol, protocol.names
    )
    placement = Placement.empty(protocol)
    placement.fill(correction.draft, protocol)
    found = doubts(placement.points, protocol)
    if any(doubt.code not in overrule for doubt in found):
        raise Doubted(found)

    model = (start.source.model_version or start.assisted_by) if start else None
    if start and model:
        before = Placement.of(start, protocol)
        placement.statuses[np.isfinite(before.points + placement.points).all(axis=1)] = PointStatus.MOVED
        is_kept = (before.points == placement.points).all(axis=1)
        is_models = start.source.kind == SourceKind.MODEL
        placement.statuses[is_kept] = PointStatus.ACCEPTED if is_models else before.statuses[is_kept]
    source = annotations.named_source(under.study, CORRECTIONS, SourceKind.CONSENSUS, by=None)
    earlier = scan.annotations.filter(source=source, protocol_version=under, superseded_by=None).first()
    options = placement.stored(protocol)
    annotation = annotations.build(scan, under, source, by=by, assisted_by=model, supersedes=earlier, **options)
    annotations.store(annotation, by=by, reason="correction")
    scan.cases.update(referred=[])  # it has placed whatever was missing
    if ruler := correction.draft["ruler"]:
        record_scale(scan, ruler_scale(ruler), ScaleBasis.MEASURED, by=by)
    settle(scan.pk, by=by)
    if scan.quality in (Quality.DOUBTFUL, Quality.FAILED):
        record_quality(scan, Quality.MANUAL, "A coordinator has corrected its points.", by=by)
    correction.delete()
    return annotation
