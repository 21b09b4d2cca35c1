"""A skeletal model that is used from the command line marks its estimates, and is scored beside the baseline."""

import csv
from types import SimpleNamespace

import numpy as np
import pytest

from analytics.cephalometry.skeleton import ESTIMATE_NOTE
from facedb.cli import main
from landmarking.cephalometry.superimposition import moved
from landmarking.commands import evaluate, landmark
from landmarking.engines.base import Prediction
from landmarking.formats.csv_writing import csv_bytes
from tests.cephalometry.example import CEPH31
from tests.cephalometry.pairs import drawn

PAIRS = [drawn(seed, 0, faces_left=bool(seed)) for seed in (0, 1)]
TRUTH = [moved(pair.traced, pair.matrix) for pair in PAIRS]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Two photographs with their points, and a model that places every point 5 pixels off."""
    answers = iter(TRUTH)

    def predict(scan, protocol):
        return Prediction(names=CEPH31.names, points=next(answers) + np.array([3, 4]), radius95=np.ones(31))

    about = SimpleNamespace(engine="planted", scan_kind="lateral_photo", protocol=CEPH31, has_seen=lambda _: False)
    model = SimpleNamespace(engine=SimpleNamespace(predict=predict), about=about, sha256="0" * 64)
    monkeypatch.setattr(evaluate, "open_model", lambda name: model)
    monkeypatch.setattr(landmark, "learned_by", lambda path: ("lateral_photo", CEPH31))
    monkeypatch.setattr(landmark, "landmark", lambda *_: predict(None, None))
    monkeypatch.setattr(landmark, "open_engine", lambda path: (model.engine, "planted"))
    for index, pair in enumerate(PAIRS):
        (tmp_path / f"{index}.png").write_bytes(pair.photograph)
    rows = [
        [f"{i}.png", name, *point] for i in (0, 1) for name, point in zip(CEPH31.names, TRUTH[i].tolist(), strict=True)
    ]
    (tmp_path / "points.csv").write_bytes(csv_bytes(["file", "landmark", "x", "y"], rows))
    monkeypatch.chdir(tmp_path)
    return tmp_path


def rows_of(path, key):
    return {row[key]: row for row in csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines())}


def test_the_mark_passes_from_landmarking_to_the_analyses(folder):
    assert main(["landmark", "0.png", "--model", "m.safetensors", "--out", "found.csv"]) == 0
    assert main(["cephalometry", "found.csv", "--out", "analyses.csv"]) == 0
    points, measures = rows_of(folder / "found.csv", "landmark"), rows_of(folder / "analyses.csv", "measure")
    assert (points["N"]["estimate"], points["n"]["estimate"]) == ("1", "0")
    assert (measures["ANB"]["estimate"], measures["Nasolabial angle"]["estimate"]) == ("1", "0")


def test_an_evaluation_shows_the_baseline(folder, capsys):
    assert main(["evaluate", ".", "points.csv", "--model", "m.safetensors", "--out", "scores.csv"]) == 0
    rows = rows_of(folder / "scores.csv", "landmark")
    assert float(rows["S"]["mean_px"]) == pytest.approx(5) and 0 < float(rows["S"]["baseline_mean_px"]) < 15
    assert rows["sn"]["baseline_mean_px"] == "" and ESTIMATE_NOTE in capsys.readouterr().out
