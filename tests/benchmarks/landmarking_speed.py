"""CPU time and peak memory of landmarks and dense fit, beside MeshMonk, from 10,000 to 1,000,000 vertices.

pip install meshmonk; python -m tests.benchmarks.landmarking_speed [N_VERTICES...]
"""

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import igl
import numpy as np
import trimesh

from landmarking import landmark
from landmarking.formats import read_mesh
from landmarking.mesh import Mesh
from tests.benchmarks.landmarking_peer import DATA, meshmonk_landmarks, references

SCAN = "rvcg/humface.ply"


def resampled(n_vertices):
    """Split triangles until the scan has so many vertices. The surface does not change."""
    mesh = read_mesh(DATA / "scans" / SCAN)
    vertices, triangles = mesh.vertices.astype(float), mesh.triangles.astype(np.int64)
    while 4 * len(vertices) <= n_vertices:
        vertices, triangles = trimesh.remesh.subdivide(vertices, triangles)
    while len(vertices) < n_vertices:
        chosen = np.argsort(-igl.doublearea(vertices, triangles))[: n_vertices - len(vertices)]
        middle = len(vertices) + np.arange(len(chosen))
        fans = [np.column_stack([triangles[chosen, k], triangles[chosen, (k + 1) % 3], middle]) for k in range(3)]
        vertices = np.concatenate([vertices, vertices[triangles[chosen]].mean(axis=1)])
        triangles = np.concatenate([np.delete(triangles, chosen, axis=0), *fans])
    return Mesh(vertices, triangles)


def measure(tool, mesh):
    truth = references("scans")[SCAN]
    if tool == "FaceDB":
        landmark(DATA / "scans" / SCAN)  # loads the model, as a worker does once
    seconds = []
    for _ in range(3 if tool == "FaceDB" else 1):
        start = time.process_time()
        found = landmark(mesh) if tool == "FaceDB" else meshmonk_landmarks(mesh, truth)
        seconds.append(time.process_time() - start)
    error_mm = np.mean([np.linalg.norm(found[name] - point) for name, point in truth.items()])
    return np.median(seconds), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024, error_mm


if __name__ == "__main__":
    print(f"{'vertices':>10} {'tool':>9} {'CPU s':>8} {'peak MB':>8} {'error mm':>9}")
    for n_vertices in map(int, sys.argv[1:] or (10_000, 50_000, 200_000, 1_000_000)):
        mesh = resampled(n_vertices)
        for tool in ("FaceDB", "MeshMonk"):
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                seconds, peak_mb, error_mm = process.submit(measure, tool, mesh).result()
            print(f"{len(mesh.vertices):>10} {tool:>9} {seconds:>8.2f} {peak_mb:>8.0f} {error_mm:>9.2f}", flush=True)
