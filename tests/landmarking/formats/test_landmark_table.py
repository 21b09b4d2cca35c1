import numpy as np
import pytest

from landmarking.errors import UnreadableFile
from landmarking.formats.landmark_table import read_landmark_table
from landmarking.formats.tables import BadRows


def read(text):
    return read_landmark_table("t.csv", text.encode())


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
    with pytest.raises(UnreadableFile, match=r"no column named landmark\. Its columns are: subject, point, x, y"):
        read("subject,point,x,y\n1,n,1,2\n")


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
