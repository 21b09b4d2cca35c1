"""The mesh that browsers get: every triangle, in a GLB that compresses well and says nothing about its source."""

import io
import json
import struct
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from analytics.arrays import FloatArray, IntArray
from landmarking.formats.glb import COMPONENTS, WIDTHS
from landmarking.formats.linked import TEXTURE_FORMATS
from landmarking.formats.polygons import weld
from landmarking.mesh import Mesh

TEXTURE_PIXELS = 2560 * 2560  # for all of a mesh's images together
TEXTURE_BYTES = 1_000_000
TEXTURE_SIDE = 4096  # the most that every WebGL 2 device takes
# Small patches take 16-bit indices, and a viewer can skip those that are out of sight.
PATCH_TRIANGLES = 8192
STEPS = 65535


def preview_glb(mesh: Mesh) -> bytes:
    """The mesh in its own frame and unit, to 1/65,535 of its size. Serve it gzipped."""
    writer = _Writer()
    used = mesh.vertices[np.bincount(mesh.triangles.ravel(), minlength=len(mesh.vertices)) > 0]
    origin = used.min(axis=0)
    step = float(np.ptp(used, axis=0).max()) / STEPS or 1.0
    positions: NDArray[Any] = (mesh.vertices - origin) / step
    # A fragment far from the face would leave few steps for the face itself.
    bulk = np.ptp(np.quantile(used[:: len(used) // 10_000 + 1], [0.05, 0.95], axis=0), axis=0).max()
    compact = step * STEPS < 8 * bulk
    positions = np.rint(positions.clip(0, STEPS)).astype("<u2") if compact else positions.astype("<f4")

    texture = mesh.texture
    image_of = texture.triangle_image if texture else np.full(len(mesh.triangles), -1)
    uv: NDArray[Any] = (texture.uv * [1, -1] + [0, 1] if texture else np.zeros((1, 2))).astype("<f4")
    if uv.min() > -1e-3 and uv.max() < 1 + 1e-3:
        uv = np.rint(uv.clip(0, 1) * STEPS).astype("<u2")
    images = np.unique(image_of)
    places = mesh.vertices.astype(np.float32)[mesh.triangles[:, 0]]
    primitives = []
    for image in images:
        material = {}
        if texture and image >= 0:
            material["material"] = writer.material(_clean_jpeg(texture.images[image], 1 / (images >= 0).sum()))
        for patch in _patches(np.flatnonzero(image_of == image), places):
            vertex = mesh.triangles[patch].ravel()
            corner_uv = uv[texture.triangle_uv[patch].ravel()] if texture and material else np.empty((len(vertex), 0))
            # Numbering vertices as they are first used keeps the indices close together.
            first, indices = weld(np.column_stack([vertex.astype(np.float64), corner_uv]))
            attributes = {"POSITION": writer.accessor(positions[vertex[first]], bounds=True)}
            if material:
                attributes["TEXCOORD_0"] = writer.accessor(corner_uv[first], normalized=uv.dtype.kind == "u")
            elif mesh.colours is not None:
                attributes["COLOR_0"] = writer.accessor(mesh.colours[vertex[first]], normalized=True)
            accessor = writer.accessor(indices.astype("<u2")[:, None])
            primitives.append({"attributes": attributes, "indices": accessor, **material})
    return writer.finish(primitives, {"mesh": 0, "translation": origin.tolist(), "scale": [step] * 3})


def _patches(triangles: IntArray, places: FloatArray) -> Iterator[IntArray]:
    """Halve the triangles across their longest extent until each part is small."""
    if len(triangles) <= PATCH_TRIANGLES:
        yield triangles[_nearby_first(places[triangles])]
        return
    axis = np.ptp(places[triangles[:: len(triangles) // 1000]], axis=0).argmax()
    for half in np.array_split(triangles[np.argpartition(places[triangles, axis], len(triangles) // 2)], 2):
        yield from _patches(half, places)


def _nearby_first(points: FloatArray) -> IntArray:
    """An order along a Z curve, so that neighbours on the surface are neighbours in the file."""
    size = np.ptp(points, axis=0).max() or 1
    cells = ((points - points.min(axis=0)) / size * 4095).astype(np.int64)
    spread = sum(((np.arange(4096) >> bit) & 1) << (3 * bit) for bit in range(12))
    return np.argsort((np.asarray(spread)[cells] << np.arange(3)).sum(axis=1), kind="stable")


def _clean_jpeg(data: bytes, share: float) -> bytes:
    """The image's pixels alone, within its share of the size limits."""
    with Image.open(io.BytesIO(data), formats=TEXTURE_FORMATS) as source:
        shrink = min(
            1, (share * TEXTURE_PIXELS / (source.width * source.height)) ** 0.5, TEXTURE_SIDE / max(source.size)
        )
        size = max(1, round(source.width * shrink)), max(1, round(source.height * shrink))
        source.draft("RGB", size)
        image = source.convert("RGB").resize(size, Image.Resampling.BICUBIC)
    image.info.clear()
    for quality in (88, 78, 65, 50):
        out = io.BytesIO()
        image.save(out, "JPEG", quality=quality, optimize=True)
        if out.tell() <= share * TEXTURE_BYTES:
            break
    return out.getvalue()


class _Writer:
    def __init__(self) -> None:
        self.binary = bytearray()
        self.tree: dict[str, list[Any]] = {}

    def append(self, section: str, entry: dict[str, Any]) -> int:
        self.tree.setdefault(section, []).append(entry)
        return len(self.tree[section]) - 1

    def view(self, data: bytes, **more: int) -> int:
        entry = {"buffer": 0, "byteOffset": len(self.binary), "byteLength": len(data), **more}
        self.binary += data + bytes(-len(data) % 4)
        return self.append("bufferViews", entry)

    def accessor(self, values: NDArray[Any], *, normalized: bool = False, bounds: bool = False) -> int:
        width = values.shape[1]
        entry: dict[str, Any] = {
            "componentType": next(code for code, dtype in COMPONENTS.items() if values.dtype == dtype),
            "type": next(name for name, n in WIDTHS.items() if n == width),
            "count": len(values),
            "normalized": normalized,
        }
        if bounds:
            entry |= {"min": values.min(axis=0).tolist(), "max": values.max(axis=0).tolist()}
        stride = {}
        if width == 3 and values.itemsize < 4:  # a vertex must start on a multiple of four bytes
            values, stride = np.pad(values, ((0, 0), (0, 1))), {"byteStride": 4 * values.itemsize}
        return self.append("accessors", entry | {"bufferView": self.view(values.tobytes(), **stride)})

    def material(self, jpeg: bytes) -> int:
        image = self.append("images", {"bufferView": self.view(jpeg), "mimeType": "image/jpeg"})
        colour = {"baseColorTexture": {"index": self.append("textures", {"source": image})}, "metallicFactor": 0}
        return self.append("materials", {"pbrMetallicRoughness": colour, "doubleSided": True})

    def finish(self, primitives: list[dict[str, Any]], node: dict[str, Any]) -> bytes:
        tree = self.tree | {
            "asset": {"version": "2.0"},
            "extensionsUsed": ["KHR_mesh_quantization"],
            "extensionsRequired": ["KHR_mesh_quantization"],
            "buffers": [{"byteLength": len(self.binary)}],
            "meshes": [{"primitives": primitives}],
            "nodes": [node],
            "scenes": [{"nodes": [0]}],
            "scene": 0,
        }
        text = json.dumps(tree, separators=(",", ":")).encode()
        text += b" " * (-len(text) % 4)
        header = struct.pack("<4sIII4s", b"glTF", 2, 28 + len(text) + len(self.binary), len(text), b"JSON")
        return b"".join([header, text, struct.pack("<I4s", len(self.binary), b"BIN\0"), self.binary])
