import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from analytics.measurements.norms import Curve
from landmarking.errors import UnreadableFile
from landmarking.formats.norms_table import norms_csv, read_norms
from landmarking.formats.tables import BadRows

CLEAN = "measure,sex,age,mean,sd\nMouth width,F,4.5,40.5,2.5\nMouth width,F,6,44,3\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeffOur norms\n\nMeasurement;Gender;Age (years);Mean;S.D.\nMouth width;female;4,5;40,5;2,5\n"
        "MOUTH WIDTH ;f;6;44;3\n",
        "measure,sex,age_months,mean,sd,unit\nMouth width,F,72,4.4,0.3,cm\nMouth width,F,54,40.5,2.5,mm\n",
        "measure,sex,age,Mean (cm),SD (cm)\nMouth width,F,4.5,4.05,0.25\nMouth width,F,6,4.4,0.3\n",
        "measure,sex,age,Mean (cm),SD\nMouth width,F,4.5,4.05,0.25\nMouth width,F,6,4.4,0.3\n",
        "measure,sex,age,Mean,SD (cm)\nMouth width,F,4.5,4.05,0.25\nMouth width,F,6,4.4,0.3\n",
        "measure,sex,age,Mean (cm),SD (mm)\nMouth width,F,4.5,4.05,2.5\nMouth width,F,6,4.4,3\n",
    ],
)
def test_a_table_as_people_type_it_gives_the_same_norms(text):
    (curve,) = read_norms("n.csv", text.encode()).curves
    assert (curve.measure, curve.sex) == ("Mouth width", "female")
    assert [*curve.starts, *curve.ends, *curve.means, *curve.sds] == pytest.approx([4.5, 6, 4.5, 6, 40.5, 44, 2.5, 3])


def test_every_bad_row_is_named():
    rows = ["w,1,5,40,2", "w,F,200,40,2", "w,F,7,forty,2", "w,F,8,40,0", ",F,9,40,2", "Mouth width,F,5-7,40,2"]
    with pytest.raises(BadRows) as caught:
        read_norms("n.csv", (CLEAN + "\n".join(rows)).encode())
    causes = ["sex and age of row 9", "sex '1'", "needs an age", "'forty'", "SD above 0", "name"]
    assert [each.row for each in caught.value.problems] == [3, 4, 5, 6, 7, 8]
    assert all(cause in each.message for cause, each in zip(causes, caught.value.problems, strict=True))


def test_norms_without_ages_are_refused_since_they_would_serve_any_age():
    with pytest.raises(UnreadableFile, match="no column named age"):
        read_norms("n.csv", b"measure,mean,sd\nw,50,4\n")


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.lists(st.floats(0, 130), min_size=1, max_size=6, unique=True), st.floats(-99, 99), st.floats(0.01, 9))
def test_written_norms_read_back_exactly(ages, mean, sd):
    curve = Curve("=width, left", "", sorted(ages), sorted(ages), [mean] * len(ages), [sd] * len(ages))
    table = read_norms("n.csv", norms_csv([(curve.measure, "mm", curve)], "Ours; 2020"))
    assert (table.curves, table.citation) == ([curve], "Ours; 2020")
