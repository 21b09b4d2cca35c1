"""The library's entry points, and what starting anything costs."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import facedb
from analytics.errors import BadParameter
from facedb.cli import FILE_COMMANDS, main
from landmarking.analysing import table_analyses
from landmarking.formats.landmarks import Specimens, write_landmarks
from tests.palsy import planted

SLOW = {"av", "bs4", "igl", "pandas", "plotly", "pyarrow", "scipy", "sklearn", "torch", "trimesh", "xlsxwriter"}
STARTS = f"""
import contextlib, io, json, sys
from facedb.cli import main

def after(*commands):
    for command in commands:
        with contextlib.suppress(SystemExit), contextlib.redirect_stdout(io.StringIO()):
            main(command)
    return sorted({{name.partition(".")[0] for name in sys.modules}})

loaded = [after(["--help"]), after(*([name, "--help"] for name in {list(FILE_COMMANDS)}), ["analyse", "plan"])]
import facedb.wsgi, facedb.urls
print(json.dumps([*loaded, after(*([name, "--help"] for name in ("serve", "demo", "ingest", "dataset")))]))
"""


def test_no_help_and_no_server_start_loads_a_slow_library(tmp_path, monkeypatch):
    monkeypatch.setenv("FACEDB_DATA_DIR", str(tmp_path))
    monkeypatch.delenv("DJANGO_SETTINGS_MODULE", raising=False)

    done = subprocess.run([sys.executable, "-c", STARTS], stdout=subprocess.PIPE, check=True)

    bare, files, web = map(set, json.loads(done.stdout))
    assert not bare & {"numpy", "django"}
    assert "analytics" in files and not files & {"django", *SLOW}
    assert "rest_framework" in web
    assert not sorted(web & SLOW), "Import it from analytics.lazy."


def test_every_method_is_reached_from_the_command_line(tmp_path, capsys):
    for method in set(table_analyses()) - {"plan"}:
        assert main(["analyse", method, str(tmp_path / "absent.csv")]) == 2
        assert "absent.csv cannot be opened" in capsys.readouterr().err


def test_a_data_frame_is_analysed_as_a_file_is():
    # Shrout and Fleiss (1979), table 2.
    ratings = [[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]]
    judges = pd.DataFrame(ratings, columns=list("abcd")).rename_axis("subject")

    rows = facedb.analyse("icc", judges).tables["icc"].rows

    assert [row["icc"] for row in rows] == pytest.approx([0.17, 0.29, 0.71, 0.44, 0.62, 0.91], abs=0.005)
    with pytest.raises(BadParameter, match="no parameter 'raters'"):
        facedb.analyse("icc", judges, raters="fixed")


def test_a_set_of_landmark_files_gives_the_planted_palsy(tmp_path):
    files, radii = {}, np.where(np.arange(70) >= 68, 10 * planted.IRIS_RADIUS, np.nan)[None]
    for expression, face in planted.eight(function=0.5).items():
        specimen = Specimens([expression], planted.PROTOCOL.names, 10 * face[None] + 2000, radii=radii)
        files[expression] = tmp_path / f"{expression}.txt"
        files[expression].write_text("".join(write_landmarks(specimen, "emotrics")))

    found = facedb.palsy(files, "left")

    assert (found.overall[0], found.weaker[0]) == (pytest.approx(50, abs=1), "left")
    with pytest.raises(BadParameter, match="not 'frown'"):
        facedb.palsy({"frown": files["rest"]})
