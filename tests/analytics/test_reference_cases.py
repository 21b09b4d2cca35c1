"""R's results, through the command that users call."""

import json

import numpy as np
import pandas as pd
import pytest

from analytics.asymmetry.procrustes_anova import procrustes_anova
from analytics.geometry.procrustes import fit, shape_coordinates
from facedb.cli import main
from landmarking.cohorts import read_cohort, read_pairs


@pytest.fixture
def case(reference_data, capsys):
    """case(name, method, *options) gives our tables and R's results."""

    def run(name, method, *options):
        folder = reference_data / "statistics" / name
        assert main(["analyse", method, str(folder / "input.csv"), "--json", *options]) == 0
        expected = json.loads((folder / "expected.json").read_text())["results"]
        return json.loads(capsys.readouterr().out)["tables"], expected

    return run


@pytest.mark.parametrize("name", ["icc_shrout_fleiss", "icc_anxiety", "icc_pefr_negative_rater_variance"])
def test_the_six_forms_match_psych(case, name):
    tables, expected = case(name, "icc")

    names = {"icc": "icc", "F": "f", "df1": "df1", "df2": "df2", "p": "p", "lower": "icc_lower", "upper": "icc_upper"}
    ours = {row["form"]: {theirs: row[own] for theirs, own in names.items()} for row in tables["icc"]}
    assert ours == {form: pytest.approx(values, rel=1e-9) for form, values in expected["psych"].items()}
    assert {name: tables["icc_mean_squares"][0][f"ms_{name}"] for name in expected["MS"]} == pytest.approx(
        expected["MS"]
    )


@pytest.mark.parametrize(
    ("name", "model", "raters", "icc"),
    [("reml_dyestuff2_boundary", "oneway", "random", "within")]
    + [
        (name, *variant)
        for name in ("reml_shrout_fleiss_4_missing", "reml_insteval")
        for variant in (
            ("twoway_random", "random", "between"),
            ("oneway", "ignored", "within"),
            ("rater_fixed", "fixed", "consistency"),
        )
    ],
)
def test_variance_components_match_lme4(case, name, model, raters, icc):
    tables, expected = case(name, "variance-components", "--raters", raters)

    row, theirs = tables["variance_components"][0], expected[model]
    assert row["n_ratings"] == expected["n"]
    variances = {term: row[term.replace("rater", "annotator")] for term in theirs["variance"]}
    assert variances == pytest.approx(theirs["variance"], rel=1e-5)
    assert row["reml_criterion"] == pytest.approx(theirs["reml_criterion"], abs=1e-7)
    assert tables["reliability"][0][f"icc_{icc}"] == pytest.approx(theirs["icc_subject_over_total"], rel=1e-5)


def ends(row, key):
    return [row[f"{key}_lower"], row[f"{key}_upper"]]


@pytest.mark.parametrize("name", ["agreement_pefr", "agreement_pefr_repeat"])
def test_agreement_matches_blandr_and_desctools(case, name):
    tables, expected = case(name, "agreement")

    row = tables["bland_altman"][0] | tables["bias_tests"][0] | tables["concordance"][0]
    blandr, line, ccc = expected["blandr"], expected["proportional_bias"], expected["ccc"]
    for ours, theirs in [
        ([row["bias"], row["sd"]], [blandr["bias"], blandr["biasStdDev"]]),
        (ends(row, "bias"), [blandr["biasLowerCI"], blandr["biasUpperCI"]]),
        *(
            (
                [row[f"{end}_limit"], *ends(row, f"{end}_limit")],
                [blandr[f"{end}LOA{x}"] for x in ("", "_lowerCI", "_upperCI")],
            )
            for end in ("lower", "upper")
        ),
        ([row["t"], row["p_fixed"]], [expected["fixed_bias"]["t"], expected["fixed_bias"]["p"]]),
        ([row[key] for key in ("intercept", "slope", "slope_se", "p_proportional")], list(line.values())[:4]),
        (ends(row, "slope"), line["slope_ci"]),
        ([row["ccc"], *ends(row, "ccc"), row["dahlberg"]], [ccc["est"], *ccc["z_ci"], expected["tem"]]),
    ]:
        assert ours == pytest.approx(theirs, rel=1e-9)


def test_the_limits_of_1986_match_blandaltmanleh(case):
    tables, expected = case("agreement_pefr", "agreement", "--limits", "1986")

    theirs = [expected["BlandAltmanLeh"][f"upper.limit.ci.{end}"] for end in ("lower", "upper")]
    assert ends(tables["bland_altman"][0], "upper_limit") == pytest.approx(theirs, rel=1e-9)


@pytest.mark.parametrize("name", ["sym_morpho_lizards_2d_reps", "sym_morpho_bonelm_3d"])
def test_procrustes_anova_matches_morpho(case, reference_data, name):
    tables, expected = case(name, "symmetry", "--pairs", str(reference_data / "statistics" / name / "pairs.csv"))

    ours, theirs = tables["procrustes_anova"], list(expected["partial"]["anova"].values())
    assert [row["ss"] for row in ours] == pytest.approx([row["SS"] for row in theirs if row["df"]], rel=1e-9)
    if "2d" in name:
        assert [row["df"] for row in ours] == [row["df"] for row in theirs]
        assert [row["f"] for row in ours[:3]] == pytest.approx([row["F"] for row in theirs[:3]], rel=1e-9)
        assert ours[1]["p"] == pytest.approx(theirs[1]["p"], rel=1e-6, abs=0)
    else:
        # Morpho gives 3D data the degrees of freedom of 2D, but it finds the right number of principal components.
        n_symmetric, n_asymmetric = (len(expected["partial"][key]) for key in ("eigen_sym", "eigen_asym"))
        assert [row["df"] for row in ours] == [79 * n_symmetric, n_asymmetric, 79 * n_asymmetric]


def test_the_components_of_each_specimen_match_morpho(reference_data):
    folder = reference_data / "statistics" / "sym_morpho_bonelm_3d"
    pairs = read_pairs("pairs.csv", (folder / "pairs.csv").read_bytes())
    cohort = read_cohort("input.csv", (folder / "input.csv").read_bytes(), pairs=pairs)
    expected = json.loads((folder / "expected.json").read_text())["results"]["partial"]

    ours = procrustes_anova(cohort.points, cohort.pairs, cohort.subject)

    for own, key in ((ours.symmetric, "sym"), (ours.asymmetric, "asym")):
        assert np.linalg.norm(own, axis=2) == pytest.approx(np.linalg.norm(expected[key], axis=2), abs=1e-9)


@pytest.mark.parametrize("name", ["gpa_geomorph_scallops_3d", "gpa_geomorph_plethodon_2d"])
def test_shape_coordinates_match_geomorph(reference_data, name):
    folder = reference_data / "statistics" / name
    theirs = np.array(json.loads((folder / "expected.json").read_text())["results"]["tight"]["coords"])
    table = pd.read_csv(folder / "input.csv").filter(["x", "y", "z"])

    ours = shape_coordinates(table.to_numpy().reshape(theirs.shape))

    gram = [shapes.reshape(len(shapes), -1) @ shapes.reshape(len(shapes), -1).T for shapes in (ours, theirs)]
    assert gram[0] == pytest.approx(gram[1], abs=1e-9)
    assert fit(ours[0], ours.mean(axis=0)).rotation == pytest.approx(np.eye(theirs.shape[2]), abs=1e-9)
