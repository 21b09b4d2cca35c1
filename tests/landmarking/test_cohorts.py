import numpy as np
import pandas as pd
import pytest

from analytics.geometry.anatomy import sketch
from facedb import analyse
from landmarking.cohorts import read_cohort
from landmarking.errors import UnreadableFile
from tests.analytics.studies import NAMES


def read(text, **options):
    return read_cohort("t.csv", text.encode(), with_face=False, **options)


def kinds(cohort):
    return {source.label: source.kind for source in cohort.sources}


def test_a_wide_table_of_ratings_is_the_same_as_a_long_one():
    wide, long = (
        read("subject,sex,age,Ann,Bo\n1,f,9,5,6\n2,m,8,7,8\n"),
        read("subject,rater,value\n1,Ann,5\n2,Ann,7\n1,Bo,6\n2,Bo,8\n"),
    )

    for cohort in (wide, long):
        assert (cohort.ratings.ravel().tolist(), cohort.subject.tolist()) == ([5, 7, 6, 8], [0, 1, 0, 1])
        assert [cohort.sources[index].label for index in cohort.source] == ["Ann", "Ann", "Bo", "Bo"]


def test_each_column_of_numbers_is_a_variable_and_a_mistake_in_one_is_named():
    table = "subject,rater,SNA,Wits\n1,A,82,1\n1,B,81,2\n2,A,80,{}\n"

    assert [variable.name for variable in read(table.format(3)).variables] == ["SNA", "Wits"]
    with pytest.raises(UnreadableFile, match="row 4: Wits 'l' is not a number"):
        read(table.format("l"))


def test_repeats_come_in_their_own_order_and_may_not_be_given_twice():
    assert read("subject,repeat,value\n1,10,3\n1,9,2\n1,1,1\n").ratings.ravel().tolist() == [1, 2, 3]
    with pytest.raises(UnreadableFile, match="row 3: repeats an earlier"):
        read("subject,repeat,value\n1,1,3\n1,1,2\n")


def test_two_centres_may_both_have_subject_001_and_each_keeps_its_covariates():
    cohort = read("centre,subject,age,landmark,x,y\nA,S10,30,n,0,0\nA,S2,20,n,0,0\nB,S2,40,n,0,0\n")

    assert len(set(cohort.subject)) == 3
    assert dict(zip(cohort.scans.labels, cohort.scans.numbers["age"], strict=True)) == {
        "A S2": 20,
        "A S10": 30,
        "B S2": 40,
    }


def test_software_is_told_from_people_by_name_column_or_choice():
    table = "subject,rater,value\n1,Automne,1\n1,MeshMonk 0.3,2\n"

    assert kinds(read(table)) == {"Automne": "person", "MeshMonk 0.3": "tool"}
    assert kinds(read(table, tools=["Automne"])) == {"Automne": "tool", "MeshMonk 0.3": "person"}
    exported = read(
        "subject,rater,rater_kind,assisted,repeat,value\n1,X,model,0,1,1\n1,Y,person,0,1,2\n1,Y,person,1,2,2\n"
    )
    assert kinds(exported) == {"X": "model", "Y": "person", "Y (assisted)": "assisted"}
    with pytest.raises(UnreadableFile, match="no rater 'Z'"):
        read(table, tools=["Z"])


def test_sides_are_swapped_on_request_and_pairs_are_checked():
    table = "subject,landmark,x,y\n1,ex_l,1,0\n1,ex_r,2,0\n1,n,3,0\n"

    np.testing.assert_array_equal(read(table, swap_sides=True).points[0, :, 0], [2, 1, 3])
    for pairs, cause in (([("ex_l", "q")], "'q'"), ([("ex_l", "n"), ("n", "ex_r")], "twice")):
        with pytest.raises(UnreadableFile, match=cause):
            read(table, pairs=pairs)


def test_pixels_become_millimetres_if_half_the_scans_have_a_scale():
    table = "subject,landmark,x_px,y_px,mm_per_px\n1,n,10,20,0.5\n2,n,10,20,{}\n"

    scaled, half, unscaled = read(table.format(0.1)), read(table.format("")), read(table.format(""), unit="px")

    assert (scaled.unit, scaled.points.tolist()) == ("mm", [[[5, 10]], [[1, 2]]])
    assert (half.unit, half.points.tolist()) == ("mm", [[[5, 10]]])
    assert (unscaled.unit, unscaled.points.tolist()) == ("px", [[[10, 20]], [[10, 20]]])


def faces(*scales):
    places = list(zip(NAMES, sketch(NAMES), strict=True))
    rows = [f"{i},{name},{x * s},{y * s},{z * s}\n" for i, s in enumerate(scales) for name, (x, y, z) in places]
    return "subject,landmark,x,y,z\n" + "".join(rows)


def test_millimetres_are_claimed_only_for_faces_of_a_human_size_or_a_given_unit():
    mixed, metres, declared = read(faces(1, 0.5, 0.001)), read(faces(0.001, 0.001)), read(faces(0.001), unit="m")

    assert (mixed.unit, len(mixed)) == ("mm", 2) and "cannot be in millimetres" in mixed.dropped[0]
    assert metres.unit == "units" and "does not say its unit" in metres.cautions[0]
    assert declared.unit == "mm" and declared.points[0] == pytest.approx(sketch(NAMES))
    with pytest.raises(UnreadableFile, match="in px, not mm"):
        read("subject,landmark,x_px,y_px\n1,n,1,2\n", unit="mm")


@pytest.mark.parametrize(
    "text",
    [
        "Participant ID,Judge,Trial,Score\n1,A,1,5\n1,A,2,6\n1,B,1,7\n1,B,2,8\n",
        "subject,method,value,note\n1,A,5,\n1,A,6,blurred\n1,B,7,\n1,B,8,\n",
        "subject,trial,group,A,B\n1,1,2,5,7\n1,2,2,6,8\n",
    ],
)
def test_ratings_under_other_usual_headings_keep_their_raters_and_repeats(text):
    cohort = read(text)

    labels = [cohort.sources[index].label for index in cohort.source]
    assert set(zip(labels, cohort.repeat, cohort.ratings.ravel(), strict=True)) == {
        ("A", 0, 5), ("A", 1, 6), ("B", 0, 7), ("B", 1, 8),
    }  # fmt: skip


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("subject,rater,Trait,value\n1,A,SNA,82\n1,A,SNB,79\n2,A,SNA,80\n2,A,SNB,78\n", "differ in Trait"),
        ("subject,Doctor,score\n1,Ann,82\n1,Bo,79\n2,Ann,80\n2,Bo,78\n", "differ in Doctor"),
        ("subject,session,A,B\n1,1,5,7\n1,2,6,8\n2,1,5,7\n2,2,6,8\n", "differ in session"),
        ("subject,rater,no,x,y,z\n1,A,1,0,0,0\n1,A,2,9,9,9\n", "no column named landmark"),
    ],
)
def test_rows_that_may_be_different_things_are_not_pooled_as_repeats(text, cause):
    with pytest.raises(UnreadableFile, match=cause):
        read(text)


def long_table(offsets_mm, **columns):
    """A long table of faces that differ only in how far pronasale is moved forward."""
    rows = [
        {key: values[row] for key, values in columns.items()}
        | {"landmark": name, "x_mm": x, "y_mm": y, "z_mm": z + offset * (name == "prn")}
        for row, offset in enumerate(offsets_mm)
        for name, (x, y, z) in zip(NAMES, sketch(NAMES), strict=True)
    ]
    return pd.DataFrame(rows)


@pytest.mark.parametrize(
    "columns",
    [
        {"visit": ["post-op", "pre-op"]},
        {"visit": ["6 months", "Baseline"]},
        {"visit": ["A", "B"], "visit_date": ["2021-01-05", "2020-11-30"]},
        {"visit_date": ["13/01/2021", "30/11/2020"]},
        {"visit": ["1 year", "6 weeks"], "age": [1.2, 0.3]},
        {"visit": ["month 1.5", "month 1.25"]},
        {"visit": ["1 year", "3 weeks"]},
    ],
)
def test_a_subjects_first_scan_is_that_of_the_earliest_visit(columns):
    cohort = read(long_table([5, 0], subject=["S", "S"], **columns).to_csv(index=False))

    assert cohort.points[cohort.scan == 0][0] == pytest.approx(sketch(NAMES))


def test_diagnoses_that_are_coded_as_numbers_are_groups_and_na_is_none():
    # Group 2 differs from 1 and 3 alike, so a straight line through the codes would explain nothing.
    table = pd.DataFrame(
        {"subject": range(11), "diagnosis": [*"111222333", "NA", "NA"], "width": [1, 2, 3, 7, 8, 9, 1, 2, 3, 0, 0]}
    )

    row = analyse("regression", table, test=["diagnosis"]).tables["shape_effects"].rows[0]

    # SS between 72 on 2 df, and within 6 on 6 df.
    assert (row["df"], row["residual_df"], row["f"]) == pytest.approx((2, 6, 36))


def test_a_missing_value_as_r_writes_it_is_no_subgroup():
    cohort = read(long_table([0, 1, 2], subject="abc", sex=["F", "NA", "M"], smoker=[0, 1, "NA"]).to_csv(index=False))

    assert {name: each.tolist() for name, each in cohort.scans.factors.items()} == {
        "sex": ["F", "", "M"],
        "smoker": ["0", "1", ""],
    }


def test_a_concave_profile_has_a_convexity_above_180_degrees_as_in_a_study():
    table = long_table([0], subject="a").set_index("landmark")
    table.loc[["g", "sn", "pg"], ["y_mm", "z_mm"]] = [[10, 5], [-40, 0], [-90, 5]]
    cohort = read(table.to_csv())

    values = dict(zip((each.name for each in cohort.variables), cohort.ratings[0], strict=True))

    assert values["Facial convexity"] == pytest.approx(180 + 2 * np.degrees(np.arctan(5 / 50)))


def test_spellings_of_one_word_are_one_subgroup_and_a_word_among_numbers_is_pointed_out():
    rows = ["female,AA,３１．５,1", "Female.,Aa,2,2", "female,aa,3,3", "male,AA,4,about 4"]
    lines = [f"{n},A,{n},{row}" for n, row in enumerate(rows)]

    cohort = read_cohort("t.csv", "\n".join(["subject,rater,value,sex,gene,age,bmi", *lines]).encode())

    assert cohort.scans.factors["sex"].tolist() == ["female"] * 3 + ["male"]
    assert cohort.scans.factors["gene"].tolist() == ["AA", "Aa", "aa", "AA"]
    assert cohort.scans.numbers["age"].tolist() == [31.5, 2, 3, 4]
    assert "'Female.' count as 'female'" in cohort.cautions[0] and "'about 4' is not a number" in cohort.cautions[1]
