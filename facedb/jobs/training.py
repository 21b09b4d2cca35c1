"""Train a model version. A later attempt carries on from the checkpoints of an earlier one."""

import time
from collections import Counter
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from django.core.exceptions import PermissionDenied
from django.db import InterfaceError, OperationalError

from facedb import audit
from facedb.access.models import trainable_datasets
from facedb.actions.evaluations import request_evaluation
from facedb.actions.model_versions import add_version
from facedb.errors import Refused
from facedb.jobs import checkpoints
from facedb.jobs.models import model_of
from facedb.jobs.runner import Attempt
from facedb.models import SeenSubject, TrainingRun, User
from facedb.queries.datasets import digest
from facedb.queries.lineage import training_subjects, withdrawal_notice
from facedb.queries.scans import stored_scan
from facedb.queries.training_data import Lessons, lessons, placed_records, scans_of
from facedb.store import files
from landmarking.engines import SCORERS
from landmarking.engines.base import Example, Progress, Training
from landmarking.engines.learning import train_model
from landmarking.engines.model_file import Model, model_bytes

REPORT_SECONDS = 1.0
MAX_CURVE_POINTS = 2_000
MAX_REASONS = 10


class ConsentChanged(BaseException):
    """Someone withdrew during the training. Not an Exception, so that no engine swallows it."""


class Monitor:
    """Takes an engine's reports: stores the curves, and stops it on a cancellation or a withdrawal."""

    def __init__(self, attempt: Attempt, run: TrainingRun) -> None:
        self.attempt, self.run = attempt, run
        self._began_at, self._saved_at = time.monotonic() - run.spent_s, -np.inf
        self._stages: set[str] = set()
        self._unusable: dict[str, str] = {}

    def __call__(self, progress: Progress) -> None:
        losses = [_finite(progress.training_loss), _finite(progress.validation_loss)]
        if losses != [None, None]:
            self._add([progress.stage, int(progress.step), *losses])
        if time.monotonic() - self._saved_at >= REPORT_SECONDS:
            self.attempt.progress(int(np.clip(100 * progress.fraction, 0, 99)), 100)
            with self.attempt.commit():
                self.save()

    def left_out(self, example: Example, reason: str) -> None:
        self._unusable[example.subject + example.sha256] = reason
        self.run.counts["unusable"] = Counter(self._unusable.values()).most_common(MAX_REASONS)

    def save(self) -> None:
        run = self.run
        if run.seen.filter(subject__in=training_subjects()).count() != run.counts["n_subjects"]:
            raise ConsentChanged
        _check_parents(run)
        self._saved_at = time.monotonic()
        run.spent_s = self._saved_at - self._began_at
        run.save(update_fields=["counts", "curves", "spent_s"])

    def _add(self, point: list[Any]) -> None:
        curves, (stage, step) = self.run.curves, point[:2]
        if stage not in self._stages:
            # What an earlier attempt did after its last checkpoint is being done again.
            self._stages.add(stage)
            curves[:] = [each for each in curves if each[0] != stage or each[1] < step]
        if len(curves) >= MAX_CURVE_POINTS:
            del curves[1::2]
        curves.append(point)


def handle(attempt: Attempt) -> None:
    try:
        while not attempt.finished:
            with suppress(ConsentChanged):
                _train(attempt)
    except (OperationalError, InterfaceError):
        raise  # the job will be tried again
    except Exception:
        checkpoints.clear(attempt.job)
        raise
    finally:
        checkpoints.clear_finished()


def _train(attempt: Attempt) -> None:
    run = TrainingRun.objects.select_related("dataset__protocol_version", "created_by").get(job=attempt.job)
    user, version = run.created_by, run.dataset.protocol_version
    if user is None or not trainable_datasets(user).filter(pk=run.dataset_id).exists():
        raise Refused("Whoever asked for this no longer coordinates all of its centres.")
    _check_parents(run)
    # A grant must not cost the checkpoints, so a later attempt can only lose subjects.
    before = set(run.seen.values_list("subject", flat=True))
    records = placed_records(user, run.dataset, rated=run.engine in SCORERS)
    taught = lessons(run.dataset, records, run.subgroup, among=before or None)
    work = checkpoints.folder(attempt.job, digest(taught.records.scans["id"].tolist())[:16])
    with attempt.commit():
        run.seen.all().delete()
        SeenSubject.objects.bulk_create(SeenSubject(run=run, subject_id=key) for key in taught.subject_ids)
        if not work.exists():
            run.counts, run.curves = taught.counts(), []
        run.save()

    monitor, (train, validation) = Monitor(attempt, run), _examples(taught)
    training = Training(
        taught.protocol,
        version.scan_kind,
        train,
        validation,
        parameters=run.parameters,
        seed=run.seed,
        budget_s=run.budget_s,
        report=monitor,
        left_out=monitor.left_out,
        work=work,
    )
    start = model_of(run.start) if run.start else None
    members = [model_of(member) for member in run.members.order_by("created_at")]
    try:
        model = train_model(run.engine, training, start=start, members=members)
    except ValueError as error:
        raise Refused(str(error)) from error
    _finish(attempt, run, monitor, model, user)


def _check_parents(run: TrainingRun) -> None:
    for parent in filter(None, [run.start, *run.members.all()]):
        if notice := withdrawal_notice(parent):
            raise Refused(notice)


def _examples(taught: Lessons) -> tuple[list[Example], list[Example]]:
    records = taught.records
    has_circles = any(landmark.has_radius for landmark in taught.protocol.landmarks)
    learned = np.isin(records.protocol.names, taught.protocol.names)
    splits: dict[str, list[Example]] = {"train": [], "validation": []}
    details = records.scans[["subject_id", "mm_per_unit", "split"]].itertuples(index=False)
    for scan, points, radii, (subject, mm_per_unit, split) in zip(
        scans_of(records), records.points()[:, learned], records.circle_radii()[:, learned], details, strict=True
    ):
        circles = radii if has_circles else None
        splits[split].append(
            Example(partial(stored_scan, scan), points, subject, _finite(mm_per_unit), circles, scan.sha256)
        )
    return splits["train"], splits["validation"]


def _finish(attempt: Attempt, run: TrainingRun, monitor: Monitor, model: Model, user: User) -> None:
    data = model_bytes(model.engine, model.about)
    with attempt.finish(f"Trained on {run.counts['n_scans']:,} scans of {run.counts['n_subjects']:,} subjects."):
        monitor.save()
        run.model_version = add_version(
            run.dataset.protocol_version,
            model.about,
            files.put(data),
            run.centres.all(),
            by=user,
            dataset=run.dataset,
            note=run.note,
            is_simulated=any(each.about.get("is_simulated") for each in filter(None, [run.start, *run.members.all()])),
        )
        run.save()
        audit.record("model.trained", run.model_version, by=user, reason=str(run.model_version))
        # Its test split has no unseen subjects, or the user's role has ended. Its card will say that it is unevaluated.
        with suppress(Refused, PermissionDenied):
            request_evaluation(run.model_version, run.dataset, by=user)


def _finite(value: float | None) -> float | None:
    return float(value) if value is not None and np.isfinite(value) else None
