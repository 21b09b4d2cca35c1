"""Ask for a model to be trained."""

from collections.abc import Mapping, Sequence
from typing import Any

from django.db import transaction

from analytics.errors import BadParameter
from facedb import access, audit
from facedb.access.models import starting_models, trainable_datasets
from facedb.actions.validation import check_fields
from facedb.errors import Refused
from facedb.jobs.queue import enqueue
from facedb.models import Dataset, ModelVersion, TrainingRun, User
from facedb.models.jobs import UNFINISHED
from facedb.queries.lineage import withdrawal_notice
from facedb.queries.model_versions import findable, is_installed, serves
from facedb.queries.training_data import lessons, placed_records, why_left_out
from landmarking.engines import EngineInfo, learners

MAX_BUDGET_S = 12 * 3600
MAX_WAITING = 20
MAX_MEMBERS = 8


def start_training(
    dataset: Dataset,
    engine: str,
    *,
    by: User,
    start: ModelVersion | None = None,
    members: Sequence[ModelVersion] = (),
    subgroup: str = "",
    parameters: Mapping[str, Any] | None = None,
    budget_s: int = 600,
    seed: int = 0,
    note: str = "",
) -> TrainingRun:
    """Queue a training on the dataset's training and validation splits. Its job checks consent again as it runs.

    start: the version to fine-tune. members: those that an ensemble stacks. subgroup: such as "diagnosis=healthy".
    """
    access.require(trainable_datasets(by), dataset)
    offered = {info.name: info for info in learners(dataset.scan_kind)}
    if engine not in offered:
        raise Refused(f"The engines that learn from this kind of scan are: {', '.join(offered) or 'none'}.")
    info, members = offered[engine], list(dict.fromkeys(members))
    try:
        options = info.options(parameters or {})
    except BadParameter as error:
        raise Refused(str(error)) from error
    if not 1 <= budget_s <= MAX_BUDGET_S or not 0 <= seed < 2**32:
        raise Refused(f"The time budget is up to {MAX_BUDGET_S // 3600} hours, and the seed from 0 to {2**32 - 1:,}.")
    if not (note + subgroup).isprintable():
        raise Refused("The note and the subgroup must each be one line of text.")
    parents = _check_parents(info, dataset, start, members, by)
    taught = lessons(dataset, placed_records(by, dataset, rated=info.rates), subgroup)
    if len(taught.subject_ids) < info.least_subjects:
        raise Refused(
            f"This engine needs {info.least_subjects} subjects or more, and {len(taught.subject_ids)} can be used. "
            + why_left_out(taught.left_out)
        )
    run = TrainingRun(
        study=dataset.study,
        dataset=dataset,
        subgroup=subgroup,
        engine=engine,
        start=start,
        parameters=options,
        seed=seed,
        budget_s=budget_s,
        note=note.strip(),
        counts=taught.counts(),
        created_by=by,
    )
    check_fields(run)
    centres = {*dataset.centres.all(), *(centre for parent in parents for centre in parent.centres.all())}
    with transaction.atomic():
        if TrainingRun.objects.filter(study=dataset.study, job__state__in=UNFINISHED).count() >= MAX_WAITING:
            raise Refused(f"This study has {MAX_WAITING} trainings waiting already. Let some finish, or cancel them.")
        run.job = enqueue("training", f"Train: {info.label}", {}, study=dataset.study, centres=centres, by=by)
        run.save()
        run.centres.set(centres)
        run.members.set(members)
        audit.record("training.requested", run, by=by)
    return run


def can_start(info: EngineInfo, dataset: Dataset, version: ModelVersion) -> bool:
    return version.engine in info.starts_from and _is_at_hand(version, dataset)


def can_join(dataset: Dataset, version: ModelVersion) -> bool:
    """Whether an ensemble on the dataset can stack the version: it must find every landmark."""
    if not _is_at_hand(version, dataset) or not serves(version, dataset.protocol_version):
        return False
    protocol = dataset.protocol_version.protocol
    return findable(version, protocol).names == protocol.names


def _is_at_hand(version: ModelVersion, dataset: Dataset) -> bool:
    return version.study_id in (None, dataset.study_id) and is_installed(version)


def _check_parents(
    info: EngineInfo, dataset: Dataset, start: ModelVersion | None, members: list[ModelVersion], by: User
) -> list[ModelVersion]:
    parents = [start, *members] if start else members
    if members and not (info.stacks and 2 <= len(members) <= MAX_MEMBERS):
        raise Refused(f"Only an ensemble takes members: none, or 2 to {MAX_MEMBERS}.")
    for parent in parents:
        access.require(starting_models(by), parent)
        if notice := withdrawal_notice(parent):
            raise Refused(notice)
    if start and not can_start(info, dataset, start):
        raise Refused(f"The engine {info.name} cannot start from {start}.")
    if unfit := [member for member in members if not can_join(dataset, member)]:
        raise Refused(
            f"{unfit[0]} does not find every landmark of {dataset.protocol_version}, so it cannot be stacked."
        )
    return parents
