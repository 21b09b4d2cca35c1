"""Answer a page that must read a whole study: at once where that is small, and otherwise by a job."""

import json
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from django.db import transaction
from django.utils import timezone

from facedb import access
from facedb.jobs import queue
from facedb.models import Brief, Job, JobState, ProtocolVersion, Study, User
from facedb.queries.analyses import data_changes
from facedb.queries.briefs import TOPICS, Content, key_of
from facedb.queries.model_versions import active_model
from facedb.queries.worth_annotating import Suggestion

# While others work, a brief is out of date as soon as it is made. It stands this long, and says when it was made.
STANDS = timedelta(minutes=5)
# The page reloads when its job ends, and must then show the outcome, whatever it is, and not ask again.
JUST_NOW = timedelta(seconds=10)
KEPT = timedelta(days=7)
CHANGES_NOTHING = r"^(view|download|job)\."


@dataclass(frozen=True)
class Answer:
    """The content, the job that works it out, or for a tally both. as_of: when it was read, if it may be outdated."""

    content: Content = field(default_factory=dict)
    job: Job | None = None
    as_of: datetime | None = None


def brief(topic: str, study: Study, *, by: User, **parameters: Any) -> Answer:
    """The parameters are plain data. Raises what the topic raises, where it needs no job."""
    if not TOPICS[topic].is_large(study, parameters):
        return Answer(json.loads(json.dumps(TOPICS[topic].content(by, study, **parameters))))
    key = key_of(topic, text := json.dumps(parameters), by, study)
    stored = list(study.briefs.filter(key=key).select_related("job").order_by("-created_at"))
    last = next((each for each in stored if each.job.state == JobState.DONE and TOPICS[topic].is_tally), None)
    answer = (_standing(stored[0], by) if stored else None) or Answer(job=_request(topic, text, key, study, by, last))
    return Answer(json.loads(last.content), answer.job, last.job.started_at) if last else answer


def _standing(stored: Brief, user: User) -> Answer | None:
    job = stored.job
    age = timezone.now() - job.finished_at if job.finished_at else timedelta()
    if job.state != JobState.DONE:
        return Answer(job=job) if age < JUST_NOW else None
    topic, since = TOPICS[stored.topic], data_changes(stored.study).filter(id__gt=stored.data_version)
    if topic.is_tally:
        since = stored.study.audit_events.filter(created_at__gt=job.started_at).exclude(verb__regex=CHANGES_NOTHING)
    elif not topic.is_live or not since.exists():
        return Answer(json.loads(stored.content))
    # People expect to see what they changed themselves.
    if age > STANDS or (age > JUST_NOW and since.filter(actor=user).exists()):
        return None
    return Answer(json.loads(stored.content), as_of=job.started_at)


@transaction.atomic
def _request(topic: str, parameters: str, key: str, study: Study, user: User, shown: Brief | None) -> Job:
    own = Job.objects.filter(study=study, brief__created_by=user)
    # Someone who ticks one criterion after another waits for the last alone.
    own.filter(brief__topic=topic, state=JobState.QUEUED).delete()
    own.filter(brief__key=key).exclude(pk__in=[shown.job_id] if shown else []).delete()
    Job.objects.filter(brief__study=study, brief__created_at__lt=timezone.now() - KEPT).delete()
    centres = access.data_centres(user).filter(study=study)
    job = queue.enqueue("briefs", TOPICS[topic].title, {}, study=study, centres=centres, by=user)
    Brief.objects.create(study=study, job=job, topic=topic, parameters=parameters, key=key, created_by=user)
    return job


def suggestions(version: ProtocolVersion, n: int, *, by: User) -> tuple[list[Suggestion], Answer]:
    """The scans worth annotating. A new model or session changes them, though it changes no data."""
    sessions = version.study.annotation_sessions
    state = {
        "model": str(active_model(version)),
        "sessions": [sessions.count(), sessions.filter(closed_at=None).count()],
    }
    answer = brief("suggestions", version.study, version=str(version.pk), n=n, **state, by=by)
    rows = answer.content.get("suggestions", [])
    still = access.managed_scans(by).filter(pk__in=[key for key, *_ in rows]).select_related("visit__subject__centre")
    scans = {str(scan.pk): scan for scan in still}
    return [Suggestion(scans[key], score, reasons) for key, score, reasons in rows if key in scans], answer
