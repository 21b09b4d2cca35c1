"""A palsy's numbers and pictures as files. Each checks access."""

import io
import math
from collections.abc import Iterator
from itertools import chain
from uuid import UUID

import numpy as np
from django.http import Http404, HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404
from PIL import Image

from analytics.errors import NotEstimable
from analytics.palsy import rows
from facedb import access, audit
from facedb.access.palsy import visible_clips
from facedb.downloads.responses import BYTES, csv_response
from facedb.models import ScanKind, Study, User
from facedb.queries.clips import tracked_clip
from facedb.queries.palsy import PalsyReport
from facedb.store import files
from landmarking.engines.image.regions import Region
from landmarking.formats.csv_writing import csv_lines
from landmarking.formats.image import read_image
from landmarking.palsy import picture

SUBJECT_TABLES = {"measures": rows.MEASURE_COLUMNS, "scores": rows.SCORE_COLUMNS}
ZOOM = 4


def _csv(stem: str, found: Iterator[rows.Row], columns: tuple[str, ...], study: Study) -> HttpResponseBase:
    """columns: the header where there are no rows."""
    first, more = next(found, None), {"simulated": 1} if study.is_simulated else {}
    every = chain([first], found) if first else ()
    lines = csv_lines([*(first or columns), *more], (rows.cells((row | more).values()) for row in every))
    return csv_response(stem, lines, study.is_simulated)


def subject_file(subject_id: UUID, name: str, *, by: User) -> HttpResponseBase:
    subject = get_object_or_404(access.visible_subjects(by), pk=subject_id)
    if name not in SUBJECT_TABLES:
        raise Http404
    audit.record("download.palsy", subject, by=by, reason=name)
    found = list(PalsyReport(by, subject).table(name))
    columns = ("centre", "subject", "visit", *SUBJECT_TABLES[name], *rows.CHECK_COLUMNS)
    return _csv(f"palsy-{name}", iter(found), columns, subject.centre.study)


def clip_file(scan_id: UUID, name: str, rest_frame: int, *, by: User) -> HttpResponseBase:
    """name: frames.csv, events.csv, points.csv, or points.f32, which the player draws from. Raises Refused."""
    clip = get_object_or_404(visible_clips(by), pk=scan_id)
    if (tracked := tracked_clip(by, clip, rest_frame)) is None:
        raise Http404
    tables = {
        "frames.csv": rows.frame_rows(tracked.motion),
        "events.csv": (row | {"warnings": " ".join(tracked.warnings)} for row in rows.event_rows(tracked.motion)),
        "points.csv": tracked.point_rows(),
    }
    if name not in (*tables, "points.f32"):
        raise Http404
    audit.record("download.motion", clip, by=by, reason=name)
    if name in tables:
        stem = f"clip-{name.removesuffix('.csv')}"
        return _csv(stem, tables[name], (*rows.EVENT_COLUMNS, "warnings"), clip.visit.subject.centre.study)
    track = tracked.track
    packed = np.column_stack([track.faces.reshape(len(track), -1), track.iris_radii]).astype("<f4")
    return HttpResponse(packed.tobytes(), content_type=BYTES)


def face_picture(scan_id: UUID, window: str, *, by: User) -> HttpResponse:
    """The part of a photograph in a window, given as "x,y,height,angle", or else all of it made small."""
    scan = get_object_or_404(access.viewable_scans(by).filter(kind=ScanKind.FRONTAL_PHOTO), pk=scan_id)
    width, height = scan.width_px or 1, scan.height_px or 1
    region = Region((width - 1) / 2, (height - 1) / 2, max(height, width * picture.HEIGHT / picture.WIDTH))
    if window:
        try:
            x, y, size, angle = map(float, window.split(","))
        except ValueError:
            raise Http404 from None
        if not (math.hypot(x, y, angle) < 1e6 and 1 < size < 1e6):
            raise Http404
        region = Region(x, y, size, angle)
    audit.record("view.scan", scan, by=by)
    cut = picture.cut_out(read_image(files.read(scan.preview_sha256)), region, ZOOM)
    return HttpResponse(encoded(cut, "JPEG"), content_type="image/jpeg")


def sheet_picture(scan_id: UUID, *, by: User) -> HttpResponse:
    """The overlay and both maps in one picture."""
    scan = get_object_or_404(access.viewable_scans(by).filter(kind=ScanKind.FRONTAL_PHOTO), pk=scan_id)
    photograph = PalsyReport(by, scan.visit.subject).photograph(scan)
    image, points = read_image(files.read(scan.preview_sha256)), photograph.points(by)
    if not points or not (window := picture.window_of(points[0])):
        raise Http404
    try:
        made = picture.sheet(image, window, picture.overlay(*points, window), photograph.asymmetry())
    except NotEstimable as reason:
        raise Http404 from reason
    audit.record("view.scan", scan, by=by)
    return HttpResponse(encoded(made, "JPEG"), content_type="image/jpeg")


def encoded(image: Image.Image, kind: str) -> bytes:
    image.save(out := io.BytesIO(), kind, quality=88)
    return out.getvalue()
