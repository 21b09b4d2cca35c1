"""Landmark files of other programs on their way into a study."""

import io
import json

import numpy as np
import pytest
from django.core.files.base import ContentFile
from django.core.files.uploadedfile import SimpleUploadedFile
from PIL import Image
from scipy.spatial.transform import Rotation

from analytics.analyses import analyses
from facedb.actions import landmark_import
from facedb.actions.protocols import adopt_protocol
from facedb.actions.subjects import record_consent
from facedb.errors import Refused
from facedb.intake.landmark_plan import Choices
from facedb.models import Annotation, AuditEvent, Consent, Scan, Subject
from facedb.models.annotations import unpack
from facedb.queries.analyses_cohort import load_cohort
from landmarking.protocols import load_protocol
from tests.faces import face, true_points, upload, zipped
from tests.jobs import run_queued

FACE37, MULTIPIE = load_protocol("face37"), load_protocol("multipie68")


@pytest.fixture
def truth(cast):
    return true_points(face(1), cast.protocol)


@pytest.fixture
def plan(cast):
    def planned(files, **choices):
        sent = [
            ContentFile(data if isinstance(data, bytes) else data.encode(), name=name) for name, data in files.items()
        ]
        return landmark_import.plan_file(cast.a, sent, Choices(**choices), by=cast.coordinator)

    return planned


@pytest.fixture
def run(plan):
    return lambda files, **choices: landmark_import.carry_out(plan(files, **choices))


def fcsv(names, points, frame="LPS"):
    rows = (
        f"{n},{x},{y},{z},0,0,0,1,1,1,0,F-{n},{name},"
        for n, (name, (x, y, z)) in enumerate(zip(names, points, strict=True))
    )
    return "\n".join(["# Markups fiducial file version = 4.11", f"# CoordinateSystem = {frame}", *rows])


def lines(points):
    return "".join(" ".join(map(str, point)) + "\n" for point in points)


def cliniface(points):
    """As version 5.0 writes it, with the viewer's left."""
    sides = {"LeftLateral": "", "Medial": "", "RightLateral": ""}
    for name, (x, y, z) in zip(FACE37.names, points, strict=True):
        side = {"_r": "LeftLateral", "_l": "RightLateral"}.get(name[-2:], "Medial")
        code = {"sto": "sts", "cm": "c"}.get(name, name.partition("_")[0])
        sides[side] += f"<{code}><x>{x}</x><y>{y}</y><z>{z}</z></{code}>"
    inner = "".join(f"<{side}>{text}</{side}>" for side, text in sides.items())
    return f'<faces version="5.0"><Assessment><Assessor/><Landmarks>{inner}</Landmarks></Assessment></faces>'


def stored(**where):
    return Annotation.objects.get(**where).point_array


def test_slicer_points_in_ras_and_in_lps_land_on_the_scan_of_the_same_name(cast, run, truth):
    scan = cast.scan("P9", mesh=face(1))
    run({"scan.fcsv": fcsv(cast.protocol.names, truth)}, rater="A")
    run({"P9.fcsv": fcsv(cast.protocol.names, truth * [-1, -1, 1], "RAS")}, rater="B")

    assert [each.point_array == pytest.approx(truth, abs=1e-4) for each in scan.annotations.all()] == [True, True]


@pytest.mark.parametrize(
    ("matrix", "words"),
    [
        (np.diag([-1, -1, 1]), "RAS and LPS"),
        (np.diag([-1, 1, 1]), r"take \(−x, y, z\)"),  # it leaves them near the face, and looks like swapped sides
        (np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]]) / 1000, "multiply by 1000"),
    ],
)
def test_points_that_miss_their_mesh_are_noticed_and_the_fix_is_offered(cast, plan, run, truth, matrix, words):
    cast.scan("P9", mesh=face(1))
    files = {"P9.fcsv": fcsv(cast.protocol.names, truth @ matrix)}
    with pytest.raises(Refused, match=words):
        run(files)

    run(files, frame="fix")
    assert stored() == pytest.approx(truth, abs=1e-4)
    assert "where needed" in AuditEvent.objects.get(verb="annotation.created").reason


def test_clinifaces_points_come_back_from_its_frame_and_sides_and_are_scored_as_a_tool(cast, run):
    files = {}
    for seed in (1, 2, 3):
        scan, truth = cast.scan(f"P{seed}", mesh=face(seed)), true_points(face(seed), FACE37)
        cast.annotation(scan, "R1", truth[:20] + np.array([0, 2, 0]))
        turned = Rotation.from_euler("xyz", [20, -35, 10 * seed], degrees=True).apply(truth) + np.array([30, -80, 5])
        files[f"P{seed}.3df"] = zipped({"meta.xml": cliniface(turned), "mesh.obj": "v 0 0 0"})
    answers = {}
    for question, answer in (
        ("sts = sto", {"accept_names": True}),
        ("lacks .*zy_", {"unknown": "skip"}),
        ("move them back onto the scan", {"frame": "fix"}),
        ("3 of 3 placements are mirror-handed", {"sides": "swap"}),
    ):
        with pytest.raises(Refused, match=question):
            run({"all.zip": zipped(files)}, **answers)
        answers |= answer
    run({"all.zip": zipped(files)}, **answers)

    # They are where Cliniface put them, and not drawn towards the annotator's, which are 2 mm higher.
    assert stored(source__name="Cliniface", source__kind="tool", scan=scan) == pytest.approx(truth[:20], abs=0.02)
    result = analyses()["accuracy"].run(load_cohort(cast.statistician, cast.study, [cast.a], "mesh").cohort)
    assert "Cliniface" in result.sections[0].answer and "2.0" in result.sections[0].answer


def test_aliases_must_be_confirmed_and_can_be_overruled(cast, plan, run, truth):
    labels = [each.label.replace("Cheilion", "Chelion").upper() for each in cast.protocol.landmarks]
    files = {"7.pp": "<PickedPoints>" + "".join(
        f'<point name="{label}" x="{x}" y="{y}" z="{z}"/>' for label, (x, y, z) in zip(labels, truth, strict=True)
    ) + "</PickedPoints>"}  # fmt: skip
    assert plan(files).report()["suggested_names"] == dict(zip(labels, cast.protocol.names, strict=True))
    with pytest.raises(Refused, match="EXOCANTHION, RIGHT = ex_r"):
        run(files)

    run(files, accept_names=True, names={"GNATHION": ""})
    assert stored()[:-1] == pytest.approx(truth[:-1], abs=1e-4) and np.isnan(stored()[-1]).all()


def test_counted_points_in_another_order_than_the_protocols_are_noticed(run, truth):
    with pytest.raises(Refused, match="nothing like a face"):
        run({"1.txt": lines(np.roll(truth, 7, axis=0))}, accept_names=True)


def test_specimens_out_of_order_keep_their_own_covariates(run, truth):
    head = "[individuals]\n3\n[landmarks]\n20\n[dimensions]\n3\n[names]\nS10\nS2\nS1\n[labels]\nSex Age\n"
    text = f"{head}[labelvalues]\nM 10\nF 2\nF 1\n[rawpoints]\n" + "".join(lines(truth + n) for n in (10, 2, 1))
    run({"all.txt": text}, accept_names=True)

    for name, sex, age in (("S10", "male", 10), ("S2", "female", 2), ("S1", "female", 1)):
        where = {
            "scan__visit__subject__pseudonym": name,
            "scan__visit__subject__sex": sex,
            "scan__visit__age_years": age,
        }
        assert stored(**where) == pytest.approx(truth + age, abs=1e-4)


def test_a_pattern_reads_the_rater_from_names_and_every_bad_file_is_named(cast, run, truth):
    good = fcsv(cast.protocol.names, truth)
    files = {"AB/007_1.fcsv": good, "AB/007_2.fcsv": good, "CD/007_1.fcsv": good, "CD/007.ply": "ply"}
    with pytest.raises(Refused, match=r"(?s)CD/8_1.tps: Line 1: it announces 3.*CD/notes.fcsv: The name"):
        run(
            {"x.zip": zipped(files | {"CD/8_1.tps": "LM=3\n1 2\n", "CD/notes.fcsv": good})},
            pattern="{rater}/{subject}_{repeat}",
        )

    run({"x.zip": zipped(files)}, pattern="{rater}/{subject}_{repeat}")
    made = Annotation.objects.values_list("scan__visit__subject__pseudonym", "source__name", "repeat")
    assert set(made) == {("007", "AB", 1), ("007", "AB", 2), ("007", "CD", 1)}


@pytest.fixture
def photo(cast):
    """A frontal photograph of 500 by 600 pixels, and a typical face's points on it at 2 pixels a millimetre."""
    adopt_protocol(cast.study, MULTIPIE, by=cast.coordinator, scan_kind="frontal_photo")
    fields = {"file_name": "IMG_1.jpg", "sha256": "a" * 64, "width_px": 500, "height_px": 600}
    return cast.scan("P1", kind="frontal_photo", mm_per_unit=None, **fields), (
        MULTIPIE.template * 2 + [250, 300]
    ).round()


def test_tps_finds_its_image_is_turned_upright_and_gives_the_scale(run, photo):
    scan, points = photo
    files = {
        "all.tps": f"LM=68\n{lines(points[:68] * [1, -1] + [0, 599])}IMAGE=C:\\photos\\IMG_1.jpg\nID=0\nSCALE=0.05\n"
    }
    with pytest.raises(Refused, match="count y down"):
        run(files)
    run(files, frame="fix")

    scan.refresh_from_db()
    assert stored(scan=scan)[:68] == pytest.approx(points[:68])
    assert scan.scale.mm_per_unit == pytest.approx(0.5)  # the file's unit is the centimetre


def test_emotrics_brings_its_irises_and_a_tongue_is_not_taken_for_part_of_a_face(plan, run, photo):
    scan, points = photo
    listed = lines(points[:68]).replace(" ", ",")
    text = f"# File name {{\nIMG_1.jpg\n# }}\n# Facial Landmarks [x,y] {{\n{listed}# }}\n"
    text += "# Left iris [x,y,r] {\n312\n233\n12\n# }\n# Right iris [x,y,r] {\n-1\n-1\n-1\n# }"
    run({"IMG_1.txt": text})

    annotation = scan.annotations.get(source__name="Emotrics", source__kind="tool")
    np.testing.assert_array_equal(annotation.point_array[68:], [[np.nan, np.nan], [312, 233]])
    np.testing.assert_array_equal(unpack(annotation.iris_radii), [np.nan, 12])
    assert plan({"IMG_1.txt": text.replace("\n12\n", "\n13\n")}).report()["n_changed"] == 1
    with pytest.raises(Refused, match="None of the landmarks"):
        run({"IMG_1.pts": f"version: 1\nn_points: 19\n{{\n{lines(points[:19])}}}"})


def test_a_withdrawal_while_an_import_is_staged_stops_it_whole(cast, plan, truth):
    subject = cast.subject("1", consent=())
    planned = plan({f"{n}.fcsv": fcsv(cast.protocol.names, truth) for n in (1, 2)}, consent=["analysis"])
    with landmark_import.prepared(planned) as publish:
        assert not Scan.objects.exists()
        record_consent(Subject.objects.filter(pk=subject.pk), ["analysis"], False, by=cast.coordinator)
        with pytest.raises(Refused, match="study changed"):
            publish()

    assert (Subject.objects.count(), Scan.objects.count(), Consent.objects.get().granted) == (1, 0, False)


def test_each_imported_row_is_audited_under_its_own_id(cast, run, truth):
    run({"1.fcsv": fcsv(cast.protocol.names, truth)}, consent=["analysis"])

    made = Annotation.objects.get(created_by=cast.coordinator)
    scan, visit = made.scan, made.scan.visit
    events = AuditEvent.objects.filter(actor=cast.coordinator, study=cast.study)
    assert {(verb, kind, target) for verb, kind, target in events.values_list("verb", "target_type", "target_id")} == {
        (verb, row._meta.model_name, str(row.pk))
        for verb, row in (
            *(("annotation.created", made), ("source.created", made.source), ("scan.created", scan)),
            *(("scan.scaled", scan), ("visit.created", visit), ("subject.created", visit.subject)),
            ("consent.granted", visit.subject),
        )
    }


def test_the_api_takes_many_files_and_suggests_next_time_what_was_confirmed(cast, client, truth):
    client.force_login(cast.coordinator)
    names = ["weird", *cast.protocol.names[1:]]

    def post(subjects, **more):
        files = [SimpleUploadedFile(f"{n}.fcsv", fcsv(names, truth).encode()) for n in subjects]
        return client.post("/api/v1/uploads/landmarks/", {"centre": cast.a.pk, "table": files, **more})

    assert post([1], names="[1]").status_code == 400
    assert post([1, 2], names=json.dumps({"weird": "ex_r"})).status_code == 202
    run_queued()
    assert Annotation.objects.count() == 2
    assert post([3], dry_run=True).json()["suggested_names"] == {"weird": "ex_r"}


def test_the_page_previews_the_swap_and_imports_what_it_showed(cast, client, truth):
    client.force_login(cast.coordinator)
    cast.scan("P9", mesh=face(1))
    file = SimpleUploadedFile("P9.fcsv", fcsv(cast.protocol.names, truth[cast.protocol.mirror_order]).encode())
    url = client.post(f"/studies/{cast.study.pk}/import/", {"centre": cast.a.pk, "table": file}).url

    left = client.get(url).context["preview"]["viewer"]["sets"][0]
    assert left["label"] == "Named left" and left["points"][1] == pytest.approx(truth[1])
    assert "mirror-handed" in client.post(url, {"kind_0": "person"}).context["refusal"]
    assert client.post(url, {"kind_0": "person", "sides": "swap"}).status_code == 302
    run_queued()
    assert stored() == pytest.approx(truth, abs=1e-4)


def long_table(names, rows, header="subject"):
    """rows: each placement's points, by its leading cells."""
    axes = "xyz"[: len(next(iter(rows.values()))[0])]
    body = (
        f"{cells},{name},{','.join(map(str, point))}\n"
        for cells, points in rows.items()
        for name, point in zip(names, points, strict=False)
    )
    return f"{header},landmark,{','.join(axes)}\n" + "".join(body)


def test_tables_sent_together_give_what_each_gives_alone(cast, run, truth):
    cast.scan("002", mesh=face(1), file_name="001.ply"), cast.scan("003", mesh=face(1), file_name="002.ply")
    names, dated = cast.protocol.names, "subject,rater,age,visit_date"
    files = {
        "a.csv": long_table(names, {"002": truth, "12/19": truth}),
        "b.csv": long_table(names, {"31/19,B,,2020-04-13": truth, "31/19,B,,2021-04-13": truth}, dated),
    }
    files["b.csv"] = files["b.csv"].replace("B,,2020", "B,8,2020", 1)
    with pytest.raises(Refused, match=r"b\.csv.*age is 9, but 8"):
        run(files | {"b.csv": files["b.csv"].replace("B,,2020", "B,9,2020", 1)})
    run(files, rater="A")

    made = Annotation.objects.values_list("scan__visit__subject__pseudonym", "source__name", "scan__visit__age_years")
    assert set(made) == {("002", "A", None), ("12/19", "A", None), ("31/19", "B", 8), ("31/19", "B", None)}


def test_a_name_that_is_one_subjects_pseudonym_and_anothers_file_is_refused(cast, run, truth):
    cast.subject("002")
    scan, points = cast.scan("003", mesh=face(1), file_name="002.ply"), fcsv(cast.protocol.names, truth)
    with pytest.raises(Refused, match="002 is both a subject and a scan of subject 003"):
        run({"002.fcsv": points})

    run({"002.ply.fcsv": points})
    assert Annotation.objects.get().scan == scan


def test_a_blank_centre_is_a_bad_row_beside_another_but_a_table_without_centres_is_not(cast, run, truth):
    names, header = cast.protocol.names, "centre,subject"
    with pytest.raises(Refused, match="row 22: has no centre"):
        run({"b.csv": long_table(names, {"B,001": truth, ",002": truth}, header)})

    run({"a.csv": long_table(names, {"001": truth}), "b.csv": long_table(names, {"B,001": truth}, header)})
    assert sorted(Subject.objects.values_list("centre__name", flat=True)) == ["A", "B"]


def test_an_expression_finds_its_scan_however_it_is_spelt_and_tells_placements_apart(cast, run, truth):
    scans = [cast.scan("P1", expression=expression) for expression in ("rest", "smile")]
    names = cast.protocol.names
    table = long_table(names, {"P1,Neutral": truth, "P1,Smile": truth + 1}, "subject,expression")
    run({"t.csv": table.replace("Neutral,gn", ",gn")}, rater="A")
    files = {"P1_rest.fcsv": fcsv(names, truth), "P1_Smile.fcsv": fcsv(names, truth + 1)}
    run(files, pattern="{subject}_{expression}", rater="B")

    for shift, scan in enumerate(scans):
        assert [each.point_array == pytest.approx(truth + shift, abs=1e-4) for each in scan.annotations.all()] == [
            True
        ] * 2


def test_a_corrected_tps_scale_replaces_the_scans_and_a_second_reading_of_the_ruler_does_not(run, photo):
    def imported(scale, **choices):
        text = f"LM=68\n{lines(photo[1][:68] * [1, -1] + [0, 599])}IMAGE=IMG_1.jpg\nID=0\nSCALE={scale}\n"
        run({"all.tps": text}, frame="fix", **choices)
        return Scan.objects.get().scale.mm_per_unit

    assert imported(0.6) == imported(0.61, rater="B") == 0.6
    with pytest.raises(Refused, match=r"SCALE= contradicts.*0\.6 mm"):
        imported(0.45)
    assert imported(0.45, replace=True) == 0.45


def test_points_well_off_the_surface_are_asked_about_but_a_few_deep_ones_are_not(cast, run, truth):
    cast.scan("P9", mesh=face(1))
    deep = truth + np.array([0, 0, 1]) - np.outer(np.arange(20) < 6, [0, 0, 12])
    run({"P9.fcsv": fcsv(cast.protocol.names, deep)}, rater="A")

    files = {"P9.fcsv": fcsv(cast.protocol.names, truth + np.array([0, 0, 10]))}
    with pytest.raises(Refused, match=r"P9\.fcsv: .* [5-9]\.\d+ mm from the surface"):
        run(files)
    run(files, accept_positions=True)


@pytest.mark.parametrize("orientation", [1, 3, 6, 8])
def test_points_placed_before_a_photograph_was_turned_upright_are_noticed(cast, run, photo, monkeypatch, orientation):
    monkeypatch.setattr("facedb.jobs.ingest.queue_at", lambda *args, **kwargs: None)
    upright, exif = photo[1][:68], Image.Exif()
    (x, y), exif[0x0112] = upright.T, orientation
    raw = np.transpose({3: [499 - x, 599 - y], 8: [599 - y, x]}.get(orientation, [y, 499 - x]))
    size = (600, 500) if orientation > 4 else (500, 600)
    Image.new("RGB", size).save(image := io.BytesIO(), "JPEG", exif=exif)
    upload(cast.a, {"P2.jpg": image.getvalue()}, kind="frontal_photo", by=cast.coordinator)
    tps = f"LM=68\n{lines(raw * [1, -1] + [0, size[1] - 1])}ID=P2\n"

    for rater, files in (("A", {"P2.txt": lines(raw)}), ("B", {"P2.tps": tps})):
        if orientation == 1:  # nothing says whether it is the points or the face that lies on its side
            with pytest.raises(Refused, match="quarter turn"):
                run(files, frame="fix")
            continue
        with pytest.raises(Refused, match="EXIF"):
            run(files, rater=rater)
        run(files, rater=rater, frame="fix")
        assert stored(source__name=rater)[:68] == pytest.approx(upright)
