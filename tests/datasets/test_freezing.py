from collections import Counter

import numpy as np
import pytest
from django.core.exceptions import PermissionDenied
from django.db import IntegrityError, transaction
from hypothesis import given, settings
from hypothesis import strategies as st

from analytics.analyses import analyses
from analytics.splits import split
from facedb.access.datasets import obstacle, visible_datasets
from facedb.actions.analyses import request_run
from facedb.actions.datasets import freeze, freeze_successor
from facedb.errors import Refused
from facedb.models import Annotation, Dataset, Erasure, Scale, Scan, Subject, Visit
from facedb.queries.analyses import Question, data_version, is_stale, on_dataset
from facedb.queries.cohort_criteria import Criteria, Splitting
from facedb.queries.cohort_flow import select
from facedb.queries.datasets import altered_parts, open_records
from tests.datasets.studies import fill, withdraw


def members(user, dataset):
    records = open_records(user, dataset)
    rows = records.scans.join(records.covariates).iloc[records.scan].rename(columns={"id": "scan_id"})
    rows = rows.assign(source=records.sources["name"].to_numpy()[records.source], points=list(records.points()))
    return list(rows.assign(repeat=records.placements["repeat"].to_numpy()).itertuples())


def test_each_exclusion_is_counted_in_turn(cast):
    fill(cast)
    withdraw(Subject.objects.get(pseudonym="000"))
    cast.annotation(cast.scan(cast.subject("silent", consent=())))
    Scan.objects.filter(visit__subject__pseudonym="001").update(quality="rejected")
    cast.scan("002", visit="2")
    cast.annotation(cast.scan(cast.subject("unscaled", sex="female"), mm_per_unit=None))
    criteria = Criteria(
        where={"sex": ["Female"]}, ranges={"bmi": (None, 24)}, sources=[str(cast.study.sources.get(name="R1").pk)]
    )

    steps = select(cast.statistician, cast.study, criteria).steps

    assert [(step.reason, step.n_subjects, step.n_scans, step.n_placements) for step in steps] == [
        ("", 10, 11, None),
        ("No consent to analysis", 8, 9, None),
        ("The scan was rejected", 7, 8, None),
        ("No landmarks", 7, 7, 25),
        ("The sex is not Female", 4, 4, 13),
        ("The bmi is over 24 or unknown", 2, 2, 8),
        ("The scan has no scale in millimetres", 2, 2, 8),
        ("Not placed by R1", 2, 2, 4),
    ]


@pytest.mark.parametrize(
    ("criteria", "message"),
    [
        ({"where": {"diagnosis": ["helthy"]}}, "no usable scan has the diagnosis 'helthy'. There are: 'healthy'"),
        ({"where": {"shoe": ["9"]}}, "no text variable 'shoe'"),
        ({"ranges": {"sex": (0, 1)}}, "no number 'sex'"),
        ({"ranges": {"age_years": (30, 20)}}, "least value, and then its greatest"),
        ({"ranges": {"age_years": (90, None)}}, "empty.*under 90"),
        ({"consent": ["sharing"]}, "empty.*No consent to sharing"),
        ({"kind": "radiograph"}, "no protocol"),
    ],
)
def test_criteria_that_cannot_be_meant_are_refused_with_the_cause(cast, criteria, message):
    fill(cast, 1)
    with pytest.raises(Refused, match=f"(?i){message}"):
        freeze(cast.study, "first", Criteria(**criteria), by=cast.statistician)


def test_members_stay_as_they_were_frozen_and_cannot_be_changed(cast):
    truth = fill(cast, 3)
    dataset = freeze(cast.study, "first", by=cast.statistician)
    old = Annotation.objects.filter(scan__visit__subject__pseudonym="000").first()
    cast.annotation(old.scan, old.source.name, old.point_array + 1, supersedes=old, repeat=old.repeat)
    Scan.objects.filter(pk=old.scan_id).update(
        scale=Scale.objects.create(scan=old.scan, mm_per_unit=1, basis="assumed")
    )
    Subject.objects.update(sex="other", covariates={})
    Visit.objects.update(age_years=99)

    found = members(cast.statistician, dataset)

    assert len(found) == dataset.n_placements == 12
    for each in found:
        assert each.points * each.mm_per_unit == pytest.approx(truth[each.subject, each.source, each.repeat])
    assert {(m.age_years, m.bmi) for m in found} == {(20, 20), (22, 21), (24, 22)}
    assert altered_parts(dataset) == []
    assert freeze(cast.study, "second", by=cast.statistician).sha256 != dataset.sha256
    for rows, change in ((Dataset.objects, {"provenance": {}}), (dataset.scans, {"split": "test"})):
        with pytest.raises(IntegrityError), transaction.atomic():
            rows.update(**change)


def test_the_same_data_give_the_same_checksum_and_a_name_is_used_once(cast):
    fill(cast, 3)
    first, again = (freeze(cast.study, name, by=cast.statistician) for name in ("first", "again"))
    assert first.sha256 == again.sha256
    with pytest.raises(Refused, match="taken"):
        freeze(cast.study, " First ", by=cast.statistician)


def test_the_mean_weighs_each_annotator_alike_however_often_they_repeated(cast):
    scan, face = cast.scan(cast.subject(consent=("analysis", "training"))), cast.protocol.template
    gappy = face + 6
    gappy[0] = np.nan
    for rater, repeat, points in (("R1", 1, face), ("R1", 2, face + 2), ("R2", 1, gappy)):
        cast.annotation(scan, rater, points, repeat=repeat)

    (mean,) = members(cast.statistician, freeze(cast.study, "mean", Criteria(mean=True), by=cast.statistician))

    assert mean.source == "Mean of annotators"
    assert mean.points - face == pytest.approx(np.repeat([[1.0]] + [[3.5]] * 19, 3, axis=1), abs=1e-4)


def test_a_dataset_belongs_to_those_who_may_read_all_its_centres(cast):
    fill(cast, 2)
    everywhere = freeze(cast.study, "all", by=cast.statistician)
    at_b = freeze(cast.study, "b", by=cast.statistician_b)
    assert list(visible_datasets(cast.statistician_b)) == [at_b]
    assert {member.centre for member in members(cast.statistician_b, at_b)} == {"B"}
    with pytest.raises(Refused):
        members(cast.statistician_b, everywhere)
    with pytest.raises(Refused, match="centre"):
        freeze(cast.study, "a", Criteria(centres=[str(cast.a.pk)]), by=cast.statistician_b)
    with pytest.raises(PermissionDenied):
        freeze(cast.study, "mine", by=cast.annotator_a)


@pytest.mark.parametrize("how", ["withdrew", "erased"])
def test_a_withdrawal_or_erasure_closes_the_dataset_and_its_successor_keeps_the_rest(cast, how):
    fill(cast, 4)
    dataset, gone = freeze(cast.study, "first", by=cast.statistician), Subject.objects.get(pseudonym="001")
    before = {m.scan_id: m.split for m in members(cast.statistician, dataset) if m.subject_id != gone.pk.hex}
    Subject.objects.update(diagnosis="corrected")
    if how == "erased":
        Erasure.objects.create(centre=gone.centre, subject_id=gone.pk)
        gone.delete()
    else:
        withdraw(gone)

    with pytest.raises(Refused, match=f"{how}.*successor"):
        members(cast.statistician, dataset)
    successor = freeze_successor(dataset, by=cast.statistician)

    after = members(cast.statistician, successor)
    assert {m.scan_id: m.split for m in after} == before
    assert {m.diagnosis for m in after} == {"healthy"}
    assert (successor.name, successor.n_subjects, altered_parts(successor)) == ("first (successor 1)", 3, [])
    assert obstacle(cast.statistician, dataset)


def test_a_large_cohort_and_its_successor_are_frozen_by_a_job(cast, client_of, run_jobs, monkeypatch):
    fill(cast, 3)
    at_once, client = freeze(cast.study, "at once", by=cast.statistician), client_of(cast.statistician)
    monkeypatch.setattr("facedb.actions.datasets.SMALL", 2)
    body, listed = {"study": str(cast.study.pk), "name": "later"}, f"/studies/{cast.study.pk}/datasets/"

    assert [client.post("/api/v1/datasets/", body, "application/json").status_code for _ in "12"] == [202, 202]
    assert b"Waiting for a worker" in client.get(listed).content
    run_jobs()

    later = Dataset.objects.get(name="later")
    assert later.sha256 == at_once.sha256
    assert b"The name later is taken" in client.get(listed).content
    withdraw(Subject.objects.get(pseudonym="001"))
    assert client.post(f"{listed}{later.pk}/successor/").url == listed
    run_jobs()
    assert later.successors.get().n_subjects == 2


def test_relatives_share_a_split_and_a_later_dataset_can_keep_everyone_where_they_were(cast):
    def splits(dataset):
        return dict(dataset.scans.values_list("subject__pseudonym", "split"))

    def add(numbers):
        for number in numbers:
            cast.annotation(cast.scan(cast.subject(f"{number:02}", family=f"F{number // 2}")))

    add(range(12))
    first = freeze(cast.study, "first", splitting=Splitting((1, 1, 1), seed=1), by=cast.statistician)
    add(range(12, 18))
    later = freeze(cast.study, "later", splitting=Splitting((1, 1, 1), seed=2, like=first.pk), by=cast.statistician)

    assert splits(first).items() <= splits(later).items()
    assert all(splits(later)[f"{n:02}"] == splits(later)[f"{n + 1:02}"] for n in range(0, 18, 2))
    assert set(Counter(splits(first).values()).values()) == {4}


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(1, 3), st.integers(0, 4)), min_size=1, max_size=120), st.integers(0, 99))
def test_splits_keep_families_together_and_each_stratum_near_its_shares(families, seed):
    sizes, strata = np.array(families).T
    family, stratum, shares = np.repeat(np.arange(len(sizes)), sizes), np.repeat(strata, sizes), np.array([6, 0, 4])

    dealt = split(family, stratum, shares.tolist(), seed=seed)

    assert (dealt == split(family, stratum, shares.tolist(), seed=seed)).all()
    assert all(len(set(dealt[family == each])) == 1 for each in set(family))
    assert 1 not in dealt
    assert np.abs(np.bincount(dealt, minlength=3) - shares / 10 * len(dealt)).max() <= sizes.max() / 2 + 1e-9
    for each in set(stratum):
        within = dealt[stratum == each]
        assert np.abs(np.bincount(within, minlength=3) - shares / 10 * len(within)).max() <= sizes.max() + 1e-9


def test_another_seed_deals_differently():
    dealt = [split(np.arange(100), np.zeros(100, dtype=int), (70, 15, 15), seed=seed) for seed in (0, 1)]
    assert np.bincount(dealt[0]).tolist() == [70, 15, 15]
    assert (dealt[0] != dealt[1]).sum() > 20


def test_an_analysis_of_a_dataset_is_that_of_the_data_as_they_were(cast, run_jobs):
    def icc(question):
        run = request_run(question, by=cast.statistician, again=True)
        run_jobs()
        run.refresh_from_db()
        return run, [table.rows for table in run.result.tables.values()]

    fill(cast, 5)
    live = Question(cast.study, analyses()["icc"], [cast.a, cast.b])
    before = icc(live)[1]
    frozen = on_dataset(freeze(cast.study, "first", by=cast.statistician), analyses()["icc"], "", {})
    old = Annotation.objects.first()
    cast.annotation(old.scan, old.source.name, old.point_array * 1.1, supersedes=old, repeat=old.repeat)

    run, tables = icc(frozen)

    assert before
    assert tables == before != icc(live)[1]
    cast.annotation(cast.scan())
    assert not is_stale(run, data_version(cast.study))


def test_splits_are_kept_through_a_chain_of_datasets_and_by_relatives_who_come_later(cast):
    def enrol(twin):
        for family in range(8):
            cast.annotation(cast.scan(cast.subject(f"{family}{twin}", family=str(family), diagnosis=twin)))

    def frozen(diagnosis, like=None, shares=(0, 0, 1)):
        criteria, splitting = (
            Criteria(where={"diagnosis": [diagnosis]}),
            Splitting(shares, like=like.pk if like else ""),
        )
        return freeze(cast.study, f"{diagnosis} after {like}", criteria, splitting, by=cast.statistician)

    enrol("a")
    trained = frozen("a", shares=(1, 0, 0))
    cast.annotation(cast.scan(cast.subject("stranger", diagnosis="other")))
    strangers = frozen("other", trained)
    enrol("b")

    assert set(strangers.scans.values_list("split", flat=True)) == {"test"}
    for later in (frozen("a", strangers), frozen("b", trained)):
        assert set(later.scans.values_list("split", flat=True)) == {"train"}
