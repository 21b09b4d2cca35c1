"""A clip's points, with people's corrections in place of the model's, and the motion in them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from django.db.models import QuerySet

from analytics.errors import NotEstimable
from analytics.palsy import rows
from analytics.palsy.face import NAMES
from analytics.palsy.motion import Motion, motion
from facedb import access
from facedb.access.palsy import usable_trackings
from facedb.errors import Refused
from facedb.models import Job, Quality, Scan, SourceKind, Tracking, User
from facedb.models.jobs import UNFINISHED
from facedb.queries.model_versions import active_first
from facedb.queries.palsy_sets import IRIS_COVARIATE, live_photographs
from facedb.store import files
from landmarking.palsy.tracking import Track


@dataclass(frozen=True)
class TrackedClip:
    """exact: the frames whose points people have placed."""

    tracking: Tracking
    track: Track
    exact: list[int]
    motion: Motion

    @property
    def warnings(self) -> list[str]:
        return self.motion.warnings

    def export(self) -> dict[str, Any]:
        return {
            "model_version": self.tracking.model_version_id,
            "n_frames": len(self.track),
            "scale": self.motion.scale_basis,
            "rest_frames": self.motion.rest_frames.tolist(),
            "corrected_frames": self.exact,
            "warnings": self.warnings,
            "events": list(rows.event_rows(self.motion)),
        }

    def point_rows(self) -> Iterator[rows.Row]:
        """In pixels, unsmoothed."""
        columns = ["time_s", *(f"{axis}_{name}" for name in NAMES for axis in "xy"), "radius_iris_r", "radius_iris_l"]
        track = self.track
        numbers = np.column_stack([track.times, track.faces.reshape(len(track), -1), track.iris_radii])
        for frame, row in enumerate(numbers):
            start = {"frame": frame, "corrected": frame in self.exact}
            yield start | dict(zip(columns, rows.rounded(row), strict=True))


def current_tracking(user: User, clip: Scan) -> Tracking | None:
    return usable_trackings(user).filter(scan=clip).order_by(*active_first("model_version")).first()


def stored_track(tracking: Tracking) -> Track:
    return Track.from_bytes(files.read(tracking.sha256))


def tracked_clip(user: User, clip: Scan, rest_frame: int = 0) -> TrackedClip | None:
    """None where the user may use no points of it. Raises Refused where they give no measures."""
    if (tracking := current_tracking(user, clip)) is None:
        return None
    track, subject, exact = stored_track(tracking), clip.visit.subject, []
    stills, ruled = list(clip.stills.select_related("scan__scale").order_by("frame")), np.full(len(track), np.nan)
    for still in stills:
        if still.scan.scale and still.scan.quality != Quality.REJECTED:
            ruled[still.frame] = still.scan.scale.mm_per_unit
    if stills and (placed := live_photographs(user, subject.centre.study, [subject.centre], [subject.pk])):
        for still in stills:
            position = placed.position(still.scan_id)
            if position is None:
                continue
            is_by_hand = placed.source(position)["kind"] != SourceKind.MODEL
            if is_by_hand or track.doubts[still.frame] >= 1:  # the still is usable, so someone has accepted it
                track.faces[still.frame] = placed.faces[position]
                track.iris_radii[still.frame] = placed.iris_radii[position]
                track.doubts[still.frame] = 0
                exact += [still.frame] * is_by_hand
    given = subject.covariates.get(IRIS_COVARIATE)
    iris_mm = given if isinstance(given, int | float) and given > 0 else None
    try:
        moved = motion(
            track.times,
            track.faces,
            track.iris_radii,
            rest_frame=rest_frame,
            iris_mm=iris_mm,
            exact=exact,
            ruled=ruled,
            doubts=track.doubts,
            keep_doubted=clip.quality == Quality.ACCEPTED,
        )
    except NotEstimable as reason:
        raise Refused(str(reason)) from reason
    return TrackedClip(tracking, track, exact, moved)


def tracking_jobs(clip: Scan) -> QuerySet[Job]:
    """Newest first."""
    return Job.objects.filter(study=clip.study_id, kind="tracking", parameters__scan=str(clip.pk))


def pending_jobs(user: User, centre_id: Any) -> QuerySet[Job]:
    """What may yet add photographs or points at a centre."""
    jobs = access.visible_jobs(user).filter(centres=centre_id, state__in=UNFINISHED)
    return jobs.filter(kind__in=("ingest", "landmarking")).order_by("created_at")
