"""What a refiled scan or a changed tracing has left out of date. Each notice is "" where nothing has."""

from django.db.models import Exists, OuterRef, Q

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


def of_dataset(dataset: Dataset) -> str:
    """Its results and evaluations are as out of date as it is."""
    causes = []
    if n_scans := len(misfiled_scans(dataset)):
        causes.append(f"{plural(n_scans, 'scan')} since refiled to another subject or visit")
    held = DatasetMember.objects.filter(dataset=dataset, annotation=OuterRef("annotation"))
    outdated = outdated_transfers().filter(Exists(held))
    if dataset.protocol_version.track and (n_transfers := outdated.count()):
        causes.append(f"{plural(n_transfers, 'transfer')} whose radiograph has since changed")
    if not causes:
        return ""
    return f"The dataset {dataset} holds {' and '.join(causes)}. It stays as it was frozen: freeze it again."


def of_model(version: ModelVersion) -> str:
    scans = set()
    for run in trainings_behind(version).select_related("dataset"):
        if misfiled := misfiled_scans(run.dataset):
            seen = run.dataset.scans.filter(scan__in=misfiled, subject__in=run.seen.values("subject"))
            scans |= set(seen.values_list("scan", flat=True))
    if not scans:
        return ""
    return (
        f"It learned from {plural(len(scans), 'scan')} since refiled, so its splits and its card may be wrong about "
        "whom it has seen. Train it again on a new dataset."
    )


def of_session(session: AnnotationSession, user: User) -> str:
    since = Refiling.objects.filter(created_at__gt=session.created_at)
    moved = Q(scan__in=since.values("scan"))
    grades_visits = bool(session.rating_scales) and session.scales[0].of_visit
    if grades_visits:
        moved |= Q(scan__visit__in=since.values("from_visit_id")) | Q(scan__visit__in=since.values("scan__visit"))
    if not (n_cases := managed_cases(user).filter(moved, session=session).count()):
        return ""
    if grades_visits:
        return (
            f"Refiling has changed {plural(n_cases, 'visit')} of this session. Grades of a visit that lost a photograph "
            "or clip were taken back: have them given again."
        )
    return f"Since it opened, {plural(n_cases, 'scan')} of this session moved to another subject or visit, with the work done."


def of_subject(subject: Subject) -> str:
    """For their palsy sets and reports, which are worked out from what is filed now."""
    left = Refiling.objects.filter(from_subject_id=subject.pk).order_by("created_at").last()
    came = Refiling.objects.filter(scan__visit__subject=subject).order_by("created_at").last()
    if not (moments := [each.created_at for each in (left, came) if each]):
        return ""
    return f"A scan was refiled to or from this subject on {max(moments):%-d %b %Y}. Sets and reports from before are out of date."


def of_scan(scan: Scan) -> str:
    if (last := scan.refilings.order_by("created_at").last()) is None:
        return ""
    return f"This scan was refiled here on {last.created_at:%-d %b %Y}. Datasets frozen before have it where it was."
