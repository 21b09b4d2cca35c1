"""What a refiled scan or a changed tracing has left out of date. Each notice is "" where nothing has."""

from collections.abc import Collection
from datetime import datetime

from django.db.models import Count, Q
from django.utils import timezone
from django.utils.formats import date_format

from analytics.cohort import plural
from facedb.access.sessions import managed_cases
from facedb.models import (
    AnnotationSession,
    Dataset,
    DatasetMember,
    ModelVersion,
    Refiling,
    Scan,
    Subject,
    User,
)
from facedb.queries.datasets import misfiled_scans
from facedb.queries.lineage import trainings_behind
from facedb.queries.transfers import outdated_transfers


def why_outdated(row: object, user: User) -> str:
    match row:
        case Dataset():
            return outdated_datasets([row])[row]
        case ModelVersion():
            return _of_model(row)
        case AnnotationSession():
            return _of_session(row, user)
        case Subject():
            return _of_subject(row)
        case Scan():
            return _of_scan(row)
    return ""


def outdated_datasets(datasets: Collection[Dataset]) -> dict[Dataset, str]:
    """Their results and evaluations are as out of date as they are."""
    misfiled, skeletal = misfiled_scans(*datasets), [each for each in datasets if each.protocol_version.track]
    held = DatasetMember.objects.filter(dataset__in=skeletal, annotation__in=outdated_transfers().values("annotation"))
    n_transfers = dict(held.values_list("dataset").annotate(Count("annotation", distinct=True)))
    return {each: _of_dataset(each, len(misfiled.get(each.pk, ())), n_transfers.get(each.pk, 0)) for each in datasets}


def _of_dataset(dataset: Dataset, n_scans: int, n_transfers: int) -> str:
    causes = []
    if n_scans:
        causes.append(f"{plural(n_scans, 'scan')} since refiled to another subject or visit")
    if n_transfers:
        causes.append(f"{plural(n_transfers, 'transfer')} whose radiograph has since changed")
    if not causes:
        return ""
    return f"The dataset {dataset} holds {' and '.join(causes)}. It stays as it was frozen: freeze it again."


def _of_model(version: ModelVersion) -> str:
    scans = set()
    for run in trainings_behind(version).select_related("dataset"):
        if misfiled := misfiled_scans(run.dataset).get(run.dataset_id):
            seen = run.dataset.scans.filter(scan__in=misfiled, subject__in=run.seen.values("subject"))
            scans |= set(seen.values_list("scan", flat=True))
    if not scans:
        return ""
    return (
        f"It learned from {plural(len(scans), 'scan')} since refiled, so its splits and its card may be wrong about "
        "whom it has seen. Train it again on a new dataset."
    )


def _of_session(session: AnnotationSession, user: User) -> str:
    since = Refiling.objects.filter(created_at__gt=session.created_at)
    moved = Q(scan__in=since.values("scan"))
    grades_visits = bool(session.rating_scales) and session.scales[0].of_visit
    if grades_visits:
        moved |= Q(scan__visit__in=since.values("from_visit_id")) | Q(scan__visit__in=since.values("scan__visit"))
    if not (n_cases := managed_cases(user).filter(moved, session=session).count()):
        return ""
    if grades_visits:
        return (
            f"Refiling has changed {plural(n_cases, 'visit')} of this session. Grades of a visit that lost a "
            "photograph or clip were taken back: have them given again."
        )
    return f"Since it opened, {plural(n_cases, 'scan')} moved to another subject or visit, with the work on them."


def _of_subject(subject: Subject) -> str:
    """For their palsy sets and reports, which are worked out from what is filed now."""
    left = Refiling.objects.filter(from_subject_id=subject.pk).order_by("created_at").last()
    came = Refiling.objects.filter(scan__visit__subject=subject).order_by("created_at").last()
    if not (moments := [each.created_at for each in (left, came) if each]):
        return ""
    return f"A scan moved in or out on {_day(max(moments))}. Palsy sets and reports from before are out of date."


def _of_scan(scan: Scan) -> str:
    if (last := scan.refilings.order_by("created_at").last()) is None:
        return ""
    return f"This scan was moved here on {_day(last.created_at)}. Datasets frozen before have it where it was."


def _day(moment: datetime) -> str:
    return date_format(timezone.localtime(moment), "j M Y")
