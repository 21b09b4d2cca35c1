"""The learned symmetry score as a model version."""

import io

import numpy as np
import pytest
from django.core.files import File
from django.urls import reverse

from analytics.accuracy import cards, scorer_cards
from analytics.accuracy.errors import Errors, same_score_errors
from analytics.analyses import analyses
from analytics.analyses.learned_symmetry import UNPROVEN
from analytics.cohort import Cohort, Scans, Source
from facedb.actions.analyses import request_run
from facedb.actions.evaluations import request_evaluation
from facedb.actions.landmarking import queue_at
from facedb.actions.model_versions import import_model
from facedb.actions.promotions import promote, roll_back
from facedb.actions.subjects import record_consent
from facedb.actions.training import start_training
from facedb.errors import Refused
from facedb.models import AnalysisRun, Rating, SeenSubject
from facedb.queries.analyses import Question
from facedb.queries.model_versions import active_model, active_scorer, builtin_model_version
from tests.lifecycle.rated import enrol, quick_scorer  # noqa: F401
from tests.lifecycle.studies import frozen, protocol_of, pseudonyms, trained

pytestmark = pytest.mark.usefixtures("quick_scorer")


@pytest.fixture(autouse=True)
def _short_rounds(monkeypatch):
    monkeypatch.setattr("landmarking.engines.symmetry.N_STEPS", 10)


def landmarked(cast, run_jobs):
    queue_at(cast.study.centres.all(), by=cast.coordinator)
    run_jobs()


def scorer_of(cast, dataset, **options):
    return trained(cast, dataset, "symmetry", parameters={"rounds": 1}, **options)


def scored(cast, run_jobs, centres=None, **parameters):
    question = Question(cast.study, analyses()["learned-symmetry"], centres or [cast.a], parameters=parameters)
    run = request_run(question, by=cast.statistician)
    run_jobs()
    return AnalysisRun.objects.get(pk=run.pk)


def test_a_scorer_is_trained_carded_compared_promoted_and_rolled_back(cast, run_jobs, client_of):
    scans = enrol(cast, range(15), apart=1) + enrol(cast, [15], consent=("analysis",))
    landmarked(cast, run_jobs)
    dataset = frozen(cast, kind="mesh", shares=(55, 15, 30))
    late = Rating.objects.filter(scan=scans[0]).first()
    Rating.objects.bulk_create(
        Rating(visit=s.visit, scan=s, source=late.source, scale_name="symmetry", value=5) for s in scans
    )
    assert "No scorer is in use" in scored(cast, run_jobs).result.sections[0].not_estimable

    first, second = scorer_of(cast, dataset), scorer_of(cast, dataset, seed=1)

    learned = pseudonyms(dataset, "train", "validation") - {"S15"}
    assert set(SeenSubject.objects.values_list("subject__pseudonym", flat=True)) == learned
    tested = np.array([1 + int(name[1:]) % 5 for name in pseudonyms(dataset, "test")])
    tables = first.evaluations.get().run.result.tables
    guess, own = (row["mean_error"] for row in tables["error"].rows)
    assert guess == pytest.approx(np.abs(tested - np.median(tested)).mean())  # without the ratings that came later
    assert tables["beside_annotators"].rows[1]["mean_error"] == pytest.approx(2 * ((tested > 1) & (tested < 5)).mean())
    both = request_evaluation(first, dataset, against=second, by=cast.statistician)
    run_jobs()
    assert AnalysisRun.objects.get(pk=both.run_id).result.tables["sources"].rows[0]["mean_error"] == pytest.approx(own)
    with pytest.raises(Refused, match="only with another"):
        request_evaluation(first, dataset, against=builtin_model_version(), by=cast.statistician)

    promote(first, by=cast.coordinator)
    run = scored(cast, run_jobs)
    header, who, values = run.result.attachment("symmetry-scores.csv", with_faces=False).sheet()
    is_tested = np.isin(who[:, 0], list(pseudonyms(dataset, "test")))
    truth = np.array([1 + int(name[1:]) % 5 for name in who[:, 0]])
    # The stored fits give the scores that the scans themselves gave on the card.
    assert np.abs(values[:, 0] - truth)[is_tested].mean() == pytest.approx(own, abs=0.005)
    assert set(who[values[:, 2] == 1, 0]) == learned and set(who[:, header.index("scorer")]) == {str(first)}
    promote(second, by=cast.coordinator)
    assert scored(cast, run_jobs).inputs["scorer"] == str(second)
    assert active_model(cast.protocol_version) == builtin_model_version()
    with pytest.raises(Refused, match="No promotion is left"):
        roll_back(cast.protocol_version, by=cast.coordinator)
    client = client_of(cast.coordinator)
    client.post(reverse("model-roll-back", args=[cast.protocol_version.pk]), {"of_scorer": "1"})
    assert active_scorer(cast.study) == first and scored(cast, run_jobs).inputs["scorer"] == str(first)
    in_use = client.get(f"/api/v1/promotions/in-use/?study={cast.study.pk}").json()
    assert {each["track"]: each["model_version"] for each in in_use}["symmetry"] == str(first.pk)

    # Another centre's staff do not learn of a version that nobody promoted.
    third = scorer_of(cast, dataset, seed=2)
    assert "No symmetry scorer that you may use" in scored(cast, run_jobs, [cast.b], scorer=str(third.pk)).job.message
    record_consent(cast.a.subjects.filter(pseudonym=min(learned)), ["training"], False, by=cast.coordinator)
    assert "No symmetry scorer that you may use" in scored(cast, run_jobs, scorer=str(third.pk)).job.message
    with pytest.raises(Refused, match="withdrew consent"):
        promote(second, by=cast.coordinator)
    uses = client.get(f"/api/v1/subjects/{cast.subject(min(learned)).pk}/uses/").json()
    assert [each["id"] for each in uses["models"] if each["is_in_use"]] == [str(first.pk)]


def test_a_scorer_needs_ratings_and_its_file_goes_to_another_study(cast, run_jobs, client_of):
    cast.annotation(cast.scan("unrated"))
    with pytest.raises(Refused, match="had a symmetry rating when it was frozen"):
        start_training(frozen(cast, "Unrated", kind="mesh"), "symmetry", by=cast.coordinator)
    enrol(cast, range(10))
    landmarked(cast, run_jobs)
    version = scorer_of(cast, frozen(cast, kind="mesh", shares=(60, 20, 20)))

    file = client_of(cast.coordinator).get(reverse("model-export", args=[cast.study.pk, version.pk])).getvalue()
    with pytest.raises(Refused, match="no protocol for them"):
        import_model(cast.other_study, File(io.BytesIO(file), "m.safetensors"), by=cast.outsider, adopt_protocol=True)
    protocol_of(cast.other_study, "face37", "mesh")
    import_model(cast.other_study, File(io.BytesIO(file), "m.safetensors"), by=cast.outsider)
    run_jobs()

    imported = promote(cast.other_study.model_versions.get(), by=cast.outsider).model_version
    assert (imported.weights_sha256, active_scorer(cast.other_study)) == (version.weights_sha256, imported)
    assert UNPROVEN in imported.card  # two subjects cannot show it
    assert "Learned: " in imported.card and active_scorer(cast.study) is None


@pytest.mark.parametrize(
    ("misses", "alerts"), [((0.1, 0.1), []), ((0.1, 0.9), ["biased by sex"]), ((2, 2), ["not use", "overconfident"])]
)
def test_the_card_finds_a_planted_bias_and_a_useless_scorer(misses, alerts):
    ratings, sex = 1.0 + np.arange(40) % 5, np.repeat(["female", "male"], 20)
    scores = ratings + np.repeat(misses, 20) + np.tile(np.arange(20), 2) / 1000
    scans = Scans(np.arange(40), [f"S{n}" for n in range(40)], factors={"sex": sex})
    sources, points = (Source("m", "M", "model"), cards.REFERENCE), np.r_[scores, ratings][:, None, None]
    cohort = Cohort(
        scans, sources, np.tile(np.arange(40), 2), np.repeat([0, 1], 40), points, ("symmetry",), unit="points"
    )

    result = scorer_cards.card(cohort, np.ones((40, 1)))

    raised = [alert for section in result.sections for alert in section.alerts]
    assert len(raised) == len(alerts) and all(words in alert for words, alert in zip(alerts, raised, strict=True))
    assert scorer_cards.headline(result)["mean_error"] == pytest.approx(np.mean(misses) + 0.0095)
    assert scorer_cards.headline(result)["beats_one_score"] == (misses[0] < 1)


def test_the_best_single_score_weighs_subjects_equally():
    subject, ratings = np.r_[np.zeros(12, int), 1:11], np.r_[np.ones(12), np.full(10, 4)][:, None, None]
    found = Errors(np.arange(22), subject, 0 * subject, ratings, ratings, np.zeros((22, 1), bool))
    assert same_score_errors(found).mean() == pytest.approx(3 / 11)  # a 4 for everyone
