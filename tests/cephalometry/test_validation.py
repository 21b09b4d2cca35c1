import json
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from analytics.analyses import analyses
from analytics.cephalometry.skeleton import ESTIMATE_NOTE
from analytics.cohort import Cohort, Scans, Source
from facedb.exports.results import table_csv
from landmarking.cohorts import template_of
from tests.cephalometry.example import CEPH31, posed

validation = analyses()["cephalometry"]
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
N = 60
IS_BONE = np.isin(CEPH31.names, CEPH31.skeletal)
A, B = CEPH31.names.index("A"), CEPH31.names.index("B")
RECESSION_MM = np.linspace(-9, 9, N)


def study(estimator, n=N, **fields):
    """Faces that differ only in point B, with y up and the Frankfort plane level. Each photograph has its own pose."""
    truth = np.tile(CEPH31.template * [1, -1], (N, 1, 1))
    truth[:, B, 0] -= RECESSION_MM
    both = np.concatenate([truth[:n], estimator(truth.copy())[:n]])
    scan = np.tile(np.arange(n), 2)
    cohort = Cohort(
        Scans(np.arange(n), [str(i) for i in range(n)]),
        (Source("t", "the transfers", "transfer"), Source("m", "the model", "model")),
        scan,
        np.repeat([0, 1], n),
        np.array([posed(points, 37 * i, 1, (i, 0), i % 2) for points, i in zip(both, scan, strict=True)]),
        CEPH31.names,
        measurements=CEPH31.measurements,
        template=template_of(CEPH31, CEPH31.names),
        estimates=CEPH31.skeletal,
    )
    return truth, replace(cohort, **fields)


def rows(result, table, *keys):
    return {tuple(row[key] for key in keys) if keys[1:] else row[keys[0]]: row for row in result.tables[table].rows}


def shrunk(points):
    """Point A is 1 mm forward and 0.5 mm low, and point B has half of its true deviation."""
    points[:, A] += [1, -0.5]
    points[:, B, 0] += RECESSION_MM / 2
    return points


def test_planted_errors_and_biases_are_recovered_beside_the_baseline():
    truth, cohort = study(shrunk)

    result = validation.run(cohort)

    errors, limits = (
        rows(result, "radial_error", "landmark"),
        rows(result, "coordinate_agreement", "landmark", "direction"),
    )
    assert (errors["A"]["error"], errors["B"]["error"]) == pytest.approx(
        (np.hypot(1, 0.5), np.abs(RECESSION_MM).mean() / 2)
    )
    assert errors["B"]["baseline_error"] == pytest.approx(np.abs(RECESSION_MM).mean(), rel=0.02)
    assert errors["sn"]["baseline_error"] is None and errors["S"]["baseline_error"] < 0.05
    assert [limits["A", way]["bias"] for way in ("horizontal", "vertical")] == pytest.approx([1, -0.5], abs=0.01)
    # The difference is half the deviation, and the mean of the two is three quarters of it.
    assert limits["B", "horizontal"]["slope"] == pytest.approx(-2 / 3, abs=0.05)
    assert limits["B", "horizontal"]["upper_limit"] == pytest.approx(1.96 * RECESSION_MM.std(ddof=1) / 2, abs=0.02)
    # Wits is taken along an occlusal plane that falls 6 in 32.
    wits = rows(result, "measure_error", "measure")["Wits"]
    assert wits["bias"] == pytest.approx((32 + 0.5 * 6) / np.hypot(32, 6))
    assert "It beats the baseline" in result.sections[0].answer and not result.alerts

    n, a, b = (truth[:, CEPH31.names.index(name)] @ [1, 1j] for name in "NAB")
    anb = np.angle((a - n) / (b - n), deg=True)
    counts = {
        level: row["n_subjects"] for level, row in rows(result, "skeletal_error_by_class", "skeletal_class").items()
    }
    assert counts == {"I": sum((anb > -0.05) & (anb < 4.05)), "II": sum(anb > 4.05), "III": sum(anb < -0.05), "All": N}
    against = rows(result, "error_by_deformity", "measure", "skeletal_class")
    assert against["ANB", "All"]["r"] == pytest.approx(stats.pearsonr(anb, np.abs(RECESSION_MM))[0], abs=1e-6)
    assert against["Wits", "II"]["slope"] > 0 > against["Wits", "III"]["slope"]
    json.dumps(result.to_dict(), allow_nan=False)


def test_a_model_that_guesses_the_average_is_not_said_to_beat_the_baseline_on_any_dashboard():
    noise = np.random.default_rng(0).normal(0, 0.3, (N, len(IS_BONE), 2))
    _, cohort = study(lambda truth: truth.mean(axis=0) + noise)
    for name in ("cephalometry", "accuracy", "comparison"):
        result = analyses()[name].run(cohort)
        assert "Do not rely on its skeletal estimates" in " ".join(result.alerts) and ESTIMATE_NOTE in result.cautions
        assert b"has_estimates" in table_csv(result.tables["radial_error"], **result.marks)
    assert "Do not rely on its skeletal class" in " ".join(validation.run(cohort).alerts)
    assert "radial_error" not in analyses()["accuracy"].run(replace(cohort, estimates=())).tables


def test_subjects_whom_the_model_has_seen_are_not_scored():
    result = validation.run(study(shrunk, trained_on={"m": np.arange(N) >= 10})[1])
    assert (
        rows(result, "radial_error", "landmark")["B"]["n_subjects"] == 10 and "Left out 50" in result.sections[0].used
    )
    result = validation.run(study(shrunk, trained_on={"m": np.ones(N, dtype=bool)})[1])
    assert "has seen every subject" in result.sections[0].not_estimable


def test_no_error_is_shown_where_no_baseline_can_be():
    result = validation.run(study(shrunk)[1], without=np.array(CEPH31.names)[~IS_BONE][2:].tolist())
    assert all("only beside their baseline" in section.not_estimable for section in result.sections)


@pytest.mark.parametrize(("n", "gaps"), [(1, 0), (2, 0), (3, 0.3), (6, 0.5), (6, 0.9)])
def test_too_little_data_gives_a_reason_and_never_a_crash(n, gaps):
    cohort = study(shrunk, n)[1]
    cohort.points[np.random.default_rng(n).random(cohort.points.shape[:2]) < gaps] = np.nan
    result = validation.run(cohort)
    assert all(section.not_estimable or (section.answer and "nan" not in section.answer) for section in result.sections)
    json.dumps(result.to_dict(), allow_nan=False)
