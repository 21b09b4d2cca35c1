"""Whose points the analyses of asymmetry and shape take by default."""

import numpy as np
import pytest

from analytics.analyses import analyses
from analytics.cohort import CORRECTIONS
from analytics.population.source import chosen_source
from facedb.actions import annotations
from facedb.actions.datasets import freeze
from facedb.queries.analyses_cohort import load_cohort, load_dataset
from facedb.queries.cohort_criteria import Criteria
from tests.sessions.work import model_points


def face(cast, seed, droop_mm=0):
    points = cast.protocol.template + np.random.default_rng(seed).normal(0, 0.1, cast.protocol.template.shape)
    points[cast.protocol.names.index("ch_l"), 1] -= droop_mm
    return points


def live(cast):
    return load_cohort(cast.coordinator, cast.study, [cast.a], "mesh").cohort


def used(cohort, **options):
    return [analyses()[name].run(cohort, **options).sections[0].used for name in ("symmetry", "pca")]


@pytest.mark.parametrize("n_corrected", [8, 3])
def test_corrections_replace_the_models_points_unless_the_model_is_named(cast, n_corrected):
    for n in range(8):
        model = model_points(cast, scan := cast.scan(f"s{n}"), face(cast, n)).source
        if n < n_corrected:
            cast.annotation(scan, "R1", face(cast, n, droop_mm=6), assisted_by=model.model_version)
    cohort = live(cast)

    scores = analyses()["symmetry"].run(cohort).tables["scores"].rows

    assert [row["total"] > 0.5 for row in scores] == [n < n_corrected for n in range(8)]
    whose = "by R1 (assisted)" if n_corrected == 8 else "with people's corrections of 3 scans"
    assert all("8 subjects" in each and whose in each and "Dropped" not in each for each in used(cohort))
    assert all(
        f"Dropped people's corrections of {n_corrected} scans" in each for each in used(cohort, source=model.name)
    )


def test_the_last_word_on_a_scan_is_taken_alone(cast):
    for n, names in enumerate([(), ("Consensus (assisted)",), ("Consensus (assisted)", CORRECTIONS)]):
        model = model_points(cast, scan := cast.scan(f"s{n}"), face(cast, n)).source.model_version
        cast.annotation(scan, "R1", face(cast, n), assisted_by=model)
        for name in names:
            source = annotations.named_source(cast.study, name, "consensus", by=None)
            built = annotations.build(scan, cast.protocol_version, source, face(cast, n), by=None, assisted_by=model)
            annotations.store(built, by=None)
    cohort = live(cast)

    taken = cohort.source[chosen_source(cohort, "").rows]

    assert [cohort.sources[index].name for index in taken] == ["R1", "Consensus", CORRECTIONS]


def test_a_mean_of_annotators_is_one_source_and_subjects_that_a_source_lacks_are_named(cast):
    model = model_points(cast, cast.scan("s0")).source.model_version
    for n in range(8):
        cast.annotation(cast.scan(f"s{n}"), "R1", face(cast, n), assisted_by=model if n > 5 else None)

    mean = load_dataset(cast.coordinator, freeze(cast.study, "mean", Criteria(mean=True), by=cast.coordinator)).cohort

    assert all("8 subjects, by Mean of annotators." in each for each in used(mean))
    assert all("Dropped 2 subjects (s6 and s7) with no points by this source" in each for each in used(live(cast)))


@pytest.mark.parametrize("fit", ["scan", "partial-procrustes"])
def test_an_adjudication_replaces_the_annotators_and_their_plain_mean_does_not(cast, fit):
    source = annotations.named_source(cast.study, "Consensus", "consensus", by=None)
    for n in range(8):
        first, second = face(cast, n), face(cast, 10 + n, droop_mm=30 * (n == 0))
        cast.annotation(scan := cast.scan(f"s{n}"), "R1", first), cast.annotation(scan, "R2", second)
        agreed = first if n == 0 else (first + second) / 2
        annotations.store(annotations.build(scan, cast.protocol_version, source, agreed, by=None), by=None)
    cohort = live(cast)

    result = analyses()["symmetry"].run(cohort, fit=fit)

    assert max(row["total"] for row in result.tables["scores"].rows) < 0.2
    assert "15 placements" in result.sections[0].used and "corrections of 1 scan" in result.sections[0].used
    assert all("Dropped people's corrections of 1 scan" in each for each in used(cohort, source="annotators"))
