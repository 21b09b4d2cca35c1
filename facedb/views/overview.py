"""A study's first page: how far it has come, and what needs doing next. Each step costs at most one small query."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from uuid import UUID

from django.db.models import Count, Exists, OuterRef, QuerySet
from django.http import HttpResponse
from django.urls import reverse
from django.utils import timezone
from django.views.decorators.http import require_GET

from analytics.analyses import analyses
from analytics.cohort import in_words, plural
from facedb import access, machines
from facedb.access import sessions as session_access
from facedb.access.analyses import visible_runs
from facedb.access.datasets import visible_datasets
from facedb.access.withdrawals import withdrawn_subjects
from facedb.actions.briefs import brief
from facedb.actions.sessions_planning import landmarks_to_redo
from facedb.models import Annotation, Job, JobState, Quality, Role, SourceKind, Study, User, WithdrawalPolicy
from facedb.models.jobs import UNFINISHED
from facedb.models.sessions import Assignment, CaseState, Turn
from facedb.queries.analyses import Question, data_changes, default_kind
from facedb.queries.protocols import protocols_in_force
from facedb.queries.scans import twins
from facedb.views import annotate
from facedb.views.pages import Request, study_or_404, study_page

FAILURES_SHOWN_FOR = timedelta(days=2)  # as long as a failed upload's files are kept


@dataclass(frozen=True)
class Step:
    title: str
    why: str
    button: str
    url: str
    is_post: bool = False


def _url(name: str, *args: object, query: str = "") -> str:
    return reverse(name, args=args) + (query and f"?{query}")


@require_GET
def overview(request: Request, study_id: UUID) -> HttpResponse:
    user, study = request.user, study_or_404(request, study_id)
    roles = access.roles_in(user, study)
    if roles == {Role.ANNOTATOR}:
        return annotate.queue(request, study_id)
    answer = brief("centres", study, by=user)
    centres = answer.content.get("centres", [])
    totals: Counter[str] = Counter()
    for row in centres:
        totals.update({key: n for key, n in row.items() if key != "centre"})
    jobs = list(_jobs(user, study).filter(state__in=UNFINISHED)[:4])
    coordinates = Role.COORDINATOR in roles
    waiting: list[Step] = []
    ahead: list[Step] = []
    if coordinates:
        waiting += _duties(user, study)
    if coordinates and not study.locked_at:
        waiting += [*_records(user, study, totals, is_busy=bool(jobs)), *_sessions(user, study)]
        ahead += _beginnings(user, study, totals) if centres or not answer.job else ()
    if not study.locked_at:
        waiting += _own_queue(user, study)
    if totals["n_consenting"] and totals["n_scans"]:
        ahead += [*_bias(user, study), *_results(user, study)]
    if study.locked_at and access.led_studies(user).filter(pk=study.pk).exists():
        why = "Export it with its fingerprint for an auditor, and ask the server's administrator for a backup."
        ahead.append(Step("Hand over the history", why, "History", _url("history", study.pk)))
    context = {
        "answer": answer,
        "centres": centres,
        "totals": totals,
        "jobs": jobs,
        "lacks_workers": (jobs or answer.job) and not machines.n_workers(),
        "waiting": waiting,
        "ahead": ahead,
    }
    return study_page(request, study, "studies/overview.html", context)


def _jobs(user: User, study: Study) -> QuerySet[Job]:
    """But for those that only work out a page, which shows them itself."""
    return access.visible_jobs(user).filter(study=study).exclude(kind__in=("analyses", "briefs"))


def _duties(user: User, study: Study) -> Iterator[Step]:
    """What a lock does not put off."""
    if study.withdrawal_policy == WithdrawalPolicy.ERASE and (n := withdrawn_subjects(user, study).count()):
        why = "They have withdrawn, and the study's policy promises erasure."
        yield Step(f"Erase {plural(n, 'subject')}", why, "Withdrawals", _url("withdrawals", study.pk))
    since = timezone.now() - FAILURES_SHOWN_FOR
    if n := _jobs(user, study).filter(state=JobState.FAILED, finished_at__gt=since).count():
        url = _url("jobs", study.pk, query="state=failed")
        yield Step(f"Look at {plural(n, 'failed job')}", "Each says why, and most can be retried.", "Show them", url)


def _records(user: User, study: Study, totals: Counter[str], *, is_busy: bool) -> Iterator[Step]:
    if n := totals["n_unrecorded"]:
        why = "Until their consent to analysis is on record, sessions, dashboards and datasets leave them out."
        url = _url("subjects", study.pk, query="consent=unrecorded")
        yield Step(f"Record consent for {plural(n, 'subject')}", why, "Record consent", url)
    if (n := totals["n_waiting"]) and not is_busy:
        why = "The job that would have done so was cancelled or failed, or consent has been granted again."
        yield Step(f"Landmark {plural(n, 'scan')}", why, "Run the model", _url("landmark", study.pk), is_post=True)
    if n := totals["n_to_review"]:
        why = "Landmarks that the model doubts stay out of datasets until you accept them."
        yield Step(f"Review {plural(n, 'scan')}", why, "Review", _url("review", study.pk))
    if n := twins(user, study).count():
        why = "Each is identical to another subject's scan, so one of the two is filed wrongly."
        yield Step(f"Sort out {plural(n, 'file')} sent for two subjects", why, "Show them", _url("review", study.pk))
    if n := totals["n_unscaled"]:
        why = "The unit could not be told from the face, so millimetres are withheld."
        url = _url("scans", study.pk, query="scale=missing")
        yield Step(f"Enter the scale of {plural(n, 'scan')}", why, "Show them", url)
    by_hand = access.managed_scans(user).filter(quality=Quality.MANUAL, visit__subject__centre__study=study)
    has_points = Exists(Annotation.objects.filter(scan=OuterRef("pk")).exclude(source__kind=SourceKind.MODEL))
    if n := by_hand.filter(session_access.is_workable(), ~has_points, cases=None).count():
        why = "They have no points that can be used, and are in no session yet."
        url = _url("session-new", study.pk, query="by_hand")
        yield Step(f"Have {plural(n, 'scan')} landmarked by hand", why, "New session", url)


def _sessions(user: User, study: Study) -> Iterator[Step]:
    sessions = {each.pk: each for each in session_access.visible_sessions(user).filter(study=study)}
    if not sessions:
        return
    cases = session_access.managed_cases(user).filter(session_access.is_workable("scan__"), session__in=sessions)
    cases = cases.filter(state__in=(CaseState.DISPUTED, CaseState.UNUSABLE))
    for pk, state, n in cases.values_list("session", "state").annotate(Count("pk")).order_by("state", "session"):
        scans, url = f"{plural(n, 'scan')} of “{sessions[pk]}”", _url("session", pk, query=f"state={state}")
        if state == CaseState.DISPUTED:
            yield Step(f"Adjudicate {scans}", "Disputed points are missing from the consensus.", "Adjudicate", url)
        elif not sessions[pk].closed_at:
            yield Step(f"Decide on {scans}", "An annotator reported them as unusable.", "Show them", url)

    owed = Assignment.objects.filter(submitted_at=None, cancelled_at=None).exclude(turn=Turn.ADJUDICATION)
    owed = owed.filter(session_access.is_workable("case__scan__"), case__session=OuterRef("pk"))
    staff = session_access.staff_at(study.centres.all(), Role.ANNOTATOR)
    under_way = session_access.managed_sessions(user).filter(study=study, closed_at=None)
    under_way, in_force = under_way.select_related("protocol_version", "redone_by"), protocols_in_force(study)
    for each in under_way.annotate(is_owed=Exists(owed), has_leaver=Exists(owed.exclude(annotator__in=staff))):
        url = _url("session", each.pk)
        if each.has_leaver:
            why = "It is in the queue of someone who is no longer an annotator."
            yield Step(f"Reassign work in “{each}”", why, "Reassign", url + "?reassign")
        if names := landmarks_to_redo(each, in_force):
            why = f"The protocol has changed since it opened: {in_words(names, most=5)}."
            yield Step(f"Redo {plural(len(names), 'landmark')} in “{each}”", why, "Redo", url)
        elif not each.is_owed:
            why = "All its work is in. Closing it lets the annotators see their results."
            yield Step(f"Close “{each}”", why, "See the session", url)


def _own_queue(user: User, study: Study) -> Iterator[Step]:
    if n := session_access.open_assignments(user).filter(case__session__study=study).count():
        url = _url("annotate-queue", study.pk)
        yield Step(f"Annotate {plural(n, 'scan')}", "They are in your own queue.", "My queue", url)


def _bias(user: User, study: Study) -> Iterator[Step]:
    """What the last check for bias found."""
    centres = list(access.data_centres(user).filter(study=study))
    key = Question(study, analyses()["bias"], centres, default_kind(study)).key
    run = visible_runs(user, study).filter(key=key).exclude(finished_at=None).first()
    if run and run.result and run.result.alerts:
        url = _url("analysis", study.pk, "bias")
        yield Step("Look into a systematic bias", " ".join(run.result.alerts[:2]), "See the bias", url)


def _beginnings(user: User, study: Study, totals: Counter[str]) -> Iterator[Step]:
    """The stages that the study has not begun."""
    has_colleagues = access.visible_memberships(user).filter(study=study).exclude(user=user).exists()
    if not has_colleagues:
        why = "Coordinators, annotators and statisticians, each at one centre or at all."
        yield Step("Invite your colleagues", why, "Add members", _url("members", study.pk))
    if not totals["n_subjects"]:
        why = "From REDCap or Excel, with their visits and consent. Or let your uploads make them."
        yield Step("Import your subjects", why, "Import subjects", _url("subject-import-new", study.pk))
    if not totals["n_scans"]:
        why = "3D scans, photographs, clips or radiographs. The model landmarks them as they arrive."
        yield Step("Upload the first scans", why, "Upload scans", _url("upload-new", study.pk))
        why = "A table of coordinates is enough for the dashboards, with or without its scans."
        yield Step("Bring landmarks that you already have", why, "Import landmarks", _url("import-new", study.pk))
    elif totals["n_landmarked"] and not session_access.visible_sessions(user).filter(study=study).exists():
        why = "Qualify your annotators, then open a blind session. It gives their reliability and the model's error."
        yield Step("Have people place landmarks", why, "New session", _url("session-new", study.pk))


def _results(user: User, study: Study) -> Iterator[Step]:
    why = "Error, reliability, asymmetry and shape, with tables and figures for a paper."
    yield Step("See what the data show", why, "Choose an analysis", _url("analyses", study.pk))
    newest = visible_datasets(user).filter(study=study).defer("provenance").first()
    if newest is None:
        why = "A dataset never changes. Export it for R, Python, SPSS or Stata, with a data dictionary."
        yield Step("Freeze a cohort as a dataset", why, "Build a cohort", _url("cohort", study.pk))
        return
    later = data_changes(study).filter(created_at__gt=newest.created_at, centre_id__in=newest.centres.values("pk"))
    url = _url("dataset", study.pk, newest.pk)
    if later.exists():
        why = "The data have changed since. A second dataset can list what differs."
        yield Step(f"Freeze “{newest}” again", why, "See the dataset", url)
    else:
        yield Step(f"Analyse or export “{newest}”", "It is the newest dataset.", "See the dataset", url)
