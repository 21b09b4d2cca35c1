"""Have clips tracked, and take frames out of them."""

import io

import numpy as np
from django.db import transaction
from PIL import Image

from facedb import access, audit
from facedb.access.palsy import visible_clips
from facedb.actions import annotations, predictions
from facedb.actions.protocols import adopt_usual_protocol
from facedb.errors import Refused
from facedb.jobs.queue import enqueue
from facedb.models import Centre, Job, ModelVersion, Quality, Scan, ScanFile, ScanKind, Still, Study, User
from facedb.models.jobs import UNFINISHED
from facedb.queries.clips import current_tracking, stored_track, tracking_jobs
from facedb.queries.model_versions import active_model, findable
from facedb.queries.protocols import current_protocol
from facedb.store import files
from landmarking.errors import UnreadableFile
from landmarking.formats.image import preview_image
from landmarking.formats.video import frame_image
from landmarking.isolation import isolated, lent_file
from landmarking.protocols import load_protocol

STILL_EXPRESSION = "clip frame"
NO_MODEL = "Clips are tracked by the study's model for frontal photographs, and it has none for all of multipie68."


def tracker(study: Study) -> ModelVersion | None:
    """The model for frontal photographs, if it finds the 68 points and both irises."""
    model, wanted = active_model(current_protocol(study, ScanKind.FRONTAL_PHOTO)), load_protocol("multipie68")
    return model if model and findable(model, wanted).names == wanted.names else None


def is_owed(clip: Scan, model: ModelVersion) -> bool:
    is_wanted = Scan.objects.filter(~access.withdrawn("visit__subject"), pk=clip.pk).exclude(quality=Quality.REJECTED)
    is_tried = clip.trackings.filter(model_version=model).exists() or clip.verdicts.filter(model_version=model).exists()
    return is_wanted.exists() and not is_tried


@transaction.atomic
def track_clip(clip: Scan, *, by: User) -> Job:
    """Have the model now in use track a clip that it has not yet seen."""
    access.require(visible_clips(by) & access.managed_scans(by), clip)
    study = clip.visit.subject.centre.study
    adopt_usual_protocol(study, ScanKind.FRONTAL_PHOTO)
    if (model := tracker(study)) is None:
        raise Refused(NO_MODEL)
    if not is_owed(clip, model):
        raise Refused("The model in use has seen this clip already, or it is rejected, or its subject has withdrawn.")
    return _queue(clip, by)


def track_new_clips(centre: Centre, *, by: User) -> None:
    """The caller has authorised it."""
    adopt_usual_protocol(centre.study, ScanKind.FRONTAL_PHOTO)
    if model := tracker(centre.study):
        for clip in Scan.objects.filter(visit__subject__centre=centre, kind=ScanKind.VIDEO, quality=Quality.UNCHECKED):
            if is_owed(clip, model):
                _queue(clip, by)


def _queue(clip: Scan, by: User) -> Job:
    centre = clip.visit.subject.centre
    return tracking_jobs(clip).filter(state__in=UNFINISHED).first() or enqueue(
        "tracking", f"Track a clip at {centre}", {"scan": str(clip.pk)}, study=centre.study, centres=[centre], by=by
    )


def take_still(clip: Scan, frame: int, *, by: User) -> Scan:
    """Return the frame as a frontal photograph of the same visit, which starts with the tracked points."""
    access.require(visible_clips(by) & access.managed_scans(by), clip)
    if (tracking := current_tracking(by, clip)) is None:
        raise Refused("Frames can be annotated once the clip is tracked, and its subject consents to analysis.")
    track = stored_track(tracking)
    if not 0 <= frame < len(track):
        raise Refused(f"The clip has the frames 0 to {len(track) - 1}.")
    if known := clip.stills.filter(frame=frame).first():
        return known.scan
    try:
        with files.stream(clip.sha256) as file:
            image = isolated(frame_image, lent_file(file), float(track.times[frame]))
    except UnreadableFile as error:
        raise Refused(str(error)) from error
    # The comment keeps two frames with the same pixels from being taken for one file.
    Image.fromarray(image).save(out := io.BytesIO(), "JPEG", quality=98, subsampling=0, comment=f"{clip.pk} {frame}")
    original, name = out.getvalue(), f"frame-{frame}.jpg"
    preview = preview_image(original)

    with transaction.atomic():
        Scan.objects.select_for_update(no_key=True).get(pk=clip.pk)
        if known := clip.stills.filter(frame=frame).first():
            return known.scan
        scan = Scan.objects.create(
            visit=clip.visit,
            kind=ScanKind.FRONTAL_PHOTO,
            expression=STILL_EXPRESSION,
            device=clip.device,
            file_name=name,
            sha256=files.put(original),
            preview_sha256=files.put(preview.data),
            preview_type=preview.content_type,
            width_px=preview.width,
            height_px=preview.height,
            created_by=by,
        )
        ScanFile.objects.create(scan=scan, name=name, sha256=scan.sha256, n_bytes=len(original), created_by=by)
        Still.objects.create(clip=clip, frame=frame, scan=scan, created_by=by)
        audit.record("scan.created", scan, by=by, reason="frame of a clip")
        study, found = clip.visit.subject.centre.study, track.prediction(frame)
        version = current_protocol(study, ScanKind.FRONTAL_PHOTO)
        model, is_found = tracking.model_version, np.isfinite(found.points).any()
        if version and is_found and set(found.names) <= set(findable(model, version.protocol).names):
            predictions.record(scan, version, annotations.source_of(study, model), found)
    return scan
