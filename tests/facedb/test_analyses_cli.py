import json
import subprocess
import sys

import pandas as pd
import pytest

from facedb.cli import main
from tests.analytics.studies import simulate

# Shrout & Fleiss (1979), Table 2. They give 0.29 for ICC(2,1) and 0.71 for ICC(3,1).
JUDGES = "subject,a,b,c,d\n1,9,2,5,8\n2,6,1,3,2\n3,8,4,6,8\n4,7,1,2,6\n5,10,5,6,9\n6,6,2,4,7\n"


@pytest.fixture
def analyse(tmp_path, capsys):
    def run(method, table, *options):
        (tmp_path / "t.csv").write_text(table)
        status = main(["analyse", method, str(tmp_path / "t.csv"), *map(str, options)])
        return status, *capsys.readouterr()

    return run


def test_it_prints_the_tables_without_django_or_a_data_folder(tmp_path):
    (tmp_path / "t.csv").write_text(JUDGES)
    script = (
        "import sys; from facedb.cli import main; main(['analyse', 'icc', sys.argv[1]]); assert 'django' not in "
        "sys.modules"
    )

    done = subprocess.run(
        [sys.executable, "-c", script, tmp_path / "t.csv"], capture_output=True, text=True, check=True
    )

    assert "0.290 (0.019 to 0.761)" in done.stdout and "0.715" in done.stdout


@pytest.mark.filterwarnings("ignore:The default load_merged_cells")
def test_out_writes_the_report_and_tables_whose_text_is_no_formula(analyse, tmp_path):
    cohort = simulate(n_subjects=8)
    lines = [
        f"=S{subject},{('Ann', '{=1}', 'Cy', 'model')[source]},{repeat},{name},{x},{y},{z}"
        for subject, source, repeat, points in zip(
            cohort.subject, cohort.source, cohort.repeat, cohort.points, strict=True
        )
        for name, (x, y, z) in zip(cohort.landmarks, points, strict=True)
    ]

    status, out, _ = analyse(
        "reliability", "\n".join(["subject,rater,repeat,landmark,x,y,z", *lines]), "--json", "--out", tmp_path / "out"
    )

    assert status == 0 and json.loads(out) == json.loads((tmp_path / "out/result.json").read_text())
    assert pd.read_csv(tmp_path / "out/tables/disagreements.csv")["scan"].str.startswith("'=S").all()
    sheets = pd.read_excel(tmp_path / "out/tables.xlsx", None, engine="calamine")
    assert sheets["disagreements"]["scan"].str.startswith("=S").all() and "{=1}" in set(sheets["distances"]["first"])
    assert sheets["distances"]["distance"][0] == pytest.approx(json.loads(out)["tables"]["distances"][0]["distance"])
    assert "restricted maximum likelihood" in (tmp_path / "out/report.html").read_text()


@pytest.mark.parametrize(
    ("method", "table", "options", "expected", "words"),
    [
        ("icc", "subject,rater,value\n1,A,1\n1,B,2\n", [], 1, "Not estimable. ICC needs 2 subjects"),
        ("symmetry", JUDGES, [], 1, "needs a table of landmarks"),
        ("icc", "subject,rater,value\n1,A,one\n", [], 2, "t.csv, row 2: value 'one' is not a number"),
        ("comparison", JUDGES, ["--margin", "wide"], 2, "margin must be a number"),
        ("icc", JUDGES, ["--pairs", "absent.csv"], 2, "absent.csv cannot be opened"),
    ],
)
def test_a_failure_gives_its_cause_and_a_status(analyse, method, table, options, expected, words):
    status, out, error = analyse(method, table, *options)

    assert status == expected and words in out + error


def test_planning_needs_no_table(capsys):
    assert main(["analyse", "plan", "--icc", "0.85", "--width", "0.2", "--json"]) == 0

    assert {"n_annotators": 4, "n_subjects": 20, "n_placements": 80} in json.loads(capsys.readouterr().out)["tables"][
        "sample_size"
    ]
