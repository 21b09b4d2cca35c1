"""A short run of the fuzzer, what longer ones have found, and the limits."""

import io
import json
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from facedb.intake.landmark_files import read_sent
from landmarking.errors import UnreadableFile
from landmarking.formats import redcap
from landmarking.formats.landmarks import read_landmarks
from landmarking.formats.preview import preview_glb
from landmarking.formats.tables import read_table
from landmarking.mesh import Mesh
from landmarking.protocols import load_protocol, protocol_named
from tests.conftest import skip_outside_ci
from tests.fuzzing import oversized
from tests.fuzzing.samples import packed

LONG = 100_000  # a pattern whose time grows with the square takes minutes on this


@pytest.mark.operations
def test_the_fuzzer_finds_nothing(tmp_path):
    if not find_spec("atheris"):
        skip_outside_ci("atheris is installed only on Linux on x86-64.")
    command = [sys.executable, "-m", "tests.fuzzing.readers", tmp_path, "-runs=8000", "-seed=1"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, errors="replace")

    assert "Done 8000 runs" in done.stderr, done.stderr[-3000:]
    assert not {path.name: path.read_text() for path in tmp_path.glob("findings/*.txt")}


@pytest.mark.parametrize("case", oversized.SMALL)
def test_a_file_past_a_limit_is_refused_with_that_limit(case):
    name, cause, make = oversized.SMALL[case]
    assert cause in oversized.refusal(name, io.BytesIO(make()))


@pytest.mark.parametrize(
    "text",
    [
        "subject,a" + " " * LONG + "b\n1,2\n",
        "\n" * LONG + "a",
        "[individuals]\n[" + " " * LONG + "a\n",
        "subject,landmark,x,y\n1,n,2," + "1" * LONG + "a\n",
        '{"markups": ' + "[" * LONG,
        '{"markups": [{"controlPoints": [{"label": "\\ud800", "position": [1, 2, 3]}]}]}',
        "LM=1\n1 2\nID=a\0b",
    ],
    ids=range(7),
)
def test_a_strange_landmark_file_is_refused(text):
    with pytest.raises(UnreadableFile):
        read_landmarks("a.txt", text.encode())


def test_a_strange_request_is_refused(cast, client_of):
    client, url = client_of(cast.coordinator), f"/api/v1/studies/{cast.study.pk}/"
    bodies = {"nested": "[" * LONG, "not text": '{"a": "\\u0000"}', "not finite": '{"a": 1e999}', "object": "[]"}
    for cause, body in bodies.items():
        response = client.patch(url, body, "application/json")
        assert response.status_code == 400 and cause in response.json()["detail"]
    assert client.patch(url, {"unknown": " " * 3_000_000}, "application/json").status_code in (400, 413)
    assert client.get("/", {"q": "a\0"}).status_code == 400


def test_a_long_name_of_an_event_is_read():
    table = read_table("a", b"record_id,redcap_event_name\n1,a" + b" " * LONG + b"b (Arm 1: x)\n")
    assert redcap.visit_labels(table, [True]) == ["a_b"]


def test_a_zip_with_a_nameless_member_is_read():
    archive = packed({"": b"", "a.pts": b"1 2\n3 4\n"})
    assert read_sent([("a.zip", io.BytesIO(archive))], "", print).table.subjects == ["a"]


def test_a_mesh_too_small_for_single_precision_has_a_preview():
    assert preview_glb(Mesh(np.eye(3) * 1e-42, np.array([[0, 1, 2], [1, 2, 0]]))).startswith(b"glTF")


@pytest.mark.parametrize("change", [{"landmarks": [[]]}, {"name": 1}, {"drawing": [[["a", 10**400]]]}])
def test_a_protocol_file_with_values_of_the_wrong_kind_is_refused(change, tmp_path):
    (path := tmp_path / "p.json").write_text(json.dumps(load_protocol("face20").to_dict() | change))
    with pytest.raises(ValueError, match="is not a protocol"):
        protocol_named(str(path))
