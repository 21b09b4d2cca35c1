import pytest
from django.urls import reverse

from analytics.analyses import analyses
from facedb.access.grades import usable_ratings
from facedb.actions import annotate, sessions
from facedb.actions.analyses import request_run
from facedb.actions.datasets import freeze
from facedb.actions.grades import submit_grades
from facedb.actions.refiling import refile
from facedb.actions.subjects import record_consent, save_visit
from facedb.errors import Refused
from facedb.models import Rating, Visit
from facedb.models.analyses import AnalysisRun
from facedb.queries.analyses import Question
from facedb.queries.cohort_criteria import Criteria, Splitting
from facedb.queries.grades import load_grades
from facedb.queries.palsy import PalsyReport
from tests.faces import face
from tests.palsy import planted
from tests.sessions.work import also_annotator, jpeg, photo, queue, session_of

FUNCTION = {"P1": 0.95, "P2": 0.8, "P3": 0.6, "P4": 0.4, "P5": 0.2, "P6": 0.05}
SCORED = ("rest", "brow_raise", "gentle_closure", "large_smile")


def rating_session(cast, annotators, n_subjects=1, **design):
    scans = []
    for pseudonym, function in list(FUNCTION.items())[:n_subjects]:
        faces = {key: each for key, each in planted.eight(function).items() if key in SCORED}
        scans += planted.photo_set(cast, cast.subject(pseudonym, affected_side="left"), faces).values()
    return session_of(cast, scans, annotators, **{"mode": "rating", "rating_scales": ["house_brackmann"]} | design)


def give(turn, grade):
    return submit_grades(turn.pk, {"house_brackmann": grade}, by=turn.annotator)


def values(user):
    return sorted(usable_ratings(user).values_list("value", flat=True))


def test_grades_agree_and_follow_the_planted_weakness(cast, run_jobs, client_of):
    session = rating_session(cast, [cast.annotator_a, cast.annotator_a2], 6)
    assert [case.scan.expression for case in session.cases.all()] == ["rest"] * 6
    for annotator, grades in ((cast.annotator_a, [1, 2, 3, 4, 5, 6]), (cast.annotator_a2, [1, 2, 3, 4, 6, 6])):
        for turn in queue(annotator):
            give(turn, grades[list(FUNCTION).index(turn.case.scan.visit.subject.pseudonym)])

    run = request_run(Question(cast.study, analyses()["grades"], [cast.a]), by=cast.statistician)
    run_jobs()
    tables = AnalysisRun.objects.get(pk=run.pk).result.tables

    # One pair is a step apart. Pairs at random have a mean squared difference of 35/12 + 32/9 + 1/36.
    assert tables["kappa"].rows[0]["quadratic"] == pytest.approx(1 - (1 / 6) / 6.5)
    assert tables["kappa"].rows[0]["quadratic_lower"] is None  # six subjects are too few
    assert tables["grade_measures"].rows[0]["rho"] == pytest.approx(-1)
    # ICC(2,1) by hand, from mean squares of 461/60, 1/12 and 1/12.
    assert tables["reliability"].rows[0]["icc_between"] == pytest.approx(0.979, abs=0.002)
    assert set(session.cases.values_list("state", flat=True)) == {"done"}
    page = client_of(cast.statistician).get(reverse("subject-palsy", args=[cast.subject("P5").pk]))
    assert b'6 <small class="text-secondary">annotator_a2' in page.content


def test_a_rater_sees_no_grade_and_no_measure_of_the_visit_until_the_session_closes(cast, client_of):
    both = also_annotator(cast, cast.coordinator_a)
    session = rating_session(cast, [cast.annotator_a, both])
    give(queue(cast.annotator_a)[0], 4)

    task = client_of(both).get(reverse("api-assignment-detail", args=[queue(both)[0].pk]))

    assert len(task.json()["views"]) == 4 and b"P1" not in task.content and task.json()["answers"] == {}
    assert values(both) == [] and not PalsyReport(both, cast.subject("P1")).measured
    assert [values(user) for user in (cast.statistician, cast.statistician_b, cast.annotator_a)] == [[4], [], []]
    sessions.close_session(session, by=cast.coordinator)
    assert values(both) == [4]
    record_consent(cast.a.subjects.all(), ["analysis"], False, by=cast.coordinator)
    assert values(cast.statistician) == []


def test_an_amendment_replaces_a_grade_but_not_in_a_frozen_dataset(cast):
    session = rating_session(cast, [cast.annotator_a], repeat_share=1, repeat_gap_days=0)
    first = give(queue(cast.annotator_a)[0], 2)
    give(first, 2)  # a double click
    give(queue(cast.annotator_a)[0], 6)
    criteria = Criteria(kind="frontal_photo", source_kinds=["model"])
    dataset = freeze(cast.study, "Before", criteria, Splitting(), by=cast.coordinator)

    def graded(dataset=None):
        return load_grades(cast.statistician, cast.study, [cast.a], dataset).cohort.values["house_brackmann"].tolist()

    assert dataset.scans.first().covariates["house_brackmann"] == 2
    with pytest.raises(annotate.Submitted):
        give(first, 3)
    sessions.reopen(first, "A slip", by=cast.coordinator)
    give(first, 3)
    assert (graded(), graded(dataset)) == ([3, 6], [2, 6])

    sessions.reopen(first, "Again", by=cast.coordinator)
    submit_grades(first.pk, {}, unusable_reason="Out of focus", by=cast.annotator_a)
    assert graded() == [6] and session.cases.get().state == "unusable"


@pytest.mark.parametrize("answers", [{}, {"house_brackmann": 7}, {"house_brackmann": True}, {"other": 1}, [3]])
def test_a_bad_answer_is_refused_and_stores_nothing(cast, client_of, answers):
    rating_session(cast, [cast.annotator_a])
    url = reverse("api-assignment-grade", args=[queue(cast.annotator_a)[0].pk])

    response = client_of(cast.annotator_a).post(url, {"answers": answers}, content_type="application/json")

    assert response.status_code == 400 and values(cast.coordinator) == [] and len(queue(cast.annotator_a)) == 1


def test_points_and_grades_do_not_mix(cast):
    with pytest.raises(Refused, match="Choose the scales"):
        rating_session(cast, [cast.annotator_a], rating_scales=["symmetry", "eface"])
    session_of(
        cast,
        list(cast.subject("P1").visits.get().scans.all()),
        [cast.annotator_a],
        mode="rating",
        rating_scales=["eface"],
    )
    with pytest.raises(Refused, match="grades, not points"):
        annotate.submit(queue(cast.annotator_a)[0].pk, 0, by=cast.annotator_a)


def test_a_grade_does_not_overwrite_the_studys_own_covariate_of_that_name(cast):
    rating_session(cast, [cast.annotator_a])
    give(queue(cast.annotator_a)[0], 2)
    cast.study.covariates.create(name="house_brackmann", type="number")
    cast.a.subjects.update(covariates={"house_brackmann": 5})

    dataset = freeze(cast.study, "Both", Criteria(kind="frontal_photo"), by=cast.coordinator)

    assert dataset.scans.first().covariates == {"house_brackmann": 5, "house_brackmann_rated": 2}


def test_a_corrected_date_does_not_reorder_a_frozen_datasets_visits(cast):
    scans = [cast.scan("P1", visit=label, mesh=face(seed)) for seed, label in enumerate("21")]
    for scan in scans:
        cast.annotation(scan)
    session_of(cast, scans, [cast.annotator_a], mode="rating", rating_scales=["symmetry"])
    for turn in sorted(queue(cast.annotator_a), key=lambda turn: turn.case.scan != scans[0]):
        submit_grades(turn.pk, {"symmetry": 3}, by=cast.annotator_a)
    dataset = freeze(cast.study, "Both", by=cast.coordinator)
    for scan, date in zip(scans, ("2020-01-01", "2021-01-01"), strict=True):
        save_visit(scan.visit, date=date, by=cast.coordinator)

    cohort = load_grades(cast.statistician, cast.study, [cast.a], dataset).cohort

    assert cohort.scans.factors["visit"].tolist() == ["1", "2"]


def test_a_rater_is_shown_a_photograph_under_any_spelling_of_its_expression(cast, client_of):
    scans = [planted.photograph(cast, cast.subject("P1"), name, number=n) for n, name in enumerate(("Neutral", "eee"))]
    session_of(cast, scans, [cast.annotator_a], mode="rating", rating_scales=["house_brackmann"])

    task = client_of(cast.annotator_a).get(reverse("api-assignment-detail", args=[queue(cast.annotator_a)[0].pk]))

    assert [view["label"] for view in task.json()["views"]] == ["Rest", "“Eee”"]


@pytest.mark.parametrize("was_graded", [False, True])
def test_a_visit_is_still_graded_once_after_the_photograph_that_stood_for_it_is_refiled(cast, was_graded):
    rater, grades = cast.annotator_a, {"P1": 1, "P2": 4}
    stray, _, other = (
        photo(cast, jpeg(colour), subject=pseudonym, expression=expression)
        for pseudonym, expression, colour in (("P1", "rest", "red"), ("P1", "smile", "blue"), ("P2", "rest", "tan"))
    )
    design = {"mode": "rating", "rating_scales": ["house_brackmann"], "random_order": False}
    session = session_of(cast, [stray, other], [rater], **design)
    first = queue(rater)[0]
    if was_graded:
        give(first, 6)
    refile(stray, other.visit, "Wrong folder", by=cast.coordinator)
    for turn in queue(rater):
        give(turn, grades[turn.case.scan.visit.subject.pseudonym])
    if was_graded:
        with pytest.raises(Refused, match="refiled"):
            sessions.reopen(first, "Look again.", by=cast.coordinator)
    refile(stray, Visit.objects.create(subject=cast.subject("P3"), label="9"), "Wrong again", by=cast.coordinator)

    assert (queue(rater), session.cases.filter(state="open").count()) == ([], 0)
    given = Rating.objects.exclude(assignment=first).exclude(value=None)
    assert sorted(given.values_list("visit__subject__pseudonym", "value")) == [("P1", 1), ("P2", 4)]
