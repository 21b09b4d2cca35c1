import io
import json
import re
import runpy
import zipfile

import numpy as np
import pandas as pd
import pyreadstat
import pytest
import trimesh
from django.apps import apps
from django.core.exceptions import PermissionDenied
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from python_calamine import CalamineWorkbook
from scipy.spatial.distance import pdist

from analytics.analyses import analyses
from facedb.actions import annotations, predictions
from facedb.actions.datasets import freeze
from facedb.actions.exports import open_export, permit_faces, release_covariate, request_export
from facedb.errors import Refused
from facedb.exports import allow_list
from facedb.exports.changes import Change, compare
from facedb.exports.contents import Contents
from facedb.exports.csv_cells import number_parts, pieces, side_by_side
from facedb.exports.orders import Order
from facedb.exports.table_files import variable_names
from facedb.exports.writing import write
from facedb.models import Annotation, AuditEvent, Consent, ProtocolVersion, Scale, Scan, Subject, Visit
from facedb.queries.analyses_cohort import load_dataset
from facedb.queries.cohort_criteria import Criteria
from facedb.queries.datasets import open_records
from facedb.queries.model_versions import builtin_model_version
from facedb.queries.records import BLOBS
from facedb.store import files
from landmarking.formats.landmarks import read_landmarks
from landmarking.protocols import load_protocol
from tests.datasets.studies import exported, fill, withdraw
from tests.faces import PlantedEngine, face
from tests.sessions.work import session_of

TEXT = {"dtype": {"subject": str, "visit": str}}


def read(kind, data, tmp_path):
    """By libraries other than the one that wrote it, where there is one."""
    if kind in ("spss", "stata"):
        (path := tmp_path / "table").write_bytes(data)
        return (pyreadstat.read_sav if kind == "spss" else pyreadstat.read_dta)(str(path))[0]
    if kind == "parquet":
        return pd.read_parquet(io.BytesIO(data))
    if kind == "xlsx":
        header, *rows = (
            CalamineWorkbook.from_filelike(io.BytesIO(data)).get_sheet_by_index(0, load_merged_cells=False).to_python()
        )
        return pd.DataFrame([[np.nan if cell == "" else cell for cell in row] for row in rows], columns=header)
    return pd.read_csv(io.BytesIO(data), **TEXT)


def table(cast, dataset, **options):
    return read("csv", exported(cast.statistician, dataset, "csv", **options), None)


def unzipped(data):
    with zipfile.ZipFile(io.BytesIO(data)) as zipped:
        return {name: zipped.read(name) for name in zipped.namelist()}


def wide_points(frame, names, unit="_mm"):
    return frame[[f"{name}_{axis}{unit}" for name in names for axis in "xyz"]].to_numpy().reshape(len(frame), -1, 3)


def test_every_format_gives_back_the_planted_millimetres_and_covariates(cast, tmp_path):
    truth, names = fill(cast, 2), cast.protocol.names
    truth["001", "R3", 1] = truth["001", "R1", 1].copy()
    truth["001", "R3", 1][3] = np.nan
    cast.annotation(Scan.objects.get(visit__subject__pseudonym="001"), "R3", truth["001", "R3", 1] / 10)
    Subject.objects.update(diagnosis='=Möbius, "type 1"')
    dataset = freeze(cast.study, "first", by=cast.statistician)
    expected = pytest.approx(np.array(list(truth.values())), abs=1e-4, nan_ok=True)

    for kind in ("csv", "xlsx", "parquet", "spss", "stata"):
        long, wide = (
            read(kind, exported(cast.statistician, dataset, kind, table=t), tmp_path) for t in ("long", "wide")
        )
        assert long[["x_mm", "y_mm", "z_mm"]].to_numpy().reshape(9, 20, 3) == expected, kind
        assert wide_points(wide, names) == expected, kind
        assert list(long["landmark"]) == list(names) * 9
        assert list(long["status"]).count("missing") == 1
        for frame in (wide, long[::20]):
            assert list(zip(frame["subject"], frame["rater"], frame["repeat"], strict=True)) == list(truth), kind
            assert list(frame["bmi"]) == [20] * 4 + [21] * 5
            assert set(frame["diagnosis"]) == {"'" * (kind == "csv") + '=Möbius, "type 1"'}, kind
    for kind in ("tps", "nts", "morphologika"):
        found = read_landmarks(kind, exported(cast.statistician, dataset, kind))
        assert found.points == expected, kind
        assert list(found.ids) == list(wide["specimen"])
    markups = unzipped(exported(cast.statistician, dataset, "slicer"))
    (first,) = json.loads(markups["markups/A_000_scan1_R1_1.mrk.json"])["markups"]
    assert np.array([p["position"] for p in first["controlPoints"]]) == pytest.approx(truth["000", "R1", 1], abs=1e-4)


def test_frames_measurements_and_asymmetry_are_what_geometry_says(cast):
    names, upright = cast.protocol.names, cast.protocol.template.copy()
    upright[names.index("prn"), 0] += 2
    turn = np.array([[0, 1.0, 0], [0, 0, 1], [1, 0, 0]])
    for number, points in enumerate((cast.protocol.template @ turn + 40, 2 * upright @ turn.T)):
        cast.annotation(cast.scan(f"S{number}"), points=points)
    dataset = freeze(cast.study, "first", by=cast.statistician)

    head = wide_points(table(cast, dataset, table="wide", frame="head"), names)
    shapes = table(cast, dataset, table="wide", frame="procrustes")
    measured, scores = (table(cast, dataset, table=name) for name in ("measurements", "asymmetry"))

    centred = cast.protocol.template - cast.protocol.template.mean(axis=0)
    size = np.linalg.norm(centred)
    assert head[0] == pytest.approx(centred, abs=0.3)
    assert pdist(head[1]) == pytest.approx(pdist(2 * upright), abs=1e-3)
    assert wide_points(shapes, names, "")[0] == pytest.approx(centred / size, abs=2e-3)
    assert shapes["centroid_size_mm"][0] == pytest.approx(size, abs=1e-3)
    width = np.linalg.norm(upright[names.index("ch_l")] - upright[names.index("ch_r")])
    assert list(measured["mouth_width_mm"]) == pytest.approx([width, 2 * width], abs=1e-3)
    # One of 20 points lies 4 mm off the midline. The fit takes up a little of that.
    assert scores["asymmetry_rms_mm"][0] < 0.02
    assert 0.85 < scores["asymmetry_rms_mm"][1] / (4 / np.sqrt(20)) < 1
    assert 3 < scores["asymmetry_prn_mm"][1] < 4


def test_the_archive_loads_by_its_own_script_and_gives_the_dashboards_icc(cast, tmp_path):
    truth = fill(cast, 5)
    dataset = freeze(cast.study, "first", by=cast.statistician)
    zipfile.ZipFile(io.BytesIO(exported(cast.statistician, dataset, "archive"))).extractall(tmp_path)

    loaded = runpy.run_path(str(tmp_path / "load.py"))

    keys = loaded["placements"][["subject", "rater", "repeat"]].itertuples(index=False, name=None)
    assert loaded["coordinates"] == pytest.approx(np.array([truth[key] for key in keys]), abs=1e-4)
    assert loaded["placements"]["subject"][0] == "000"
    names = list(loaded["landmarks"]["landmark"])
    assert [(names[a - 1], names[b - 1]) for a, b in loaded["read_table"]("pairs").to_numpy()] == list(
        cast.protocol.pairs
    )
    assert loaded["read_table"]("replicates")[["ind", "replicate"]].to_numpy()[4:6].tolist() == [[2, 1], [2, 2]]
    # ICC(3,1) of two raters is their covariance over their mean variance.
    y = loaded["read_coordinates"]("head")[:, names.index("prn"), 1]
    covariance = np.cov(y[0::4], y[2::4])
    rows = analyses()["icc"].run(load_dataset(cast.statistician, dataset).cohort).tables["icc"].rows
    (shown,) = (row["icc"] for row in rows if (row["variable"], row["form"]) == ("prn y", "ICC3"))
    assert 2 * covariance[0, 1] / np.trace(covariance) == pytest.approx(shown, abs=1e-4)


def test_plink_gets_a_row_for_each_subject_and_never_a_blend_of_people_and_tools(cast):
    truth = fill(cast, 3)
    Subject.objects.filter(pseudonym="001").update(pseudonym="000", family="the Fs")
    dataset = freeze(cast.study, "first", by=cast.statistician)

    found = unzipped(exported(cast.statistician, dataset, "plink"))

    phenotypes, covariates = (
        pd.read_csv(io.BytesIO(found[f"{n}.tsv"]), sep=r"\s+") for n in ("phenotypes", "covariates")
    )
    assert phenotypes[["FID", "IID"]].to_numpy().tolist() == [["A_000"] * 2, ["A_002"] * 2, ["the_Fs", "B_000"]]
    left, right = map(cast.protocol.names.index, ("ch_l", "ch_r"))
    widths = [np.linalg.norm(points[left] - points[right]) for key, points in truth.items() if key[0] == "002"]
    assert phenotypes["mouth_width_mm"][1] == pytest.approx(np.mean(widths), abs=1e-3)
    expected = {"sex": [2, 2, 1], "age_years": [20, 24, 22]}  # which determine centre and bmi
    assert covariates.iloc[:, 2:].to_dict("list") == expected
    annotations.named_source(cast.study, "Tool", "tool", by=None)
    tool = annotations.build(
        Scan.objects.first(),
        cast.protocol_version,
        cast.study.sources.get(name="Tool"),
        cast.protocol.template,
        by=None,
    )
    annotations.store(tool, by=None)
    with pytest.raises(Refused, match="one source"):
        exported(cast.statistician, freeze(cast.study, "mixed", by=cast.statistician), "plink")


def test_plinks_command_runs_on_everyone_and_a_family_is_of_one_centre(cast):
    for number, age in enumerate((20, 31, 25, 22, 40, 28)):
        centre, device = [(cast.a, "3dMD"), (cast.b, "Vectra")][number // 3]
        known = {"family": "1" * (number % 3 > 0), "covariates": {"bmi": age} if number < 2 else {}}
        scan = cast.scan(cast.subject(f"S{number}", centre, **known), device=device)
        Visit.objects.filter(pk=scan.visit_id).update(age_years=age)
        cast.annotation(scan, points=cast.protocol.template)
    cast.study.covariates.create(name="bmi", type="number")

    found = unzipped(exported(cast.statistician, freeze(cast.study, "first", by=cast.statistician), "plink"))

    covariates, readme = pd.read_csv(io.BytesIO(found["covariates.tsv"]), sep="\t"), found["README.txt"].decode()
    assert list(covariates["FID"]) == ["S0", "A_1", "A_1", "S3", "B_1", "B_1"]
    assert list(covariates)[2:] == ["age_years", "centre_B", "bmi"]
    assert "--covar-name age_years centre_B --" in readme
    assert "device_Vectra" in readme and "bmi (unknown for 4)" in readme


def test_every_field_that_exports_could_reach_is_classified():
    classified = set(allow_list.COLUMNS)
    for listed in (allow_list.MEASURED, allow_list.IF_RELEASED, allow_list.FACES, allow_list.WITHHELD):
        classified |= {f"{model}.{name}" for model, names in listed.items() for name in names}
    models = ("Centre", "Subject", "Visit", "Scan", "Scale", "Annotation", "Source", "Rating", "DenseFit")
    fields = {f"{name}.{f.name}": f for name in models for f in apps.get_model("facedb", name)._meta.fields}

    own = {key for key, field in fields.items() if not field.is_relation and field.name not in allow_list.BOOKKEEPING}

    assert own - classified == set(), "Say in facedb/exports/allow_list.py whether these may leave."
    assert {key for key in classified if key.partition(".")[0] in models} <= set(fields)


def test_no_date_note_or_file_name_leaves_and_text_only_once_released(cast):
    fill(cast, 2)
    Visit.objects.update(label="05/06/1987")
    Scan.objects.update(file_name="secret name.ply", quality_reason="secret reason")
    where = {"visit": ["05/06/1987"], "notes": ["secret note 0", "secret note 1"]}
    release_covariate(notes := cast.study.covariates.get(name="notes"), True, by=cast.coordinator)
    dataset = freeze(cast.study, "first", Criteria(where=where), by=cast.statistician)
    release_covariate(notes, False, by=cast.coordinator)

    everything = {kind: exported(cast.statistician, dataset, kind) for kind in ("csv", "morphologika")}
    for kind in ("archive", "plink"):
        everything |= {f"{kind} {k}": v for k, v in unzipped(exported(cast.statistician, dataset, kind)).items()}

    assert [name for name, data in everything.items() if re.search(rb"secret|1987-06|06/1987", data)] == []
    assert set(table(cast, dataset)["visit"]) == {"dated-1"}
    with pytest.raises(PermissionDenied):
        release_covariate(notes, True, by=cast.statistician)
    release_covariate(notes, True, by=cast.coordinator)
    with_notes = request_export(dataset, Order("csv"), by=cast.statistician)
    assert b"secret note 1" in open_export(with_notes, by=cast.statistician).read()
    release_covariate(notes, False, by=cast.coordinator)
    with pytest.raises(Refused, match="holds notes"):
        open_export(with_notes, by=cast.statistician)


def test_faces_need_their_own_permission_and_each_subjects_consent_to_sharing(cast, run_jobs):
    model = annotations.source_of(cast.study, builtin_model_version())
    shares, keeps = (cast.subject(name, consent=("analysis", *more)) for name, more in (("a", ["sharing"]), ("b", [])))
    for seed, subject in enumerate((shares, keeps)):
        scan = cast.scan(subject, mesh=face(seed), mm_per_unit=2.0, file_name="secret/scan.ply")
        predictions.record(scan, cast.protocol_version, model, PlantedEngine().predict(face(seed), cast.protocol))
    dataset, order = freeze(cast.study, "first", by=cast.statistician), Order(with_scans=True, with_fits=True)
    for user in (cast.statistician, cast.coordinator):
        with pytest.raises(PermissionDenied, match="permission of their own"):
            request_export(dataset, order, by=user)
    permit_faces(cast.statistician.memberships.get(), True, by=cast.coordinator)

    export = request_export(dataset, order, by=cast.statistician)
    run_jobs()
    export.refresh_from_db()

    found = unzipped(open_export(export, by=cast.statistician).read())
    faces, shared = [name for name in found if name.endswith(".ply")], Scan.objects.get(visit__subject=shares)
    assert len(faces) == 2
    for name in faces:
        assert str(shared.pk) in name
        vertices = trimesh.load(io.BytesIO(found[name]), "ply", process=False).vertices
        assert np.abs(vertices - 2 * face(0).vertices).max() < 1e-3
    assert not any(b"secret" in data for data in found.values())
    assert "1 scan are left out" in export.job.message
    (event,) = AuditEvent.objects.filter(verb="download.export")
    assert (event.actor, event.reason) == (cast.statistician, f"With faces. {export.sha256}")
    with pytest.raises(Refused, match="permission of their own"):
        open_export(export, by=cast.coordinator)
    Consent.objects.create(subject=keeps, purpose="sharing", granted=True)
    assert request_export(dataset, order, by=cast.statistician) != export
    withdraw(shares, "sharing")
    with pytest.raises(Refused, match="withdrawn consent to sharing"):
        open_export(export, by=cast.statistician)


def test_a_doubted_placement_counts_for_accuracy_and_leaves_only_on_request(cast):
    scan, engine = cast.scan(mesh=face(0)), PlantedEngine()
    engine.doubts = [3.0]
    model = annotations.source_of(cast.study, builtin_model_version())
    predictions.record(scan, cast.protocol_version, model, engine.predict(face(0), cast.protocol))
    failed = cast.scan()
    predictions.record(failed, cast.protocol_version, model, predictions.Failure("No face."))
    cast.annotation(scan), cast.annotation(failed)
    dataset = freeze(cast.study, "first", by=cast.statistician)

    assert (dataset.n_placements, len(load_dataset(cast.statistician, dataset).cohort)) == (2, 4)
    assert set(table(cast, dataset)["rater_kind"]) == {"person"}
    assert "Left out: 2 placements that a model doubted" in dataset.exports.get().job.message
    assert sorted(table(cast, dataset, table="wide", with_doubted=True)["state"]) == [
        "doubted",
        "failed",
        "used",
        "used",
    ]


def test_photographs_leave_in_pixels_without_metadata_and_their_bones_as_estimates(cast):
    protocol = load_protocol("ceph19")
    version = ProtocolVersion.objects.create(
        study=cast.study, name="ceph19", scan_kind="lateral_photo", track="skeletal", definition=protocol.to_dict()
    )
    Image.new("RGB", (4, 4)).save(preview := io.BytesIO(), "JPEG")
    stored = {"sha256": files.put(b"secret tags"), "preview_sha256": files.put(preview.getvalue())}
    for number, mm_per_px in enumerate((0.25, None)):
        subject = cast.subject(f"S{number}", consent=("analysis", "sharing"))
        scan = cast.scan(subject, kind="lateral_photo", mm_per_unit=mm_per_px, preview_type="image/jpeg", **stored)
        cast.annotation(scan, points=protocol.template * 4 + 500, protocol_version=version)
    dataset = freeze(cast.study, "first", Criteria("lateral_photo", "skeletal"), by=cast.statistician)
    permit_faces(cast.statistician.memberships.get(), True, by=cast.coordinator)

    long, measured = table(cast, dataset), table(cast, dataset, table="measurements")
    archive = unzipped(exported(cast.statistician, dataset, "archive", with_scans=True))

    assert long[["x_px", "y_px"]].to_numpy()[:19] == pytest.approx(protocol.template * 4 + 500, abs=1e-3)
    assert list(long["mm_per_px"][::19]) == pytest.approx([0.25, np.nan], nan_ok=True)
    estimates = dict(zip(long["landmark"], long["estimate"], strict=True))
    assert (estimates["S"], estimates["A"], estimates["sn"]) == (1, 1, 0)
    assert list(measured["has_estimates"]) == [1, 1]
    assert measured["anb_deg"][0] == measured["anb_deg"][1]
    for kind in ("tps", "nts", "morphologika"):
        assert b"A_S0_scan1_R1_1_estimate" in exported(cast.statistician, dataset, kind)
    assert b"anb_deg_estimate" in unzipped(exported(cast.statistician, dataset, "plink"))["phenotypes.tsv"]
    assert b"estimates and no substitute" in archive["README.md"]
    assert archive["coordinates_head.csv"].startswith(b"specimen,landmark,x_mm,y_mm,")
    assert archive[f"scans/{scan.pk}.jpg"] == preview.getvalue()


def correct(cast):
    old = Annotation.objects.get(scan__visit__subject__pseudonym="000", source__name="R1", repeat=1)
    points = old.point_array
    points[cast.protocol.names.index("prn"), 0] += 0.3
    cast.annotation(old.scan, "R1", points, supersedes=old)
    other = Scan.objects.get(visit__subject__pseudonym="001")
    Scan.objects.filter(pk=other.pk).update(scale=Scale.objects.create(scan=other, mm_per_unit=11, basis="declared"))
    Subject.objects.filter(pseudonym="001").update(sex="female", covariates={"bmi": 21, "notes": "secret again"})
    Scan.objects.filter(visit__subject__pseudonym="002").update(quality="rejected")
    cast.annotation(cast.scan("new"), points=cast.protocol.template)
    cast.annotation(other, "R2", repeat=3)


def test_after_corrections_an_old_dataset_downloads_byte_for_byte_as_before(cast, client_of):
    fill(cast, 3)
    dataset, client = freeze(cast.study, "first", by=cast.statistician), client_of(cast.statistician)
    orders = [Order(kind).checked(dataset) for kind in ("archive", "xlsx", "spss")]
    made = [request_export(dataset, order, by=cast.statistician) for order in orders]
    before = [client.get(f"/exports/{export.pk}/").getvalue() for export in made]

    correct(cast)
    cast.study.sources.filter(name="R1").update(name="Renamed")
    cast.study.centres.filter(name="A").update(name="Renamed")

    assert min(map(len, before)) > 1000
    assert [request_export(dataset, order, by=cast.statistician) for order in orders] == made
    assert [client.get(f"/exports/{export.pk}/").getvalue() for export in made] == before
    # Nor does it rest on the stored files: written only now, they are the same. An SPSS file holds the time of day.
    for order, expected in zip(orders[:-1], before, strict=False):
        contents = Contents(dataset, open_records(cast.statistician, dataset, BLOBS), ["bmi"])
        write(contents, order, again := io.BytesIO())
        assert again.getvalue() == expected, order.format


def test_a_second_dataset_lists_what_changed_but_not_who_withdrew(cast):
    fill(cast, 4)
    first = freeze(cast.study, "first", by=cast.statistician)
    correct(cast)
    withdraw(Subject.objects.get(pseudonym="003"))

    found = compare(cast.statistician, first, freeze(cast.study, "second", by=cast.statistician))

    assert {change for change in found.changes if change.change != "split changed"} == {
        Change("subject removed", "A", "002"),
        Change("subject added", "A", "new"),
        Change("detail changed", "B", "001", "1", "sex", "male", "female"),
        Change("detail changed", "B", "001", "1", "notes", "(withheld)", "(withheld)"),
        Change("scale changed", "B", "001", "1", "mm per unit", "10", "11"),
        Change("placement corrected", "A", "000", "1", "R1, repeat 1", "", "prn moved by up to 3 mm"),
        Change("placement added", "B", "001", "1", "R2, repeat 3"),
    }
    assert found.notes[0].startswith("Not listed: 1 scan of first")


def test_a_withdrawal_or_a_blind_session_closes_files_that_were_already_made(cast):
    scan = cast.scan(mesh=face(0))
    cast.annotation(scan)
    dataset = freeze(cast.study, "first", by=cast.statistician)
    export = request_export(dataset, Order("csv"), by=cast.statistician)
    cast.study.memberships.create(user=cast.coordinator, role="annotator")
    session_of(cast, [scan], [cast.coordinator])

    with pytest.raises(Refused, match="blind"):
        open_export(export, by=cast.coordinator)
    assert open_export(export, by=cast.statistician).read()
    withdraw(scan.visit.subject)
    with pytest.raises(Refused, match="1 subject of this dataset withdrew"):
        open_export(export, by=cast.statistician)


def test_what_a_format_cannot_hold_is_refused_with_the_way_out(cast, monkeypatch):
    fill(cast, 1)
    dataset = freeze(cast.study, "first", by=cast.statistician)
    monkeypatch.setattr("facedb.exports.orders.find_spec", lambda name: None)
    monkeypatch.setattr("facedb.exports.table_files.MAX_XLSX_ROWS", 79)
    for kind, options, message in (
        ("parquet", {}, r"facedb\[formats\]"),
        ("xlsx", {"table": "long"}, "80 rows.*CSV or Parquet"),
        ("csv", {"with_scans": True}, "only in an archive"),
        ("tps", {"table": "measurements"}, "no choice of table"),
        ("plink", {"table": "wide", "frame": "raw"}, "own frame"),
    ):
        with pytest.raises(Refused, match=message):
            exported(cast.statistician, dataset, kind, **options)


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(["N_x", "n_x", "with", "a" * 40, "a" * 41]) | st.text("aA1_ é", min_size=1)))
def test_any_column_names_become_distinct_variables_of_spss_and_stata(names):
    found = variable_names(names)
    assert len({name.lower() for name in found}) == len(names)
    assert all(re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,31}", name) and name != "with" for name in found)


@settings(max_examples=100, deadline=None, derandomize=True)
@given(
    st.lists(st.floats(-1e6, 1e6) | st.floats(-1.1, 1.1) | st.just(np.nan), min_size=1), st.sampled_from([3, 4, 6, 8])
)
def test_numbers_are_written_as_python_would_format_them(numbers, decimals):
    values = np.array(numbers)
    text = b"".join(pieces(side_by_side(number_parts(values, decimals)))).decode()
    assert text == "".join(f",{value:.{decimals}f}" for value in values.round(decimals) + 0.0).replace("nan", "")


def test_plink_refuses_people_for_some_subjects_and_a_tool_for_others(cast):
    cast.annotation(cast.scan(), "R1", cast.protocol.template)
    tool = annotations.named_source(cast.study, "Tool", "tool", by=None)
    annotations.store(
        annotations.build(cast.scan(), cast.protocol_version, tool, cast.protocol.template, by=None), by=None
    )

    with pytest.raises(Refused, match="one source of points"):
        exported(cast.statistician, freeze(cast.study, "mixed", by=cast.statistician), "plink")


def test_a_rarely_placed_landmark_is_dropped_so_that_the_others_keep_their_scores(cast):
    rng, others = np.random.default_rng(0), np.array(cast.protocol.names) != "gn"
    faces = cast.protocol.template + rng.normal(0, 0.5, (10, *cast.protocol.template.shape))
    faces[1:, ~others] = np.nan
    for n, points in enumerate(faces):
        cast.annotation(cast.scan(f"s{n}"), "R1", points)
    dataset = freeze(cast.study, "rare", by=cast.statistician)

    scores, shapes = (
        pd.read_csv(io.BytesIO(exported(cast.statistician, dataset, "csv", **order)))
        for order in ({"table": "asymmetry"}, {"table": "wide", "frame": "procrustes"})
    )

    assert scores["asymmetry_rms_mm"].between(0.3, 0.9).all()
    assert shapes["n_x"].notna().all()
    sizes = [np.linalg.norm(points - points.mean(axis=0)) for points in faces[:, others]]
    assert shapes["centroid_size_mm"].tolist() == pytest.approx(sizes, abs=1e-3)
    contents = Contents(dataset, open_records(cast.statistician, dataset), ())
    contents.points("procrustes", slice(None))
    assert "the landmarks gn, often missing" in contents.notes[0]
