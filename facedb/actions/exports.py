"""Ask for an export, take its file, and say what may leave a study."""

from typing import IO

from django.core.exceptions import PermissionDenied
from django.db import transaction

from facedb import access, audit
from facedb.access.datasets import (
    export_obstacle,
    may_export_faces,
    require_open,
    visible_datasets,
    visible_exports,
    withheld_names,
)
from facedb.errors import Refused
from facedb.exports.orders import Order
from facedb.jobs import queue, runner
from facedb.models import Consent, Covariate, Dataset, Export, JobState, Membership, Purpose, Role, User
from facedb.models.jobs import UNFINISHED
from facedb.store import files

MAX_WAITING = 10
# An export of up to this many points takes a second or two, and is not worth a place in the queue.
SMALL = 40_000


def request_export(dataset: Dataset, order: Order, *, by: User) -> Export:
    """Return the export that there is for this order, or a new one. A small one is finished at once."""
    export = _export_for(dataset, order, by)
    n_points = dataset.n_placements * len(dataset.protocol_version.protocol.names)
    if not export.job.is_finished and n_points <= SMALL and not export.shows_faces:
        runner.run(str(export.job_id))
        export.refresh_from_db()
    return export


@transaction.atomic
def _export_for(dataset: Dataset, order: Order, by: User) -> Export:
    access.require(visible_datasets(by), dataset)
    require_open(by, dataset)
    order = order.checked(dataset)
    if (order.with_scans or order.with_fits) and not may_export_faces(by, dataset):
        raise PermissionDenied(
            "Images, meshes and dense fits need a permission of their own. A coordinator can give it."
        )
    withheld = withheld_names(dataset.study)
    covariates = [name for name, _ in dataset.provenance["covariates"] if name not in withheld]
    Dataset.objects.select_for_update().get(pk=dataset.pk)
    earlier = dataset.exports.filter(format=order.format, job__state__in=(*UNFINISHED, JobState.DONE))
    for export in earlier.select_related("job", "dataset"):
        is_same = (export.options, export.covariates) == (order.options(), covariates)
        if is_same and not export_obstacle(by, export) and not _lacks_faces(export):
            return export
    if Export.objects.filter(created_by=by, job__state__in=UNFINISHED).count() >= MAX_WAITING:
        raise Refused(f"You have {MAX_WAITING} exports waiting already. Let some finish, or cancel them.")
    centres = dataset.centres.all()
    export = Export.objects.create(
        dataset=dataset,
        job=queue.enqueue("exports", f"Export: {order}"[:200], {}, study=dataset.study, centres=centres, by=by),
        format=order.format,
        options=order.options(),
        covariates=covariates,
        file_name=order.file_name(dataset),
        created_by=by,
    )
    audit.record("export.requested", export, by=by, reason=str(order))
    return export


def _lacks_faces(export: Export) -> bool:
    """Whether someone has consented to sharing since the export was made."""
    granted = Consent.objects.filter(purpose=Purpose.SHARING, granted=True, created_at__gt=export.created_at)
    return export.shows_faces and granted.filter(subject__dataset_scans__dataset=export.dataset).exists()


def open_export(export: Export, *, by: User) -> IO[bytes]:
    """Return the stored bytes, and record who took them. Raises `Refused` with the notice where they may not."""
    access.require(visible_exports(by), export)
    if reason := export_obstacle(by, export):
        raise Refused(reason)
    if not export.sha256:
        raise Refused(f"This export has no file: it is {export.job.state}. {export.job.message}".strip())
    audit.record("download.export", export, by=by, reason=f"{'With faces. ' * export.shows_faces}{export.sha256}")
    return files.stream(export.sha256)


@transaction.atomic
def release_covariate(covariate: Covariate, is_released: bool, *, by: User) -> None:
    access.require(access.led_studies(by), covariate.study)
    covariate.is_released = is_released
    covariate.save(update_fields=["is_released"])
    audit.record(f"covariate.{'released' if is_released else 'withheld'}", covariate, by=by, reason=covariate.name)


@transaction.atomic
def permit_faces(membership: Membership, is_permitted: bool, *, by: User) -> None:
    access.require(access.visible_memberships(by), membership)
    if is_permitted and membership.role == Role.ANNOTATOR:
        raise Refused("Annotators make no exports.")
    membership.may_export_faces = is_permitted
    membership.save(update_fields=["may_export_faces"])
    reason = f"{membership.user} at {membership.centre or 'all centres'}"
    audit.record(f"export.faces_{'permitted' if is_permitted else 'forbidden'}", membership, by=by, reason=reason)
