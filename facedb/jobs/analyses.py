"""Compute an analysis run's result, from what the person who asked for it may see."""

from dataclasses import replace

import numpy as np
from django.utils import timezone

from analytics.analyses import analyses
from analytics.attachments import SPACE_FILE
from analytics.cohort import Cohort, Scorer, in_words
from analytics.selection import offers
from facedb import __version__, access, audit
from facedb.access.analyses import clearance
from facedb.access.datasets import withheld_names
from facedb.errors import Refused
from facedb.jobs.models import engine_of
from facedb.jobs.runner import Attempt
from facedb.models import ModelVersion, Scan, ScanKind
from facedb.models.analyses import AnalysisRun
from facedb.queries.analyses import data_version
from facedb.queries.analyses_cohort import Loaded, load_cohort, load_dataset
from facedb.queries.analyses_surfaces import with_surfaces
from facedb.queries.grades import load_grades
from facedb.queries.learned import chosen_scorer, stored_space
from facedb.queries.lineage import seen_subjects
from facedb.queries.model_versions import is_proven
from facedb.queries.palsy_cohort import load_palsy_cohort


def handle(attempt: Attempt) -> None:
    run = AnalysisRun.objects.select_related("study", "created_by").get(job=attempt.job)
    user, study, analysis, centres = run.created_by, run.study, analyses()[run.analysis], list(run.centres.all())
    if user is None or not set(access.data_centres(user)) >= set(centres):
        raise Refused("Whoever asked for this may no longer see all of its centres.")
    attempt.progress(0, len(analysis.parts) + 1)
    run.clearance, run.data_version, run.code_version = clearance(user, study), data_version(study), __version__
    if analysis.takes == "nothing":
        loaded = Loaded(Cohort.empty(), {})
    elif analysis.takes == "expression_sets":
        loaded = load_palsy_cohort(user, study, centres, run.dataset)
    elif analysis.takes == "grades":
        loaded = load_grades(user, study, centres, run.dataset)
    elif run.dataset:
        loaded = load_dataset(user, run.dataset, run.unit)
    else:
        loaded = load_cohort(user, study, centres, run.scan_kind, run.unit, track=run.track)
    if analysis.takes != "nothing":
        run.offers = offers(loaded.cohort)
        if withheld := sorted(withheld_names(study)):
            note = f"Covariates that no coordinator has released, under Datasets: {in_words(withheld)}."
            loaded = replace(loaded, cohort=replace(loaded.cohort, dropped=(*loaded.cohort.dropped, note)))
    if analysis.takes == "surfaces" or (analysis.takes == "shapes" and run.scan_kind == ScanKind.MESH):
        loaded = with_surfaces(loaded, user, study, attempt.progress, run.dataset)
    if "space" in run.parameters:
        stored = stored_space(user, study, centres, run.parameters["space"])
        loaded = replace(loaded, cohort=replace(loaded.cohort, stored=stored))
    if "scorer" in run.parameters:
        loaded = _with_scorer(loaded, chosen_scorer(user, study, centres, run.parameters["scorer"]))
    if clearance(user, study) != run.clearance:
        raise Refused("A consent, a release or a blind session changed while the data were read. Compute it again.")
    run.inputs = loaded.inputs
    result = analysis.compute(loaded.cohort, run.parameters, lambda done, total: attempt.progress(done + 1, total + 1))
    run.inputs |= {"stores_space": True} if result.attachment(SPACE_FILE, with_faces=True) else {}
    run.stored_result, run.finished_at = AnalysisRun.pack(result), timezone.now()
    with attempt.finish():
        run.save()
        audit.record("analysis.finished", run, by=None)


def _with_scorer(loaded: Loaded, version: ModelVersion) -> Loaded:
    from landmarking.engines.symmetry import SymmetryScorer  # imports torch

    engine = engine_of(version)
    assert isinstance(engine, SymmetryScorer)
    scans = Scan.objects.filter(visit__subject__centre__study=version.study_id, kind=ScanKind.MESH)
    subject_of = {str(scan): subject for scan, subject in scans.values_list("pk", "visit__subject")}
    seen = seen_subjects(version, set(subject_of.values()))
    has_seen = np.array([subject_of.get(key) in seen for key in loaded.cohort.scans.keys or ()], dtype=bool)
    scorer = Scorer(str(version), engine.score, engine.factors.item(), has_seen, is_proven(version))
    return Loaded(replace(loaded.cohort, scorer=scorer), loaded.inputs | {"scorer": str(version)})
