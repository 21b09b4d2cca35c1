"""Who may see which results."""

import hashlib

from django.db.models import Exists, OuterRef, Q, QuerySet

from facedb.access.datasets import face_centres
from facedb.access.reading import remembered
from facedb.access.records import consenting, consents, usable_annotations
from facedb.access.roles import managed_centres, studies_where, within_reach
from facedb.access.sessions import blind_scans
from facedb.access.withdrawals import left_in_finished_work
from facedb.models import Consent, DenseFit, Erasure, Purpose, Refiling, Role, Scan, Study, Subject, User
from facedb.models.analyses import AnalysisRun


@remembered
def clearance(user: User, study: Study) -> str:
    """A digest of what a result must have left out for this user to see it now.

    That is the scans that they have still to annotate blind, every subject who withdrew or was erased, the scans that
    were refiled to someone without consent, and the covariates that a coordinator has withheld. A result lists its
    worst scans by name, so one from before a withdrawal is not merely stale: it is never shown again.
    """
    blind = blind_scans(user).filter(visit__subject__centre__study=study).order_by("pk").values_list("pk", flat=True)
    # As a join, this would visit every subject of the study to find the few withdrawals.
    in_study = Exists(Subject.objects.filter(pk=OuterRef("subject"), centre__study=study))
    withdrawals = Consent.objects.filter(granted=False, purpose=Purpose.ANALYSIS).filter(in_study)
    erasures = Erasure.objects.filter(centre__study=study)
    # Those that are withheld by default have been in no result.
    withheld = sorted(study.covariates.filter(is_released=False).values_list("name", flat=True))
    n_withdrawals = withdrawals.count()
    left_out = f"{n_withdrawals} {erasures.count()} {[pk.hex for pk in blind]} {withheld}"
    # A dataset's results may hold those whom the policy leaves in it, until the policy changes.
    if n_withdrawals and (n_kept := left_in_finished_work(Purpose.ANALYSIS).filter(centre__study=study).count()):
        left_out += f" {n_kept}"
    unconsented = Scan.objects.filter(
        ~consents("visit__subject", Purpose.ANALYSIS), visit__subject__centre__study=study
    )
    strays = Refiling.objects.filter(Exists(unconsented.filter(pk=OuterRef("scan")))).order_by("pk")
    left_out += "".join(f" {pk.hex}" for pk in strays.values_list("pk", flat=True))
    return hashlib.sha256(left_out.encode()).hexdigest()


def mappable_fits(user: User) -> QuerySet[DenseFit]:
    """The fits that may enter a map of many faces. Only jobs read them: a statistician may see no single one."""
    usable = usable_annotations(user).filter(scan=OuterRef("scan"), source__model_version=OuterRef("model_version"))
    return DenseFit.objects.filter(Exists(usable))


def may_see_faces(user: User, run: AnalysisRun) -> bool:
    """Whether a run's page may draw for the user what a face could be rebuilt from."""
    return not run.centres.exclude(pk__in=managed_centres(user)).exists()


def face_file_obstacle(user: User, run: AnalysisRun) -> str:
    """Why the user may not download such a file, or "". The rule is that of an export with dense fits."""
    # A scan that was refiled is the face of its subject today.
    if run.dataset:
        scans = run.dataset.scans
        subjects = Subject.objects.filter(pk__in=scans.values("subject").union(scans.values("scan__visit__subject")))
    else:
        there = Subject.objects.filter(centre__in=run.centres.all()).values("pk")
        left = Refiling.objects.filter(created_at__gt=run.created_at, from_subject_id__in=there)
        fitted = Exists(DenseFit.objects.filter(scan__visit__subject=OuterRef("pk")))
        is_of_run = Q(pk__in=there) | Q(pk__in=left.values("scan__visit__subject"))
        subjects = consenting(Purpose.ANALYSIS).filter(fitted, is_of_run)
    permitted = face_centres(user)
    if run.centres.exclude(pk__in=permitted).exists() or subjects.exclude(centre__in=permitted).exists():
        return "A face could be rebuilt from this file, so it needs a permission of its own. A coordinator can give it."
    if subjects.exclude(pk__in=consenting(Purpose.SHARING)).exists():
        return (
            "A face could be rebuilt from this file, and not all the subjects consent to sharing. Freeze a dataset of "
            "those who do, and run the analysis on that."
        )
    return ""


def visible_runs(user: User, study: Study | None = None) -> QuerySet[AnalysisRun]:
    """The runs whose centres the user may all read, and that hold nothing which is withheld from them."""
    cleared = Q(pk=None)
    for each in [study] if study else studies_where(user, Role.COORDINATOR, Role.STATISTICIAN):
        cleared |= Q(study=each, clearance=clearance(user, each))
    return within_reach(AnalysisRun.objects.filter(cleared), user)
