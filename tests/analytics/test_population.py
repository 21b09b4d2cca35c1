"""Scores, affected sides, group comparisons and EDMA, against planted truths and outside results."""

import itertools
import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from analytics.analyses import analyses
from analytics.asymmetry.procrustes_anova import procrustes_anova
from analytics.geometry.anatomy import sketch
from analytics.geometry.procrustes import centroid_size
from analytics.population.edma import landmark_covariance, squared_distances
from analytics.population.linear import Model
from analytics.reports.text import result_text
from facedb.cli import main
from landmarking.cohorts import read_cohort
from tests.analytics.populations import PAIRS, faces, population, reflected
from tests.analytics.studies import NAMES, moved

symmetry, differences, edma = (analyses()[name] for name in ("symmetry", "differences", "edma"))
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
CH_L = NAMES.index("ch_l")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def row(result, table, **wanted):
    (found,) = (each for each in result.tables[table].rows if wanted.items() <= each.items())
    return found


def drooping(points, by_mm, on_the_right=False):
    points = points.copy()
    points[:, CH_L, 1] -= by_mm
    return np.where(np.reshape(on_the_right, (-1, 1, 1)), reflected(points), points)


def test_planted_variances_are_recovered(rng):
    lean = faces(rng, 1, symmetric_sd=0, asymmetric_sd=0.5) - sketch(NAMES)
    cohort = population(faces(rng, 500, symmetric_sd=1.5, asymmetric_sd=0.6) + lean, n_repeats=2, error_sd=0.4)
    alone = procrustes_anova(np.stack([sketch(NAMES) + lean[0]] * 2), PAIRS, np.arange(2))

    individual, side, fluctuating, error = symmetry.run(moved(cohort)).tables["procrustes_anova"].rows

    mm2 = centroid_size(sketch(NAMES)) ** 2
    assert mm2 * error["ms"] == pytest.approx(0.4**2, rel=0.04)
    assert mm2 * (fluctuating["ms"] - error["ms"]) / 2 == pytest.approx(0.6**2, rel=0.04)
    assert mm2 * (individual["ms"] - error["ms"]) / 2 == pytest.approx(1.5**2, rel=0.04)
    assert side["ss"] / 1000 == pytest.approx(alone.ss[1] / 2, rel=0.1)
    assert [each["p_permutation"] for each in (individual, side, fluctuating)] == [0.001] * 3


def test_the_anovas_tests_hold_their_level_even_where_a_rater_leans(rng):
    individual, rater, p = np.repeat(np.arange(20), 2), np.tile([0, 1], 20), []
    for seed in range(150):
        points = sketch(NAMES) + rng.normal(0, 0.5, (40, 20, 3))
        anova = procrustes_anova(points, PAIRS, individual)
        leaning = replace(anova, asymmetric=anova.asymmetric + 0.01 * (rater - 0.5)[:, None, None])
        p.append([*anova.p[:3], *leaning.permutation_p(n_permutations=99, seed=seed, rater=rater)[:3]])

    assert (np.array(p) <= 0.05).mean(axis=0) == pytest.approx([0.05] * 6, abs=0.04)
    assert np.mean(p, axis=0) == pytest.approx([0.5] * 6, abs=0.07)


def test_sign_flips_of_paired_scans_are_scipys_exact_test(rng):
    before, after = rng.normal(size=10), rng.normal(0.8, 1, 10)
    model = Model(np.repeat([[0.0], [1]], 10, axis=0), np.ones((20, 1)), np.tile(np.arange(10), 2))

    test = model.test(np.append(before, after)[:, None, None], n_flips=20_000, seed=0)

    exact = stats.permutation_test((after, before), lambda a, b: np.mean(a - b), permutation_type="samples")
    assert test.p == pytest.approx(exact.pvalue, abs=0.01)
    assert test.estimate.item() == pytest.approx(np.mean(after - before))


def test_a_small_group_that_varies_more_raises_no_false_alarms(rng):
    is_patient, p = np.arange(115) < 15, []
    for seed in range(400):
        age = rng.normal(size=115) + is_patient
        values = rng.normal(size=(115, 5, 1)) * (1 + 2 * is_patient)[:, None, None] + age[:, None, None]
        test = Model(1.0 * is_patient[:, None], np.column_stack([np.ones(115), age])).test(
            values, n_flips=99, seed=seed
        )
        p.append([test.p, test.p_corrected.min()])

    assert (np.array(p) <= 0.05).mean(axis=0) == pytest.approx([0.05, 0.05], abs=0.03)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(seed=st.integers(0, 10**6), n_terms=st.integers(1, 3), gaps=st.sampled_from([0, 0.3]))
def test_estimates_are_least_squares_on_the_rows_that_each_site_has(seed, n_terms, gaps):
    rng = np.random.default_rng(seed)
    terms, covariates, values = rng.normal(size=(40, n_terms)), rng.normal(size=(40, 2)), rng.normal(size=(40, 3, 2))
    values[rng.random((40, 3)) < gaps] = np.nan

    estimate = Model(terms, covariates).test(values, n_flips=1, seed=0).estimate

    for site, known in enumerate(~np.isnan(values[..., 0]).T):
        expected = np.linalg.lstsq(np.hstack([terms, covariates])[known], values[known, site])[0]
        assert estimate[:, site] == pytest.approx(expected[:n_terms], abs=1e-8)


def test_opposite_palsies_cancel_until_the_sides_are_recoded(rng):
    on_the_right = np.arange(60) % 2 == 0
    sides = np.where(np.arange(60) < 4, "both", np.where(on_the_right, "R", "Left"))
    cohort = moved(population(drooping(faces(rng, 60), 4, on_the_right), affected_side=sides))

    plain, recoded = symmetry.run(cohort), symmetry.run(cohort, sides="affected")

    assert row(plain, "asymmetry", landmark="ch_l")["directional_y"] == pytest.approx(0, abs=0.15)
    # Half the difference between the sides, less what the fit turns away.
    assert -2 < row(recoded, "asymmetry", landmark="ch_affected")["directional_y"] < -1.5
    assert "cancel" in plain.alerts[0] and not recoded.alerts
    assert "4 scans with no one affected side" in recoded.sections[0].used
    assert row(edma.run(cohort, sides="affected"), "form_difference", first="ex_affected", second="ch_affected")[
        "ratio"
    ] == pytest.approx(1.055, abs=0.01)
    assert "affected side" in symmetry.run(population(faces(rng, 9)), sides="affected").sections[0].not_estimable


def test_a_lean_that_everyone_shares_is_no_difference_between_patients_and_controls(rng):
    sides = np.repeat(["right", "left", ""], [45, 15, 60])
    diagnosis = np.where(sides == "", "control", "palsy")
    cohort = population(drooping(faces(rng, 120), 3), affected_side=sides, diagnosis=diagnosis)

    found = row(differences.run(cohort, sides="affected"), "group_direction", landmark="ch_affected")

    assert found["contrast"] == "palsy − control" and found["y"] == pytest.approx(0, abs=0.15)


def test_scores_lose_the_lean_and_the_error_and_rank_within_the_reference(rng):
    is_patient = np.arange(330) >= 300
    points = drooping(faces(rng, 330, asymmetric_sd=np.where(is_patient, 1.5, 0.5)), 3)
    cohort = population(points, n_repeats=2, error_sd=0.6, diagnosis=np.where(is_patient, "cleft", "control"))

    rows = symmetry.run(cohort, norm=["diagnosis=control"]).tables["scores"].rows

    total, fluctuating, corrected, percentile = (
        np.array([each[key] for each in rows]) for key in ("total", "fluctuating", "corrected", "percentile")
    )
    # 5 pairs and 10 midline points have 22 asymmetric dimensions, which 20 landmarks share.
    assert np.mean(corrected[:300] ** 2) == pytest.approx(0.5**2 * 22 / 20, rel=0.08)
    assert np.mean(fluctuating[:300] ** 2) == pytest.approx((0.5**2 + 0.6**2 / 2) * 22 / 20, rel=0.08)
    assert np.mean(total[:300] ** 2) > 1.3 * np.mean(fluctuating[:300] ** 2)
    assert np.sort(percentile[:300]) == pytest.approx(np.linspace(0, 100, 300))
    assert percentile[300:].min() > 95


def test_a_reference_is_chosen_by_conditions_and_must_be_large_enough(rng):
    cohort = population(faces(rng, 60), sex=np.tile(["f", "m"], 30), age=np.arange(60.0))

    def answer(*norm):
        return symmetry.run(cohort, norm=norm).sections[1].statement

    assert "(20 subjects)" in answer("sex=f", "age=10..49") and "(60 subjects)" in answer("sex=f", "sex=m")
    assert "needs 10 subjects" in answer("age=0..5") and "range" in answer("age=old") and "f and m" in answer("sex=x")


def test_a_covariate_takes_away_the_difference_that_it_causes(rng):
    age = rng.uniform(10, 50, 200) + 20 * (np.arange(200) % 2)
    cohort = population(drooping(faces(rng, 200), age / 10), sex=np.tile(["f", "m"], 100), age=age)

    crude, adjusted, by_age = (
        row(differences.run(cohort, **options), "group_direction", landmark="ch_l")
        for options in ({"compare": "sex"}, {"compare": "sex", "adjust": ["age"]}, {"compare": "age"})
    )

    assert crude["p_corrected"] == 0.001 and adjusted["p_corrected"] > 0.05
    assert adjusted["y_lower"] < 0 < adjusted["y_upper"] and -0.05 < by_age["y"] < -0.04


def test_visits_are_compared_within_subjects_and_smiles_stay_out(rng):
    before = faces(rng, 30, asymmetric_sd=3)
    after = drooping(before[:25], 0.5) + rng.normal(0, 0.1, (25, 20, 3))
    subject, order = np.r_[0:30, 0:25, 25:30], np.argsort(np.r_[0:30, 0:25, 25:30], kind="stable")
    cohort = population(
        np.concatenate([before, after, drooping(before[25:], -30)])[order],
        subject=subject[order],
        visit=np.repeat(["pre", "post"], 30)[order],
        expression=np.repeat(["rest", "smile"], [55, 5])[order],
    )

    result = differences.run(cohort, compare="visit")

    found = row(result, "group_direction", landmark="ch_l")
    assert found["contrast"] == "post − pre" and found["p_corrected"] == 0.001 and -0.27 < found["y"] < -0.18
    assert "5 scans not at rest; 5 scans of subjects with only one visit" in result.sections[0].used
    longer = row(edma.run(cohort, compare="visit"), "form_difference", first="ex_l", second="ch_l")
    assert 1 < longer["ratio_lower"] < 1 + 0.48 / 71 < longer["ratio_upper"] < 1.01


def test_centres_differ_in_amount_but_not_in_direction(rng):
    centre = np.repeat(list("ABC"), [60, 50, 40])
    cohort = population(faces(rng, 150, asymmetric_sd=np.where(centre == "C", 1, 0.5)), centre=centre)

    result = differences.run(cohort)

    assert [each["p_corrected"] < 0.05 for each in result.tables["group_tests"].rows] == [True, True] + [False] * 3
    found = row(result, "group_effects", outcome="Fluctuating asymmetry", contrast="C − A")
    assert found["difference_lower"] < 0.5 * np.sqrt(22 / 20) < found["difference_upper"]
    assert "cannot be told apart" in (
        differences.run(population(faces(rng, 150), centre=centre, device=centre), compare="centre", adjust=["device"])
        .sections[0]
        .not_estimable
    )


def test_edma_tells_size_from_shape(rng):
    points = faces(rng, 80, symmetric_sd=0.5) * np.tile([1, 1.1], 40)[:, None, None]
    cohort = moved(population(points, sex=np.tile(["f", "m"], 40)))

    form, shape = edma.run(cohort, resamples=199), edma.run(cohort, size="removed", resamples=199)

    for result, ratio in ((form, 1.1), (shape, 1)):
        assert row(result, "form_difference", first="n", second="gn")["ratio"] == pytest.approx(ratio, abs=0.003)
    assert row(form, "edma_test")["p"] > 0.05 and row(form, "edma_test")["n_different"] > 180
    assert row(shape, "edma_test")["n_different"] == 0


@pytest.mark.parametrize("name", ["edma_apert_2d", "edma_crouzon_3d"])
def test_edma_matches_edmainr(reference_data, capsys, name):
    folder = reference_data / "statistics" / name
    files = [str(folder / "input.csv"), "--against", str(folder / "input_denominator.csv")]
    expected = json.loads((folder / "expected.json").read_text())["results"]

    assert main(["analyse", "edma", *files, "--json", "--resamples", "99"]) == 0

    tables = json.loads(capsys.readouterr().out)["tables"]
    for ours, theirs in (("numerator", "form_numerator"), ("denominator", "form_denominator"), ("ratio", "fdm")):
        assert [each[ours] for each in tables["form_difference"]] == pytest.approx(expected[theirs], rel=1e-9)
    assert tables["edma_test"][0]["t"] == pytest.approx(expected["T"], rel=1e-9)
    points = read_cohort("input.csv", (folder / "input.csv").read_bytes()).points
    covariance = landmark_covariance(squared_distances(points), points.shape[2])
    assert covariance == pytest.approx(np.array(expected["SigmaKstar_numerator"]), abs=1e-9)


def test_two_tables_match_by_landmark_name_and_must_share_a_unit(rng, tmp_path, capsys):
    def write(name, points, names, heading="x_mm,y_mm,z_mm"):
        rows = [f"{i},{n},{','.join(map(str, face[NAMES.index(n)]))}" for i, face in enumerate(points) for n in names]
        (tmp_path / name).write_text("\n".join([f"subject,landmark,{heading}", *rows]))
        return str(tmp_path / name)

    points = faces(rng, 5)
    first = write("a.csv", 1.2 * points, NAMES[:8])

    assert main(["analyse", "edma", first, "--against", write("b.csv", points, NAMES[:0:-1]), "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert [each["ratio"] for each in result["tables"]["form_difference"]] == pytest.approx([1.2] * 21)
    assert "Landmarks in one table only: ch_l" in result["dropped"][0]
    assert main(["analyse", "edma", first, "--against", write("c.csv", points, NAMES, "x_px,y_px,z_px")]) == 2
    assert "in mm, but c.csv is 3D, in px" in capsys.readouterr().err


def test_a_covariate_that_one_mistyped_cell_spoils_is_named():
    rows = [f"{i},{'m' if (i, k) == (1, 3) else 'f'},{k},{k},{i},{k * k}" for i in range(2) for k in range(4)]

    cohort = read_cohort("t.csv", "\n".join(["subject,sex,landmark,x,y,z", *rows]).encode())

    assert "The column sex is ignored: rows 6 and 9" in cohort.cautions[0]


@pytest.mark.parametrize(("table", "n_subjects"), [("two_raters_41.csv", 41), ("population_85.csv", 85)])
def test_the_real_tables_are_analysed_and_their_mirror_images_lean_the_other_way(reference_data, table, n_subjects):
    cohort = read_cohort(table, (reference_data / "tables" / table).read_bytes(), with_face=False)
    other = read_cohort(table, (reference_data / "tables" / table).read_bytes(), with_face=False, swap_sides=True)

    result, mirrored = symmetry.run(cohort), symmetry.run(other)

    assert len(result.tables["scores"].rows) == row(edma.run(cohort, resamples=99), "edma_test")["n_numerator"]
    assert len(result.tables["scores"].rows) == n_subjects
    for one, twin in zip(result.tables["asymmetry"].rows, mirrored.tables["asymmetry"].rows, strict=True):
        assert twin["directional_x"] == pytest.approx(-one["directional_x"], abs=1e-6)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 10**6),
    n=st.sampled_from([1, 4, 9, 20]),
    sd=st.sampled_from([0, 1, 1]),
    n_landmarks=st.sampled_from([2, 4, 7]),
    n_axes=st.sampled_from([2, 3]),
    compare=st.sampled_from(["", "sex", "visit", "age", "side"]),
    sides=st.sampled_from(["anatomical", "affected"]),
    extra=st.sampled_from([{}, {}, {"baseline": "m"}, {"group": "2"}, {"adjust": ["age", "sex"]}]),
)
def test_awkward_data_give_a_reason_and_never_a_crash(seed, n, sd, n_landmarks, n_axes, compare, sides, extra):
    rng = np.random.default_rng(seed)
    subject, visit = np.array(
        [each for each in itertools.product(range(n), (1, 2)) if rng.random() < 0.7] or [(0, 1)]
    ).T
    traits = {"sex": ["f", "m", "m", ""], "affected_side": ["left", "right", ""], "age": [5.0, 9.0, 30.0, np.nan]}
    cohort = population(
        faces(rng, len(subject), symmetric_sd=sd, asymmetric_sd=sd),
        subject=subject,
        visit=visit.astype(str),
        **{name: rng.choice(values, n)[subject] for name, values in traits.items()},
    )
    cohort = replace(cohort, points=cohort.points[..., :n_axes])
    options = {"compare": compare, "sides": sides, "permutations": 99, "resamples": 99, "without": NAMES[n_landmarks:]}

    for analysis in (symmetry, differences, edma):
        known = {each.name for each in analysis.parameters}
        result = analysis.compute(cohort, {key: value for key, value in (options | extra).items() if key in known})

        assert not {"nan", "inf", "None"} & set(result_text(result).replace("(", " ").replace(")", " ").split())
        json.dumps(result.to_dict(), allow_nan=False)


def test_identical_twins_are_no_more_evidence_than_one_of_each_pair():
    points, sex = faces(np.random.default_rng(8), 40), np.repeat(["female", "male"], 20)
    alone = population(points, sex=sex)
    twins = population(points.repeat(2, axis=0), sex=sex.repeat(2), family=[f"F{row // 2:02}" for row in range(80)])

    parametric = [symmetry.run(each).tables["procrustes_anova"].rows[1]["p"] for each in (alone, twins)]
    assert parametric[0] > 0 and parametric[1] is None
    for analysis, table, key in ((differences, "group_direction", "x"), (edma, "form_difference", "ratio")):
        one, both = (analysis.run(each).tables[table].rows for each in (alone, twins))
        widths = [[row[f"{key}_upper"] - row[f"{key}_lower"] for row in rows] for rows in (one, both)]
        assert widths[1] == pytest.approx(widths[0], rel=0.02)
        assert [row["p_corrected"] for row in both] == pytest.approx([row["p_corrected"] for row in one], abs=0.02)


def test_the_same_family_name_at_two_centres_is_two_families(rng):
    points, centre = drooping(faces(rng, 12), 3), np.repeat(["A", "B"], 6)

    numbered = symmetry.run(population(points, centre=centre, family=list("123456123456")))

    assert numbered.sections[0].answer == symmetry.run(population(points, centre=centre)).sections[0].answer
    assert "Relatives" not in numbered.methods


@pytest.mark.parametrize("n_repeated", [300, 100])
def test_a_centre_that_places_points_less_precisely_is_not_more_asymmetric(rng, n_repeated):
    cohort = population(faces(rng, 300), n_repeats=2, centre=np.tile(["A", "B"], 150))
    errors = np.where(cohort.scan % 2, 1.2, 0.4)[:, None, None] * rng.normal(size=cohort.points.shape)
    cohort = replace(cohort, points=cohort.points + errors).select((cohort.repeat == 0) | (cohort.scan < n_repeated))

    result = differences.run(cohort, permutations=199)

    effect = row(result, "group_effects", outcome="Total asymmetry")
    assert effect["difference_lower"] < 0 < effect["difference_upper"] and abs(effect["difference"]) < 0.25
    assert "No outcome shows a clear effect" in result.sections[0].answer and not result.alerts
    assert "B has under 5" in differences.run(cohort.select((cohort.repeat == 0) | (cohort.scan % 2 == 0))).alerts[0]
