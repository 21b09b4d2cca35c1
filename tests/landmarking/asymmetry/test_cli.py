import numpy as np
import pandas as pd
import pytest
from scipy.spatial.transform import Rotation

from facedb.cli import main
from landmarking.formats.ply import ply_bytes
from landmarking.mask import load_mask
from landmarking.mesh import Mesh
from tests.deformities import deformed_template

TURN = Rotation.from_euler("xyz", (30, 140, 10), degrees=True)


def test_the_command_finds_a_planted_jaw_through_the_engine_and_goes_on_past_a_bad_file(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, factor in (("metres.ply", 0.001), ("unknown.ply", 0.02)):
        scan = Mesh(TURN.apply(deformed_template("jaw")) * factor, load_mask().triangles)
        (tmp_path / name).write_bytes(ply_bytes(scan))

    status = main(["asymmetry", "absent.obj", "metres.ply", "unknown.ply", "--out", "out.csv"])

    errors = capsys.readouterr().err
    assert status == 1 and errors.startswith("absent.obj: ") and "unknown.ply: Its unit cannot be told" in errors
    table = pd.read_csv("out.csv")
    assert table.query("file == 'unknown.ply' and measure.str.endswith('_mm')")["value"].isna().all()
    value = table.query("file == 'metres.ply' and method == 'template'").set_index(["place", "measure"])["value"]
    normal, point = (np.array([value["sagittal", f"{part}_{axis}"] for axis in "xyz"]) for part in ("normal", "point"))
    assert np.degrees(np.arccos(min(normal @ TURN.apply([1, 0, 0]), 1))) < 0.5
    assert abs(point @ TURN.apply([1, 0, 0])) < 0.0005
    assert value["face", "pogonion_left_mm"] == pytest.approx(8, abs=2)


@pytest.mark.parametrize("scale", ["0", "-1", "nan"])
def test_a_scale_must_be_positive(scale, tmp_path, capsys):
    with pytest.raises(SystemExit):
        main(["asymmetry", "scan.ply", "--out", str(tmp_path / "out.csv"), "--mm-per-unit", scale])

    assert "positive" in capsys.readouterr().err
