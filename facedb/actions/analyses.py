"""Ask for an analysis."""

from contextlib import suppress
from datetime import timedelta
from uuid import uuid4

from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models import Max, Q
from django.utils import timezone

from analytics.analyses import analyses
from facedb import __version__, access, audit
from facedb.access.analyses import clearance, visible_runs
from facedb.access.datasets import require_open
from facedb.errors import Refused
from facedb.jobs import queue
from facedb.models import Study, User
from facedb.models.analyses import AnalysisRun
from facedb.models.jobs import UNFINISHED
from facedb.queries.analyses import Question, data_version, is_stale

MAX_WAITING = 30
# Every result is kept, so while annotators work, one for each submission would fill the database.
REFRESH_EVERY = timedelta(minutes=30)


@transaction.atomic
def request_run(question: Question, *, by: User, again: bool = False, unbidden: bool = False) -> AnalysisRun:
    """Return a run that answers the question: one under way, else a fresh one unless `again`, else a new one.

    unbidden: the system asks, for what `by` may see.
    """
    allowed = set(access.data_centres(by).filter(study=question.study))
    if not question.centres or not allowed >= set(question.centres):
        raise PermissionDenied("Your role does not allow this.")
    if question.dataset:
        require_open(by, question.dataset)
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
        dataset=question.dataset,
        scan_kind=question.scan_kind,
        track=question.track,
        unit=question.unit,
        parameters=question.settled,
        scope=question.scope,
        key=question.key,
        clearance=clearance(by, question.study),
        data_version=version,
        code_version=__version__,
        created_by=by,
    )
    run.centres.set(question.centres)
    audit.record("analysis.requested", run, by=None if unbidden else by)
    return run


def refresh_results() -> None:
    """After new work, compute again the dashboards that people have opened at their default settings."""
    busy = queue.jobs_of(queue.GENERAL).filter(state__in=UNFINISHED)
    for study in Study.objects.exclude(pk__in=busy.values("study")):
        version = data_version(study)
        opened = study.analysis_runs.filter(parameters={}, dataset=None, analysis__in=list(analyses())).order_by()
        behind = opened.values("key", "created_by").annotate(seen=Max("data_version")).filter(seen__lt=version)
        for each in behind:
            run = (
                opened.filter(key=each["key"], created_by=each["created_by"])
                .defer("stored_result")
                .latest("created_at")
            )
            if run.created_by and analyses()[run.analysis].takes != "nothing":
                _refresh(run, run.created_by, version)


def _refresh(run: AnalysisRun, user: User, version: int) -> None:
    question = Question(
        run.study, analyses()[run.analysis], list(run.centres.all()), run.scan_kind, run.unit, track=run.track
    )
    standing = visible_runs(user, run.study).filter(key=question.key)
    if not standing.filter(Q(data_version=version) | Q(created_at__gt=timezone.now() - REFRESH_EVERY)).exists():
        with suppress(PermissionDenied, Refused):  # they have lost their role, or have enough waiting
            request_run(question, by=user, unbidden=True)
