"""Ask for scans to be landmarked."""

from facedb.models import Job, Study, User


def queue_landmarking(study: Study, *, by: User) -> list[Job]:
    return []
