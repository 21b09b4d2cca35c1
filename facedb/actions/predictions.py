"""Store what a model made of a scan. Jobs call this, inside the transaction that holds the scan's lock."""

import io
from dataclasses import dataclass, replace

import numpy as np

from facedb import audit, files
from facedb.actions import annotations
from facedb.actions.scans import record_quality, record_scale
from facedb.models import DenseFit, PointStatus, ProtocolVersion, Quality, ScaleBasis, Scan, Source, Verdict
from facedb.queries.scans import dense_arrays
from landmarking.engines.base import Prediction
from landmarking.mask import load_mask
from landmarking.protocols import Protocol


@dataclass(frozen=True)
class Failure:
    reason: str
    is_final: bool = True  # or else the next job tries the scan again


# A fresh prediction; the stored fit, where only the protocol is new; or why there is neither.
Finding = Prediction | DenseFit | Failure


def on_template(protocol: Protocol) -> Protocol:
    """The part of a protocol that a model can find: the landmarks that have a place on the template."""
    landmarks = tuple(landmark for landmark in protocol.landmarks if landmark.template_point)
    names = {landmark.name for landmark in landmarks}
    return replace(protocol, landmarks=landmarks, pairs=tuple(pair for pair in protocol.pairs if names >= set(pair)))


def record(scan: Scan, version: ProtocolVersion, source: Source, finding: Finding) -> None:
    assert source.model_version
    if isinstance(finding, Failure):
        if finding.is_final:
            Verdict.objects.create(scan=scan, model_version=source.model_version, reasons=[finding.reason])
        _grade(scan, Quality.FAILED, finding.reason)
    elif isinstance(finding, DenseFit):
        _record_transfer(scan, version, source, finding)
    else:
        _record_prediction(scan, version, source, finding)


def _record_prediction(scan: Scan, version: ProtocolVersion, source: Source, prediction: Prediction) -> None:
    names = version.protocol.names
    points, radii = np.full((len(names), 3), np.nan), np.full(len(names), np.nan)
    found = [names.index(name) for name in prediction.names]
    points[found], radii[found] = prediction.points, prediction.radius95
    annotations.store(annotations.build(scan, version, source, points, radii95=radii, by=None), by=None)

    stored = io.BytesIO()
    dense = prediction.dense.astype("<f4")
    np.savez_compressed(stored, points=dense, seen=prediction.dense_seen, triangles=load_mask().triangles.astype("<i4"))
    of_model = {"scan": scan, "model_version": source.model_version}
    fit = DenseFit.objects.create(**of_model, sha256=files.put(stored.getvalue()))
    audit.record("scan.fitted", scan, by=None, reason=str(fit.model_version))

    doubt, reasons = float(prediction.doubt), list(prediction.reasons)
    inferred = prediction.mm_per_unit
    if scan.scale is None and inferred:
        record_scale(scan, inferred, ScaleBasis.INFERRED, by=None)
    elif scan.scale and inferred and not 0.2 < scan.scale.mm_per_unit / inferred < 5:
        doubt = max(doubt, 1.0)
        reasons.append(
            f"Its scale is given as {scan.scale.mm_per_unit:g} mm a unit, but the face suggests {inferred:g}."
        )
    frame = {"origin": prediction.origin.tolist(), "axes": prediction.head_axes.tolist()}
    Verdict.objects.create(**of_model, doubt=doubt, reasons=reasons, head_frame=frame)
    _grade(scan, Quality.DOUBTFUL if doubt >= 1 else Quality.GOOD, " ".join(reasons))


def _record_transfer(scan: Scan, version: ProtocolVersion, source: Source, fit: DenseFit) -> None:
    """Keep each point whose place on the template is unchanged, and take the others from the stored fit."""
    earlier = scan.annotations.filter(source=source).select_related("protocol_version").order_by("created_at")
    known = {}
    for annotation in earlier:
        places = (landmark.template_point for landmark in annotation.protocol_version.protocol.landmarks)
        known |= dict(zip(places, zip(annotation.point_array, annotation.radius95_array, strict=True), strict=True))
    landmarks = version.protocol.landmarks
    points, radii = np.full((len(landmarks), 3), np.nan), np.full(len(landmarks), np.nan)
    statuses = np.full(len(landmarks), PointStatus.PLACED)
    new = {}
    for index, landmark in enumerate(landmarks):
        if landmark.template_point is None:
            continue
        if landmark.template_point in known:
            (points[index], radii[index]), statuses[index] = known[landmark.template_point], PointStatus.CARRIED
        else:
            new[index] = landmark.template_point
    if new:
        dense, seen, _ = dense_arrays(fit)
        points[list(new)] = load_mask().transfer(dense, seen, np.array(list(new.values())))
    statuses[np.isnan(points).any(axis=1)] = PointStatus.MISSING
    latest = earlier.filter(superseded_by=None).last()
    annotation = annotations.build(
        scan, version, source, points, statuses=statuses, radii95=radii, supersedes=latest, by=None
    )
    annotations.store(annotation, by=None)


def _grade(scan: Scan, quality: Quality, reason: str) -> None:
    """A person's decision stands, except that accepting one model's points says nothing of the next one's doubts."""
    if scan.quality in (Quality.REJECTED, Quality.MANUAL) or (scan.quality, quality) == (
        Quality.ACCEPTED,
        Quality.GOOD,
    ):
        return
    record_quality(scan, quality, reason, by=None)
