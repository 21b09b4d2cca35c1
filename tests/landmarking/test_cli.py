import json
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from landmarking import landmark
from landmarking.commands.landmark import main
from landmarking.formats import read_mesh
from landmarking.formats.ply import ply_bytes
from landmarking.mask import load_mask, simulate_face
from landmarking.protocols import load_protocol

FACE20 = load_protocol("face20")


@pytest.fixture
def scan(tmp_path, monkeypatch):
    """A face in metres, and its true landmarks."""
    monkeypatch.chdir(tmp_path)
    mesh, dense = simulate_face(5)
    (tmp_path / "scans").mkdir()
    (tmp_path / "scans" / "a, b.ply").write_bytes(ply_bytes(replace(mesh, vertices=mesh.vertices / 1000)))
    return load_mask().transfer(dense / 1000, None, FACE20.template)


@pytest.mark.parametrize("jobs", ["1", "2"])
def test_a_bad_file_is_reported_and_the_rest_are_written_in_their_own_unit(scan, tmp_path, capsys, jobs):
    (tmp_path / "cut.ply").write_bytes((tmp_path / "scans" / "a, b.ply").read_bytes()[:5000])

    status = main(["cut.ply", "scans", "absent.obj", "--out", "out.csv", "--masks", "masks", "--jobs", jobs])

    table = pd.read_csv("out.csv")
    assert status == 1
    assert [line.split(":")[0] for line in capsys.readouterr().err.splitlines()] == ["cut.ply", "absent.obj"]
    assert list(table.columns[:5]) == ["file", "landmark", "x", "y", "z"]
    assert tuple(table["landmark"]) == FACE20.names
    assert set(zip(table["file"], table["mm_per_unit"], strict=True)) == {("scans/a, b.ply", 1000)}
    assert np.linalg.norm(table[["x", "y", "z"]] - scan, axis=1).mean() < 0.001
    assert len(read_mesh("masks/a, b.ply.mask.ply").vertices) == len(load_mask().vertices)


def test_a_fault_on_one_file_does_not_stop_the_batch(scan, monkeypatch, capsys):
    def failing_first(file, protocol):
        if file == "first.ply":
            raise MemoryError("out of memory")
        return landmark(file, protocol)

    monkeypatch.setattr("landmarking.commands.landmark.landmark", failing_first)

    assert main(["first.ply", "scans", "--out", "out.csv"]) == 1
    assert capsys.readouterr().err.startswith("first.ply: It failed unexpectedly (MemoryError")
    assert len(pd.read_csv("out.csv")) == 20


def test_a_protocol_file_chooses_the_landmarks(scan, tmp_path):
    own = replace(FACE20, name="own", landmarks=FACE20.landmarks[4:7], pairs=(), measurements=())
    (tmp_path / "own.json").write_text(json.dumps(own.to_dict()))

    assert main(["scans/a, b.ply", "--out", "out.csv", "--protocol", "own.json"]) == 0
    assert list(pd.read_csv("out.csv")["landmark"]) == ["n", "g", "prn"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--out", "scans/a, b.ply"], "is a mesh"),
        (["--out", "absent/out.csv"], "No such file"),
        (["--out", "out.csv", "--protocol", "ceph19"], "No built-in model has protocol 'ceph19'"),
        (["--out", "out.csv", "--protocol", "face21"], "no protocol 'face21'"),
    ],
)
def test_a_mistaken_option_stops_before_any_work(scan, capsys, options, cause):
    with pytest.raises(SystemExit):
        sys.exit(main(["scans", *options]))

    assert cause in capsys.readouterr().err
    assert len(read_mesh("scans/a, b.ply").triangles) > 0
