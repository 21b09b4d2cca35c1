"""Ask how a model version does, alone or against another, on subjects that neither has seen."""

from django.db import transaction

from facedb import __version__, access, audit
from facedb.access.analyses import clearance
from facedb.access.datasets import require_open, visible_datasets
from facedb.access.models import study_models, visible_evaluations
from facedb.actions.analyses import MAX_WAITING
from facedb.errors import Refused
from facedb.jobs.queue import enqueue
from facedb.models import Dataset, Evaluation, JobState, ModelVersion, User
from facedb.models.analyses import AnalysisRun
from facedb.models.jobs import UNFINISHED
from facedb.queries.analyses import data_version
from facedb.queries.datasets import digest
from facedb.queries.lineage import recorded_subjects
from facedb.queries.model_versions import serves
from landmarking.engines import SCORERS

SPLITS = {"test": "Its test split", "": "All its subjects that the models have not seen"}


@transaction.atomic
def request_evaluation(
    version: ModelVersion, dataset: Dataset, *, by: User, against: ModelVersion | None = None, split: str = "test"
) -> Evaluation:
    """Return the evaluation that is stored or under way, or else a new one."""
    access.require(visible_datasets(by), dataset)
    study, versions = dataset.study, [version, against] if against else [version]
    require_open(by, dataset)
    if against == version:
        raise Refused("Choose another version to compare it with.")
    if split not in SPLITS:
        raise Refused("The split is 'test', or empty for all of them.")
    unseen = dataset.scans.filter(split=split) if split else dataset.scans.all()
    if not unseen.exists():
        raise Refused(f"{dataset} has no test split.")
    for each in versions:
        access.require(study_models(by, study), each)
        if (each.engine in SCORERS) != (version.engine in SCORERS):
            raise Refused("A symmetry scorer can be compared only with another.")
        if not serves(each, dataset.protocol_version.for_engine(each.engine)):
            raise Refused(f"{each} is not for the scans and landmarks of {dataset}, under {dataset.protocol_version}.")
        if not (unseen := unseen.exclude(subject__in=recorded_subjects(each))).exists():
            raise Refused(all_seen(each))

    key = digest([str(row.pk) for row in (dataset, *versions)] + [split])
    standing = visible_evaluations(by, study).filter(run__key=key, run__code_version=__version__)
    if found := standing.filter(run__job__state__in=(*UNFINISHED, JobState.DONE)).first():
        return found
    if AnalysisRun.objects.filter(created_by=by, job__state__in=UNFINISHED).count() >= MAX_WAITING:
        raise Refused(f"You have {MAX_WAITING} analyses waiting already. Let some finish, or cancel them.")
    # Until a version is promoted, even its name is kept to its own centres.
    private = [each for each in versions if not each.promotions.exists()]
    centres = {*dataset.centres.all(), *(centre for each in private for centre in each.centres.all())}
    title = f"Compare {version} with {against}" if against else f"Evaluate {version}"
    run = AnalysisRun.objects.create(
        study=study,
        job=enqueue("evaluation", title, {}, study=study, centres=centres, by=by),
        analysis="model_comparison" if against else "model_card",
        dataset=dataset,
        scan_kind=dataset.scan_kind,
        track=dataset.protocol_version.track,
        scope=key,
        key=key,
        clearance=clearance(by, study),
        data_version=data_version(study),
        code_version=__version__,
        created_by=by,
    )
    run.centres.set(centres)
    evaluation = Evaluation.objects.create(run=run, model_version=version, against=against, split=split, created_by=by)
    audit.record("model.evaluation_requested", evaluation, by=by, study=study)
    return evaluation


def all_seen(version: ModelVersion) -> str:
    return (
        f"No subject is left that {version}, and the models that it came from, have not seen. Its error on "
        "those it has seen would look smaller than it is. Choose a dataset of other subjects."
    )
