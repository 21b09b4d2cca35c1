"""A scan's asymmetry, or its change since another scan, from the stored dense fits. Nothing is stored again."""

from dataclasses import dataclass, replace

import numpy as np
from django.db.models import QuerySet

from analytics.arrays import BoolArray, FloatArray
from analytics.errors import NotEstimable
from analytics.results import Result
from facedb import access
from facedb.access.asymmetry import measurable_fits
from facedb.access.sessions import blind_scans
from facedb.errors import Refused
from facedb.models import DenseFit, Quality, Scan, User
from facedb.queries.model_versions import active_first
from facedb.queries.scans import dense_arrays
from facedb.queries.visits import in_order_of_time
from landmarking.asymmetry.change import change
from landmarking.asymmetry.face import DEFAULT_METHOD, FaceAsymmetry
from landmarking.asymmetry.maps import FaceMap, asymmetry_map, change_map
from landmarking.asymmetry.regions import DEFAULT_STABLE
from landmarking.asymmetry.report import asymmetry_result, change_result
from landmarking.mask import load_mask

UNTRUSTED = {
    Quality.DOUBTFUL: "the model doubts its fit, and nobody has reviewed it",
    Quality.MANUAL: "a reviewer discarded the model's landmarks, on which these numbers rest",
    Quality.REJECTED: "it was rejected",
}


@dataclass(frozen=True)
class Measured:
    scans: list[Scan]  # one, or the earlier and the later
    result: Result
    map: FaceMap | None  # for those who may see the face


def scans_of(user: User) -> QuerySet[Scan]:
    return access.visible_scans(user).select_related("visit__subject__centre__study", "scale")


def comparable_scans(user: User, scan: Scan) -> QuerySet[Scan]:
    """The same subject's other scans that have a dense fit."""
    fitted = measurable_fits(user).filter(scan__visit__subject=scan.visit.subject_id).exclude(scan=scan)
    # As a subquery, PostgreSQL would go through the whole study for a form's choices.
    return (
        scans_of(user).filter(pk__in=list(fitted.values_list("scan", flat=True))).order_by("visit__label", "created_at")
    )


def measure(
    user: User, scan: Scan, *, against: Scan | None = None, method: str = DEFAULT_METHOD, stable: str = DEFAULT_STABLE
) -> Measured:
    """Raises `Refused` with the reason where there is nothing to measure."""
    scans = _in_time_order(scan, against) if against else [scan]
    fits = [_newest_fit(user, each) for each in scans]
    cautions = [
        f"Do not rely on the scan of visit {each.visit.label}: {UNTRUSTED[Quality(each.quality)]}."
        for each in scans
        if each.quality in UNTRUSTED
    ]
    try:
        if against:
            moved = change(*_in_mm(scans[0], fits[0]), *_in_mm(scans[1], fits[1]), stable)
            result, face_map = change_result(moved), change_map(moved)
        else:
            mm_per_unit = scan.scale.mm_per_unit if scan.scale else None
            face = FaceAsymmetry(*_arrays(fits[0]), mm_per_unit, method=method, stable=stable)
            result, face_map = asymmetry_result(face), asymmetry_map(face)
    except NotEstimable as reason:
        raise Refused(str(reason)) from reason
    if scans[0].expression != scans[-1].expression:
        cautions.append(f"The expressions differ: {scans[0].expression}, then {scans[-1].expression}.")
    if fits[0].model_version_id != fits[-1].model_version_id:
        cautions.append("Different models fitted the two scans, and their difference shows as change along the skin.")
    named = " and ".join(f"visit {each.visit.label} ({each.expression})" for each in scans)
    result = replace(
        result,
        parameters=result.parameters | {"scans": [str(each.pk) for each in scans]},
        cautions=[*cautions, *result.cautions],
        used=f"{named}, fitted by {' and '.join(dict.fromkeys(str(fit.model_version) for fit in fits))}",
        is_simulated=scan.visit.subject.centre.study.is_simulated,
    )
    may_see = access.viewable_dense_fits(user).filter(pk__in=[fit.pk for fit in fits]).count() == len(fits)
    return Measured(scans, result, face_map if may_see else None)


def _newest_fit(user: User, scan: Scan) -> DenseFit:
    if fit := measurable_fits(user).filter(scan=scan).order_by(*active_first("model_version")).first():
        return fit
    if blind_scans(user).filter(pk=scan.pk).exists():
        raise Refused("Hidden from you until the session in which you annotate this scan blind has closed.")
    raise Refused(
        "Asymmetry is measured on the mask that the model fits to a 3D scan. This scan has none yet, or its subject's "
        "consent to analysis is not on record."
    )


def _arrays(fit: DenseFit) -> tuple[FloatArray, BoolArray]:
    points, seen, triangles = dense_arrays(fit)
    if not np.array_equal(triangles, load_mask().triangles):
        raise Refused("This scan was fitted with an earlier mask. Run the current model on it first.")
    return points, seen


def _in_mm(scan: Scan, fit: DenseFit) -> tuple[FloatArray, BoolArray]:
    if scan.scale is None:
        raise Refused(f"The scan of visit {scan.visit.label} has no scale, so it cannot be compared with another.")
    points, seen = _arrays(fit)
    return points * scan.scale.mm_per_unit, seen


def _in_time_order(*scans: Scan) -> list[Scan]:
    visits = in_order_of_time({scan.visit for scan in scans})
    return sorted(scans, key=lambda scan: (visits.index(scan.visit), scan.created_at))
