"""Where a model came from, and whom it has seen. Versions are related by their checksums, which survive an export."""

from collections.abc import Collection
from functools import lru_cache
from typing import Any
from uuid import UUID

from django.db.models import Count, Exists, F, OuterRef, QuerySet

from analytics.cohort import plural
from facedb import access
from facedb.access.withdrawals import left_in_finished_work
from facedb.models import Erasure, ModelVersion, Purpose, Refiling, Scan, SeenSubject, Subject, TrainingRun
from facedb.store import files
from landmarking.engines.model_file import About, read_about
from landmarking.errors import UnreadableFile


def ancestor_sha256s(version: ModelVersion) -> list[str]:
    """Of all that it started from or stacks, the nearest first."""
    return [each["sha256"] for each in version.about.get("ancestors", ())]


def _line_of(version: ModelVersion) -> set[str]:
    return {version.weights_sha256, *ancestor_sha256s(version)}


def trainings_behind(*versions: ModelVersion) -> QuerySet[TrainingRun]:
    """Those of the versions and of their ancestors, in any study of this installation."""
    return TrainingRun.objects.filter(model_version__weights_sha256__in=set().union(*map(_line_of, versions)))


def _showings(*versions: ModelVersion) -> tuple[QuerySet[Any], QuerySet[Any]]:
    """Two lists of who was `shown` in the trainings behind the versions."""
    seen, filed = SeenSubject.objects.filter(run__in=trainings_behind(*versions)), "subject__dataset_scans"
    # A scan that was refiled showed the model whoever has it now.
    refiled = seen.filter(
        **{f"{filed}__dataset": F("run__dataset"), f"{filed}__scan__in": Refiling.objects.values("scan")}
    )
    return seen.annotate(shown=F("subject")), refiled.annotate(shown=F(f"{filed}__scan__visit__subject"))


def recorded_subjects(version: ModelVersion) -> QuerySet[Subject]:
    """Those on whom this installation trained or validated the version, or an ancestor."""
    seen, refiled = (each.values("shown") for each in _showings(version))
    return Subject.objects.filter(pk__in=seen.union(refiled))


def seen_subjects(version: ModelVersion, subject_ids: Collection[UUID]) -> set[UUID]:
    """Return those of some subjects that the version or an ancestor has seen, or of whose family it has seen someone.

    Its file also knows the scans that it saw, which finds someone who was enrolled again or in another installation.
    """
    if version.study_id is None:
        return set()
    recorded = list(recorded_subjects(version).values_list("pk", "centre", "family"))
    seen = {pk for pk, _, _ in recorded}
    if families := {(centre, family.casefold()) for _, centre, family in recorded if family}:
        related = Subject.objects.filter(centre__in={centre for centre, _ in families}).exclude(family="")
        rows = related.values_list("pk", "centre", "family")
        seen |= {pk for pk, centre, family in rows if (centre, family.casefold()) in families}
    seen &= set(subject_ids)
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


def withdrawal_notices(versions: Collection[ModelVersion]) -> dict[ModelVersion, str]:
    """Why each version may not be put in use, or passed on to a file or another model, or ""."""
    kept = left_in_finished_work(Purpose.ANALYSIS, Purpose.TRAINING)
    has_left = ~Exists(training_subjects().filter(pk=OuterRef("shown"))) & ~Exists(kept.filter(pk=OuterRef("shown")))
    seen, refiled = (
        each.filter(has_left).values_list("run__model_version__weights_sha256", "shown")
        for each in _showings(*versions)
    )
    withdrawn = list(seen.union(refiled))
    runs = trainings_behind(*versions).annotate(n_left=Count("seen"))
    counted = runs.values_list("model_version__weights_sha256", "counts", "n_left")
    erased = {sha256 for sha256, counts, n_left in counted if n_left < counts["n_subjects"]}
    erased |= set(Erasure.objects.values_list("model_versions__weights_sha256", flat=True).distinct())

    def notice(version: ModelVersion) -> str:
        if (line := _line_of(version)) & erased:
            cause = "A subject that it learned from has been erased"
        elif n_withdrawn := len({subject for sha256, subject in withdrawn if sha256 in line}):
            cause = f"Of the subjects that it learned from, {plural(n_withdrawn, 'subject')} withdrew consent"
        else:
            return ""
        return f"{cause}. So {version} can no longer be promoted, exported or built on. Train a new version."

    return {version: notice(version) for version in versions}


def withdrawal_notice(version: ModelVersion) -> str:
    return withdrawal_notices([version])[version]
