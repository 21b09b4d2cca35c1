"""Quick ways to open annotation sessions and to do their work."""

import io
import re
from functools import cache

import numpy as np
from PIL import Image
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from facedb.access import sessions as access
from facedb.actions import annotate, corrections
from facedb.actions.protocol_editor import save_protocol
from facedb.actions.sessions_planning import Selection, open_session
from facedb.models import Membership, ModelVersion, ProtocolVersion, Scan
from facedb.store import files
from landmarking.formats.image import preview_image
from landmarking.mask import load_mask
from landmarking.mesh import Mesh
from landmarking.protocols import load_protocol

# How every test face lies in its scanner: on its side, turned, and far from the origin.
TURN, SHIFT = Rotation.from_euler("xyz", [20, -35, 100], degrees=True), np.array([310.0, -120.0, 480.0])
TRUTH = TURN.apply(load_protocol("face20").template) + SHIFT
PHOTO_TRUTH = load_protocol("multipie68").template * 4 + [400, 450]
TRIANGLE = Mesh(np.eye(3), np.array([[0, 1, 2]]))


@cache
def face():
    mask = load_mask()
    return Mesh(TURN.apply(mask.vertices) + SHIFT, mask.triangles, mask.colours)


def scans(cast, n=1, mesh=TRIANGLE, **options):
    return [cast.scan(mesh=mesh, **options) for _ in range(n)]


def jpeg(colour):
    out = io.BytesIO()
    Image.new("RGB", (800, 900), colour).save(out, "JPEG")
    return out.getvalue()


def photo(cast, data=None, **options):
    """A frontal photograph without a scale, in a study that has multipie68."""
    data = jpeg("tan") if data is None else data
    preview = preview_image(data)
    ProtocolVersion.objects.get_or_create(
        study=cast.study, name="multipie68", scan_kind="frontal_photo", definition=load_protocol("multipie68").to_dict()
    )
    fields = {
        "sha256": files.put(data),
        "file_name": "photo.jpg",
        "width_px": preview.width,
        "height_px": preview.height,
    }
    fields |= {"preview_sha256": files.put(preview.data), "preview_type": preview.content_type}
    return cast.scan(kind="frontal_photo", mm_per_unit=None, **fields, **options)


def model_points(cast, scan, points=TRUTH, **options):
    model, _ = ModelVersion.objects.get_or_create(engine="test", version="1", weights_sha256="0" * 64, code_version="0")
    return cast.annotation(scan, model, points, **options)


def also_annotator(cast, user):
    Membership.objects.get_or_create(study=cast.study, user=user, role="annotator", centre=None)
    return user


def session_of(cast, scans: list[Scan], annotators, **design):
    """A blind session without repeats, in which every annotator does every scan, unless `design` says otherwise."""
    version = cast.study.protocol_versions.filter(scan_kind=scans[0].kind).latest("created_at")
    design = {"name": "Round one", "n_annotators": len(annotators), "repeat_share": 0, "seed": 1} | design
    return open_session(
        version, annotators, Selection(scans=[scan.pk for scan in scans]), by=cast.coordinator, **design
    )


def queue(user):
    return list(access.open_assignments(user))


def draft_of(names, points):
    marks = [
        {"status": "hidden"} if np.isnan(point).any() else {"status": "placed", "point": point.tolist()}
        for point in points
    ]
    return {"marks": dict(zip(names, marks, strict=True))}


def hand_in(assignment, points=TRUTH, names=None, **options):
    assignment.refresh_from_db()
    names = names or assignment.case.session.protocol_version.protocol.names
    by = assignment.annotator
    saved = annotate.save_draft(assignment.pk, draft_of(names, points), assignment.draft_version, 60, by=by)
    return annotate.submit(assignment.pk, saved.draft_version, by=by, **options)


def correct(scan, points, by, ruler=None):
    begun = corrections.begin(scan, by=by)
    draft = draft_of(begun.protocol_version.protocol.names, points) | {"ruler": ruler}
    return corrections.submit(begun.pk, corrections.save_draft(begun.pk, draft, 0, by=by).draft_version, by=by)


def redefine_gnathion(cast):
    definition = cast.protocol.to_dict()
    definition["landmarks"][-1]["definition"] = "The most forward and lowest point of the chin."
    return save_protocol(cast.study, "mesh", definition, cast.protocol_version, by=cast.coordinator)


def shifted(points=TRUTH, **offsets_mm):
    """The points, with the named ones moved along the head's axes."""
    points = points.copy()
    for name, offset in offsets_mm.items():
        points[load_protocol("face20").names.index(name)] += TURN.apply(offset) if np.isfinite(offset).all() else np.nan
    return points


def holds_a_point(body: bytes, points):
    """Whether a response has any of the points in it: as text, within 0.1 on each axis, or as stored floats."""
    numbers = np.array(re.findall(rb"-?\d+\.\d+", body), float)
    for n_axes in {each.shape[1] for each in points}:
        sought = np.concatenate([each for each in points if each.shape[1] == n_axes])
        sought = sought[np.isfinite(sought).all(axis=1)]
        if any(point.astype(kind).tobytes() in body for point in sought for kind in ("<f4", "<f8")):
            return True
        if len(numbers) >= n_axes:
            runs = np.lib.stride_tricks.sliding_window_view(numbers, n_axes)
            # One pair of numbers fits by chance too easily.
            if (KDTree(runs).query(sought, p=np.inf)[0] < 0.1).sum() >= (1 if n_axes == 3 else 3):
                return True
    return False
