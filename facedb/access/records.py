"""Who may see which records.

"Visible" is the pseudonymous record, for coordinators and statisticians. "Viewable" is the face itself, which
identifies, so it is for coordinators alone. "Managed" is what a coordinator may change.
"""

from typing import Any

from django.db.models import Case, Exists, F, OuterRef, Q, QuerySet, Subquery, When

from facedb.access.compiled import compiled
from facedb.access.conditions import among, at_centres
from facedb.access.reading import found_once
from facedb.access.roles import data_centres, led_studies, managed_centres, studies_at_all_centres, within_reach
from facedb.access.sessions import blind_ids, blind_scans
from facedb.models import (
    Annotation,
    Consent,
    DenseFit,
    Job,
    Membership,
    ModelVersion,
    Promotion,
    Purpose,
    Quality,
    Refiling,
    Role,
    Scan,
    ScanKind,
    Source,
    SourceKind,
    Subject,
    Transfer,
    Upload,
    UploadOutcome,
    User,
    Verdict,
    Visit,
)
from facedb.models.uploads import Contents


def visible_memberships(user: User) -> QuerySet[Membership]:
    """Those that the user may add and remove."""
    return Membership.objects.filter(Q(study__in=led_studies(user)) | Q(centre__in=managed_centres(user)))


def withdrawals(purpose: Purpose = Purpose.ANALYSIS) -> QuerySet[Consent]:
    """Those that are their subject's latest word on the purpose."""
    later = Consent.objects.filter(subject=OuterRef("subject"), purpose=purpose, pk__gt=OuterRef("pk"))
    return Consent.objects.filter(~Exists(later), purpose=purpose, granted=False)


@compiled
def _withdrawn_ids() -> QuerySet[Any, Any]:
    return withdrawals().values("subject")


def withdrawn(subject: str) -> Q:
    """Whether the latest word on analysis, of the subject at this path, is a withdrawal."""
    return among(subject, found_once(_withdrawn_ids()))


def consents(subject: str, purpose: Purpose) -> Q:
    """Whether the latest word on the purpose, of the subject at this path, is a grant. Silence is not consent."""
    # Starting from the few withdrawals is much quicker than asking after every subject's latest word.
    has_spoken = Exists(Consent.objects.filter(subject=OuterRef(subject), purpose=purpose))
    return Q(has_spoken, ~Exists(withdrawals(purpose).filter(subject=OuterRef(subject))))


def is_current(annotation: str = "pk") -> Q:
    """Whether nothing supersedes the annotation at this path. PostgreSQL plans badly for `superseded_by=None`."""
    return Q(~Exists(Annotation.objects.filter(supersedes=OuterRef(annotation))))


@compiled
def _silent_ids(user: User) -> QuerySet[Any, Any]:
    """Those with no word on analysis, at the centres that the user reads and does not manage."""
    there = Subject.objects.filter(centre__in=data_centres(user).exclude(pk__in=managed_centres(user)))
    return there.filter(~Exists(Consent.objects.filter(subject=OuterRef("pk"), purpose=Purpose.ANALYSIS))).values("pk")


def _on_record_for(user: User, path: str = "") -> Q:
    """Of rows whose subject is at this path. Someone without consent is left to the coordinators."""
    is_managed = at_centres(f"{path}centre", managed_centres(user))
    # Under the OR, PostgreSQL would ask after each row's consent by itself.
    is_silent = among(f"{path}pk", found_once(_silent_ids(user)))
    return Q((f"{path}centre__in", data_centres(user))) & (is_managed | ~withdrawn(f"{path}pk")) & ~is_silent


def visible_subjects(user: User) -> QuerySet[Subject]:
    return Subject.objects.filter(_on_record_for(user))


def managed_subjects(user: User) -> QuerySet[Subject]:
    return Subject.objects.filter(centre__in=managed_centres(user))


def consenting(purpose: Purpose) -> QuerySet[Subject]:
    return Subject.objects.filter(consents("pk", purpose))


def visible_visits(user: User) -> QuerySet[Visit]:
    return Visit.objects.filter(_on_record_for(user, "subject__"))


def visible_scans(user: User) -> QuerySet[Scan]:
    return Scan.objects.filter(_on_record_for(user, "visit__subject__"))


def managed_scans(user: User) -> QuerySet[Scan]:
    return Scan.objects.filter(visit__subject__centre__in=managed_centres(user))


def viewable_scans(user: User) -> QuerySet[Scan]:
    return managed_scans(user).exclude(sha256="")


def viewable_dense_fits(user: User) -> QuerySet[DenseFit]:
    return DenseFit.objects.filter(scan__in=viewable_scans(user)).exclude(scan__in=blind_scans(user))


def visible_annotations(user: User) -> QuerySet[Annotation]:
    return Annotation.objects.filter(_shows_points(user, "scan__"))


def _shows_points(user: User, scan: str = "") -> Q:
    # Annotators are left out even for their own work: seeing a first attempt would bias the repeat.
    is_there = Q((f"{scan}visit__subject__centre__in", data_centres(user)))
    # So is anyone else, on the scans that they have still to annotate blind.
    return is_there & ~among(f"{scan}pk", blind_ids(user))


def readable_annotations(user: User) -> QuerySet[Annotation]:
    """Single annotations on a page or in the API. Without consent to analysis, they are for coordinators alone."""
    subject = "scan__visit__subject"
    allowed = at_centres(f"{subject}__centre", managed_centres(user)) | consents(subject, Purpose.ANALYSIS)
    return visible_annotations(user).filter(allowed)


def void_transfers() -> QuerySet[Transfer]:
    """Those whose radiograph was rejected, or which a refiling has left between two subjects."""
    moved = Refiling.objects.values("scan")
    is_apart = ~Q(tracing__scan__visit__subject=F("annotation__scan__visit__subject"))
    transfers = Transfer.objects.values("pk")
    # Each part starts from a few scans, and not from every transfer.
    apart = (transfers.filter(is_apart, **{f"{side}__scan__in": moved}) for side in ("tracing", "annotation"))
    rejected = transfers.filter(tracing__scan__kind=ScanKind.RADIOGRAPH, tracing__scan__quality=Quality.REJECTED)
    return Transfer.objects.filter(pk__in=rejected.union(*apart))


@compiled
def _void_annotation_ids() -> QuerySet[Any, Any]:
    return void_transfers().values("annotation")


def usable_annotations(user: User, *, with_doubted: bool = False) -> QuerySet[Annotation]:
    """What analyses and downloads may use: current annotations of consenting subjects, on scans not rejected.

    A model's points are left out where it doubted them or a reviewer discarded them. An analysis of that model's
    own accuracy must count them, and asks for them with `with_doubted`.
    """
    usable = (
        visible_annotations(user)
        .filter(is_current(), consents("scan__visit__subject", Purpose.ANALYSIS))
        .exclude(scan__quality=Quality.REJECTED)
        .filter(~Exists(Transfer.objects.filter(annotation=OuterRef("pk"))) | ~among("pk", _void_annotation_ids()))
    )
    return usable if with_doubted else usable.filter(is_trusted())


def is_trusted() -> Q:
    """Of annotations: all but a model's points that it doubted and nobody accepted, or that a reviewer discarded."""
    doubted = Verdict.objects.filter(
        scan=OuterRef("scan"),
        protocol_version=OuterRef("protocol_version"),
        model_version=OuterRef("source__model_version"),
        doubt__gte=1,
        is_accepted=False,
    )
    is_discarded = Q(source__kind=SourceKind.MODEL, scan__quality__in=(Quality.DOUBTFUL, Quality.MANUAL))
    return ~Exists(doubted) & ~is_discarded


def visible_sources(user: User) -> QuerySet[Source]:
    """Those with a visible annotation. Whoever reads all of a study finds one at once; others go through their own."""
    visible, whole = visible_annotations(user), studies_at_all_centres(user, Role.COORDINATOR, Role.STATISTICIAN)
    first = Case(When(study__in=whole, then=Subquery(visible.filter(source=OuterRef("pk")).values("source")[:1])))
    own = list(data_centres(user).exclude(study__in=whole))
    at_own = Annotation.objects.filter(
        scan__in=Scan.objects.filter(_shows_points(user), visit__subject__centre__in=own)
    )
    return Source.objects.filter(Q(pk=first) | Q(pk__in=at_own.values("source").distinct()))


def visible_model_versions(user: User) -> QuerySet[ModelVersion]:
    """Those whose name the user may see. `access.models` has the rules for the rest of them."""
    if not data_centres(user).exists():
        return ModelVersion.objects.none()
    promoted = Promotion.objects.filter(study__in=data_centres(user).values("study")).values("model_version")
    reached = within_reach(ModelVersion.objects.all(), user).values("pk")
    return ModelVersion.objects.filter(Q(study=None) | Q(pk__in=reached) | Q(pk__in=promoted))


def visible_jobs(user: User) -> QuerySet[Job]:
    return within_reach(Job.objects.all(), user)


def cancellable_jobs(user: User) -> QuerySet[Job]:
    unmanaged = data_centres(user).exclude(pk__in=managed_centres(user))
    return visible_jobs(user).filter(Q(created_by=user.pk) | ~Q(centres__in=unmanaged))


def visible_uploads(user: User) -> QuerySet[Upload]:
    # They hold original file names, which often hold more than a pseudonym.
    there = Upload.objects.filter(centre__in=managed_centres(user))
    # A landmark table may span centres, so it stays with whoever brought it.
    return there.filter(Q(contents=Contents.SCANS) | Q(created_by=user.pk))


def visible_twins(user: User) -> QuerySet[UploadOutcome]:
    """Files that were sent for one subject and already belong to another, where the user may see both."""
    return UploadOutcome.objects.filter(
        upload__in=visible_uploads(user), twin__visit__subject__centre__in=managed_centres(user)
    )
