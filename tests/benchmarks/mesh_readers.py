"""The mesh readers beside trimesh, on 1,000,000 vertices: CPU time and peak memory, each in its own process.

python tests/benchmarks/mesh_readers.py
"""

import subprocess
import sys
import tempfile
from pathlib import Path

WRITE = """
import numpy as np, trimesh
y, x = np.mgrid[:1000, :1000]
points = np.column_stack([x.ravel() / 5, y.ravel() / 5, (30 * np.sin(x / 50) * np.cos(y / 70)).ravel()])
i = (1000 * y + x)[:-1, :-1].ravel()
triangles = np.vstack([np.column_stack([i, i + 1, i + 1000]), np.column_stack([i + 1, i + 1001, i + 1000])])
trimesh.Trimesh(points + np.random.default_rng(0).normal(0, 0.02, points.shape), triangles, process=False).export(path)
"""
READERS = {
    "ours": ("from landmarking.formats import read_mesh", "read_mesh(path)"),
    # Like ours, it must join an STL's loose corners and a GLB's seams.
    "trimesh": ("import trimesh", "trimesh.load_mesh(path, process=path.endswith(('stl', 'glb')))"),
}
MEASURE = """
import resource, time
{}
started = time.process_time()
assert len({}.vertices) == 1_000_000
print(f"{{time.process_time() - started:5.2f}} s, {{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10:4}} MB")
"""


def run(code, path):
    return subprocess.check_output([sys.executable, "-c", f"path = {str(path)!r}\n{code}"], text=True).strip()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for suffix in ("obj", "ply", "stl", "glb"):
            path = Path(folder, f"mesh.{suffix}")
            run(WRITE, path)
            results = (f"{name} {run(MEASURE.format(*reader), path)}" for name, reader in READERS.items())
            print(suffix, f"{path.stat().st_size / 1e6:4.0f} MB", *results, sep=" | ")
