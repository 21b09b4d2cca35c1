import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pandas as pd
import pytest

from landmarking.commands.landmark import main
from landmarking.engines.face_landmarker import SHA256, FaceLandmarker, download
from landmarking.errors import UnreadableFile
from landmarking.training.photos import london


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The address of a folder on this machine, which holds `model`."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (tmp_path / "model").write_bytes(b"weights")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_download_is_kept_and_fetched_again_only_when_damaged(served):
    checksum = hashlib.sha256(b"weights").hexdigest()

    path = download(f"{served}/model", checksum)

    assert download(f"{served}/absent", checksum) == path
    path.write_bytes(b"weig")
    assert download(f"{served}/model", checksum).read_bytes() == b"weights"


@pytest.mark.parametrize(("name", "cause"), [("model", "checksum differs"), ("absent", "could not be fetched")])
def test_a_wrong_or_missing_download_leaves_nothing(served, tmp_path, name, cause):
    with pytest.raises(UnreadableFile, match=cause):
        download(f"{served}/{name}")

    assert not (tmp_path / "cache").exists()


def test_another_file_is_refused(tmp_path):
    (tmp_path / "hands.task").write_bytes(b"PK nothing")

    with pytest.raises(UnreadableFile, match=r"hands\.task is not Face Landmarker"):
        FaceLandmarker(tmp_path / "hands.task")


def test_the_command_runs_it_from_a_file(reference_data, tmp_path):
    photographs = sorted((reference_data / "photos" / "canada").glob("*.jpg"))[::14]
    model = reference_data / "mediapipe" / "face_landmarker.task"

    assert main([*map(str, photographs), "--model", str(model), "--out", str(tmp_path / "out.csv")]) == 0

    table = pd.read_csv(tmp_path / "out.csv")
    truth, radii = map(np.array, zip(*(london.from_marks(london.read_marks(p)) for p in photographs), strict=True))
    errors = np.linalg.norm(table[["x", "y"]].to_numpy().reshape(truth.shape) - truth, axis=2)
    assert set(table["model"]) == {f"face_landmarker {SHA256[:7]}"}
    assert errors[:, 36:].mean() < 0.02 * np.linalg.norm(truth[:, 45] - truth[:, 36], axis=1).mean()
    assert table["circle_radius"].mean() == pytest.approx(radii.mean(), rel=0.05)
