"""Planted ratings: simulated raters mark a face down by the size of a swelling on one cheek."""

from dataclasses import replace

import numpy as np
import pytest
from django.urls import reverse

from analytics.analyses import analyses
from analytics.asymmetry import learned
from facedb.actions.analyses import request_run
from facedb.actions.subjects import record_consent
from facedb.models import AnalysisRun, Subject
from facedb.queries.analyses import Question
from tests.analytics.populations import mapped
from tests.facedb.test_analyses_maps import fitted

N_FACES = 40


@pytest.fixture(scope="module")
def planted():
    rng = np.random.default_rng(0)
    swelling_mm = rng.uniform(0, 12, N_FACES)
    cohort = mapped(swelling_mm, mirrored=rng.random(N_FACES) < 0.5)
    return cohort, np.clip(np.rint(5 - swelling_mm / 3 + rng.normal(0, 0.3, N_FACES)), 1, 5)


def run(cohort, ratings, monkeypatch, n_steps=60, **changes):
    monkeypatch.setattr(learned, "N_STEPS", n_steps)
    rated = replace(cohort, scans=replace(cohort.scans, numbers={"symmetry": ratings}), **changes)
    return analyses()["learned-symmetry"].run(rated)


def test_planted_ratings_are_learned_and_unrated_scans_are_scored(planted, monkeypatch):
    cohort, ratings = planted

    result = run(cohort, np.where(np.arange(N_FACES) < 32, ratings, np.nan), monkeypatch)

    error, guess, _ = (row["error"] for row in result.tables["learned_symmetry"].rows)
    assert error < 0.6 * guess and not result.sections[0].alerts
    assert "32 rated scans" in result.sections[0].used and "scored 40 scans" in result.sections[0].used

    stored = result.attachment("symmetry-scorer.safetensors", with_faces=False).content
    again = analyses()["learned-symmetry"].run(replace(cohort, stored=stored))
    before, after = (each.attachment("symmetry-scores.csv", with_faces=False).sheet()[2] for each in (result, again))
    assert after[32:, 0] == pytest.approx(before[32:, 0], abs=0.001)
    assert np.abs(after[32:, 0] - ratings[32:]).mean() < 0.6 * guess
    cut = analyses()["learned-symmetry"].run(replace(cohort, stored=stored[:-9]))
    assert "not a symmetry scorer" in cut.sections[0].not_estimable


def test_shuffled_ratings_are_not_learned_and_it_says_so(planted, monkeypatch):
    cohort, ratings = planted
    result = run(cohort, np.random.default_rng(1).permutation(ratings), monkeypatch, n_steps=30)
    assert "Do not use it" in result.sections[0].alerts[0]
    assert result.attachment("symmetry-scorer.safetensors", with_faces=True) is None


def test_it_learns_only_from_those_who_consent_to_training(planted, monkeypatch):
    result = run(*planted, monkeypatch, trainable=np.arange(N_FACES) < 12)
    assert "consent to training. There are 12." in result.sections[0].not_estimable


def test_a_study_stores_its_networks_and_applies_them_until_someone_withdraws(cast, run_jobs, client_of, monkeypatch):
    def finished(**parameters):
        question = Question(cast.study, analyses()["learned-symmetry"], [cast.a], parameters=parameters)
        run = request_run(question, by=cast.statistician)
        run_jobs()
        return AnalysisRun.objects.get(pk=run.pk)

    monkeypatch.setattr(learned, "N_STEPS", 3)
    monkeypatch.setattr("analytics.analyses.learned_symmetry.FEWEST", 5)
    monkeypatch.setattr("analytics.analyses.learned_symmetry.LEAST_GAIN", -np.inf)
    cast.study.covariates.create(name="symmetry", type="number")
    for number in range(5):
        subject = cast.subject(f"S{number}", consent=("analysis", "training"), covariates={"symmetry": 5 - number})
        fitted(cast, subject, number, 3 * number)
    first, page = finished(), reverse("analysis", args=[cast.study.pk, "learned-symmetry"])
    fitted(cast, "later", 9, 6)

    assert str(first.pk) in client_of(cast.statistician).get(page).text
    assert "stored networks scored 6 scans" in finished(scorer=str(first.pk)).result.sections[0].answer
    record_consent(Subject.objects.filter(pseudonym="S0"), ["training"], False, by=cast.coordinator)
    assert "No run of these centres" in finished(scorer=str(first.pk), seed=1).job.message
