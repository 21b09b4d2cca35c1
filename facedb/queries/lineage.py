"""Where a model came from, and whom it has seen. Versions are related by their checksums, which survive an export."""

from collections.abc import Collection
from functools import lru_cache
from uuid import UUID

from django.db.models import Count, Exists, OuterRef, QuerySet

from analytics.cohort import plural
from facedb import access
from facedb.access.withdrawals import left_in_finished_work
from facedb.models import DatasetScan, Erasure, ModelVersion, Purpose, Refiling, Scan, SeenSubject, Subject, TrainingRun
from facedb.store import files
from landmarking.engines.model_file import About, read_about
from landmarking.errors import UnreadableFile


def ancestor_sha256s(version: ModelVersion) -> list[str]:
    """Of all that it started from or stacks, the nearest first."""
    return [each["sha256"] for each in version.about.get("ancestors", ())]


def trainings_behind(version: ModelVersion) -> QuerySet[TrainingRun]:
    """Those of the version and of its ancestors, in any study of this installation."""
    sha256s = [version.weights_sha256, *ancestor_sha256s(version)]
    return TrainingRun.objects.filter(model_version__weights_sha256__in=sha256s)


def recorded_subjects(version: ModelVersion) -> QuerySet[Subject]:
    """Those on whom this installation trained or validated the version, or an ancestor."""
    seen = SeenSubject.objects.filter(run__in=trainings_behind(version))
    # A scan that was refiled showed the model whoever has it now.
    under = seen.filter(run__dataset=OuterRef("dataset"), subject=OuterRef("subject"))
    refiled = DatasetScan.objects.filter(Exists(under), scan__in=Refiling.objects.values("scan"))
    return Subject.objects.filter(pk__in=seen.values("subject").union(refiled.values("scan__visit__subject")))


def seen_subjects(version: ModelVersion, subject_ids: Collection[UUID]) -> set[UUID]:
    """Return those of some subjects that the version or an ancestor has seen.

    Its file also knows the scans that it saw, which finds someone who was enrolled again or in another installation.
    """
    if version.study_id is None:
        return set()
    seen = set(recorded_subjects(version).values_list("pk", flat=True)) & set(subject_ids)
    about = _about(version.weights_sha256)
    scans = Scan.objects.filter(visit__subject__centre__study=version.study_id).exclude(sha256="")
    for subject, sha256 in scans.filter(kind=version.scan_kind).values_list("visit__subject", "sha256"):
        if subject in subject_ids and subject not in seen and about.has_seen(sha256):
            seen.add(subject)
    return seen


def has_seen_any(version: ModelVersion, sha256s: Collection[str]) -> bool:
    """Whether a study's version or an ancestor has seen one of these original files."""
    try:
        return any(map(_about(version.weights_sha256).has_seen, sha256s))
    except (FileNotFoundError, UnreadableFile):
        return False  # a lost model must not stand in the way of an erasure


@lru_cache(maxsize=16)
def _about(sha256: str) -> About:
    return read_about(files.read(sha256))


def training_subjects() -> QuerySet[Subject]:
    """Those who may be trained on now."""
    return access.consenting(Purpose.TRAINING).filter(pk__in=access.consenting(Purpose.ANALYSIS))


def withdrawal_notice(version: ModelVersion) -> str:
    """Why the version may not be put in use, or passed on to a file or another model, or ""."""
    kept = left_in_finished_work(Purpose.ANALYSIS, Purpose.TRAINING)
    n_withdrawn = recorded_subjects(version).exclude(pk__in=training_subjects()).exclude(pk__in=kept).count()
    runs = trainings_behind(version).annotate(n_left=Count("seen"))
    erasures = Erasure.objects.filter(
        model_versions__weights_sha256__in=[version.weights_sha256, *ancestor_sha256s(version)]
    )
    if erasures.exists() or any(
        n_left < counts["n_subjects"] for counts, n_left in runs.values_list("counts", "n_left")
    ):
        cause = "A subject that it learned from has been erased"
    elif n_withdrawn:
        cause = f"Of the subjects that it learned from, {plural(n_withdrawn, 'subject')} withdrew consent"
    else:
        return ""
    return f"{cause}. So {version} can no longer be promoted, exported or built on. Train a new version."
