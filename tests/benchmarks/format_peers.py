"""Have other people's readers read what `facedb convert` writes, and time them beside ours.

pip install --no-deps --target PEERS ktch menpo morphops slicerio pynrrd
pip install --no-deps --target PEERS meshlab-pickedpoints slicer-core vtk==9.6.2 shapes
PYTHONPATH=PEERS python tests/benchmarks/format_peers.py
"""

import sys
import tempfile
import time
import timeit
from importlib.util import find_spec
from pathlib import Path

import meshlab_pickedpoints
import numpy as np
import slicer
from ktch.io import read_tps
from menpo.io import import_landmark_file
from morphops.io import read_dta
from slicerio.markups import read_markups_fcsv

from landmarking.formats.landmarks import Specimens, read_landmarks, write_landmarks

NAMES = [f"p{n}" for n in range(68)]


def by_ktch(path):
    return np.reshape(read_tps(path, as_frame=True).to_numpy(), (-1, 68, 3 if "LM3" in path.read_text() else 2))


def by_menpo(path):
    (points,) = (each.points for each in import_landmark_file(path).values())
    return (points[:, ::-1] if points.shape[1] == 2 else points)[None]  # it holds (row, column)


def by_slicerio(path):
    (markup,) = read_markups_fcsv(str(path))["markups"]
    assert markup["coordinateSystem"] == "LPS"
    # It passes over the column of statuses, so a missing point is at the origin.
    return np.array([[p["position"] if any(p["position"]) else [np.nan] * 3 for p in markup["controlPoints"]]])


def by_slicer(path):
    """3D Slicer's own code. It holds points in RAS."""
    scene, node = slicer.vtkMRMLScene(), slicer.vtkMRMLMarkupsFiducialNode()
    is_json = path.suffix == ".json"
    storage = slicer.vtkMRMLMarkupsJsonStorageNode() if is_json else slicer.vtkMRMLMarkupsFiducialStorageNode()
    scene.AddNode(node)
    scene.AddNode(storage)
    storage.SetFileName(str(path))
    assert storage.ReadData(node)
    numbers = range(node.GetNumberOfControlPoints())
    assert [node.GetNthControlPointLabel(n) for n in numbers] == NAMES
    points = np.array([tuple(node.GetNthControlPointPosition(n)) for n in numbers]) * [-1, -1, 1]
    points[[node.GetNthControlPointPositionStatus(n) != node.PositionDefined for n in numbers]] = np.nan
    return points[None]


def by_pickedpoints(path):
    with path.open() as file:
        picked = meshlab_pickedpoints.load(file)
    assert [each["name"] for each in picked] == NAMES
    # It passes over `active`, so a missing point is at the origin.
    return np.array([[each["point"] if any(each["point"]) else [np.nan] * 3 for each in picked]])


def by_shapes(path):
    """It was written for Python 2's imports. It drops a file's last line, of Landmark Editor's own files too."""
    sys.path.append(str(Path(find_spec("shapes").origin).parent))
    from input_output import read

    (padded := path.with_suffix(".padded")).write_text(path.read_text() + "\n")
    shape = read(padded)
    assert shape.lm_names == NAMES
    return np.where(shape.as_nparray() == 9999, np.nan, shape.as_nparray())[None]


def by_morphops(path):
    points, _ = read_dta(path)
    return np.where(points == 9999, np.nan, points)


CASES = [
    ("tps", ".tps", 50, (2, 3), by_ktch),
    ("dta", ".dta", 50, (2, 3), by_morphops),
    ("ibug", ".pts", 1, (2,), by_menpo),
    ("ljson", ".ljson", 1, (2, 3), by_menpo),
    ("fcsv", ".fcsv", 1, (3,), by_slicerio),
    ("fcsv", ".fcsv", 1, (3,), by_slicer),
    ("slicer", ".mrk.json", 1, (3,), by_slicer),
    ("meshlab", ".pp", 1, (3,), by_pickedpoints),
    ("landmark-editor", ".pts", 1, (3,), by_shapes),
]


def compare(path, kind, n_specimens, width, reader, has_gap):
    points = np.random.default_rng(0).normal(0, 50, (n_specimens, 68, width)).round(4)
    points[0, 5] = np.nan if has_gap else 1
    specimens = Specimens([f"S{n:03}" for n in range(n_specimens)], NAMES, points)
    path.write_text("".join(write_landmarks(specimens, kind)))
    np.testing.assert_allclose(reader(path), points, atol=1e-4)
    readers = (lambda: reader(path), lambda: read_landmarks(path.name, path.read_bytes()))
    theirs, ours = (1000 * min(timeit.repeat(each, timer=time.process_time, number=1, repeat=3)) for each in readers)
    return f"the same points; {theirs:.1f} ms against our {ours:.1f} ms"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for kind, suffix, n_specimens, widths, reader in CASES:
            for width, has_gap in ((width, has_gap) for width in widths for has_gap in (False, True)):
                try:
                    outcome = compare(Path(folder, f"a{suffix}"), kind, n_specimens, width, reader, has_gap)
                except Exception as error:
                    outcome = f"FAILED: {error!r:.200}"
                print(f"{kind}, {width}D{', a point missing' * has_gap}, {reader.__name__}: {outcome}")
