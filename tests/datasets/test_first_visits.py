"""A follow-up never stands in for a first visit: on live data, in a dataset or in its table."""

import io
import zipfile

import numpy as np
import pytest

from analytics.analyses import analyses
from facedb.actions.datasets import freeze
from facedb.models import Scan
from facedb.queries.cohort_criteria import Criteria
from landmarking.cohorts import without_unscaled
from tests.analytics.populations import faces, population
from tests.datasets.studies import exported
from tests.datasets.test_reproducing import both
from tests.facedb.test_chosen_source import face, live
from tests.sessions.work import model_points

FAULTS = ({"quality": "rejected"}, {"mm_per_unit": None}, {}, {})


def test_patients_whose_baseline_is_unusable_are_named_and_left_out(cast):
    """Their droop is gone after treatment. s2's baseline got no points, and the model doubts those of s3's."""
    for n in range(12):
        subject, is_patient = cast.subject(f"s{n}", diagnosis="palsy" if n < 8 else "control"), n < 8
        baseline = cast.scan(subject, visit="pre", **FAULTS[n] if n < 4 else {})
        if n != 2:
            model_points(cast, baseline, face(cast, n, droop_mm=8 * is_patient))
        if n == 3:
            Scan.objects.filter(pk=baseline.pk).update(quality="doubtful")
        model_points(cast, cast.scan(subject, visit="post"), face(cast, n))
    whole, later, first = (
        freeze(cast.study, str(number), criteria, by=cast.statistician)
        for number, criteria in enumerate([Criteria(), Criteria(where={"visit": ["post"]}), Criteria(first_scan=True)])
    )
    differences = analyses()["differences"]

    results = [differences.run(cohort, permutations=99) for cohort in (live(cast), *both(cast, whole))]

    for result in results:
        assert "palsy (n = 4)" in result.sections[0].answer
        assert "later visits of 4 subjects (s0, s1, s2 and s3)" in result.sections[0].used
    found = [result.tables["group_effects"].rows[0]["difference"] for result in results]
    assert found == pytest.approx([found[0]] * 3, abs=1e-3) and found[0] > 0.8
    for result in (differences.run(live(cast), visit="post"), *map(differences.run, both(cast, later))):
        assert "palsy (n = 8)" in result.sections[0].answer
    assert first.n_subjects == 8
    phenotypes = zipfile.ZipFile(io.BytesIO(exported(cast.statistician, whole, "plink"))).read("phenotypes.tsv")
    assert {line.split()[1] for line in phenotypes.decode().splitlines()[1:]} == {f"s{n}" for n in range(4, 12)}


def test_nor_does_it_for_a_baseline_that_a_table_gives_no_scale():
    cohort = population(faces(np.random.default_rng(0), 12), subject=np.arange(12) // 2, visit=["pre", "post"] * 6)

    cohort = without_unscaled(cohort, np.array([np.nan, *[1] * 11]))

    assert "later visits of 1 subject (S0)" in analyses()["pca"].run(cohort).sections[0].used
