import re
from dataclasses import replace

import numpy as np
import pytest

from analytics.analyses import analyses
from tests.analytics.studies import X, Y, moved, shifted, simulate

bias = analyses()["bias"]


def at(cohort, factor, level):
    return cohort.is_person & (cohort.scans.factors[factor] == level)[cohort.scan]


def test_a_biased_annotator_is_named_and_their_colleagues_are_not():
    cohort = simulate(n_subjects=90)

    result = bias.run(moved(shifted(cohort, cohort.source == 1, ["sn"], Y, -2)))

    (alert,) = result.alerts
    assert "R1 places sn" in alert and "lower" in alert
    offsets = {row["who"]: row["offset"] for row in result.tables["annotator_bias"].rows if row["variable"] == "sn y"}
    assert offsets == pytest.approx({"R0": 0, "R1": -2, "R2": 0}, abs=0.3)


def test_of_two_annotators_neither_is_called_wrong():
    cohort = simulate(n_annotators=2)

    (alert,) = bias.run(shifted(cohort, cohort.source == 1, ["prn"], X, 1.5)).alerts

    assert "Compared with R1, R0 places prn" in alert and "to the right" in alert and "cannot say who" in alert


def test_a_habit_that_a_whole_centre_shares_is_found_against_the_model():
    cohort = simulate(n_subjects=60, local=True)

    (alert,) = bias.run(shifted(cohort, at(cohort, "centre", "C"), ["sbal_l", "sbal_r"], Y, -2)).alerts

    assert alert.startswith("At centre C") and "sbal_l" in alert and "sbal_r" in alert and "lower" in alert


def test_a_centre_whose_faces_really_differ_raises_nothing():
    cohort = simulate(n_subjects=60, local=True)

    assert not bias.run(shifted(cohort, (cohort.scans.factors["centre"] == "C")[cohort.scan], ["sn"], Y, -4)).alerts


def test_a_device_is_named():
    cohort = simulate(n_subjects=60)

    (alert,) = bias.run(shifted(cohort, at(cohort, "device", "3dMD"), ["gn"], Y, 2)).alerts

    assert alert.startswith("On scans from device 3dMD") and "gn" in alert and "higher" in alert


def test_drift_is_found_and_sized():
    cohort = simulate(n_subjects=120)
    own = cohort.source == 2

    result = bias.run(shifted(cohort, own, ["n"], Y, 2 * (cohort.placed_on[own] - 110) / 200))

    (alert,) = result.alerts
    assert "R2 has drifted" in alert and "higher" in alert
    assert result.tables["drift"].rows[0]["offset"] == pytest.approx(2, abs=0.5)


def test_a_biased_newcomer_does_not_make_the_others_seem_to_drift():
    cohort = simulate(n_subjects=300)
    cohort = cohort.select((cohort.source != 2) | (cohort.placed_on > 120))

    (alert,) = bias.run(shifted(cohort, cohort.source == 2, ["n"], Y, 4)).alerts

    assert "R2 places n" in alert


def test_at_most_5_per_cent_of_studies_without_a_bias_raise_an_alarm():
    assert np.mean([bool(bias.run(simulate(seed)).alerts) for seed in range(100)]) <= 0.05


def test_what_could_not_be_checked_is_said():
    section = bias.run(replace(simulate(local=True, models=()), placed_on=None)).sections[0]

    assert section.answer.startswith("Checked bias by annotator: nothing stands out.")
    assert all(f"{kind} is not estimable" in section.used for kind in ("centre", "device", "Drift"))


def test_a_small_study_says_how_large_a_bias_it_could_have_missed():
    found = []
    for seed in range(50):
        cohort = simulate(seed, n_subjects=8, n_annotators=2, models=())
        if said := re.search(r"up to about ([\d.]+) mm could have been missed", bias.run(cohort).sections[0].answer):
            found.append(bool(bias.run(shifted(cohort, cohort.source == 1, ["sn"], Y, float(said[1]))).alerts))

    # Three standard errors about the 80% power that the size stands for.
    assert len(found) > 40 and np.mean(found) == pytest.approx(0.8, abs=0.17)


def test_a_few_shared_scans_leave_the_model_as_the_yardstick_of_drift():
    cohort = simulate(n_subjects=120, repeat_share=0)
    is_second = cohort.is_person & (np.arange(len(cohort)) % 2 == 1)
    cohort = cohort.select(~is_second | ((cohort.scan < 12) & (cohort.source != 2)))
    own = cohort.source == 2

    (alert,) = bias.run(shifted(cohort, own, ["n"], Y, 4 * (cohort.placed_on[own] - 110) / 200)).alerts

    assert alert.startswith("Against M0, R2 has drifted")


@pytest.mark.parametrize("n_modelled", [0, 4])
def test_whoever_could_not_be_tested_is_named(n_modelled):
    cohort = simulate(n_subjects=60, n_annotators=2, local=True)
    at_c = cohort.subject % 3 == 2
    cohort = cohort.select(~at_c | (cohort.source == 4) | (~cohort.is_person & (cohort.subject < 3 * n_modelled)))

    answer = bias.run(shifted(cohort, cohort.source == 4, ["n"], Y, 4)).sections[0].answer

    assert answer.endswith("Not tested, with too little to compare: annotator R4; centre C; drift of R4.")


@pytest.mark.parametrize("centre", ["A", "B"])
def test_of_two_centres_the_one_further_from_the_yardstick_is_named(centre):
    cohort = simulate(n_subjects=60, local=True)
    cohort = cohort.select(cohort.subject % 3 < 2)

    result = bias.run(shifted(cohort, at(cohort, "centre", centre), ["n"], Y, 2))

    (alert,) = result.alerts
    assert alert.startswith(f"At centre {centre}") and "higher" in alert and "only if the yardstick is right" in alert
    assert [row["who"] for row in result.tables["centre_bias"].rows if row["alarm"]] == [centre]
