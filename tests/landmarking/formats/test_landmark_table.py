import io
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from landmarking.errors import UnreadableFile
from landmarking.formats import tables
from landmarking.formats.landmark_table import COLUMNS, joined_pieces, landmark_table
from landmarking.formats.tables import BadRows


def read(text):
    return landmark_table(tables.read_table("t.csv", text.encode(), expect=COLUMNS, twins=True))


def test_rows_in_any_order_become_placements_with_gaps():
    table = read(
        "centre,subject,rater,sex,note,landmark,x,y,z\n"
        "A,001,R,f,a,n,1,2,3\nB,001,R,m,b,sn,7,8,9\nA,001,R,f,c,sn,4,5,6\nB,001,R,m,d,n,,,\n"
    )

    assert (table.centres, table.subjects, table.repeats) == (["A", "B"], ["001", "001"], ["", ""])
    np.testing.assert_array_equal(table.points, [[[1, 2, 3], [4, 5, 6]], [[np.nan] * 3, [7, 8, 9]]])
    assert table.extra == {"sex": ["f", "m"]}


def test_two_dimensions_and_the_unit_follow_from_the_headings():
    table = read("file,landmark,X (px),Y (px),z\na.jpg,N,1,2,\n")

    assert (table.subjects, table.points.shape, table.unit) == (["a.jpg"], (1, 1, 2), "px")
    with pytest.raises(UnreadableFile, match="different units"):
        read("subject,landmark,x_mm,y_px\n1,N,1,2\n")


def test_every_bad_row_is_named_once():
    with pytest.raises(BadRows) as caught:
        read("subject,landmark,x,y\n1,n,1,2\n1,n,3,4\n,sn,1,2\n2,n,1,\n2,sn,one,2\n2,,1,2\n3,n,1e300,0\n")

    causes = ["repeats an earlier", "no subject", "only some", "not a number", "no landmark", "beyond"]
    for row, (problem, cause) in enumerate(zip(caught.value.problems, causes, strict=True), start=3):
        assert problem.row == row and cause in problem.message


def test_a_missing_column_is_named_beside_those_found():
    with pytest.raises(UnreadableFile, match=r"no column named landmark.* Its columns are: subject, site, x, y"):
        read("subject,site,x,y\n1,n,1,2\n")


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("2,ANN,n", "rater 'ANN' is almost the same as 'Ann'"),
        ("2,Ann.,n", "rater 'Ann.' is almost"),
        ("2,Ann,N", "landmark 'N' is almost"),
        ("Total,Ann,n", "summary"),
    ],
)
def test_a_slip_in_a_name_does_not_make_a_new_rater_landmark_or_subject(row, cause):
    with pytest.raises(BadRows, match=f"row 3: .*{cause}"):
        read(f"subject,rater,landmark,x,y\n1,Ann,n,0,0\n{row},0,0\n")


def test_names_that_look_alike_are_one_and_landmarks_that_come_together_are_two():
    table = read("subject,landmark,x,y\nZo\u00eb 1,N,0,0\nZoe\u0308\u00a01,n,1,1\n")

    assert (table.subjects, table.landmarks) == (["Zoë 1"], ("N", "n"))


@pytest.mark.parametrize(
    "header",
    [
        "id,sex,n_x,n_y,N_x,N_y",
        "id,sex,n.X,n.Y,N.X,N.Y",
        "id,sex,x_n,y_n,x_N,y_N",
        ",sex,n x (mm),n y (mm),N x (mm),N y (mm)",
    ],
)
def test_a_wide_table_gives_what_the_long_one_would(header):
    table = read(f"{header}\nS10,f,1,2,3,4\nS2,m,5,6,,\n")

    assert (table.subjects, table.landmarks, table.extra) == (["S10", "S2"], ("n", "N"), {"sex": ["f", "m"]})
    np.testing.assert_array_equal(table.points, [[[1, 2], [3, 4]], [[5, 6], [np.nan, np.nan]]])


def test_a_wide_table_that_lacks_an_axis_is_refused_but_a_z_score_is_no_landmark():
    assert read("id,bmi_z,x1,y1,x2,y2\na,0.3,1,2,3,4\n").landmarks == ("1", "2")
    with pytest.raises(UnreadableFile, match="no column for the z of landmark sn"):
        read("id,n_x,n_y,n_z,sn_x,sn_y\na,1,2,3,4,5\n")


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.permutations(range(12)), st.integers(60, 200))
def test_a_table_read_in_pieces_is_the_same_in_any_order_of_rows(order, n_bytes):
    rows = [f'"S, {n // 4}",{"f" if n % 4 == 2 else ""},L{n % 4},{n},0.5,-{n}\n' for n in order]
    data = "".join(["A title\nsubject,sex,landmark,x,y,z\n", *rows]).encode()

    with mock.patch.object(tables, "PIECE_BYTES", n_bytes):
        table = joined_pieces(tables.read_pieces("t.csv", io.BytesIO(data), expect=COLUMNS))
        with pytest.raises(BadRows, match="row 16: repeats"):
            joined_pieces(tables.read_pieces("t.csv", io.BytesIO(data + b"\n" + rows[0].encode()), expect=COLUMNS))

    for n in order:
        assert list(table.points[table.subjects.index(f"S, {n // 4}"), table.landmarks.index(f"L{n % 4}")]) == [
            n,
            0.5,
            -n,
        ]
    assert table.details.text("sex") == ["f"] * 3
