"""Binary glTF."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from analytics.arrays import FloatArray, IntArray
from landmarking.errors import UnreadableFile
from landmarking.formats.linked import MAX_TEXTURES, build_texture
from landmarking.formats.polygons import MAX_TRIANGLES, MAX_VERTICES, check_count, colour_bytes, weld
from landmarking.formats.texts import read_json
from landmarking.mesh import Mesh

COMPONENTS = {5120: "<i1", 5121: "<u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
WIDTHS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4}
TRIANGLES, STRIP, FAN = 4, 5, 6
MAX_PARTS = 10_000


def read_glb(data: bytes) -> Mesh:
    """Every triangle of the default scene, where its nodes place it. Files that it links to are never opened."""
    if data[:4] != b"glTF":
        raise UnreadableFile("It is not a GLB file: it does not start with 'glTF'.")
    if len(data) < max(20, int.from_bytes(data[8:12], "little")):
        raise UnreadableFile("It is cut short: it is smaller than its header announces.")
    try:
        with np.errstate(all="ignore"):
            return _Scene(data).mesh()
    except UnreadableFile:
        raise
    except (LookupError, ValueError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise UnreadableFile("It is damaged: its description does not fit its data.") from error


class _Scene:
    def __init__(self, data: bytes) -> None:
        end = 20 + int.from_bytes(data[12:16], "little")
        self.tree = read_json(data[20:end], allow_nan=True)
        self.binary = memoryview(data)[end + 8 :]
        for extension in self.tree.get("extensionsRequired", []):
            if "draco" in extension or "meshopt" in extension:
                raise UnreadableFile(f"It is compressed with {extension[:40]}. Export it again without compression.")

    def view(self, index: int) -> memoryview:
        view = self.tree["bufferViews"][index]
        if "uri" in self.tree["buffers"][view["buffer"]]:
            raise UnreadableFile("Its data is in another file. Export it again as one GLB.")
        return self.binary[view.get("byteOffset", 0) :][: view["byteLength"]]

    def array(self, index: int) -> NDArray[Any]:
        accessor = self.tree["accessors"][index]
        if "sparse" in accessor:
            raise UnreadableFile("It stores vertices sparsely. Export it again without that option.")
        dtype, width = np.dtype(COMPONENTS[accessor["componentType"]]), WIDTHS[accessor["type"]]
        stride = self.tree["bufferViews"][accessor["bufferView"]].get("byteStride") or dtype.itemsize * width
        view, offset = self.view(accessor["bufferView"]), accessor.get("byteOffset", 0)
        if min(stride, offset) < 0 or not len(view):
            raise ValueError("an accessor lies outside its view")
        values: NDArray[Any] = np.ndarray((accessor["count"], width), dtype, view, offset, (stride, dtype.itemsize))
        return np.maximum(values / np.iinfo(dtype).max, -1) if accessor.get("normalized") else values

    def primitives(self) -> Iterator[tuple[dict[str, Any], FloatArray]]:
        nodes = self.tree.get("nodes", [])
        scenes = self.tree.get("scenes") or [{"nodes": []}]
        roots = scenes[self.tree.get("scene", 0)].get("nodes", [])
        check_count(n_parts := len(roots), MAX_PARTS, "parts")
        waiting = [(index, np.eye(4)) for index in reversed(roots)]
        while waiting:
            index, parent = waiting.pop()
            node = nodes[index]
            matrix = parent @ _node_matrix(node)
            primitives = self.tree["meshes"][node["mesh"]]["primitives"] if "mesh" in node else []
            n_parts += len(primitives) + len(node.get("children", []))
            check_count(n_parts, MAX_PARTS, "parts")
            yield from ((part, matrix) for part in primitives if part.get("mode", TRIANGLES) >= TRIANGLES)
            waiting += [(child, matrix) for child in reversed(node.get("children", []))]

    def colour_map(self, primitive: dict[str, Any]) -> tuple[int, FloatArray] | None:
        """The buffer view of its colour image, and its texture coordinates with v upwards."""
        try:
            info = self.tree["materials"][primitive["material"]]["pbrMetallicRoughness"]["baseColorTexture"]
            texture = self.tree["textures"][info["index"]]
            source = texture.get("extensions", {}).get("EXT_texture_webp", texture)["source"]
            view = self.tree["images"][source]["bufferView"]
            uv = self.array(primitive["attributes"][f"TEXCOORD_{info.get('texCoord', 0)}"])
        except KeyError:
            return None
        move = info.get("extensions", {}).get("KHR_texture_transform", {})
        cos, sin = np.cos(move.get("rotation", 0)), np.sin(move.get("rotation", 0))
        uv = (uv * move.get("scale", 1.0)) @ np.array([[cos, -sin], [sin, cos]]) + move.get("offset", 0)
        return view, uv * [1, -1] + [0, 1]

    def check_size(self) -> None:
        """Nodes can place one mesh many times, so a small file may describe a vast one."""
        n_points = n_triangles = 0
        for primitive, _ in self.primitives():
            positions = primitive["attributes"]["POSITION"]
            n_points += max(self.tree["accessors"][positions]["count"], 0)
            n_corners = max(self.tree["accessors"][primitive.get("indices", positions)]["count"], 0)
            n_triangles += n_corners // 3 if primitive.get("mode", TRIANGLES) == TRIANGLES else n_corners
        check_count(n_points, 3 * MAX_VERTICES, "vertices before welding")
        check_count(n_triangles, MAX_TRIANGLES, "triangles")

    def mesh(self) -> Mesh:
        self.check_size()
        parts: list[tuple[NDArray[Any], ...]] = []
        image_views: dict[int, int] = {}
        n_vertices = 0
        coloured = False
        for primitive, matrix in self.primitives():
            attributes = primitive["attributes"]
            points = self.array(attributes["POSITION"])
            indices = self.array(primitive["indices"]) if "indices" in primitive else np.arange(len(points))
            triangles = _triangles(indices.ravel().astype(np.int64), primitive.get("mode", TRIANGLES))
            if not len(triangles):
                continue
            if triangles.min() < 0 or triangles.max() >= len(points):
                raise UnreadableFile("A triangle refers to a vertex that is not in the file.")
            colours = np.ones((len(points), 3), np.float32)
            if "COLOR_0" in attributes:
                coloured, colours = True, self.array(attributes["COLOR_0"])[:, :3]
                # The standard says linear, but those who write bytes write them as they are shown.
                if self.tree["accessors"][attributes["COLOR_0"]]["componentType"] != 5121:
                    colours = np.clip(colours, 0, 1) ** (1 / 2.2)
            image = -1
            uv: FloatArray = np.zeros((len(points), 2))
            if colour_map := self.colour_map(primitive):
                image, uv = image_views.setdefault(colour_map[0], len(image_views)), colour_map[1]
            if not len(points) == len(colours) == len(uv):
                raise ValueError("attributes differ in length")
            points = points @ matrix[:3, :3].T + matrix[:3, 3]
            parts.append((points, colours, uv, triangles + n_vertices, np.full(len(triangles), image)))
            n_vertices += len(points)
        if not parts:
            raise UnreadableFile("It holds no triangles. It may be a point cloud.")
        points, colours, uv, triangles, triangle_image = (np.concatenate(column) for column in zip(*parts, strict=True))
        views = [self.view(view) for view in list(image_views)[:MAX_TEXTURES]]
        if sum(map(len, views)) > 2 * len(self.binary):
            raise ValueError("images overlap")
        images = list(map(bytes, views))
        triangle_image[triangle_image >= MAX_TEXTURES] = -1
        # glTF repeats a vertex along every texture seam, which would read as a cut in the surface.
        first, place = weld(points)
        return Mesh(
            points[first],
            place[triangles],
            colour_bytes(colours[first]) if coloured else None,
            build_texture(images, uv, triangles, triangle_image),
        )


def _triangles(indices: IntArray, mode: int) -> IntArray:
    if mode == TRIANGLES:
        return indices.reshape(-1, 3)
    first = np.broadcast_to(indices[:1], indices[2:].shape) if mode == FAN else indices[:-2]
    triangles = np.stack([first, indices[1:-1], indices[2:]], axis=1)
    if mode == STRIP:
        triangles[1::2] = triangles[1::2, [1, 0, 2]]
    return triangles


def _node_matrix(node: dict[str, Any]) -> FloatArray:
    if "matrix" in node:
        return np.array(node["matrix"], np.float64).reshape(4, 4).T
    x, y, z, w = node.get("rotation", (0, 0, 0, 1))
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]], np.float64)
    matrix = np.eye(4)
    matrix[:3, :3] = (np.eye(3) + 2 * w * cross + 2 * cross @ cross) * node.get("scale", 1)
    matrix[:3, 3] = node.get("translation", 0)
    return matrix
