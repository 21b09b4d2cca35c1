"""Drawn pairs of a radiograph and a photograph, as scans of the cast's study."""

import hashlib
from functools import cache
from types import SimpleNamespace

import numpy as np

from facedb.demo.cephalograms import MM_PER_PIXEL, SIZE, drawn_pair
from facedb.models import ModelVersion, ProtocolVersion, ScanFile
from facedb.queries.protocols import current_protocol, track_of
from facedb.store import files
from landmarking.protocols import load_protocol

drawn = cache(drawn_pair)


def in_force(cast, name, kind):
    protocol = load_protocol(name)
    fields = {"study": cast.study, "scan_kind": kind, "track": track_of(protocol, kind)}
    version = ProtocolVersion.objects.filter(name=name).count() + 1
    return current_protocol(**fields) or ProtocolVersion.objects.create(
        **fields, name=name, version=version, definition=protocol.to_dict()
    )


def image_scan(cast, subject, kind, png, **fields):
    sha256 = files.put(png)
    stored = {"sha256": sha256, "preview_sha256": sha256, "preview_type": "image/png", "file_name": "image.png"}
    scan = cast.scan(subject, kind=kind, width_px=SIZE[0], height_px=SIZE[1], **stored | fields)
    ScanFile.objects.create(scan=scan, name="image.png", sha256=sha256, n_bytes=len(png))
    return scan


def stored_pair(cast, subject="S1", seed=0, jaw_mm=0, *, photograph_of=None, has_profile=True, scale=MM_PER_PIXEL):
    """The photograph's points are clicked with an error of 1 mm. photograph_of: another seed and jaw."""
    truth = drawn(seed, jaw_mm, faces_left=bool(seed % 2))
    shown = drawn(*photograph_of, faces_left=False) if photograph_of else truth
    radiograph = image_scan(cast, subject, "radiograph", truth.radiograph, mm_per_unit=scale)
    photograph = image_scan(cast, subject, "lateral_photo", shown.photograph, mm_per_unit=None)
    tracing = cast.annotation(radiograph, "Tracer", truth.traced, in_force(cast, "ceph31", "radiograph"))
    if has_profile:
        clicked = shown.seen + np.random.default_rng(seed).normal(0, 2.5, shown.seen.shape)
        cast.annotation(photograph, "Clicker", clicked, in_force(cast, "profile", "lateral_photo"))
    return SimpleNamespace(truth=truth, radiograph=radiograph, photograph=photograph, tracing=tracing)


def estimate(cast, photograph, points):
    """Skeletal points by a model."""
    fields = {"engine": "twostage", "version": "1", "scan_kind": "lateral_photo"}
    model = ModelVersion.objects.get_or_create(**fields, weights_sha256=hashlib.sha256().hexdigest())[0]
    version = in_force(cast, "ceph31", "lateral_photo")
    return cast.annotation(photograph, model, points, version, radii95=np.full(len(points), 9.0))
