"""Store what a model made of a scan. Jobs call this, inside the transaction that holds the scan's lock."""

import io
from dataclasses import dataclass

import numpy as np

from analytics.arrays import FloatArray
from facedb import audit
from facedb.actions import annotations
from facedb.actions.scans import record_quality, record_scale, scale_by_hand_placed_points
from facedb.models import DenseFit, ModelVersion, ProtocolVersion, Quality, ScaleBasis, Scan, ScanKind, Source, Verdict
from facedb.queries.model_versions import models_in_use
from facedb.store import files
from landmarking.engines.base import MeshPrediction, Prediction
from landmarking.mask import load_mask
from landmarking.protocols import Protocol

BY_MODELS = (Quality.GOOD, Quality.ACCEPTED, Quality.DOUBTFUL, Quality.FAILED)  # from best to worst


@dataclass(frozen=True)
class Failure:
    reason: str
    is_final: bool = True  # or else the scan is tried again when a coordinator runs the model
    counts: bool = True  # against the model, which is not to blame for a lost file


def place(prediction: Prediction, protocol: Protocol) -> tuple[FloatArray, FloatArray, FloatArray | None]:
    """Return the points, their 95% radii and the radii of any circles, as an annotation of the protocol holds them."""
    names = protocol.names
    points = np.full((len(names), prediction.points.shape[1]), np.nan)
    radii95, circles = np.full((2, len(names)), np.nan)
    found = [names.index(name) for name in prediction.names]
    points[found], radii95[found] = prediction.points, prediction.radius95
    if prediction.circle_radii is not None:
        circles[found] = prediction.circle_radii
    is_circle = [landmark.has_radius for landmark in protocol.landmarks]
    return points, radii95, circles[is_circle] if any(is_circle) else None


def packed_fit(finding: Prediction | Failure) -> bytes:
    """The file of a dense fit. Making it takes longer than all of `record`, so a job does that before its lock."""
    stored = io.BytesIO()
    if isinstance(finding, MeshPrediction):
        dense, triangles = finding.dense.astype("<f4"), load_mask().triangles.astype("<i4")
        np.savez_compressed(stored, points=dense, seen=finding.dense_seen, triangles=triangles)
    return stored.getvalue()


def record(
    scan: Scan, version: ProtocolVersion, source: Source, finding: Prediction | Failure, fit: bytes = b""
) -> None:
    model = source.model_version
    assert model
    if isinstance(finding, Failure):
        if finding.counts:
            failure = {"reasons": [finding.reason], "is_final": finding.is_final}
            Verdict.objects.get_or_create(scan=scan, model_version=model, doubt=None, defaults=failure)
            scale_by_hand_placed_points(scan)
        grade(scan, version, Quality.FAILED, finding.reason)
        return

    points, radii95, circles = place(finding, version.protocol)
    # The same model's points under an earlier protocol version.
    earlier = scan.annotations.filter(source=source, superseded_by=None).first()
    found = annotations.build(
        scan, version, source, points, radii95=radii95, iris_radii=circles, supersedes=earlier, by=None
    )
    annotations.store(found, by=None)
    verdict = Verdict(
        scan=scan,
        model_version=model,
        protocol_version=version,
        doubt=float(finding.doubt),
        reasons=list(finding.reasons),
        uncertainty=_uncertainty(points, radii95),
    )
    if isinstance(finding, MeshPrediction):
        _store_fit(scan, model, fit or packed_fit(finding))
        _record_mesh(scan, finding, verdict)
    accepted = scan.verdicts.filter(model_version=model, is_accepted=True)
    verdict.is_accepted = any(each.reasons == verdict.reasons for each in accepted)
    verdict.save()
    if not is_graded(scan, verdict):
        grade(scan, version, *grade_of(verdict))


def _uncertainty(points: FloatArray, radii95: FloatArray) -> float | None:
    known = np.isfinite(points[:, 0] + radii95)
    extent = np.sqrt(points[known].var(axis=0).sum()) if known.any() else 0
    return float(radii95[known].mean() / extent) if extent else None


def _record_mesh(scan: Scan, prediction: MeshPrediction, verdict: Verdict) -> None:
    verdict.head_frame = {"origin": prediction.origin.tolist(), "axes": prediction.head_axes.tolist()}
    inferred = prediction.mm_per_unit
    if scan.scale is None and inferred:
        record_scale(scan, inferred, ScaleBasis.INFERRED, by=None)
    elif scan.scale and inferred and not 0.2 < scan.scale.mm_per_unit / inferred < 5:
        verdict.doubt = max(float(prediction.doubt), 1.0)
        verdict.reasons.append(
            f"Its scale is given as {scan.scale.mm_per_unit:g} mm a unit, but the face suggests {inferred:g}."
        )


def _store_fit(scan: Scan, model: ModelVersion, fit: bytes) -> None:
    if not scan.dense_fits.filter(model_version=model).exists():
        DenseFit.objects.create(scan=scan, model_version=model, sha256=files.put(fit))
        audit.record("scan.fitted", scan, by=None, reason=str(model))


def grade_of(verdict: Verdict) -> tuple[Quality, str]:
    if verdict.is_accepted:
        return Quality.ACCEPTED, ""
    quality = Quality.FAILED if verdict.doubt is None else Quality.DOUBTFUL if verdict.doubt >= 1 else Quality.GOOD
    return quality, " ".join(verdict.reasons)


def is_graded(scan: Scan, verdict: Verdict) -> bool:
    """An acceptance stands, unless there is a doubt that the reviewer has not seen."""
    quality, reason = grade_of(verdict)
    if scan.quality == Quality.ACCEPTED:
        return quality != Quality.DOUBTFUL
    return (quality, reason) == (scan.quality, scan.quality_reason)


def grade(scan: Scan, version: ProtocolVersion, quality: Quality, reason: str) -> None:
    """Give the scan a model's grade, or that of the model on its other track if that is worse."""
    if scan.quality in (Quality.REJECTED, Quality.MANUAL):
        return
    grades = [(quality, reason)]
    if scan.kind == ScanKind.LATERAL_PHOTO:
        others = [each for key, each in models_in_use(version.study, scan.kind).items() if key.track != version.track]
        if other := scan.verdicts.filter(model_version__in=others).order_by("created_at").last():
            grades.append(grade_of(other))
    worst = max(grades, key=lambda each: BY_MODELS.index(each[0]))
    if worst != (scan.quality, scan.quality_reason):
        record_quality(scan, *worst, by=None)
