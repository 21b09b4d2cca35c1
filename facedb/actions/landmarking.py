"""Ask for scans to be landmarked."""

from collections.abc import Iterable

from django.conf import settings
from django.db import transaction

from facedb import access, machines
from facedb.jobs.queue import enqueue
from facedb.models import Centre, Job, JobState, Quality, Role, Scan, Study, User
from facedb.queries.model_versions import models_in_use

BATCH = 10  # from this many new scans on, each worker gets a share


def queue_landmarking(study: Study, *, by: User) -> list[Job]:
    """Have the models in use catch up at each of the user's centres. They try again where they broke down."""
    access.require(access.studies_where(by, Role.COORDINATOR), study)
    return queue_at(access.managed_centres(by).filter(study=study), by=by, again=True)


@transaction.atomic
def queue_at(
    centres: Iterable[Centre], *, by: User | None, kind: str | None = None, anew: bool = False, again: bool = False
) -> list[Job]:
    """Queue nothing where no model serves the scans, or those of `kind`. anew: the model has just changed."""
    jobs = []
    for centre in centres:
        kinds = {version.scan_kind for version in models_in_use(centre.study, kind)}
        scans = Scan.objects.filter(visit__subject__centre=centre, kind__in=kinds).exclude(sha256="")
        if not scans.exists():
            continue
        is_batch = (scans if anew else scans.filter(quality=Quality.UNCHECKED)).count() >= BATCH
        n_parts = (machines.n_workers() or settings.N_WORKERS) if is_batch else 1
        for part in range(n_parts):
            parameters = {"part": part, "n_parts": n_parts, "again": again}
            # A job that still waits will see the new work too. The lock keeps it waiting until that is committed.
            waiting = Job.objects.select_for_update(of=["self"]).filter(
                kind="landmarking",
                state=JobState.QUEUED,
                centres=centre,
                parameters__part=part,
                parameters__n_parts=n_parts,
                **({"parameters__again": True} if again else {}),
            )
            title = f"Landmark the scans at {centre}" + (f", part {part + 1} of {n_parts}" if n_parts > 1 else "")
            jobs.append(
                waiting.first()
                or enqueue("landmarking", title, parameters, study=centre.study, centres=[centre], by=by)
            )
    return jobs
