"""A card must not flatter a model: by leaving out hard points or failures, or by scoring it on relatives."""

import numpy as np
import pytest

from facedb.actions import annotations
from facedb.actions.evaluations import request_evaluation
from facedb.models import Evaluation, SourceKind, Subject
from facedb.queries.model_cards import Card
from facedb.queries.training_data import placed_records, reference_of
from tests.lifecycle.studies import BOTH, coded_scan, enrol, frozen, protocol_of, trained, truth

pytestmark = pytest.mark.usefixtures("learner")


def evaluated(cast, model, run_jobs):
    evaluation = request_evaluation(model, frozen(cast, "Later"), by=cast.coordinator, split="")
    run_jobs()
    return Evaluation.objects.get(pk=evaluation.pk).run


def test_the_reference_is_the_newest_consensus_and_the_annotators_mean_where_that_has_a_gap(cast):
    version, (scan,) = protocol_of(cast.study), enrol(cast, [1], apart_px=4)
    true = truth(version, 1)
    for name, points in (("Consensus", true + 40), ("Corrections", true + 2)):
        points[0] = np.nan
        source = annotations.named_source(cast.study, name, SourceKind.CONSENSUS, by=None)
        annotations.store(annotations.build(scan, version, source, points, by=None), by=None)

    (found,) = reference_of(placed_records(cast.coordinator, frozen(cast))).points()

    assert found == pytest.approx(np.vstack([true[:1], true[1:] + 2]), abs=1e-3)


def test_a_model_that_fails_on_patients_is_not_said_to_be_better_on_them(cast, run_jobs):
    version = protocol_of(cast.study)
    enrol(cast, range(6))
    model = trained(cast, frozen(cast, shares=(70, 30, 0)))
    for number in range(10, 30):
        is_ill = number >= 20
        subject = cast.subject(f"S{number}", None, BOTH, diagnosis="palsy" if is_ill else "healthy")
        scan = coded_scan(cast, subject, number, fails=number > 20)
        cast.annotation(scan, "R1", truth(version, number) + np.array([1 if is_ill else 2 + number / 100, 0]), version)

    sections = {each.key: each for each in evaluated(cast, model, run_jobs).result.sections}

    n_failed = 9 * len(version.protocol.names)
    assert f"its error is 0.50 mm with {n_failed} failed points for palsy and 1.07" in sections["audit"].alerts[0]
    assert "send 9 of 20 scans to a person" in sections["calibration"].answer
    assert f"failed to give {n_failed} points" in Card(cast.coordinator, cast.study, model).text()


def test_a_twin_of_someone_it_has_seen_is_not_scored(cast, run_jobs):
    enrol(cast, range(6))
    model = trained(cast, frozen(cast, shares=(70, 30, 0)))
    enrol(cast, range(6, 9)), enrol(cast, [9], centre=cast.b)
    Subject.objects.filter(pseudonym__in=["S0", "S6", "S9"]).update(family="F1")

    assert evaluated(cast, model, run_jobs).inputs["n_subjects"] == 3  # S9's is another centre's family
