"""What holds for every analysis, through the report that joins them."""

import json
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import plotly.graph_objects as go
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from analytics.analyses import analyses
from analytics.cohort import Cohort, Source
from analytics.errors import BadParameter
from analytics.reports.html import result_html
from analytics.reports.text import result_text
from analytics.results import Result
from landmarking.cohorts import read_cohort
from tests.analytics.studies import moved, simulate

report = analyses()["report"]
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def assert_same(first, second):
    assert [s.statement for s in second.sections] == [s.statement for s in first.sections]
    assert list(second.tables) == list(first.tables)
    for key, table in first.tables.items():
        pd.testing.assert_frame_equal(
            *(pd.DataFrame(t.rows) for t in (table, second.tables[key])), rtol=1e-4, atol=1e-5, obj=key
        )


def read(reference_data, path):
    return read_cohort(path, (reference_data / path).read_bytes(), with_face=False)


def test_two_raters_give_the_known_figures_however_their_scans_lie(reference_data):
    cohort = read(reference_data, "tables/two_raters_41.csv")

    result = report.run(cohort)

    assert [row["distance"] for row in result.tables["distances"].rows] == pytest.approx(
        [1.494, 1.129, 1.577, 1.142, 1.263], abs=5e-4
    )
    assert result.tables["error"].rows[-1]["mean_error"] == pytest.approx(1.263, abs=5e-4)
    assert [section.key for section in result.sections if section.not_estimable] == ["covariates"]
    assert "41 of 41 scans are mirror-handed" in result.cautions[1]
    assert_same(result, report.run(moved(cohort)))


def test_two_doctors_give_the_known_figures_however_their_radiographs_lie(reference_data):
    cohort = read(reference_data, "cephalograms/landmarks.csv")

    result = report.run(cohort)

    assert result.tables["distances"].rows[0]["distance"] == pytest.approx(2.36, abs=5e-3)
    assert "The fit left out pg" in result.methods and "x runs forward" in result.methods
    assert "(pg)" in result.alerts[0].partition(" mm ")[0]
    assert "ANB" in [row["variable"] for row in result.tables["bland_altman"].rows]
    assert report.run(cohort, without=["pg"]).tables["distances"].rows[0]["distance"] < 2.2
    assert_same(result, report.run(moved(cohort)))


@pytest.fixture(scope="module")
def result():
    return report.run(simulate(models=(0.4, 0.6), most_scans=2))


def test_moving_each_scan_changes_nothing_even_where_the_landmarks_are_unknown(result):
    cohort = simulate(models=(0.4, 0.6), most_scans=2)
    assert_same(result, report.run(moved(cohort)))

    numbered = replace(cohort, landmarks=tuple(map(str, range(20))))
    assert_same(report.run(numbered), report.run(moved(numbered)))


def test_a_rich_study_fills_every_section_under_keys_of_its_own(result):
    assert not [section.key for section in result.sections if section.not_estimable]
    tables = [table.key[:31] for section in result.sections for table in section.tables]
    assert len(set(tables)) == len(tables)
    assert all(len(set(table.keys)) == len(table.keys) for table in result.tables.values())


def test_a_result_survives_json_and_its_figures_are_valid_plotly(result):
    assert Result.from_dict(json.loads(json.dumps(result.to_dict(), allow_nan=False))) == result
    for section in result.sections:
        for figure in section.figures:
            assert go.Figure(figure.plot).data


def test_names_stay_text_in_pages_figures_and_terminals():
    cohort = simulate(n_subjects=12)
    sources = tuple(Source(s.key, f"</script><a href=x>\x1b{s.label}", s.kind) for s in cohort.sources)

    result = report.run(replace(cohort, sources=sources))

    assert "<a href=x" not in result_html(result)
    assert "<a href" not in json.dumps([figure.plot for section in result.sections for figure in section.figures])
    assert "\x1b" not in result_text(result)


@pytest.mark.parametrize("name", [name for name, each in analyses().items() if each.takes != "nothing"])
def test_no_data_is_not_estimable(name):
    assert "no annotations" in analyses()[name].run(Cohort.empty()).sections[0].not_estimable


@settings(max_examples=50, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 10**6),
    n_subjects=st.integers(1, 7),
    kept=st.sampled_from([0.2, 0.6, 1]),
    gaps=st.sampled_from([0, 0.1, 0.6, 1]),
    n_dimensions=st.sampled_from([2, 3]),
    n_landmarks=st.sampled_from([1, 3, 6]),
    alike=st.sampled_from(["no", "no", "on a scan", "all", "one point"]),
    options=st.sampled_from(
        [
            {},
            {"fit": "partial-procrustes"},
            {"source": "R0", "reference": "R0"},
            {"source": "annotators"},
            {"against": "sex"},
            {"reference": "M1", "raters": "fixed"},
        ]
    ),
)
def test_too_little_data_gives_a_reason_and_never_a_crash(
    seed, n_subjects, kept, gaps, n_dimensions, n_landmarks, alike, options
):
    rng, cohort = np.random.default_rng(seed), simulate(seed, n_subjects, models=(0.5, 1), most_scans=2)
    like = {
        "on a scan": cohort.points[-len(cohort.scans.subject) :][cohort.scan],
        "all": cohort.points[0],
        "one point": 1,
    }
    points = (0 * cohort.points + like.get(alike, cohort.points))[..., :n_dimensions]
    points[rng.random(points.shape[:2]) < gaps * rng.random((len(points), 1))] = np.nan
    cohort = replace(cohort, points=points).select(rng.random(len(cohort)) < kept)

    result = report.run(cohort, without=cohort.landmarks[n_landmarks:], **options)

    for section in result.sections:
        assert section.not_estimable or (section.answer and section.tables + section.figures)
    assert not {"nan", "inf", "None"} & set(
        result_text(result).replace("%", " ").replace("(", " ").replace(")", " ").split()
    )
    json.dumps(result.to_dict(), allow_nan=False)


@pytest.mark.parametrize(
    "given", [{"margin": "wide"}, {"margin": -1}, {"margin": "nan"}, {"fit": "x"}, {"colour": "red"}, {"seed": 1.5}]
)
def test_a_bad_parameter_is_named(given):
    with pytest.raises(BadParameter, match=next(iter(given))):
        report.run(Cohort.empty(), **given)


def test_equal_requests_have_equal_parameters():
    assert report.changed({"thresholds": "2, 1 0.5", "margin": "0.50", "source": ""}) == {}
    assert report.changed({"without": ["n", "g", "n"], "thresholds": 3}) == {"without": ["g", "n"], "thresholds": [3]}


def test_filters_say_what_they_dropped():
    result = analyses()["icc"].run(
        simulate(repeat_share=0), subgroup="sex=male", annotator=["R0", "R1"], without=["gn"]
    )

    assert [sentence.split(" ", 2)[2] for sentence in result.dropped] == [
        "by other annotators.",
        "whose sex is not male.",
        "out on request: gn.",
    ]
    assert "of 20 subjects" in result.used


def test_subjects_are_left_out_altogether_or_of_one_annotators_work():
    cohort, icc = simulate(n_subjects=20, per_scan=3, repeat_share=0, models=()), analyses()["icc"]
    names = cohort.scans.labels[:10]
    by_hand = icc.run(cohort.select((cohort.scan >= 10) | (cohort.source != 1)))

    result = icc.run(cohort, omit=", ".join(names), by="R1")

    assert result.used == "50 placements on 20 scans of 20 subjects"
    assert result.tables == by_hand.tables
    assert result.dropped[0].startswith("10 placements by R1 on ")
    assert icc.run(cohort, omit=names).used == "30 placements on 10 scans of 10 subjects"
    assert "no subject 'nobody'" in icc.run(cohort, omit="nobody").sections[0].not_estimable


def test_a_pseudonym_that_two_centres_use_is_not_guessed():
    cohort = simulate(n_subjects=6, n_annotators=2, repeat_share=0, models=())
    scans = replace(cohort.scans, pseudonyms=[*"112345"], labels=["1 (A)", "1 (B)", *"2345"])
    run = partial(analyses()["icc"].run, replace(cohort, scans=scans))

    assert "Write '1 (A)' or '1 (B)'" in run(omit="1").sections[0].not_estimable
    assert run(omit="1 (B), 2").used == "8 placements on 4 scans of 4 subjects"
