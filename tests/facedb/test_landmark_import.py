import io
import re

import numpy as np
import pytest
from django.core.files.base import ContentFile
from PIL import Image

from analytics.analyses import analyses
from facedb.actions import landmark_import, scans
from facedb.actions.protocols import adopt_protocol
from facedb.actions.subjects import save_visit
from facedb.errors import Refused
from facedb.intake.landmark_plan import Choices
from facedb.models import Annotation, Scan, Source, Subject
from facedb.queries.analyses_cohort import load_cohort
from facedb.queries.protocols import current_protocol
from landmarking.protocols import load_protocol
from tests.datasets.studies import long_csv
from tests.faces import face, face_ply, triangle_obj, true_points, upload
from tests.jobs import run_queued

pytestmark = pytest.mark.usefixtures("engine")


def table(header, *placements):
    """Each placement is (leading cells, {landmark: point})."""
    rows = [f"{cells},{name},{x},{y},{z}" for cells, points in placements for name, (x, y, z) in points.items()]
    return "\n".join([f"{header},landmark,x,y,z", *rows])


@pytest.fixture
def truth(cast):
    return dict(zip(cast.protocol.names, true_points(face(1), cast.protocol), strict=True))


def as_array(points):
    return np.array([*points.values()])


def swapped(points):
    twin = {"_l": "_r", "_r": "_l"}
    return {name: points[name[:-2] + twin.get(name[-2:], name[-2:])] for name in points}


@pytest.fixture
def run(cast):
    def imported(text, by=cast.coordinator, centre=cast.a, **choices):
        file = ContentFile(text.encode(), name="points.csv")
        plan = landmark_import.plan_file(centre, file, Choices(**choices), by=by)
        job = landmark_import.start_import(landmark_import.stage_table(centre, file, plan.choices, by=by), plan, by=by)
        run_queued()
        job.refresh_from_db()
        assert job.state == "done", job.message
        return job.result

    return imported


def test_a_table_without_meshes_makes_subjects_scans_and_raters(run, truth):
    run(table("subject,sex,rater,repeat", ("007,f,A,1", truth), ("007,f,A,2", truth), ("007,f,MeshMonk,1", truth)))

    scan = Scan.objects.get()
    assert (scan.visit.subject.pseudonym, scan.visit.subject.sex, scan.sha256) == ("007", "female", "")
    assert (scan.scale.mm_per_unit, scan.scale.basis) == (1, "inferred")
    assert dict(Source.objects.values_list("name", "kind")) == {"A": "person", "MeshMonk": "tool"}
    assert scan.annotations.get(source__name="A", repeat=2).point_array == pytest.approx(as_array(truth), abs=1e-4)


@pytest.mark.parametrize(("factor", "mm_per_unit"), [(0.1, 10), (0.001, 1000), (0.03, None)])
def test_the_unit_comes_from_the_size_of_the_face_or_is_withheld(run, truth, factor, mm_per_unit):
    run(table("subject", ("1", {name: point * factor for name, point in truth.items()})))
    assert Scan.objects.values_list("scale__mm_per_unit", flat=True).get() == mm_per_unit


def test_details_may_stand_on_any_row_of_a_placement_but_must_agree(run):
    text = "subject,age,sex,landmark,x,y,z\nS2,8,,n,0,0,0\nS1,,m,n,0,0,0\nS2,,f,g,0,9,0\nS1,30,m,g,0,9,0\n"
    with pytest.raises(Refused, match=r"row 6: age is 9, but 8"):
        run(text + "S2,9,,sn,0,-50,0\n")
    run(text)
    assert set(Subject.objects.values_list("pseudonym", "sex", "visits__age_years")) == {
        ("S1", "male", 30),
        ("S2", "female", 8),
    }


def test_mirrored_placements_need_an_answer_and_only_they_are_swapped(run, truth):
    text = table("subject,rater", ("1,viewer", swapped(truth)), ("1,anatomist", truth))
    with pytest.raises(Refused, match="1 of 2 placements are mirror-handed"):
        run(text)
    with pytest.raises(Refused, match="only where all placements are mirrored"):
        run(text, sides="flip")
    assert not Subject.objects.exists()

    run(text, sides="swap")
    assert [each.point_array == pytest.approx(as_array(truth), abs=1e-4) for each in Annotation.objects.all()] == [
        True
    ] * 2


def test_a_reversed_axis_can_be_set_right_without_exchanging_the_sides(run, truth):
    run(table("subject", ("1", {name: point * [-1, 1, 1] for name, point in truth.items()})), sides="flip")
    assert Annotation.objects.get().point_array == pytest.approx(as_array(truth), abs=1e-4)


def test_unknown_landmarks_are_listed_then_left_out_or_added(cast, run, truth):
    text = table("subject", ("1", truth | {"AC_L": truth["sbal_l"], "ac_r": truth["sbal_r"], "mole": (1, 2, 3)}))
    with pytest.raises(Refused, match="lacks ac_l, ac_r, mole"):
        run(text)
    with pytest.raises(Refused, match="coordinator of all centres"):
        run(text, unknown="add", by=cast.coordinator_a)

    run(text, unknown="skip")
    assert run(text, unknown="add")["n_extended"] == 1
    protocol = current_protocol(cast.study).protocol
    assert (protocol.names[20:], protocol.pairs[-1]) == (("ac_l", "ac_r", "mole"), ("ac_l", "ac_r"))
    assert list(Annotation.objects.get(superseded_by=None).point_array[-1]) == [1, 2, 3]


def test_importing_again_changes_nothing_and_a_correction_keeps_the_rest_and_the_original(run, truth):
    run(table("subject", ("1", truth)))
    assert run(table("subject", ("1", truth)))["n_same"] == 1

    moved = truth | {"gn": truth["gn"] + 0.01}
    with pytest.raises(Refused, match="differ from those already stored"):
        run(table("subject", ("1", {"gn": moved["gn"]})))
    run(table("subject", ("1", {"gn": moved["gn"]})), replace=True)
    correction = Annotation.objects.get(superseded_by=None)
    assert correction.point_array == pytest.approx(as_array(moved), abs=1e-4)
    assert correction.supersedes.point_array == pytest.approx(as_array(truth), abs=1e-4)


@pytest.mark.parametrize(
    ("uploaded", "named"), [("a.ply", "site/a.ply"), ("batch/site/a.ply", "site\\A.ply"), ("here/a.ply", "there/a.ply")]
)
def test_a_file_column_finds_its_scan_whatever_the_subject_is_called(cast, run, truth, uploaded, named):
    scan = upload(cast.a, {uploaded: face_ply(1)}, table="file,subject\na.ply,P9\n", by=cast.coordinator)[uploaded].scan
    run(table("file", (named, truth)), rater="Reference")
    assert Annotation.objects.get(source__name="Reference").scan == scan


def test_points_that_miss_their_scan_are_refused_and_a_namesake_does_not_get_them(cast, run, truth):
    upload(cast.a, {"S1/scan.ply": face_ply(1)}, pattern="{subject}/*", by=cast.coordinator)
    with pytest.raises(Refused, match="do not lie on the scan of S1"):
        run(table("subject", ("S1", {name: point / 30 for name, point in truth.items()})))

    other = dict(zip(truth, true_points(face(2), cast.protocol), strict=True))
    assert run(table("file", ("S2/scan.ply", other)))["n_scans_with_files"] == 0


def test_a_mesh_that_comes_later_joins_its_points_only_if_they_lie_on_it(cast, run, truth):
    run(table("subject", ("1", truth), ("2", truth)))
    upload(cast.a, {"1.ply": face_ply(1), "2.obj": triangle_obj(1)}, by=cast.coordinator)

    assert Scan.objects.get(visit__subject__pseudonym="1").annotations.count() == 2
    assert Scan.objects.filter(visit__subject__pseudonym="2").count() == 2


def test_every_row_that_cannot_be_placed_is_listed_and_nothing_is_stored(cast, run, truth):
    cast.scan("1", visit="before"), cast.scan("1", visit="after")
    one = {"n": truth["n"]}
    with pytest.raises(
        Refused, match=r"(?s)row 2: It fits 2 scans; add a visit.*row 4: The centre 'B' is not one of yours \(A\)"
    ):
        run(table("centre,subject", ("A,1", one), ("A,2", one), ("B,3", one)), by=cast.coordinator_a)
    assert not Annotation.objects.exists()


def test_a_table_cannot_speak_for_an_account_or_turn_a_person_into_a_tool(cast, run, truth):
    cast.annotation(cast.scan(), cast.annotator_a), cast.annotation(cast.scan(), "R1")
    with pytest.raises(Refused, match="already names an account"):
        run(table("subject,rater", ("1,annotator_a", truth)))
    with pytest.raises(Refused, match="already names a person"):
        run(table("subject,rater", ("1,R1", truth)), kinds={"R1": "tool"})


def test_our_own_export_reads_back_as_what_is_stored(cast, run, truth):
    scan = cast.scan("=007", mm_per_unit=None)
    scans.set_scale(scan, 1000, by=cast.coordinator)
    cast.annotation(scan, "R1", as_array(truth) / 1000)

    exported = long_csv(cast.coordinator, cast.study).decode()
    assert ",'=007," in exported
    assert run(exported)["n_same"] == 1


def test_a_visit_date_finds_its_scan_and_stays_out_of_the_cohort(cast, run, truth):
    listed = "file,subject,date\na,P1,2020-04-13\n"
    scan = upload(cast.a, {"a.ply": face_ply(1)}, table=listed, by=cast.coordinator)["a.ply"].scan
    text = table("subject,visit_date", ("P1,30/06/2022", truth), ("P1,13/04/2020", truth), ("P1,30/06/2021", truth))
    run(text, consent=["analysis"])

    visits = Annotation.objects.filter(source__name="Imported").values_list("scan__visit__label", "scan__visit__date")
    assert sorted((label, date.year) for label, date in visits) == [("1", 2020), ("2", 2021), ("3", 2022)]
    assert scan.annotations.filter(source__name="Imported").exists()
    assert not re.search(r"2020-04|04/2020", long_csv(cast.statistician, cast.study).decode())
    assert run(text)["n_same"] == 3


@pytest.mark.parametrize(("unit", "n_scans"), [("px", 1), ("mm", 2)])
def test_an_image_joins_points_in_pixels_but_never_takes_the_scale_of_points_in_millimetres(cast, run, unit, n_scans):
    adopt_protocol(cast.study, load_protocol("ceph19"), by=cast.coordinator, scan_kind="radiograph")
    run(f"subject,landmark,x_{unit},y_{unit}\n1,S,20,30\n1,N,90,22\n1,A,89,80\n", unit="mm")
    Image.new("L", (200, 200)).save(image := io.BytesIO(), "PNG")

    scan = upload(cast.a, {"1.png": image.getvalue()}, kind="radiograph", by=cast.coordinator)["1.png"].scan

    assert (scan.scale, Scan.objects.count()) == (None, n_scans)


def test_an_import_that_fails_in_its_job_quotes_nothing_of_the_table(cast, truth):
    file, by = ContentFile(table("subject,date", ("1,2020-04-13", truth)).encode(), name="t.csv"), cast.coordinator
    plan = landmark_import.plan_file(cast.a, file, Choices(), by=by)
    job = landmark_import.start_import(landmark_import.stage_table(cast.a, file, plan.choices, by=by), plan, by=by)
    save_visit(cast.scan("1").visit, date="2020-05-01", by=by)

    run_queued()

    job.refresh_from_db()
    assert job.state == "failed" and "2020" not in job.message


def test_models_consensuses_and_assisted_work_in_a_table_do_not_become_annotators(run, truth):
    raters = ("Automne,,0", "our CNN,,0", "Built-in mesh3d v1,model,0", "Consensus,consensus,0", "Automne,person,1")
    run(table("subject,rater,rater_kind,assisted,repeat", *((f"1,{each},{n}", truth) for n, each in enumerate(raters))))

    assert [source.name for source in Source.objects.filter(kind="person")] == ["Automne"]
    assert Source.objects.get(name="Automne (assisted)").annotations.count() == 1


@pytest.mark.parametrize(("known", "typed"), [("007", "7"), ("MM_118", "mm_118")])
def test_a_pseudonym_that_lost_its_zeros_or_case_does_not_become_a_second_subject(cast, run, truth, known, typed):
    cast.scan(known)
    with pytest.raises(Refused, match=f"no subject {typed}, but there is {known}"):
        run(table("subject", (typed, truth)))

    cast.subject(typed)
    assert run(table("subject", (typed, truth)))["n_new_scans"] == 1


def test_imported_dates_of_placing_reveal_an_annotators_drift(cast, run, truth):
    noise, placed = np.random.default_rng(0), []
    for day in range(1, 21):
        for rater, shift_mm in (("A", 0), ("B", 0), ("C", 0.2 * (day - 10.5))):
            points = {name: point + noise.normal(0, 0.1, 3) for name, point in truth.items()}
            placed.append((f"{day},{rater},{day:02}/03/2024", points | {"pg": points["pg"] + [0, shift_mm, 0]}))
    run(table("subject,rater,placed_on", *placed), consent=["analysis"])

    (alert,) = analyses()["bias"].run(load_cohort(cast.statistician, cast.study, [cast.a], "mesh").cohort).alerts

    assert "C has drifted, and now places pogonion" in alert


def test_the_two_protocols_of_a_lateral_photograph_take_their_own_points_and_replace_none_of_the_others(cast, run):
    scan = cast.scan("P1", kind="lateral_photo", mm_per_unit=None)
    protocols = [load_protocol(name) for name in ("ceph19", "profile")]
    for protocol in protocols:
        adopt_protocol(cast.study, protocol, by=cast.coordinator, scan_kind="lateral_photo")

    for protocol in protocols:
        points = zip(protocol.names, protocol.template * 4 + 500, strict=True)
        run("subject,rater,landmark,x,y\n" + "".join(f"P1,AB,{name},{x},{y}\n" for name, (x, y) in points))

    standing = scan.annotations.filter(superseded_by=None)
    assert set(standing.values_list("protocol_version__name", flat=True)) == {"ceph19", "profile"}


def test_a_published_table_gives_its_published_figures(cast, run, reference_data):
    text = (reference_data / "tables" / "two_raters_41.csv").read_text()
    with pytest.raises(Refused, match="287 of 287 placements are mirror-handed"):
        run(text, unknown="skip")
    run(text, unknown="add", sides="swap", consent=["analysis"])

    result = analyses()["reliability"].run(load_cohort(cast.statistician, cast.study, [cast.a], "mesh").cohort)
    distances_mm = [row["distance"] for row in result.tables["distances"].rows]
    assert distances_mm == pytest.approx([1.494, 1.129, 1.577, 1.142, 1.263], abs=5e-4)


@pytest.mark.parametrize(("first", "second"), [("T1", "T2"), ("a", "B"), ("1.0", "2.0"), ("test", "retest")])
def test_a_corrected_repeat_that_comes_alone_never_replaces_another(run, truth, first, second):
    def shifted(**shifts):
        rows = ((f"1,{label}", {name: point + by for name, point in truth.items()}) for label, by in shifts.items())
        return table("subject,repeat", *rows)

    run(shifted(**{first: 0, second: 1}))
    if first == "test":
        with pytest.raises(Refused, match="only by their order"):
            run(shifted(retest=2), replace=True)
    run(shifted(test=0, retest=2) if first == "test" else shifted(**{second: 2}), replace=True)

    standing = Annotation.objects.filter(superseded_by=None)
    assert {each.repeat: round((each.point_array - as_array(truth)).mean()) for each in standing} == {1: 0, 2: 2}


def test_a_blanked_point_is_taken_away_but_one_without_a_row_stays(run, truth):
    run(table("subject", ("1", truth), ("2", truth)))
    text = table("subject", ("1", {"n": truth["n"], "gn": ("", "", "")}), ("2", {"n": truth["n"] + 1}))
    with pytest.raises(Refused, match="2 placements differ"):
        run(text)
    run(text, replace=True)

    standing = Annotation.objects.filter(superseded_by=None).order_by("scan__visit__subject__pseudonym")
    assert [np.flatnonzero(np.isnan(each.point_array[:, 0])).tolist() for each in standing] == [[19], []]
    assert run(text)["n_same"] == 2


def test_points_in_another_unit_than_their_scan_of_coordinates_keep_their_size(run, truth):
    run(table("subject,rater", ("1,A", {name: point / 10 for name, point in truth.items()})))
    run(table("subject,rater", ("1,B", truth)), unit="mm")
    with pytest.raises(Refused, match="divide by 10"):
        run(table("subject,rater", ("1,C", truth)))
    run(table("subject,rater", ("1,C", truth)), frame="fix")

    in_mm = [each.point_array * each.scan.scale.mm_per_unit for each in Annotation.objects.all()]
    assert np.array(in_mm) == pytest.approx(np.array([as_array(truth)] * 3), abs=1e-3)


def test_a_misspelt_expression_on_one_row_does_not_split_its_placement(run, truth):
    text = table("subject,expression", ("1,Ｓmile.", truth))
    with pytest.raises(Refused, match="row 21: has another expression"):
        run(text.replace("mile.,gn", "mlie,gn"))
    run(text)
    assert Scan.objects.get().expression == "smile"
