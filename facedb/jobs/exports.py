"""Write an export's file a block at a time, and store it."""

from facedb import audit
from facedb.access.datasets import export_obstacle
from facedb.actions import sweep
from facedb.errors import Refused
from facedb.exports.contents import Contents
from facedb.exports.orders import Order
from facedb.exports.writing import n_passes, write
from facedb.jobs.runner import Attempt
from facedb.models import Export
from facedb.queries.datasets import open_records
from facedb.queries.records import BLOBS
from facedb.store import files

STEPS = 100


def handle(attempt: Attempt) -> None:
    export = Export.objects.select_related("dataset__study", "dataset__protocol_version").get(job=attempt.job)
    user, order, done = attempt.job.created_by, Order(export.format, **export.options), 0.0
    assert user

    def progress(share: float) -> None:
        nonlocal done
        done += share / n_passes(order)
        attempt.progress(min(max(round(done * STEPS), 1), STEPS - 1), STEPS)

    attempt.progress(0, STEPS)
    records = open_records(user, export.dataset, BLOBS)
    contents = Contents(export.dataset, records, export.covariates, with_doubted=order.with_doubted, progress=progress)
    with files.draft() as draft:
        faces = write(contents, order, draft)
        export.sha256, export.n_bytes = files.put_file(draft)
    try:
        with attempt.finish("\n".join(dict.fromkeys(contents.notes))):
            if not files.hold(export.sha256):
                raise Refused("An erasure cleared the file away as it was written. Ask for it again.")
            export.save(update_fields=["sha256", "n_bytes"])
            export.faces.set(faces)  # type: ignore[arg-type]  # the stubs allow only whole numbers as keys
            if reason := export_obstacle(user, export):
                raise Refused(reason)
            audit.record("export.written", export, by=None, reason=export.sha256)
    finally:
        if not attempt.finished:
            sweep.discard(files.name_of(export.sha256))
