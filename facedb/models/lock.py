"""What a locked study refuses.

The database does the refusing, so it holds for every page, API call, command and job, also those not written yet.
Every table that belongs to a study is closed, unless it is named here.
"""

from collections.abc import Callable, Iterator
from typing import Any, Literal

from django.db import IntegrityError
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.models import Model

from facedb.errors import Locked
from facedb.models.base import ONLY_ERASED, Guard, changed
from facedb.models.paths import path_to
from facedb.models.studies import Study

MESSAGE = "its study is locked"
WRITERS = 0x6C6F636B  # the key of a PostgreSQL advisory lock, which writers share and locking waits for
EVENTS: tuple[Literal["INSERT", "UPDATE", "DELETE"], ...] = ("INSERT", "UPDATE", "DELETE")

READING_JOBS = ("analyses", "briefs", "evaluation", "exports", "freezing", "trail_check")
WRITING_JOB = f"NEW.kind NOT IN {READING_JOBS}"
# The record of what happened, and what is only worked out from the data.
OPEN = {
    "AuditEvent", "Erasure", "AnalysisRun", "Brief", "Evaluation", "HeldOutPrediction", "Dataset", "DatasetScan",
    "DatasetMember", "Export",
}  # fmt: skip
# All that these tables refuse, as a condition for each event.
PARTLY_OPEN = {
    # One that is queued already fails at its first write.
    "Job": {
        "INSERT": WRITING_JOB,
        "UPDATE": f"{WRITING_JOB} AND OLD.state IN ('failed', 'cancelled') AND NEW.state = 'queued'",
    },
    "Consent": {"INSERT": "NEW.granted"},
    "Membership": {"INSERT": "TRUE"},
    "Covariate": {"INSERT": "TRUE", "UPDATE": changed("per_visit"), "DELETE": "TRUE"},  # which leaves `is_released`
    # Staged files, and the table of their subjects, are still cleared away.
    "Upload": {"INSERT": "TRUE", "UPDATE": changed("job_id")},
    "UploadFile": {"INSERT": "TRUE", "UPDATE": "TRUE"},
}
OPEN_SETTINGS = ("locked_at", "requires_second_factor")


def guards(model: type[Model]) -> Iterator[Guard]:
    if model is Study:
        settings = (str(each.column) for each in Study._meta.concrete_fields if each.name not in OPEN_SETTINGS)
        yield Guard("UPDATE", f"OLD.locked_at IS NOT NULL AND {changed(*settings)}", MESSAGE)
    elif model.__name__ not in OPEN and (path := path_to(model, Study)):
        refused = PARTLY_OPEN.get(model.__name__) or dict.fromkeys(map(str, EVENTS), "TRUE")
        for event in (each for each in EVENTS if each in refused):
            study = f'{"NEW" if event == "INSERT" else "OLD"}."{path[0].column}"'
            for key in path[1:]:
                study = f'(SELECT "{key.column}" FROM "{key.model._meta.db_table}" WHERE id = {study})'
            # The first test spares an installation without a locked study the way to each row's own.
            locked = "SELECT 1 FROM facedb_study WHERE locked_at IS NOT NULL"
            when = f"{refused[event]} AND EXISTS ({locked}) AND EXISTS ({locked} AND id = {study})"
            yield Guard(event, f"{when} AND {ONLY_ERASED.when}", MESSAGE, shares=WRITERS)


def translate_refusals(connection: BaseDatabaseWrapper, **signal: Any) -> None:
    """Have the connection raise `Locked`, which pages, API, commands and jobs all know how to tell the user."""
    if _translated not in connection.execute_wrappers:
        connection.execute_wrappers.insert(0, _translated)


def _translated(execute: Callable[..., Any], *statement: Any) -> Any:
    try:
        return execute(*statement)
    except IntegrityError as error:
        if str(error).partition("\n")[0].endswith(f": {MESSAGE}"):
            raise Locked from error
        raise
