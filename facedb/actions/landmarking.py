"""Ask for scans to be landmarked."""

from collections.abc import Iterable

from django.db import transaction

from facedb import access
from facedb.jobs.queue import enqueue
from facedb.models import Centre, Job, JobState, Role, Scan, ScanKind, Study, User


def queue_landmarking(study: Study, *, by: User) -> list[Job]:
    """Have the model catch up at each of the user's centres. It skips what it has done already."""
    access.require(access.studies_where(by, Role.COORDINATOR), study)
    return queue_at(access.managed_centres(by).filter(study=study), by=by)


@transaction.atomic
def queue_at(centres: Iterable[Centre], *, by: User | None) -> list[Job]:
    jobs = []
    for centre in centres:
        if not Scan.objects.filter(visit__subject__centre=centre, kind=ScanKind.MESH).exclude(sha256="").exists():
            continue
        # A job that still waits will see the new work too. The lock keeps it waiting until that work is committed.
        waiting = Job.objects.select_for_update(of=["self"]).filter(
            kind="landmarking", state=JobState.QUEUED, centres=centre
        )
        title = f"Landmark the scans at {centre}"
        jobs.append(waiting.first() or enqueue("landmarking", title, {}, study=centre.study, centres=[centre], by=by))
    return jobs
