"""Decisions about a scan: its scale and its quality."""

import math
from collections.abc import Sequence

from django.db import transaction
from django.db.models import QuerySet

from facedb import access, audit
from facedb.actions.sessions_consensus import settle
from facedb.errors import Refused
from facedb.intake.units import unit_by_size
from facedb.models import (
    Annotation,
    Quality,
    Scale,
    ScaleBasis,
    Scan,
    ScanKind,
    SourceKind,
    UploadOutcome,
    User,
    Verdict,
)
from facedb.models.scans import UNITS
from facedb.queries.annotate_drafts import check_ruler
from facedb.queries.model_versions import active_first, models_in_use

DECISIONS = (Quality.ACCEPTED, Quality.MANUAL, Quality.REJECTED)


@transaction.atomic
def record_scale(scan: Scan, mm_per_unit: float, basis: str, *, by: User | None) -> Scale:
    """Put a scale in force. The caller has authorised it."""
    if not 1e-9 < mm_per_unit < 1e9:
        raise Refused("The scale must be a positive number of millimetres.")
    scan.scale = scale = Scale.objects.create(scan=scan, mm_per_unit=mm_per_unit, basis=basis, created_by=by)
    scan.save(update_fields=["scale"])
    audit.record("scan.scaled", scan, by=by)
    settle(scan.pk)  # the tolerance is in millimetres
    return scale


def scale_by_hand_placed_points(scan: Scan) -> None:
    """Where the model found no face to tell the unit from, tell it from the points that others placed.

    Without a scale the scan would stay out of the analyses, and the model's failure with it.
    """
    if scan.kind != ScanKind.MESH or scan.scale_id or set(scan.verdicts.values_list("doubt", flat=True)) != {None}:
        return
    for annotation in scan.annotations.filter(superseded_by=None).order_by("created_at"):
        if unit := unit_by_size(annotation.point_array[None], annotation.protocol_version.protocol.names):
            record_scale(scan, UNITS[unit], ScaleBasis.INFERRED, by=None)
            return


def set_scale(scan: Scan, mm_per_unit: float, basis: str = ScaleBasis.DECLARED, *, by: User) -> Scale:
    access.require(access.managed_scans(by), scan)
    if scan.kind == ScanKind.VIDEO:
        raise Refused("A clip is scaled by the iris, or by a ruler in one of its frames: annotate that frame.")
    return record_scale(scan, mm_per_unit, basis, by=by)


def measure_scale(annotation: Annotation, start: str, end: str, distance_mm: float, *, by: User) -> Scale:
    """Set the scale from the known distance between two of an annotation's landmarks."""
    access.require(access.visible_annotations(by), annotation)
    points = dict(zip(annotation.protocol_version.protocol.names, annotation.point_array, strict=True))
    if not {start, end} <= points.keys() or not (length := math.dist(points[start], points[end])) > 0:
        raise Refused("Choose two different landmarks that are both placed.")
    return set_scale(annotation.scan, distance_mm / length, ScaleBasis.MEASURED, by=by)


def rule_scale(scan: Scan, ruler: Sequence[Sequence[float]], distance_mm: float, *, by: User) -> Scale:
    """Set an image's scale from two of its pixels and the distance between them, as on a ruler."""
    if not (scan.width_px and scan.height_px):
        raise Refused("A ruler is for images.")
    if not all(map(scan.holds, ruler)):
        raise Refused("Both ends of the ruler must lie on the image.")
    check_ruler(*ruler)
    return set_scale(scan, distance_mm / math.dist(*ruler), ScaleBasis.MEASURED, by=by)


@transaction.atomic
def record_quality(scan: Scan, quality: str, reason: str, *, by: User | None) -> None:
    """The caller has authorised it. The reason stays with the scan, since free text may say too much for the trail."""
    scan.quality, scan.quality_reason = quality, reason
    scan.save(update_fields=["quality", "quality_reason"])
    audit.record(f"scan.marked_{quality}", scan, by=by)


@transaction.atomic
def review(scan: Scan, decision: str, reason: str = "", *, by: User) -> None:
    """Accept the model's landmarks, discard them and keep the scan, or reject the scan."""
    access.require(access.managed_scans(by), scan)
    if decision not in DECISIONS:
        raise Refused(f"The decision must be one of {', '.join(DECISIONS)}.")
    if len(reason) > 500 or "\0" in reason:
        raise Refused("The reason must be plain text of at most 500 characters.")
    if decision == Quality.REJECTED and not reason.strip():
        raise Refused("Give the reason for rejecting this scan.")
    if decision == Quality.ACCEPTED:
        by_model = scan.annotations.filter(source__kind=SourceKind.MODEL)
        if scan.quality == Quality.FAILED and not by_model.exists():
            raise Refused("The model gave no landmarks to accept. Have the scan landmarked by hand, or reject it.")
        if by_model.exists() and not access.visible_annotations(by).filter(scan=scan).exists():
            raise Refused("You cannot judge landmarks on a scan that you have still to annotate blind.")
    was_rejected = scan.quality == Quality.REJECTED
    record_quality(scan, decision, reason.strip(), by=by)
    if decision == Quality.ACCEPTED:
        _under_review(scan).update(is_accepted=True)
    else:
        scan.verdicts.filter(is_accepted=True).update(is_accepted=False)
    if scan.kind == ScanKind.RADIOGRAPH and was_rejected != (decision == Quality.REJECTED):
        from facedb.actions.transfers import follow_rejection  # which imports this module for `record_scale`

        follow_rejection(scan, by=by)


def _under_review(scan: Scan) -> QuerySet[Verdict]:
    """Those of the models in use or, where they gave no points, of the one whose points stand in."""
    given, in_use = scan.verdicts.exclude(doubt=None), models_in_use(scan.visit.subject.centre.study, scan.kind)
    own = given.filter(model_version__in=in_use.values())
    first = given.order_by(*active_first("model_version")).values("model_version")[:1]
    return own or given.filter(model_version__in=first)


@transaction.atomic
def dismiss_twin(outcome: UploadOutcome, *, by: User) -> None:
    """Take a file that was sent for two subjects off the review list."""
    access.require(access.visible_twins(by), outcome)
    outcome.twin = None
    outcome.save(update_fields=["twin"])
    audit.record("upload.twin_dismissed", outcome.upload, by=by)


def rename_scan(scan: Scan, file_name: str, label: str) -> None:
    """The caller audits it. Materials and textures keep their names, which stand in the original's own bytes."""
    old, scan.file_name, scan.label = scan.main_name, file_name, label
    scan.save(update_fields=["file_name", "label"])
    scan.files.filter(name=old).update(name=scan.main_name)
