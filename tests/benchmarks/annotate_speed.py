"""How soon the annotation tool is usable on a large scan, and how fast it picks.

    pytest -s tests/benchmarks/annotate_speed.py

The scan is a real textured one from FACEDB_REFERENCE_DATA, refined unevenly to 200,000 vertices, with noise, in
random order. Chromium draws it in software, so a graphics card only does better.
"""

import gzip
import time

import numpy as np
import trimesh

from facedb.models import Scan
from facedb.store import files
from landmarking.formats import read_mesh
from landmarking.formats.preview import preview_glb
from landmarking.mesh import Mesh, Texture
from tests.browser.annotate.driver import Driver
from tests.sessions.work import queue, scans, session_of

N_VERTICES = 200_000
N_RUNS = 7
# Reading a pixel back waits until the picture is really drawn.
UNTIL_DRAWN = """
new MutationObserver(() => {
  if (document.body?.dataset.state !== "ready") return;
  const gl = document.querySelector("main .pane-scene").getContext("webgl2");
  gl.readPixels(0, 0, 1, 1, gl.RGBA, gl.UNSIGNED_BYTE, new Uint8Array(4));
  window.drawnAt = performance.now();
}).observe(document, { subtree: true, attributeFilter: ["data-state"] });
"""
PICKS = """Array.from({ length: 1000 }, (_, i) => {
  const { main } = tool.views, start = performance.now();
  const point = main.pick(main.width * (0.25 + (i % 40) / 80), main.height * (0.25 + i / 2000));
  return [performance.now() - start, Boolean(point)];
})"""


def large_scan(source):
    rng = np.random.default_rng(0)
    layers = [(source.vertices, source.triangles), (source.texture.uv, source.texture.triangle_uv)]
    for _ in range(2):
        layers = [trimesh.remesh.subdivide(*layer) for layer in layers]
    order = rng.permutation(len(layers[0][1]))
    split, kept = np.split(order, [N_VERTICES - len(layers[0][0])])
    shuffled = rng.permutation(len(kept) + 3 * len(split))

    def refined(points, triangles):
        middle = len(points) + np.arange(len(split))
        thirds = [np.column_stack([triangles[split, k], triangles[split, (k + 1) % 3], middle]) for k in range(3)]
        return np.vstack([points, points[triangles[split]].mean(axis=1)]), np.vstack([triangles[kept], *thirds])[
            shuffled
        ]

    (vertices, triangles), (uv, triangle_uv) = (refined(*layer) for layer in layers)
    texture = Texture(source.texture.images, uv, triangle_uv, np.zeros(len(triangles), int))
    return Mesh(vertices + rng.normal(0, 0.03, vertices.shape), triangles, texture=texture)


def test_speed(cast, page_of, browser, reference_data):
    mesh = large_scan(read_mesh(reference_data / "scans/menpo/james.obj"))
    started = time.process_time()
    preview = gzip.compress(preview_glb(mesh), 6)
    print(f"\n{len(mesh.vertices):,} vertices, {len(mesh.triangles):,} triangles")
    print(f"on the wire: {len(preview) / 1e6:.2f} MB, made in {time.process_time() - started:.1f} CPU s")
    session_of(cast, scans(cast), [cast.annotator_a])
    Scan.objects.update(preview_sha256=files.put(preview))
    devtools = browser.new_browser_cdp_session()

    def browser_cpu():
        return {one["id"]: one["cpuTime"] for one in devtools.send("SystemInfo.getProcessInfo")["processInfo"]}

    wall, cpu = [], []
    for _ in range(N_RUNS):
        page = page_of(cast.annotator_a)  # with an empty cache
        page.goto(f"/studies/{cast.study.pk}/queue/")
        page.add_init_script(UNTIL_DRAWN)
        before = browser_cpu()
        tool = Driver(page, queue(cast.annotator_a)[0])
        cpu.append(sum(seconds - before.get(process, 0) for process, seconds in browser_cpu().items()))
        wall.append(page.evaluate("drawnAt") / 1000)
        page.wait_for_timeout(3000)
        picks = np.array(tool.ask(PICKS))
        page.close()
    print(f"usable after {np.median(wall):.2f} s (runs: {np.round(wall, 2)}), browser CPU {np.median(cpu):.2f} s")
    ms, hit = picks.T
    print(f"picking: mean {ms.mean():.2f} ms, 99% within {np.quantile(ms, 0.99):.1f} ms, worst {ms.max():.1f} ms")
    assert hit.mean() > 0.8
