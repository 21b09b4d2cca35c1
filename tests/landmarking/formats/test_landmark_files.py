# ruff: noqa: E501
import csv
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from landmarking.commands.convert import main
from landmarking.errors import UnreadableFile
from landmarking.formats.landmarks import FORMATS, Specimens, read_landmarks, write_landmarks
from landmarking.protocols import load_protocol
from landmarking.protocols.aliases import suggest

NAN = np.nan
FCSV = "# Markups fiducial file version = 5.2\n# CoordinateSystem = {}\n# columns = id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID\n"
MARKUPS = {"markups": [{"coordinateSystem": "RAS", "controlPoints": [
    {"label": "F-1", "description": "n", "position": [1, 2, 3]},
    {"label": "F-2", "description": "sn", "position": [0, 0, 0], "positionStatus": "preview"},
]}]}  # fmt: skip
ASSESSMENT = (
    '"Assessment": {{"Assessor": "{}", "Landmarks": {{"LeftSide": {{"ex": {{"x": "{}", "y": "2", "z": "3"}}}}}}}}'
)
# text: its landmarks' names, and its points
READ = {
    FCSV.format("RAS") + '1,1,2,3,0,0,0,1,1,1,0,"a, b",,,2,0\n2,0,0,0,0,0,0,1,1,1,0,sn,,,3,0': (
        ["a, b", "sn"], [[[-1, -2, 3], [NAN] * 3]]),
    FCSV.format(1) + "1,1,2,3,0,0,0,1,1,1,0,F-1,n,\r\n2,4,5,6,0,0,0,1,1,1,0,F-2,sn,": (["n", "sn"], [[[1, 2, 3], [4, 5, 6]]]),
    json.dumps(MARKUPS): (["n", "sn"], [[[-1, -2, 3], [NAN] * 3]]),
    "label,r,a,s,defined,description\nn,1,2,3,1,\nsn,0,0,0,0,": (["n", "sn"], [[[-1, -2, 3], [NAN] * 3]]),
    "LM=3\n-1 -1\n10 20\n-1.00000 -1.00000\nID=a\nSCALE=0.5": (["1", "2", "3"], [[[NAN] * 2, [5, 10], [NAN] * 2]]),
    "LM=3\n-1 -1\n-2.5 3\n-1 4": (["1", "2", "3"], [[[-1, -1], [-2.5, 3], [-1, 4]]]),
    "LM3=2\n-1 -1 -1\n-2.5123 3.1234 1.1111": (["1", "2"], [[[NAN] * 3, [-2.5123, 3.1234, 1.1111]]]),
    "lm=1\r1,5 2,5\rOUTLINES=1\rPOINTS=2\r1 1\r2 2\rSCALE=0,1\rLM=0\rIMAGE=b.jpg": (["1"], [[[0.15, 0.25]], [[NAN] * 2]]),
    "' Landmark Editor\n1 2L 6 1 9999 Dim=3\n\nskull a\nskull b\n\n1 2 3\n9999 9999 9999\n\n4 5 6\n7 8 9": (
        ["1", "2"], [[[1, 2, 3], [NAN] * 3], [[4, 5, 6], [7, 8, 9]]]),
    '" one specimen, from geomorph\n1 2 3 0 dim=3\n1 2 3\n4 5 6': (["1", "2"], [[[1, 2, 3], [4, 5, 6]]]),
    "1 1E 6L 0\nx1 y1 x2 y2 x3 y3\n1 2 3 4 5 6 a": (["1", "2", "3"], [[[1, 2], [3, 4], [5, 6]]]),
    "version: 1\nn_points: 2\n{\n1 1\n10.1 20.2\n}": (["1", "2"], [[[0, 0], [9.1, 19.2]]]),
    "Version 1.0\n1\nS000  1.5e+001 2 3 ": (["S000"], [[[15, 2, 3]]]),
    '<!DOCTYPE PickedPoints>\n<PickedPoints><point z="3" name="n" x="1" active="1" y="2"/>'
    '<point x="0" y="0" z="0" name="sn" active="0"/></PickedPoints>': (["n", "sn"], [[[1, 2, 3], [NAN] * 3]]),
    '{"version": 2, "labels": [], "landmarks": {"points": [[1, 2], [null, null]]}}': (["1", "2"], [[[2, 1], [NAN] * 2]]),
    '{"faces": {"Assessments": {' + ASSESSMENT.format("A", 1) + "," + ASSESSMENT.format("B", 4) + "}}}": (
        ["ex_l"], [[[1, 2, 3]], [[4, 2, 3]]]),
    '"i","s",F\n2,1,0,0\n3,"Exocanthion",L,1.00,2.00,3.00\n4,"Nasion",M,4,5,6\n9,"Width",M,1,30': (
        ["Exocanthion_l", "Nasion"], [[[1, 2, 3], [4, 5, 6]]]),
    "nose tip,1.5,2,3\nsn,4,5.5,6": (["nose tip", "sn"], [[[1.5, 2, 3], [4, 5.5, 6]]]),
    '"","x","y"\n"n",1,2\n"sn",NA,NA\n': (["n", "sn"], [[[1, 2], [NAN] * 2]]),
    "id;x;y;z\n1;1,5;2;3\n2;4;5;6": (["1", "2"], [[[1.5, 2, 3], [4, 5, 6]]]),
}  # fmt: skip


def read(text, name="no clue.dat"):
    return read_landmarks(name, text.encode())


@pytest.mark.parametrize("text", READ, ids=range(len(READ)))
def test_each_layout_is_told_from_its_content(text):
    found = read(text).scaled()

    assert list(found.landmarks) == READ[text][0]
    np.testing.assert_array_equal(found.points, READ[text][1])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("LM=1\n1 2\nSCALE=\n", "Line 3: SCALE= needs"),
        ("LM=1\n1 2\nSCALE=2\nLM=1\n1 2\n", "Line 4: this specimen has no SCALE="),
        ("LM=1\n1 2\nLM=2\n1 2\n3 4", "Line 3: this specimen has 2 points"),
        ("LM=3\n1 2\n3 4", "Line 1: it announces 3 points, but 2"),
        ("LM=1\n1 x", "Line 2: 'x' is not a coordinate"),
        ("1 3L 1 0\na b c\n1 2 3", "holds no landmarks"),
        ("3 2 2 0\n0\n1 0", "holds no landmarks"),
        ("1 1 2L 0\nlength width\n1 2", "not coordinates"),
        ("1 1 6 0\n1 2 3 4 5 6", "2D or 3D"),
        ("1 2 4 0\n1 2 3 4 5", "cut short"),
        ("[individuals]\n2\n[landmarks]\n2\n[dimensions]\n2\n[rawpoints]\n1 2\n3 4\n5 6", "has 3 lines and not 4"),
        (FCSV.format("IJK") + "1,1,2,3,0,0,0,1,1,1,0,n,,", "IJK"),
        ('{"markups": [{"controlPoints": [', "cut short"),
        ('<!DOCTYPE a [<!ENTITY b "c">]><PickedPoints/>', "entities"),
        ("Dear colleague,\nhere they are", "no landmark format"),
    ],
    ids=range(15),
)
def test_what_cannot_be_read_is_refused_with_the_cause(text, cause):
    with pytest.raises(UnreadableFile, match=cause):
        read(text)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    arrays(
        float, st.tuples(st.just(2), st.just(3), st.sampled_from([2, 3])), elements=st.floats(-900, 900) | st.just(-1.0)
    ),
    st.booleans(),
)
def test_every_format_reads_back_exactly_what_was_written(points, has_gap):
    if has_gap:
        points[0, 1] = NAN
    specimens = Specimens(["=S10", "007"], ["ex_l", "N", "n"], points)
    for kind, each in FORMATS.items():
        if each.write and kind != "emotrics" and points.shape[2] in each.dimensions:
            sent = specimens if each.holds_many else specimens.one(0)
            found = read("".join(write_landmarks(sent, kind)))
            np.testing.assert_array_equal(found.points, sent.points, kind)
            assert not each.keeps_names or list(found.landmarks) == sent.landmarks
            assert not each.holds_many or found.ids[1] == "007"


@settings(max_examples=300, deadline=None, derandomize=True)
@given(
    st.sampled_from(list(READ)),
    st.integers(0, 400),
    st.integers(0, 12),
    st.sampled_from(["", "\n", "9", "x", "[]", ","]),
)
def test_a_damaged_file_gives_points_or_a_message(text, start, length, filling):
    start %= len(text)
    try:
        found = read(text[:start] + filling + text[start + length :])
    except UnreadableFile:
        return
    assert found.points.shape[:2] == (len(found.ids), len(found.landmarks))


def convert(*arguments):
    return main(list(map(str, arguments)))


def rows_of(path):
    header, *rows = csv.reader(path.open())
    assert header == ["specimen", "landmark", "x", "y", "z"]
    return rows


# From the data's own description: specimens, landmarks, and the first point. Slicer's are in LPS, and iBUG's from 0.
REAL = {
    "cliniface/meta_v5.0.xml": (1, 61, None),
    "cliniface/meta_v5.1.xml": (1, 69, None),
    "emotrics/Normal1_1.txt": (1, 76 + 2, (840, 1885)),
    "fcsv/Gorilla_template_LM1.fcsv": (1, 41, (-111.987, -312.757, -148.078)),
    "mrk_json/Gorilla_template_LM1.json": (1, 41, (-111.987, -312.757, -148.078)),
    "fcsv/afids_valid.fcsv": (1, 32, None),
    "fcsv/slicer3_first6.fcsv": (1, 6, (-12.5, 93.5, 7.5)),
    "mrk_json/afids_valid_flip.json": (1, 32, (0.071, -0.255, -0.75)),
    "ibug_pts/tongue.pts": (1, 19, (323.77, 672.85)),
    "idav_pts/landmarks.pts": (1, 624, (142.829, 98.076, 10.774)),
    "ljson/james_kohmal.json": (1, 60, None),
    "ljson/menpo_2d.ljson": (1, 68 + 2, (200.534, 268.621)),
    "meshlab_pp/not_xml_template.pp": (1, 30, (-51.892, 30.678, 36.035)),
    "morphologika/Rovinsky_etal_Morphologika.txt": (14, 381, (-1.439, -125.160, 38.185)),
    "nts/RohlfSlice1990Mosq.nts": (127, 18, (-0.4933, 0.0130)),
    "tps/allo1.tps": (2, 12, (5.46156, 2.75023)),
    "tps/landmarks_triangle.tps": (50, 3, (-0.531, -0.280)),
}


@pytest.mark.parametrize("name", REAL)
def test_real_files_convert_and_come_back_exactly_from_their_own_format(reference_data, tmp_path, name):
    file, (n_specimens, n_landmarks, first) = reference_data / "landmark-files" / name, REAL[name]
    assert convert(file, "--out", tmp_path / "a.csv") == 0

    rows = rows_of(tmp_path / "a.csv")
    assert (len({row[0] for row in rows}), len(rows)) == (n_specimens, n_specimens * n_landmarks)
    assert not first or [float(cell) for cell in rows[0][2:] if cell] == pytest.approx(first, abs=1e-3)
    if file.suffix == ".xml":  # the subject's left is at +x in both versions
        assert next(float(row[2]) for row in rows if row[1] == "ex_l") == pytest.approx(44.04, abs=0.01)
    else:
        assert (
            convert(file, "--out", tmp_path / file.name)
            == convert(tmp_path / file.name, "--out", tmp_path / "b.csv")
            == 0
        )
        assert rows_of(tmp_path / "b.csv") == rows


def test_a_bad_file_in_a_folder_is_named_and_the_others_are_joined_by_position(tmp_path, capsys):
    for name in ("S10", "S2"):
        (tmp_path / f"{name}.fcsv").write_text(FCSV.format("LPS") + f"1,{name[1:]},2,3,0,0,0,1,1,1,0,{name}-1,,")
    (tmp_path / "S3.tps").write_text("LM=2\n1 2")

    assert convert(tmp_path, "--out", tmp_path / "all.csv") == 1
    assert "S3.tps: Line 1" in capsys.readouterr().err
    assert rows_of(tmp_path / "all.csv") == [["S10", "1", "10.0", "2.0", "3.0"], ["S2", "1", "2.0", "2.0", "3.0"]]


def test_raters_and_repeats_stay_apart_and_a_format_of_one_specimen_gets_a_file_for_each(tmp_path):
    (tmp_path / "t.csv").write_text("subject,rater,landmark,x,y,z\n../7,A,n,1,2,3\n../7,B,n,4,5,6\n")

    assert convert(tmp_path / "t.csv", "--out", tmp_path / "out/p.pp") == 0
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["p_.._7_A.pp", "p_.._7_B.pp"]


def test_aliases_keep_their_side_and_what_is_unclear_is_not_suggested():
    names = ["exL", "R_Exocanthion", "Left mouth corner", "enr", "03_nasion", "Labrale Superius", "sl", "Pog'"]
    unclear = ["tr", "cheilion", "sts", "stm", "lt_l"]  # trichion; no side; two claims; Cliniface's lateral temporale

    assert suggest(names + unclear, load_protocol("face37").landmarks) == dict(
        zip(names, ["ex_l", "ex_r", "ch_l", "en_r", "n", "ls", "sl", "pg"], strict=True)
    )


def test_counted_labels_in_another_order_are_joined_by_label_and_namesakes_by_their_folders(tmp_path):
    for folder, order in (("P003", (2, 1)), ("P017", (1, 2))):
        (tmp_path / folder).mkdir()
        rows = (f"{n},{n},2,3,0,0,0,1,1,1,0,F-{n},,\n" for n in order)
        (tmp_path / folder / "F.fcsv").write_text(FCSV.format("LPS") + "".join(rows))

    assert convert(tmp_path, "--out", tmp_path / "all.csv") == 0
    assert [row[:3] for row in rows_of(tmp_path / "all.csv")] == [
        [name, n, f"{n}.0"] for name in ("P003_F", "P017_F") for n in "12"
    ]


def test_tps_specimens_that_are_only_counted_go_by_their_images_and_what_is_left_out_is_said(tmp_path, capsys):
    (tmp_path / "a.tps").write_text("LM=1\n1 2\nIMAGE=C:\\x\\P7.jpg\nID=0\nLM=1\n3 4\nIMAGE=P3.jpg\nID=1\n")
    (tmp_path / "t.csv").write_text("subject,rater,visit,landmark,x,y,note\n7,A,m6,n,1,2,a\n7,A,m6,sn,1,3,b\n")

    assert convert(tmp_path / "a.tps", "--out", tmp_path / "a.csv") == 0
    assert [row[0] for row in rows_of(tmp_path / "a.csv")] == ["P7", "P3"]
    assert convert(tmp_path / "t.csv", "--out", tmp_path / "t.nts") == 0
    said = capsys.readouterr().err
    assert "visit, rater: left out" in said and "note: left out" in said
