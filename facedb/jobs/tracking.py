"""Track one clip with the study's model for frontal photographs."""

from facedb import audit
from facedb.actions.clips import NO_MODEL, is_owed, tracker
from facedb.actions.scans import record_quality
from facedb.errors import Refused
from facedb.jobs.models import engine_of
from facedb.jobs.runner import Attempt
from facedb.models import Quality, Scan, Tracking, Verdict
from facedb.store import files
from landmarking.errors import NoFace, UnreadableFile
from landmarking.palsy.tracking import Track, track

N_STEPS = 100


def handle(attempt: Attempt) -> None:
    clips = Scan.objects.filter(pk=attempt.job.parameters["scan"])
    if (model := tracker(attempt.job.study)) is None:
        raise Refused(NO_MODEL)
    if (clip := clips.first()) is None or not is_owed(clip, model):
        return
    found: Track | str
    try:
        with files.stream(clip.sha256) as file:
            found = track(file, engine_of(model), lambda share: attempt.progress(1 + int(98 * share), N_STEPS))
    except (NoFace, UnreadableFile) as reason:
        found = str(reason)

    with attempt.finish(found if isinstance(found, str) else f"{len(found):,} frames tracked by {model}."):
        # Meanwhile its subject may have withdrawn, or a person judged it.
        if (clip := clips.select_for_update(no_key=True).first()) is None or not is_owed(clip, model):
            return
        if isinstance(found, str):
            Verdict.objects.create(scan=clip, model_version=model, reasons=[found])
            quality, why = Quality.FAILED, found
        else:
            Tracking.objects.create(scan=clip, model_version=model, sha256=files.put(found.to_bytes()))
            audit.record("scan.tracked", clip, by=None, reason=str(model))
            quality, why = Quality.DOUBTFUL if found.doubt else Quality.GOOD, found.doubt
        if clip.quality != Quality.MANUAL:
            record_quality(clip, quality, why, by=None)
