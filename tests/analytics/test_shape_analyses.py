"""Planted structure is recovered, and none is found where none was planted."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from analytics.analyses import analyses
from analytics.morphometrics import components, validation
from analytics.morphometrics.loading import load
from analytics.morphometrics.segments import likeness_factors
from analytics.reports.html import result_html
from analytics.reports.text import result_text
from analytics.results import Result
from tests.analytics.populations import population
from tests.analytics.shapes import FACE, faces, moving, noise, posed, traits, twins
from tests.analytics.studies import NAMES

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
SHAPE_ANALYSES = [name for name, each in analyses().items() if each.takes == "shapes"]


def run(name, cohort, **options):
    result = analyses()[name].run(cohort, **options)
    assert not result.sections[0].not_estimable
    return result


def frame(result, key):
    return pd.DataFrame(result.tables[key].rows)


def scores(result, key="scores"):
    return frame(result, key).select_dtypes("number").to_numpy()


def cases(seed=0, n=80, mm=0.0, **more):
    """Every other subject has a nose and chin that stand further forward."""
    rng, is_case = np.random.default_rng(seed), np.arange(n) % 2
    changes = noise(rng, n) + mm * is_case[:, None, None] * moving("prn", "pg")
    return faces(changes, diagnosis=np.where(is_case, "syndrome", "control"), **more)


def test_sparse_components_keep_only_the_landmarks_that_vary():
    rng = np.random.default_rng(0)
    amount = rng.normal(0, 4, 100)
    cohort = faces(noise(rng, 100, 0.3) + amount[:, None, None] * (moving("ch_l", axis=0) - moving("ch_r", axis=0)))

    result = run("pca", cohort, keep=0.1, components=2)

    loadings = frame(result, "loadings")
    assert {name[:-2] for name in loadings.feature[loadings.PC1 != 0]} == {"ch_l", "ch_r"}
    assert abs(np.corrcoef(scores(result)[:, 0], amount)[0, 1]) > 0.99


def test_the_iterative_components_of_a_large_sample_are_the_exact_ones(monkeypatch):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(200, 150)) / np.arange(1, 151)
    monkeypatch.setattr(components, "EXACT_UP_TO", 100)

    found = components.principal(values, 10)

    assert found.variances == pytest.approx(np.linalg.eigvalsh(np.cov(values.T))[::-1][:10], rel=1e-6)


def test_pls_finds_planted_covariation_and_none_between_independent_halves_of_a_face():
    rng = np.random.default_rng(0)
    apart, link = noise(rng, 120), rng.normal(0, 3, 120)[:, None, None]
    linked = faces(apart + link * moving("g", "sl"))

    assert frame(run("pls", faces(apart), permutations=199), "pls").p[0] > 0.05
    result = run("pls", linked, permutations=199, keep=0.1)

    assert frame(result, "pls").p[0] == frame(result, "cca").p[0] == 0.005
    kept = [frame(result, f"{block}_loadings").query("PLS1 != 0").feature.str[:-2].unique().tolist() for block in "xy"]
    assert kept == [["g"], ["sl"]]


def test_the_canonical_correlation_with_one_variable_is_its_multiple_correlation():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(100, 4)) * [1, 10, 0.1, 1]
    y = x @ [1, 0.1, 5, 0] + rng.normal(size=100)

    result = run("pls", traits(x, age=y), second=["age"], permutations=99)

    fitted = np.column_stack([x, np.ones(100)]) @ np.linalg.lstsq(np.column_stack([x, np.ones(100)]), y)[0]
    assert frame(result, "cca").correlation[0] == pytest.approx(np.corrcoef(fitted, y)[0, 1])


@pytest.mark.parametrize("method", ["isomap", "lle", "tsne", "autoencoder"])
def test_a_nonlinear_map_keeps_the_order_along_a_spiral(method):
    along = np.linspace(1, 9, 70)
    spiral = np.column_stack(
        [along * np.cos(along), along * np.sin(along), np.random.default_rng(0).normal(0, 0.05, 70)]
    )

    result = run("embedding", traits(spiral), method=method, neighbours=5)

    assert frame(result, "trustworthiness").trustworthiness[0] > 0.9
    if method == "isomap":
        assert abs(stats.spearmanr(scores(result)[:, 0], along)[0]) > 0.999
    assert bool(result.attachment("space.npz", with_faces=False)) == (method != "tsne")


@pytest.mark.parametrize(
    ("name", "key", "options"),
    [
        ("pca", "scores", {"fit": "full", "adjust": ["age", "diagnosis", "size"]}),
        ("pca", "scores", {"features": "angles", "components": 3}),
        ("pca", "scores", {"features": "bookstein", "fit": "size", "keep": 0.3, "components": 2}),
        ("cva", "scores", {"features": "distances", "permutations": 99}),
        ("pls", "x_scores", {"permutations": 99}),
        ("embedding", "scores", {"method": "isomap"}),
        ("embedding", "scores", {"method": "autoencoder", "components": 3}),
    ],
)
def test_subjects_in_new_poses_project_to_the_scores_that_they_had(name, key, options):
    cohort = cases(n=30, mm=3, age=np.linspace(20, 60, 30))
    result = run(name, cohort, **options)
    few = replace(
        cohort, points=posed(cohort.points, 1), stored=result.attachment("space.npz", with_faces=False).content
    )

    projected = run("project", few.select(few.scan < 2))

    np.testing.assert_allclose(scores(projected), scores(result, key)[:2], atol=1e-7)


def test_a_file_that_is_no_space_and_a_space_of_other_things_are_refused():
    space = run("pca", cases(n=10)).attachment("space.npz", with_faces=False).content
    for content, reason in ((b"PK", "not a space.npz"), (space, "takes a table of landmarks")):
        result = analyses()["project"].run(replace(traits(np.eye(3)), stored=content))
        assert reason in result.sections[0].not_estimable


def test_regression_finds_a_planted_effect_and_none_that_a_centre_only_seems_to_have():
    rng = np.random.default_rng(1)
    at_b = np.arange(150) % 2
    age, score = rng.uniform(20, 60, 150), at_b + rng.normal(0, 0.5, 150)
    changes = noise(rng, 150) + (0.15 * age[:, None, None] * moving("prn")) + 3 * at_b[:, None, None] * moving("gn")
    cohort = faces(changes, age=age, score=score, centre=np.where(at_b, "B", "A"))

    result, unadjusted = (
        run("regression", cohort, test=["age", "score"], usual=usual, permutations=199) for usual in ("yes", "no")
    )

    p = frame(result, "shape_effects").set_index("covariate").p
    assert p["age"] == p["centre"] == 0.005 and p["score"] > 0.05
    assert frame(unadjusted, "shape_effects").p[1] == 0.005
    moved = frame(result, "changes").iloc[: len(NAMES)].set_index("landmark").z
    assert moved.idxmax() == "prn" and moved.max() == pytest.approx(0.15 * age.std(), rel=0.25)


def test_the_f_of_one_trait_is_that_of_an_analysis_of_variance():
    values, group = np.random.default_rng(0).normal(size=(30, 1)), np.arange(30) % 3

    result = run("regression", traits(values, group=group.astype(str)), permutations=99)

    assert frame(result, "shape_effects").f[0] == pytest.approx(
        stats.f_oneway(*(values[group == g, 0] for g in range(3)))[0]
    )


def test_twins_do_not_count_as_independent_evidence():
    rng = np.random.default_rng(0)
    values, kin = twins(rng, 40, (30,), a=0.0, c=0.95)
    group = np.repeat(rng.choice(["a", "b"], 40), 2)

    related, unrelated = (run("regression", traits(values, group=group, **each)) for each in (kin, {}))

    assert frame(related, "shape_effects").p[0] > 0.05 > frame(unrelated, "shape_effects").p[0]


def test_allometry_is_found_only_where_larger_faces_have_another_shape():
    rng = np.random.default_rng(0)
    size, changes = rng.uniform(0.8, 1.2, (80, 1, 1)), noise(rng, 80)
    alike, growing = (population(posed(size * (FACE + changes + mm * (size - 1) * moving("gn")))) for mm in (0, 30))

    p = [frame(analyses()["regression"].run(each, permutations=199), "allometry").p[0] for each in (alike, growing)]

    assert p[0] > 0.05 and p[1] == 0.005


def test_splines_and_support_vectors_predict_what_a_line_cannot():
    rng = np.random.default_rng(0)
    amount = rng.uniform(-10, 10, 120)
    cohort = faces(
        noise(rng, 120, 0.2) + amount[:, None, None] * moving("prn"), grade=amount**2 + rng.normal(0, 3, 120)
    )

    r_squared = frame(run("prediction", cohort, outcome="grade", components=3, folds=3), "prediction_error").r_squared

    assert r_squared[0] < 0.1 and min(r_squared[1:3]) > 0.9


@pytest.mark.parametrize("classifier", ["lda", "logistic", "svm"])
def test_a_planted_syndrome_is_classified(classifier):
    result = run("classification", cases(mm=4), classifier=classifier, permutations=19, folds=3)

    accuracy = frame(result, "accuracy").iloc[0]
    assert accuracy.balanced_accuracy > 0.9 and accuracy.auc > 0.95 and accuracy.p == 0.05
    assert accuracy.shuffled == pytest.approx(0.5, abs=0.06)


def test_labels_that_mean_nothing_classify_at_chance_even_with_three_scans_of_everyone():
    found = []
    for seed in range(8):
        rng, subject = np.random.default_rng(seed), np.repeat(np.arange(40), 3)
        labels = rng.permutation(["a", "b"] * 20)[subject]
        cohort = faces(noise(rng, 40)[subject] + noise(rng, 120, 0.1), subject=subject, diagnosis=labels)
        result = run("classification", cohort, scans="all", components=25, permutations=19)
        found.append(frame(result, "accuracy").balanced_accuracy[0])

    assert np.mean(found) == pytest.approx(0.5, abs=0.08)


def test_a_fold_learns_nothing_from_its_test_subjects():
    cohort, options = cases(n=30, age=np.arange(30.0)), analyses()["classification"].options({})
    fold = np.arange(30) % 3
    altered = replace(
        cohort, points=cohort.points + 3 * noise(np.random.default_rng(1), 30) * (fold == 0)[:, None, None]
    )

    first, second = (validation.folds(load(each, options), options, ["age"], fold)[0] for each in (cohort, altered))

    np.testing.assert_allclose(np.abs(first.train_scores), np.abs(second.train_scores), atol=1e-9)
    assert np.abs(np.abs(first.test_scores) - np.abs(second.test_scores)).max() > 1e-3


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.lists(st.integers(1, 4), min_size=5, max_size=20), st.integers(0, 99))
def test_folds_and_shuffles_keep_families_whole(sizes, seed):
    blocks = np.random.default_rng(seed).permutation(np.repeat(np.arange(len(sizes)), sizes))

    fold = validation.deal(blocks, 3, seed)
    (order,) = validation.shuffles(blocks, 1, seed, fold)

    assert sorted(order) == list(range(len(blocks))) and (fold[order] == fold).all()
    assert len(set(zip(blocks, fold, strict=True))) == len(set(zip(blocks, blocks[order], strict=True))) == len(sizes)


def test_segments_follow_the_parts_that_move_together():
    rng = np.random.default_rng(0)
    upper = ("ex_r", "ex_l", "en_r", "en_l", "n", "g", "prn", "sbal_r", "sbal_l", "sn")
    is_upper = np.isin(NAMES, upper)[:, None]
    # Changes that a superimposition leaves alone: neither a shift, nor a turn, nor a change of size.
    patterns = []
    for part in (is_upper, ~is_upper):
        rigid = np.column_stack(
            [
                *(np.tile(e, (20, 1)).ravel() for e in np.eye(3)),
                *(np.cross(FACE, e).ravel() for e in np.eye(3)),
                FACE.ravel(),
            ]
        )
        rigid, pattern = rigid * np.repeat(part, 3)[:, None], (rng.normal(size=(20, 3)) * part).ravel()
        patterns.append((pattern - rigid @ np.linalg.lstsq(rigid, pattern)[0]).reshape(20, 3))
    cohort = faces(np.tensordot(rng.normal(0, 2, (100, 2)), patterns, 1) + noise(rng, 100, 0.1))

    result = run("segments", cohort, levels=1, symmetric="no")

    _, points, segment = result.attachment("membership.csv", with_faces=False).sheet()
    assert set(points[segment[:, 1] == segment[NAMES.index("n"), 1], 0]) == set(upper)
    header, ids, values = result.attachment("phenotypes.tsv", with_faces=False).sheet()
    assert header == ["FID", "IID", "S1_PC1", "S1_PC2", "S2_PC1", "S3_PC1"] and values.shape == (100, 4)
    assert ids[0].tolist() == ["S0", "S0"]


def test_the_likeness_of_two_points_is_their_rv_coefficient():
    points = np.random.default_rng(0).normal(size=(50, 4, 3)).cumsum(axis=1)

    factors, c = likeness_factors(points), np.cov(points.reshape(50, -1).T)

    rv = (c[:3, 6:9] ** 2).sum() / np.sqrt((c[:3, :3] ** 2).sum() * (c[6:9, 6:9] ** 2).sum())
    assert factors[0] @ factors[2] == pytest.approx(rv, rel=1e-4)


def check_any_result(name, seed, n, gaps, n_axes, n_landmarks, alike, features):
    rng = np.random.default_rng(seed)
    points = (
        posed(FACE + noise(rng, n, 0 if alike else 2))[..., :n_axes]
        if not alike
        else np.tile(FACE[:, :n_axes], (n, 1, 1))
    )
    points[rng.random(points.shape[:2]) < gaps * rng.random((n, 1))] = np.nan
    covariates = {
        "sex": rng.choice(["female", "male", ""], n, p=[0.6, 0.35, 0.05]),
        "age": np.where(rng.random(n) < 0.1, np.nan, rng.integers(20, 23, n)),
        "centre": rng.choice(["A", "B"], n, p=[0.9, 0.1]),
        "family": (np.arange(n) // rng.integers(2, 4)).astype(str),
        "zygosity": rng.choice(["mz", "dz", ""], n)[np.arange(n) // 2],
        "family_role": rng.choice(["child", "father", "mother"], n, p=[(0.5, 0.25, 0.25), (1, 0, 0)][seed % 2]),
    }
    cohort = population(points, **covariates) if n_landmarks else traits(points[:, :3, 0], **covariates)
    known = {parameter.name: parameter for parameter in analyses()[name].parameters}
    options = {"without": NAMES[n_landmarks:] * bool(n_landmarks), "permutations": 99, "folds": 2}
    options |= {"features": features} if features in dict(getattr(known.get("features"), "choices", ())) else {}

    result = analyses()[name].run(cohort, **{key: value for key, value in options.items() if key in known})

    for section in result.sections:
        assert section.not_estimable or (section.answer and section.tables + section.attachments)
    assert not {"nan", "inf", "None"} & set(result_text(result).translate({ord(c): " " for c in "%().,"}).split())
    assert result_html(Result.from_dict(json.loads(json.dumps(result.to_dict(), allow_nan=False)))) == result_html(
        result
    )


AWKWARD = {
    "name": st.sampled_from(SHAPE_ANALYSES),
    "seed": st.integers(0, 10**6),
    "n": st.sampled_from([1, 2, 4, 9, 14, 30]),
    "gaps": st.sampled_from([0, 0.2, 1]),
    "n_axes": st.sampled_from([2, 3]),
    "n_landmarks": st.sampled_from([0, 2, 3, 5, 9]),
    "alike": st.sampled_from([False, False, False, True]),
    "features": st.sampled_from(["coordinates", "bookstein", "distances", "angles", "areas", "curvatures"]),
}


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.fixed_dictionaries(AWKWARD))
def test_too_little_data_gives_a_reason_and_never_a_crash(drawn):
    check_any_result(**drawn)
