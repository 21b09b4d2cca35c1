import json
import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st

from landmarking.engines import model_file
from landmarking.engines.mesh3d.places import Places
from landmarking.engines.mesh3d.tuned import TunedPipeline
from landmarking.engines.model_file import About, Ancestor, Marks, load_model, model_bytes, read_about, with_notes
from landmarking.errors import UnreadableFile
from tests.landmarking.engines.studies import SOLID

ABOUT = About(
    "mesh3d", "mesh", SOLID, {"epochs": 0}, 3, 10, 12, "0.1", (Ancestor("mesh3d", "f" * 64),), (Marks.of("a"),)
)
FILE = model_bytes(TunedPipeline(SOLID.names, Places(SOLID.template, 0 * SOLID.template), np.ones(9)), ABOUT)
LENGTH = int.from_bytes(FILE[:8], "little")
TEXT = json.loads(FILE[8 : 8 + LENGTH])["__metadata__"]["facedb"]


def rewritten(text=TEXT, **arrays):
    return safetensors.numpy.save(safetensors.numpy.load(FILE) | arrays, {"facedb": text})


def paths(value, before=()):
    yield before
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(min(len(value), 2)):
            yield from paths(value[key], (*before, key))


def test_a_file_is_plain_safetensors_and_says_what_it_is():
    assert read_about(FILE) == ABOUT
    assert set(safetensors.numpy.load(FILE)) == {"on_mask", "beyond", "factors"}
    assert json.loads(TEXT)["format"] == 1


def test_notes_travel_with_a_model_and_do_not_change_which_it_is():
    carded = with_notes(FILE, {"card": "Good to 1 mm, señor"})

    assert read_about(carded) == replace(ABOUT, notes={"card": "Good to 1 mm, señor"})
    assert carded != FILE and load_model(carded).sha256 == load_model(FILE).sha256


def test_marks_know_their_own_scans_and_differ_between_models():
    first, second = Marks.of(["a", "b"]), Marks.of(["a", "c"])

    assert ("a" in first, "a" in second, "c" in first, "" in Marks.of(["", "a"])) == (True, True, False, False)
    assert not first.marks & second.marks


def test_the_list_of_engines_and_a_files_description_need_no_torch(tmp_path):
    (tmp_path / "model").write_bytes(FILE)
    code = (
        "import sys; from landmarking.engines import evaluation, learning, model_file as m;"
        "m.model_sha256(open(sys.argv[1], 'rb').read()); sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code, tmp_path / "model"]).returncode == 0


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "not a FaceDB model"),
        (pickle.dumps({"weights": [1, 2]}), "not a FaceDB model"),
        (safetensors.numpy.save({"weight": np.ones(3)}), "not a FaceDB model"),
        (FILE[:-4], "cut short"),
        (rewritten(TEXT.replace('"format": 1', '"format": 2')), "later FaceDB"),
        (rewritten(TEXT.replace('"engine": "mesh3d", "n_', '"engine": "os:system", "n_')), "does not have"),
        (rewritten(TEXT.replace('"builtin": "', '"builtin": "0.')), "another version of the built-in"),
        (
            rewritten(TEXT.replace('"notes": {}', '"notes": {"a": ' + "[" * 100_000 + "]" * 100_000 + "}")),
            "nested more than 32",
        ),
        (rewritten(TEXT.replace('"notes": {}', '"notes": {"a": NaN}')), "not finite"),
        (rewritten(TEXT.replace('"notes": {}', '"notes": {"a": "\\u0000"}')), "not text"),
        (rewritten(TEXT.replace('"notes": {}', '"notes": {"a": "\\ud800"}')), "not text"),
        (rewritten(factors=np.full(9, np.inf)), "not finite"),
    ],
    ids=range(12),
)
def test_what_is_no_model_is_refused_with_the_cause(data, cause):
    with pytest.raises(UnreadableFile, match=cause):
        load_model(data)


def test_a_file_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(model_file, "MAX_MODEL_BYTES", len(FILE) - 1)
    with pytest.raises(UnreadableFile, match="limit"):
        read_about(FILE)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    st.sampled_from(list(paths(json.loads(TEXT)))[1:]),
    st.sampled_from([None, -1, 10**400, 1.5, True, "", "x" * 99, [], [[]], {}, {"a": 1}]),
)
def test_any_odd_value_in_the_description_loads_or_is_refused_cleanly(path, value):
    holder = whole = json.loads(TEXT)
    for key in path[:-1]:
        holder = holder[key]
    holder[path[-1]] = value
    try:
        about = load_model(rewritten(json.dumps(whole))).about
    except UnreadableFile:
        return
    assert about.protocol.template.shape == (9, 3) and about.has_seen("b") is False
