"""Planted heritability is recovered in simulated twins and families."""

import json
from base64 import b64decode
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from analytics.analyses import analyses
from analytics.cohort import Source
from analytics.genetics.twins import TwinData
from facedb.demo.twin_faces import planted_heritability
from tests.analytics.populations import swelling
from tests.analytics.shapes import dense_twins, faces, families, moving, noise, traits, twins
from tests.analytics.studies import NAMES

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def frame(result, key):
    return pd.DataFrame(result.tables[key].rows)


def test_ace_shares_are_recovered_and_their_intervals_cover_the_truth():
    rng = np.random.default_rng(0)
    values = twins(rng, 400, (300,), a=0.5, c=0.25)[0]
    values[rng.random(values.shape) < 0.05] = np.nan
    pairs = np.arange(800).reshape(-1, 2)
    data = TwinData(3 * values + 100, pairs[::2], pairs[1::2], np.zeros(0, dtype=int))

    fit = data.fit("ACE")

    assert fit.shares.mean(axis=1) == pytest.approx([0.5, 0.25, 0.25], abs=0.02)
    for index, truth in enumerate([0.5, 0.25, 0.25]):
        interval = data.interval(fit, index)
        assert np.mean((interval.lower <= truth) & (truth <= interval.upper)) == pytest.approx(0.95, abs=0.035)


def test_age_and_sex_are_not_taken_for_a_shared_environment():
    rng = np.random.default_rng(0)
    values, kin = twins(rng, 300, (20,), a=0.5, c=0.1)
    age = np.repeat(rng.uniform(10, 70, 300), 2)
    cohort = traits(values + age[:, None] / 15, age=age, **kin)

    adjusted, left = (
        frame(analyses()["twins"].run(cohort, usual=usual), "twin_models")[::4] for usual in ("yes", "no")
    )

    assert [adjusted.h2.mean(), adjusted.c2.mean()] == pytest.approx([0.5, 0.1], abs=0.07) and left.c2.mean() > 0.5


def test_parents_and_siblings_give_the_planted_heritability_and_cover_it():
    rng = np.random.default_rng(0)
    values, kin = families(rng, 300, (150,), h2=0.6, n_children=3)
    kept = rng.random(len(values)) < 0.85

    result = analyses()["families"].run(traits(values[kept], **{key: each[kept] for key, each in kin.items()}))

    parents = frame(result, "parent_offspring")
    for rows in (*(each for _, each in parents.groupby("parent")), frame(result, "sibships")):
        assert rows.h2.mean() == pytest.approx(0.6, abs=0.03)
        assert ((rows.h2_lower < 0.6) & (rows.h2_upper > 0.6)).mean() == pytest.approx(0.95, abs=0.05)


def test_a_family_name_at_two_centres_is_two_families_and_odd_pairs_are_named():
    values, kin = twins(np.random.default_rng(0), 20, (1,), a=0.5)
    kin["zygosity"][0] = "dz"
    kin["family"] = (np.arange(40) // 2 % 10).astype(str)

    result = analyses()["twins"].run(traits(values, centre=np.repeat(["A", "B"], 20), **kin))

    assert "9 MZ and 10 DZ pairs" in result.sections[0].answer
    assert "its own family" in result.alerts[0] and "Left out 1 of the families" in result.alerts[1]


def test_the_most_heritable_axis_is_found_where_pca_would_miss_it_and_noise_has_none():
    rng = np.random.default_rng(0)
    gene, kin = twins(rng, 150, (1,), a=0.999)
    other = rng.normal(size=(300, 25)) * np.linspace(3, 0.5, 25)
    hidden = other + np.outer(gene, np.eye(25)[-1] + np.eye(25)[-2])

    planted, empty = (analyses()["heritability"].run(traits(each, **kin), model="AE") for each in (hidden, other))

    first = frame(planted, "pch").iloc[0]
    assert first.h2_unseen > 0.6 and first.h2_pc < 0.2
    assert abs(np.corrcoef(frame(planted, "pch_scores").PCH1, gene[:, 0])[0, 1]) > 0.85
    first = frame(empty, "pch").iloc[0]
    assert first.h2_unseen_lower < 0.01 and first.h2_fitted > 0.4


def test_the_map_of_landmarks_finds_the_heritable_one_and_a_noisier_method_has_less():
    rng = np.random.default_rng(0)
    values, kin = twins(rng, 120, (len(NAMES), 3), a=np.where(moving("prn").any(axis=1), 0.95, 0.5)[:, None])
    cohort = faces(values, **kin)
    cohort = replace(
        cohort,
        sources=(*cohort.sources, Source("T", "Shaky tool", "tool")),
        scan=np.tile(cohort.scan, 2),
        source=np.repeat([0, 1], 240),
        points=np.concatenate([cohort.points, cohort.points + noise(rng, 240)]),
    )

    result = analyses()["heritability"].run(cohort, model="AE", folds=2)

    assert "highest at the prn" in result.sections[0].answer
    sources = frame(result, "heritability_by_source")
    # Error as large as the variation halves the heritability, and leaves a correlation of 1/√2.
    assert sources.h2.tolist() == pytest.approx([0.52, 0.26], abs=0.04) and sources.difference_upper[1] < 0
    assert sources.correlation[1] == pytest.approx(0.5**0.5, abs=0.03)


@pytest.fixture(scope="module")
def dense():
    return dense_twins(40)


def test_the_dense_map_follows_the_planted_heritability(dense):
    result = analyses()["heritability"].run(dense, model="AE", folds=2, components=5)

    h2 = result.attachment("heritability_by_point.csv", with_faces=True).sheet()[2][:, 0]
    assert np.corrcoef(h2, planted_heritability())[0, 1] > 0.5
    assert "highest at the nose" in result.sections[0].answer


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("explorer", {"permutations": 99, "components": 2}),
        ("pca", {"points": "pseudo", "spacing": 30, "components": 2}),
        ("features", {"points": "pseudo", "spacing": 40}),
        ("regression", {"points": "pseudo", "spacing": 30, "permutations": 99}),
        ("cva", {"points": "pseudo", "spacing": 30, "permutations": 99}),
        ("pls", {"points": "pseudo", "spacing": 30, "permutations": 99}),
    ],
)
def test_whoever_may_not_see_faces_gets_no_value_for_a_point_of_the_skin(dense, name, options):
    result = analyses()[name].run(dense, **options)

    assert not any(section.not_estimable for section in result.sections)
    assert any(each.shows_faces for each in result.attachments)
    cells = {cell for table in result.tables.values() for row in table.rows for cell in (*row, *row.values())}
    assert not [cell for cell in cells if isinstance(cell, str) and cell[:1] == "v" and cell[1:2].isdigit()]
    assert {each.name for each in result.attachments if not each.shows_faces} <= {"explorer.json"}


def test_the_statisticians_explorer_is_blind_to_the_skin_between_the_landmarks(dense):
    def faces_shown(cohort):
        result = analyses()["explorer"].run(cohort.select(cohort.scan < 8), components=2, permutations=99)
        assert "would show their faces" in result.sections[1].statement and "difference_map" not in str(
            result.sections[1].figures
        )
        files = [
            json.loads(result.attachment("explorer.json", with_faces=each).content)["starts"][0]
            for each in (False, True)
        ]
        return [np.frombuffer(b64decode(each["values"]), "<i2").reshape(-1, 3) * each["scale"] for each in files]

    mask = dense.surfaces
    cheek = np.linalg.norm(mask.vertices - mask.vertices[swelling()[:, 0].argmax()], axis=1) < 10
    fits = {
        key: lambda read=read: (read()[0] + 10 * np.outer(cheek, [0, 0, 1]), read()[1])
        for key, read in mask.as_fitted.items()
    }
    sexes = replace(dense.scans, factors={"sex": np.array(["female", "male"] * 40)})
    plain = replace(dense, scans=sexes)

    before, after = faces_shown(plain), faces_shown(replace(plain, surfaces=replace(mask, as_fitted=fits)))

    statistician, coordinator = (np.abs(a - b)[cheek].max() for a, b in zip(before, after, strict=True))
    assert statistician < 1 and coordinator > 8


@pytest.mark.parametrize("n_fathers", [4, 0])
def test_a_few_fathers_do_not_displace_many_mothers(n_fathers):
    changes, kin = families(np.random.default_rng(0), 100, (len(NAMES), 3), h2=0.7, n_children=1)
    kept = (kin["family_role"] != "father") | (kin["family"].astype(int) < n_fathers)
    cohort = faces(changes[kept], **{key: each[kept] for key, each in kin.items()})

    mapped, listed = (analyses()[name].run(cohort) for name in ("heritability", "families"))

    h2 = frame(mapped, "heritability_by_place").h2
    assert h2[0] == pytest.approx(0.7, abs=0.1) and h2.max() < 1.2
    assert all("100 families with a mother and a child" in each.sections[0].answer for each in (mapped, listed))
