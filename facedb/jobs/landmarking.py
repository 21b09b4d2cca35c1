"""Landmark a share of the scans at a centre that the models in use have not yet done under the protocols in force."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple
from uuid import UUID

from django.db.models import Exists, OuterRef, QuerySet

from analytics.cohort import in_words
from facedb import access
from facedb.actions import annotations, predictions
from facedb.actions.landmarking import queue_at
from facedb.jobs.models import find
from facedb.jobs.runner import Attempt
from facedb.models import Annotation, JobState, ModelVersion, ProtocolVersion, Quality, Scan, Study, Verdict
from facedb.models.protocols import RATING_TRACK
from facedb.queries.model_versions import models_in_use, standing_promotion


class Work(NamedTuple):
    version: ProtocolVersion
    model: ModelVersion
    among: QuerySet[Scan]
    scan_id: UUID

    @property
    def owed(self) -> QuerySet[Scan]:
        """The scan, for as long as it is still to be done."""
        return self.among.filter(pk=self.scan_id)


def _scans(attempt: Attempt, version: ProtocolVersion) -> QuerySet[Scan]:
    return (
        Scan.objects.filter(~access.withdrawn("visit__subject"), kind=version.scan_kind)
        .filter(visit__subject__centre__in=attempt.job.centres.all())
        .exclude(sha256="")
        .exclude(quality=Quality.REJECTED)
    )


def owed_scans(attempt: Attempt, version: ProtocolVersion, model: ModelVersion) -> QuerySet[Scan]:
    done = Annotation.objects.filter(scan=OuterRef("pk"), source__model_version=model, protocol_version=version)
    hopeless = Verdict.objects.filter(scan=OuterRef("pk"), model_version=model, doubt=None)
    if attempt.job.parameters.get("again"):
        hopeless = hopeless.filter(is_final=True)
    return _scans(attempt, version).filter(~Exists(done), ~Exists(hopeless))


def _turns(attempt: Attempt, shares: list[dict[str, Work]]) -> Iterator[tuple[Work, bool]]:
    """The job's own share. Then those of the parts that still run, from the far end, so that all finish together."""
    job, part = attempt.job, attempt.job.parameters["part"]
    n_total = max(len(shares[part]), job.n_total)
    running = job.study.jobs.filter(kind=job.kind, state=JobState.RUNNING, centres__in=job.centres.all())
    put_off = []
    for key, is_safe in attempt.each(list(shares[part]), n_total=n_total):
        # The job of an earlier upload may have the same scans. Side by side, the two would do each of them twice.
        if running.filter(result__at=key).exclude(pk=job.pk).exists():
            put_off.append(key)
        else:
            yield shares[part][key], is_safe
    for key in put_off:
        yield shares[part][key], attempt.begin(key, n_total - 1, n_total)
    for other in [*range(part + 1, len(shares)), *range(part)]:
        fellow = running.filter(parameters__part=other, parameters__n_parts=len(shares))
        for key, work in reversed(shares[other].items()):
            if not fellow.exists() or not work.owed.exists():
                break
            n_total += 1
            yield work, attempt.begin(key, n_total - 1, n_total)


def handle(attempt: Attempt) -> None:
    study, changes = attempt.job.study, _changes(attempt.job.study)
    shares: list[dict[str, Work]] = [{} for _ in range(attempt.job.parameters["n_parts"])]
    for version, model in models_in_use(study).items():
        if attempt.job.parameters["part"] == 0:
            _restore_grades(attempt, version, model, changes)
        owed = owed_scans(attempt, version, model)
        for pk in owed.order_by("created_at", "pk").values_list("pk", flat=True):
            shares[pk.int % len(shares)][f"{version.pk} {pk}"] = Work(version, model, owed, pk)
    counts: Counter[str] = Counter()
    used = {}
    for work, is_safe in _turns(attempt, shares):
        version, model, owed = work.version, work.model, work.owed
        if (scan := owed.first()) is None:
            continue
        finding = find(model, scan, version.protocol, is_safe=is_safe)
        fit = predictions.packed_fit(finding)
        with attempt.commit():
            # Another job at this centre may have got there first, and a person may have judged the scan meanwhile.
            scan = Scan.objects.select_for_update(no_key=True).get(pk=scan.pk)
            if _changes(study) != changes:
                queue_at(attempt.job.centres.all(), by=attempt.job.created_by, anew=True)
                break
            if owed.exists():
                predictions.record(scan, version, annotations.source_of(study, model), finding, fit)
                counts["n_failed" if isinstance(finding, predictions.Failure) else "n_landmarked"] += 1
                used[model] = str(model)
    message = f"{counts['n_landmarked']} landmarked" + (f" by {in_words(list(used.values()))}" if used else "")
    with attempt.finish(message + (f", {counts['n_failed']} failed." if counts["n_failed"] else "."), dict(counts)):
        pass


def _changes(study: Study) -> int:
    """Goes up whenever a protocol or a model in use changes. The rest of the work then falls to a new job."""
    return study.protocol_versions.count() + study.promotions.exclude(track=RATING_TRACK).count()


def _restore_grades(attempt: Attempt, version: ProtocolVersion, model: ModelVersion, changes: int) -> None:
    """A model that comes back has its points already, but its scans still carry the grades of the one that left."""
    if (promotion := standing_promotion(version)) is None:
        return
    graded = _scans(attempt, version).filter(quality__in=predictions.BY_MODELS)
    own = Verdict.objects.filter(model_version=model, scan__in=graded).select_related("scan")
    latest = {verdict.scan_id: verdict for verdict in own.order_by("created_at")}
    for verdict in latest.values():
        if verdict.created_at < promotion.created_at and not predictions.is_graded(verdict.scan, verdict):
            with attempt.commit():
                scan = Scan.objects.select_for_update(no_key=True).get(pk=verdict.scan_id)
                verdict.refresh_from_db(fields=["is_accepted"])
                if not predictions.is_graded(scan, verdict) and _changes(version.study) == changes:
                    predictions.grade(scan, version, *predictions.grade_of(verdict))
