"""Ask for an analysis."""

from uuid import uuid4

from django.core.exceptions import PermissionDenied
from django.db import transaction

from facedb import __version__, access, audit
from facedb.access.analyses import clearance, visible_runs
from facedb.errors import Refused
from facedb.jobs import queue
from facedb.models import User
from facedb.models.analyses import AnalysisRun
from facedb.models.jobs import UNFINISHED
from facedb.queries.analyses import Question, data_version, is_stale

MAX_WAITING = 30


@transaction.atomic
def request_run(question: Question, *, by: User, again: bool = False) -> AnalysisRun:
    """Return a run that answers the question: one under way, else a fresh one unless `again`, else a new one."""
    allowed = set(access.data_centres(by).filter(study=question.study))
    if not question.centres or not allowed >= set(question.centres):
        raise PermissionDenied("Your role does not allow this.")
    version = data_version(question.study)
    latest = visible_runs(by, question.study).filter(key=question.key).select_related("job").first()
    if latest and (not latest.job.is_finished or (latest.finished_at and not again and not is_stale(latest, version))):
        return latest
    if AnalysisRun.objects.filter(created_by=by, job__state__in=UNFINISHED).count() >= MAX_WAITING:
        raise Refused(f"You have {MAX_WAITING} analyses waiting already. Let some finish, or cancel them.")
    run_id, title = uuid4(), f"Analysis: {question.analysis.title}"
    job = queue.enqueue("analyses", title, {"run": str(run_id)}, study=question.study, centres=question.centres, by=by)
    run = AnalysisRun.objects.create(
        id=run_id,
        study=question.study,
        job=job,
        analysis=question.analysis.name,
        scan_kind=question.scan_kind,
        unit=question.unit,
        parameters=question.parameters,
        scope=question.scope,
        key=question.key,
        clearance=clearance(by, question.study),
        data_version=version,
        code_version=__version__,
        created_by=by,
    )
    run.centres.set(question.centres)
    audit.record("analysis.requested", run, by=by)
    return run
