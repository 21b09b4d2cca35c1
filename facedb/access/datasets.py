"""Who may use a dataset, and what may leave with it."""

from collections.abc import Collection
from typing import Any
from uuid import UUID

from django.db.models import Count, Exists, F, OuterRef, Q, QuerySet

from analytics.cephalometry.skeleton import CLASSES
from analytics.cohort import plural
from analytics.genetics.relatives import ROLE, ROLES
from facedb.access.compiled import compiled
from facedb.access.reading import remembered
from facedb.access.records import consenting
from facedb.access.roles import data_centres, held_memberships, managed_centres, within_reach
from facedb.access.sessions import blind_scans
from facedb.access.withdrawals import left_in_finished_work
from facedb.errors import Refused
from facedb.models import (
    Centre,
    Consent,
    Covariate,
    Dataset,
    DatasetScan,
    Export,
    Purpose,
    Refiling,
    Role,
    Scan,
    Study,
    Subject,
    TrainingRun,
    User,
    Visit,
)
from facedb.models.subjects import CovariateType

# Worked out from a tracing, so it is not for whoever annotates a scan of its visit blind.
CLASS_COVARIATE = "anb_class"
# The text covariates whose few values FaceDB itself defines.
OWN_CATEGORIES = {ROLE: tuple(filter(None, ROLES)), CLASS_COVARIATE: CLASSES}


def visible_datasets(user: User) -> QuerySet[Dataset]:
    """Those whose name, query and counts the user may see. Their contents are closed while there is an `obstacle`."""
    return within_reach(Dataset.objects.all(), user)


def visible_exports(user: User) -> QuerySet[Export]:
    return Export.objects.filter(dataset__in=visible_datasets(user))


def face_centres(user: User) -> QuerySet[Centre]:
    """The centres whose images, meshes and dense fits the user may export."""
    held = held_memberships(user, Role.COORDINATOR, Role.STATISTICIAN).filter(may_export_faces=True)
    return Centre.objects.filter(
        Q(pk__in=held.exclude(centre=None).values("centre")) | Q(study__in=held.filter(centre=None).values("study"))
    )


def may_export_faces(user: User, dataset: Dataset) -> bool:
    return not dataset.centres.exclude(pk__in=face_centres(user)).exists()


def shareable_scans(dataset: Dataset) -> QuerySet[DatasetScan]:
    """Those whose face may leave. One that was refiled to another subject would leave under the wrong pseudonym."""
    return dataset.scans.filter(subject__in=consenting(Purpose.SHARING), scan__visit__subject=F("subject"))


def face_obstacle(user: User, scan: Scan) -> str:
    """Why the user may not download this scan's original or dense fit, or "". The rule is that of an export."""
    subject = Subject.objects.filter(visits=scan.visit_id)
    if not subject.filter(centre__in=face_centres(user)).exists():
        return "Downloading a face needs a permission of its own. A coordinator can give it under Datasets."
    if not (consenting(Purpose.SHARING) & subject).exists():
        return "This subject has not consented to sharing, so their face cannot be downloaded."
    return ""


def withheld_covariates(study: Study) -> QuerySet[Covariate]:
    """Those that stay on the subject's record, for its coordinators: no cohort, result or file shows them."""
    is_free_text = Q(type=CovariateType.TEXT) & ~Q(name__in=OWN_CATEGORIES)
    return study.covariates.filter(Q(is_released=False) | (Q(is_released=None) & is_free_text))


def shown_value(name: str, value: Any) -> Any:
    """A covariate's value as it may leave. FaceDB's own categories need no release, so no other text leaves in them."""
    if name not in OWN_CATEGORIES or not isinstance(value, str) or not value:
        return value
    return value if value.lower() in map(str.lower, OWN_CATEGORIES[name]) else "(withheld)"


@remembered
def withheld_names(study: Study) -> frozenset[str]:
    return frozenset(withheld_covariates(study).values_list("name", flat=True))


def shown_subgroup(run: TrainingRun) -> str:
    name, _, _ = run.subgroup.partition("=")
    return f"{name}=(withheld)" if name and name in withheld_names(run.study) else run.subgroup


def hidden_covariates(user: User) -> dict[UUID, frozenset[str]]:
    """By centre, the covariates that the user may not see on the records which they read there."""
    centres = list(data_centres(user).exclude(pk__in=managed_centres(user)).select_related("study"))
    names = {study: withheld_names(study) for study in {centre.study for centre in centres}}
    return {centre.pk: names[centre.study] for centre in centres}


def hidden_of_visits(user: User, visits: QuerySet[Visit]) -> frozenset[str]:
    """The covariates that the user may not see on these visits while a blind round lasts."""
    return frozenset([CLASS_COVARIATE] if blind_scans(user).filter(visit__in=visits).exists() else [])


@compiled
def _withdrawn_from(*purposes: str) -> QuerySet[Consent, Any]:
    # Starting from the few withdrawals is much quicker than asking after every subject.
    lapsed = Q(pk=None)
    for purpose in purposes:
        lapsed |= Q(~Exists(consenting(Purpose(purpose)).filter(pk=OuterRef("subject"))), purpose=purpose)
    return Consent.objects.filter(lapsed, granted=False).values("subject")


@compiled
def _refiled_without(*purposes: str) -> QuerySet[Refiling, Any]:
    """The scans that were refiled to someone who lacks one of these consents."""
    lacking = Q(pk=None)
    for purpose in purposes:
        lacking |= ~Q(Exists(consenting(Purpose(purpose)).filter(pk=OuterRef("scan__visit__subject"))))
    return Refiling.objects.filter(lacking).values("scan")


@compiled
def _left_in(*purposes: str) -> QuerySet[Subject, Any]:
    return left_in_finished_work(*purposes).values("pk")


def lapsed_scans(*datasets: Dataset, by_policy: bool = False) -> QuerySet[DatasetScan]:
    """Those whose subject has withdrawn a consent that the dataset was frozen under, or that prove to be of someone
    who has not given it. by_policy: but for the subjects whom the study's policy leaves in.
    """
    alike: dict[frozenset[str], list[Dataset]] = {}
    for dataset in datasets:
        alike.setdefault(frozenset((Purpose.ANALYSIS, *dataset.query["consent"])), []).append(dataset)
    found = []
    for purposes, group in alike.items():
        rows = DatasetScan.objects.filter(dataset__in=group).values("pk")
        for subject, lapsed in (
            ("subject", rows.filter(subject__in=_withdrawn_from(*purposes))),
            ("scan__visit__subject", rows.filter(scan__in=_refiled_without(*purposes))),
        ):
            found.append(lapsed.filter(~_is_left_in(subject, purposes)) if by_policy else lapsed)
    return DatasetScan.objects.filter(pk__in=found[0].union(*found[1:])) if found else DatasetScan.objects.none()


def _is_left_in(subject: str, purposes: Collection[str]) -> Q:
    """Of a dataset's scans: whether the subject at this path withdrew only after it was frozen, and under `keep`."""
    withdrawals = Consent.objects.filter(subject=OuterRef(subject), granted=False, purpose__in=purposes)
    before = withdrawals.filter(created_at__lte=OuterRef("dataset__created_at"))
    return Q((f"{subject}__in", _left_in(*purposes)), ~Exists(before))


def closed_scans(user: User, dataset: Dataset) -> QuerySet[DatasetScan]:
    return dataset.scans.filter(Q(pk__in=lapsed_scans(dataset)) | Q(scan__in=blind_scans(user)))


def lapses(datasets: Collection[Dataset]) -> dict[Dataset, str]:
    """Why nobody may use each dataset any more, or ""."""
    n_scans = dict(DatasetScan.objects.filter(dataset__in=datasets).values_list("dataset").annotate(n=Count("*")))
    lapsed = lapsed_scans(*datasets, by_policy=True).values_list("dataset")
    n_withdrawn = dict(lapsed.annotate(Count("subject", distinct=True)))

    def reason(dataset: Dataset) -> str:
        if dataset.erased_at or n_scans.get(dataset.pk, 0) != dataset.n_scans:
            return "A subject of this dataset has been erased, so it can no longer be analysed or downloaded."
        if n_subjects := n_withdrawn.get(dataset.pk):
            return (
                f"Since it was frozen, {plural(n_subjects, 'subject')} of this dataset withdrew consent, so it can no "
                "longer be analysed or downloaded."
            )
        return ""

    return {dataset: reason(dataset) for dataset in datasets}


def lapse(dataset: Dataset) -> str:
    return lapses([dataset])[dataset]


def obstacles(user: User, datasets: Collection[Dataset]) -> dict[Dataset, str]:
    """Why this user may not read each dataset's contents now, or ""."""
    visible = set(visible_datasets(user).filter(pk__in=[each.pk for each in datasets]).values_list("pk", flat=True))
    reasons = lapses([each for each in datasets if each.pk in visible])
    rows = DatasetScan.objects.filter(dataset__in=visible, scan__in=blind_scans(user))
    blind = set(rows.values_list("dataset", flat=True).distinct())

    def reason(dataset: Dataset) -> str:
        if dataset.pk not in visible:
            return "You may not see all the centres of this dataset."
        if reasons[dataset]:
            return f"{reasons[dataset]} Use its successor, which leaves them out."
        if dataset.pk in blind:
            return "This dataset holds scans that you annotate blind. It opens to you when their session closes."
        return ""

    return {dataset: reason(dataset) for dataset in datasets}


def obstacle(user: User, dataset: Dataset) -> str:
    return obstacles(user, [dataset])[dataset]


def require_open(user: User, dataset: Dataset) -> None:
    """Raises `Refused` with the notice where the dataset is closed to this user."""
    if reason := obstacle(user, dataset):
        raise Refused(reason)


def export_obstacle(user: User, export: Export) -> str:
    """Why this user may not have the export's file now, or "". What was let out once may be held back since."""
    if export.erased_at:
        return "This file was deleted when one of its subjects was erased. Use the dataset's successor."
    if reason := obstacle(user, export.dataset):
        return reason
    if withheld := withheld_covariates(export.dataset.study).filter(name__in=export.covariates).first():
        return f"This file holds {withheld.name}, which may no longer leave the study. Make a new export."
    if export.shows_faces and not may_export_faces(user, export.dataset):
        return "Images, meshes and dense fits need a permission of their own. A coordinator can give it."
    since = Refiling.objects.filter(created_at__gt=export.created_at).values("scan")
    refiled = export.dataset.scans.filter(subject__in=export.faces.all(), scan__in=since)
    allowed = consenting(Purpose.SHARING).filter(centre__in=face_centres(user))
    if export.shows_faces and refiled.exclude(scan__visit__subject__in=allowed).exists():
        return "This file shows a scan that was refiled to someone whose face you may not have. Make a new export."
    if export.faces.filter(pk__in=_withdrawn_from(Purpose.SHARING)).exists():
        return "This file shows the face of someone who has since withdrawn consent to sharing. Make a new export."
    return ""
