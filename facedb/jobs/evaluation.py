"""Run one or two model versions on a dataset's unseen subjects, and store the card or the comparison."""

from uuid import UUID

import numpy as np
from django.utils import timezone

from analytics.accuracy import cards, scorer_cards
from analytics.cohort import plural
from facedb import __version__, audit
from facedb.access.analyses import clearance
from facedb.actions.evaluations import all_seen
from facedb.actions.predictions import Failure, place
from facedb.errors import Refused
from facedb.jobs.models import find
from facedb.jobs.runner import Attempt
from facedb.models import Evaluation, HeldOutPrediction, ModelVersion, ProtocolVersion, Scan
from facedb.models.analyses import AnalysisRun
from facedb.models.annotations import pack
from facedb.queries.evaluations import Trial
from facedb.queries.lineage import seen_subjects
from facedb.queries.training_data import keep_scans, placed_records, reference_words, scans_of
from landmarking.engines import SCORERS


def handle(attempt: Attempt) -> None:
    evaluation = Evaluation.objects.select_related("run__dataset", "model_version", "against").get(run__job=attempt.job)
    run, user = evaluation.run, evaluation.created_by
    assert user
    assert run.dataset
    run.clearance, run.code_version = clearance(user, run.study), __version__
    versions = [each for each in (evaluation.model_version, evaluation.against) if each]
    rated = evaluation.model_version.engine in SCORERS
    records, kind = placed_records(user, run.dataset, rated=rated), scorer_cards if rated else cards
    subject = np.array([UUID(key) for key in records.scans["subject_id"]], dtype=object)
    is_asked = (records.scans["split"] == evaluation.split).to_numpy(dtype=bool) | (not evaluation.split)
    if not is_asked.any():
        raise Refused(f"No scan in the test split of {run.dataset} has both a file and {reference_words(records)}.")
    is_seen = np.zeros(len(subject), dtype=bool)
    for version in versions:
        seen = seen_subjects(version, set(subject))
        is_seen |= np.array([each in seen for each in subject])
        if not (is_asked & ~is_seen).any():
            raise Refused(all_seen(version))
    dropped = []
    if n_seen := len(set(subject[is_asked & is_seen])):
        dropped.append(f"{plural(n_seen, 'subject')} seen by a model or one that it came from, or related to one seen.")

    tested = keep_scans(records, is_asked & ~is_seen)
    _predict(attempt, versions, tested.version, scans_of(tested))
    trial = Trial(versions, tested, keep_scans(records, ~is_asked | is_seen), dropped)
    result = kind.compare(trial.cohort) if evaluation.against else kind.card(trial.cohort, trial.radii95)
    if clearance(user, run.study) != run.clearance:
        raise Refused("A consent or a blind session changed during the evaluation. Ask for it again.")
    run.inputs = {
        "dataset": run.dataset.name,
        "dataset_sha256": run.dataset.sha256,
        "models": [str(each) for each in versions],
        "n_subjects": len(set(trial.cohort.subject.tolist())),
        "n_seen": n_seen,
        "n_assisted": int(trial.reference.placements["assisted"].sum()),
        "unit": trial.cohort.unit,
    }
    run.inputs |= kind.headline(result)
    run.stored_result, run.finished_at = AnalysisRun.pack(result), timezone.now()
    with attempt.finish(f"Scored on {plural(run.inputs['n_subjects'], 'unseen subject')}."):
        run.save()
        audit.record("model.evaluated", evaluation, by=None, study=run.study)


def _predict(attempt: Attempt, models: list[ModelVersion], version: ProtocolVersion, scans: list[Scan]) -> None:
    """Store what each model gives for each scan, unless an earlier evaluation or attempt has."""
    stored = HeldOutPrediction.objects.filter(model_version__in=models, protocol_version=version)
    done = set(stored.values_list("model_version", "scan"))
    owed = {f"{m.pk} {scan.pk}": (m, scan) for m in models for scan in scans if (m.pk, scan.pk) not in done}
    for key, is_safe in attempt.each(list(owed), n_total=len(models) * len(scans)):
        model, scan = owed[key]
        finding = find(model, scan, version.protocol, is_safe=is_safe)
        row = HeldOutPrediction(scan=scan, model_version=model, protocol_version=version)
        if not isinstance(finding, Failure):
            points, radii95, _ = place(finding, version.protocol)
            row.doubt = float(finding.doubt)
        elif finding.is_final or not is_safe:
            points = np.full((len(version.protocol.names), version.n_dimensions), np.nan)
            radii95 = points[:, 0]
        else:
            raise Refused(f"{finding.reason} The server's log has the details.")
        row.points, row.radii95 = pack(points), pack(radii95)
        with attempt.commit():
            HeldOutPrediction.objects.bulk_create([row], ignore_conflicts=True)
