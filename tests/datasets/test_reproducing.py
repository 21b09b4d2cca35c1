"""The long CSV alone gives what the dashboards give."""

import io
import zipfile
from uuid import UUID

import numpy as np
import pandas as pd
import pytest

from analytics.analyses import analyses
from facedb.actions import annotations, predictions
from facedb.actions.datasets import freeze
from facedb.models import ProtocolVersion, Scan
from facedb.queries.analyses_cohort import load_dataset
from facedb.queries.cohort_criteria import Criteria
from facedb.queries.model_versions import builtin_model_version
from landmarking.cohorts import read_cohort
from landmarking.formats.landmarks import read_landmarks
from landmarking.protocols import load_protocol
from tests.datasets.studies import exported


def both(cast, dataset, **order):
    """The dashboards' cohort, and that of the default CSV."""
    from_file = read_cohort("long.csv", exported(cast.statistician, dataset, "csv", **order), with_face=False)
    return load_dataset(cast.statistician, dataset).cohort, from_file


def photographs(cast, scales):
    """One face, at 2, 3, 4... pixels a millimetre. scales: whether each photograph has its scale on record."""
    protocol, kind = load_protocol("multipie68"), "frontal_photo"
    version = ProtocolVersion.objects.create(
        study=cast.study, name=protocol.name, scan_kind=kind, definition=protocol.to_dict()
    )
    for zoom, has_scale in enumerate(scales, start=2):
        scan = cast.scan(f"S{zoom}", kind=kind, mm_per_unit=1 / zoom if has_scale else None)
        cast.annotation(scan, points=protocol.template * zoom + 900, protocol_version=version)
    return freeze(cast.study, "first", Criteria(kind), by=cast.statistician), protocol.template


def test_one_photograph_without_a_scale_leaves_the_others_in_millimetres(cast):
    dataset, face = photographs(cast, [True, True, False])
    size_mm = np.linalg.norm(face - face.mean(axis=0))

    for cohort in both(cast, dataset):
        assert cohort.unit == "mm" and "1 placement on scans that have no scale" in cohort.dropped[0]
        assert len(cohort.pairs) == 30  # the irises, and 29 whose names are numbers
        assert np.ptp(cohort.points[..., 0], axis=1) == pytest.approx([np.ptp(face[:, 0])] * 2, abs=1e-2)
    shapes = pd.read_csv(io.BytesIO(exported(cast.statistician, dataset, "csv", table="wide", frame="procrustes")))
    assert list(shapes["centroid_size_mm"]) == pytest.approx([size_mm, size_mm, np.nan], abs=1e-2, nan_ok=True)
    assert read_landmarks("tps", exported(cast.statistician, dataset, "tps")).scales == pytest.approx([1 / 2, 1 / 3])
    notes = [export.job.message for export in dataset.exports.all()]
    assert sum("no scale" in each for each in notes) == 2 and "too few landmarks" not in str(notes)


def test_pixels_are_pooled_only_where_most_photographs_lack_a_scale_and_then_with_a_warning(cast):
    dataset, _ = photographs(cast, [True, False, False])

    on_dashboard, from_file = both(cast, dataset)

    assert (on_dashboard.unit, from_file.unit, len(from_file)) == ("px", "px", 3)
    assert "in pixels" in from_file.cautions[0]
    assert b"in pixels" in zipfile.ZipFile(io.BytesIO(exported(cast.statistician, dataset, "archive"))).read(
        "README.md"
    )


def modelled(cast, errors_mm):
    """A scan for each error, on which the model's points are that far from the annotator's."""
    scans = [cast.scan(f"S{number}") for number in range(len(errors_mm))]
    for scan, error_mm in zip(scans, errors_mm, strict=True):
        cast.annotation(scan, "R1", cast.protocol.template)
        cast.annotation(scan, builtin_model_version(), cast.protocol.template + np.array([error_mm, 0, 0]))
    return scans


def mean_error_mm(cohort):
    return analyses()["accuracy"].run(cohort).tables["error"].rows[0]["mean_error"]


def test_a_model_is_not_scored_on_those_whom_it_saw_in_training(cast, monkeypatch):
    seen = {modelled(cast, [0.1, 3, 3])[0].visit.subject_id}
    monkeypatch.setattr("facedb.queries.analyses_cohort.seen_subjects", lambda version, subjects: seen)

    cohorts = both(cast, freeze(cast.study, "first", by=cast.statistician))

    assert list(map(mean_error_mm, cohorts)) == pytest.approx([3, 3], abs=1e-3)


def test_a_models_doubts_and_failures_count_for_its_accuracy_and_for_nothing_else(cast):
    doubted, failed = modelled(cast, [10, 1, 1])[0], cast.scan("S9")
    Scan.objects.filter(pk=doubted.pk).update(quality="doubtful")
    cast.annotation(failed, "R1", cast.protocol.template)
    model = annotations.source_of(cast.study, builtin_model_version())
    predictions.record(failed, cast.protocol_version, model, predictions.Failure("No face."))

    dataset = freeze(cast.study, "first", by=cast.statistician)
    plain = both(cast, dataset)[1]
    assert "has no points on 2 scans" in plain.cautions[-1]
    assert not {"quality", "scale_basis"} & set(plain.scans.factors)
    for cohort in both(cast, dataset, with_doubted=True):
        assert mean_error_mm(cohort) == pytest.approx((10 + 1 + 1) / 3, abs=1e-3)
        assert (len(cohort), cohort.is_trusted.sum()) == (8, 7)
        assert not {"state", "quality", "scale_basis"} & set(cohort.scans.factors)


def test_a_subjects_first_scan_is_the_earliest_upload_at_rest_whatever_its_id(cast):
    subject = cast.subject("S")
    for number, (key, expression) in enumerate([(1, "smile"), (3, "rest"), (2, "rest")]):
        scan = cast.scan(subject, id=UUID(int=key), expression=expression)
        cast.annotation(scan, points=cast.protocol.template * 0 + number)

    for cohort in both(cast, freeze(cast.study, "first", by=cast.statistician)):
        assert cohort.points[np.argsort(cohort.scan), 0, 0].tolist() == [1, 2, 0]


def test_the_measurements_are_those_of_the_protocol_that_the_file_names(cast):
    cast.annotation(cast.scan(), points=cast.protocol.template)
    dataset = freeze(cast.study, "first", by=cast.statistician)

    on_dashboard, from_file = both(cast, dataset)
    unknown = read_cohort("long.csv", exported(cast.statistician, dataset, "csv").replace(b"face20", b"ours"))

    assert from_file.measurements == on_dashboard.measurements == load_protocol("face20").measurements
    assert not from_file.cautions and "table of measurements" in unknown.cautions[0]


def test_centres_need_not_spell_their_subjects_and_visits_alike(cast):
    for centre, pseudonym, label in ((cast.a, "p01", "Baseline"), (cast.b, "P01", "baseline")):
        cast.annotation(scan := cast.scan(cast.subject(pseudonym, centre)), points=cast.protocol.template)
        scan.visit.label = label
        scan.visit.save()

    for cohort in both(cast, freeze(cast.study, "first", by=cast.statistician)):
        assert (cohort.scans.pseudonyms, cohort.subject.tolist()) == (["p01", "P01"], [0, 1])
