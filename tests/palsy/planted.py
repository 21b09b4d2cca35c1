"""Faces whose movements are known, a stand-in for the frontal model, and quick ways to put them in a study."""

import io
from fractions import Fraction
from functools import cache

import av
import numpy as np
from PIL import Image

from analytics.palsy.expressions import EXPRESSIONS
from analytics.palsy.sets import Sets
from facedb.models import ModelVersion, Promotion, ProtocolVersion, ScanFile, Tracking
from facedb.store import files
from landmarking.engines.base import Engine, Prediction
from landmarking.errors import NoFace
from landmarking.palsy.tracking import Track
from landmarking.protocols import load_protocol

PROTOCOL = load_protocol("multipie68")
IRIS_RADIUS = 11.77 / 2


def face(brow=(0, 0), closed=(0, 0), smile=(0, 0), lip=(0, 0)):
    """The template, in mm. For right and left: a brow raised, the share of an eye closed, and so on."""
    points = PROTOCOL.template.copy()
    for side, outwards in enumerate((-1, 1)):
        points[17 + 5 * side : 22 + 5 * side, 1] -= brow[side]
        upper, lower = np.array([[37, 38], [41, 40]]) + 6 * side
        points[upper] += closed[side] * (points[lower] - points[upper])
        # Straight away from the middle of the lower lip, so that its excursion grows by just this much.
        corner = (48, 54)[side]
        away = points[corner] - points[57]
        points[corner] += smile[side] * away / np.linalg.norm(away)
        assert np.sign(away[0]) == outwards
        points[[[58, 59], [55, 56]][side], 1] += lip[side]
    return points


def eight(function=0.5, affected=1, synkinesis=0.0):
    """A healthy brow rises 6 mm, its eye closes, and its commissure moves 8 mm."""
    share = np.where(np.arange(2) == affected, function, 1)
    stray = synkinesis * (np.arange(2) == affected)
    efforts = [
        {},
        {"brow": 6 * share},
        {"closed": share},
        {"closed": share},
        {"smile": 4 * share},
        {"smile": 8 * share, "closed": stray},
        {"smile": -5 * share, "closed": stray},
        {"lip": 4 * share},
    ]
    return dict(zip(EXPRESSIONS, (face(**effort) for effort in efforts), strict=True))


def scored(function):
    """The four that the overall score needs."""
    return {key: eight(function)[key] for key in ("rest", "brow_raise", "gentle_closure", "large_smile")}


def as_sets(faces, affected=1, radius=IRIS_RADIUS):
    sets = Sets.empty(1)
    for slot, key in enumerate(EXPRESSIONS):
        if key in faces:
            sets.faces[0, slot], sets.iris_radii[0, slot] = faces[key], radius
    sets.affected[0] = affected
    return sets


def moved(points, degrees=0, zoom=1, shift=(0, 0)):
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return zoom * points @ [[cos, sin], [-sin, cos]] + shift


def in_pixels(points):
    """In a picture of 200 by 240, at a pixel a millimetre."""
    return np.add(points, [100, 120])


def smiling_clip(n_frames=30):
    """Times and faces: at 30 frames a second, the right smiles by 8 mm and the left by 2 at frame 20."""
    effort = np.cos(np.pi / 2 * np.minimum(np.abs(np.arange(n_frames) - 20) / 9, 1)) ** 2
    return np.round(np.arange(n_frames) / 30, 3), np.array([in_pixels(face(smile=(8 * e, 2 * e))) for e in effort])


def numbered_frame(number):
    """Its brightness tells its number, and a red corner which way is up."""
    image = np.full((240, 200, 3), 20 + 6 * number, np.uint8)
    image[:40, :40] = (255, 0, 0)
    return image


def number_of(image):
    return round((np.median(image) - 20) / 6)


def clip_bytes(frames, times=None, container="mp4", codec="mpeg4", turn=0, mirrored=False, metadata=None, options=None):
    """The frames as they are given. `turn` and `mirrored` tell a player how to show them, as a phone does."""
    with av.open(out := io.BytesIO(), "w", format=container, options=options or {}) as file:
        file.metadata.update(metadata or {})
        stream = file.add_stream(codec, rate=30, options={"b": "4M"})
        stream.thread_count = 1
        stream.height, stream.width = frames[0].shape[:2]
        if times is not None:
            stream.codec_context.time_base = stream.time_base = Fraction(1, 1000)
        if turn or mirrored:
            stream.set_display_rotation(turn, hflip=mirrored)
        for number, image in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), format="rgb24")
            frame.pts = number if times is None else round(1000 * times[number])
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return out.getvalue()


@cache
def numbered_clip():
    return clip_bytes([numbered_frame(number) for number in range(30)])


def jpeg(number):
    Image.fromarray(numbered_frame(number)).save(out := io.BytesIO(), "JPEG")
    return out.getvalue()


class ByNumber(Engine):
    """Gives the face that a picture's number stands for. None is no face."""

    name, scan_kinds = "twostage", ("frontal_photo",)

    def __init__(self, faces):
        self.faces, self.n_searches = faces, 0

    def predict(self, scan, protocol):
        self.n_searches += 1
        return self.follow(scan, protocol, None)

    def follow(self, frame, protocol, last):
        if (points := self.faces[number_of(frame)]) is None:
            raise NoFace("No face was found in it.")
        circles = np.r_[np.full(68, np.nan), IRIS_RADIUS, IRIS_RADIUS]
        return Prediction(names=protocol.names, points=points, radius95=np.ones(70), circle_radii=circles)


def frontal_study(cast):
    """Put multipie68 in force, with a model of the study's own."""
    if not cast.study.protocol_versions.filter(name="multipie68").exists():
        cast.frontal = ProtocolVersion.objects.create(
            study=cast.study, name="multipie68", scan_kind="frontal_photo", definition=PROTOCOL.to_dict()
        )
        cast.frontal_model = ModelVersion.objects.create(
            study=cast.study,
            protocol_version=cast.frontal,
            scan_kind="frontal_photo",
            engine="twostage",
            version="1",
            weights_sha256="0" * 64,
            about={"protocol": PROTOCOL.to_dict()},
        )
        promoted = {"scan_kind": "frontal_photo", "model_version": cast.frontal_model, "created_by": cast.coordinator}
        Promotion.objects.create(study=cast.study, **promoted)
    return cast


def _stored(cast, subject, data, kind, visit="1", **fields):
    sha256 = files.put(data)
    sizes = {"width_px": 200, "height_px": 240, "sha256": sha256, "preview_sha256": sha256, "file_name": "file"}
    scan = cast.scan(subject, visit=visit, mm_per_unit=None, kind=kind, **sizes, **fields)
    ScanFile.objects.create(scan=scan, name="file", sha256=sha256, n_bytes=len(data))
    return scan


def photograph(cast, subject, expression="rest", points=None, visit="1", number=0, source=None):
    frontal_study(cast)
    scan = _stored(
        cast, subject, jpeg(number), "frontal_photo", visit, expression=expression, preview_type="image/jpeg"
    )
    points = in_pixels(face() if points is None else points)
    cast.annotation(scan, source or cast.frontal_model, points, cast.frontal, iris_radii=[IRIS_RADIUS] * 2)
    return scan


def photo_set(cast, subject, faces, visit="1"):
    return {key: photograph(cast, subject, key, each, visit, n) for n, (key, each) in enumerate(faces.items())}


def tracked(cast, subject, doubts=0):
    frontal_study(cast)
    clip, (times, faces) = _stored(cast, subject, numbered_clip(), "video", preview_type="video/mp4"), smiling_clip()
    track = Track(times, faces, np.ones((30, 70)), np.full((30, 2), IRIS_RADIUS), np.zeros(30) + doubts)
    Tracking.objects.create(scan=clip, model_version=cast.frontal_model, sha256=files.put(track.to_bytes()))
    return clip
