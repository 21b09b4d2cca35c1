"""Stanford PLY, text and binary, with vertex colours or MeshLab's textures."""

import codecs
import re
import struct
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from analytics.arrays import IntArray
from landmarking.errors import UnreadableFile
from landmarking.formats.linked import MAX_TEXTURES, LinkedFiles, build_texture
from landmarking.formats.polygons import MAX_TRIANGLES, MAX_VERTICES, check_count, colour_bytes, fan, parse_numbers
from landmarking.formats.texts import decoded
from landmarking.mesh import Mesh, Texture

MAX_HEADER_BYTES = 1 << 16
TYPES = {
    "char": "b", "uchar": "B", "short": "h", "ushort": "H", "int": "i", "uint": "I", "float": "f", "double": "d",
    "int8": "b", "uint8": "B", "int16": "h", "uint16": "H", "int32": "i", "uint32": "I", "int64": "q", "uint64": "Q",
    "float32": "f", "float64": "d",
}  # fmt: skip
BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
LIMITS = {"vertex": (MAX_VERTICES, "vertices"), "face": (MAX_TRIANGLES, "triangles")}
CUT_SHORT = "It is cut short: it holds fewer {} records than its header announces."


@dataclass
class _Element:
    name: str
    count: int
    types: dict[str, str] = field(default_factory=dict)  # struct codes by property
    length_types: dict[str, str] = field(default_factory=dict)  # for the properties that are lists
    values: dict[str, NDArray[Any]] = field(default_factory=dict)  # lists run on from one record to the next
    lengths: dict[str, IntArray] = field(default_factory=dict)

    def stack(self, *choices: str) -> NDArray[Any] | None:
        for names in (choice.split() for choice in choices):
            if all(name in self.values and name not in self.lengths for name in names):
                return np.stack([self.values[name] for name in names], axis=1)
        return None


def read_ply(data: bytes, linked: LinkedFiles) -> Mesh:
    elements = _read_elements(data)
    vertex, face = elements.get("vertex"), elements.get("face")
    if not vertex or (vertices := vertex.stack("x y z")) is None:
        raise UnreadableFile("It holds no vertices with x, y and z.")
    key = next((key for key in ("vertex_indices", "vertex_index") if face and key in face.lengths), None)
    if not face or not key:
        raise UnreadableFile("It holds no triangles. It may be a point cloud.")
    corners, polygon = fan(face.lengths[key])
    with np.errstate(invalid="ignore"):
        indices = face.values[key].astype(np.int64)
        vertices = vertices.astype(np.float64)
    if (indices != face.values[key]).any():
        raise UnreadableFile("A face refers to a vertex by something that is not a whole number.")
    triangles = indices[corners]
    colours = vertex.stack("red green blue", "diffuse_red diffuse_green diffuse_blue", "r g b")
    if colours is not None:
        colours = colour_bytes(colours, full={"B": 255, "H": 65535}.get(vertex.types.get("red", "")))

    texture: Texture | None = None
    if images := [linked.read(name) for name in texture_files(data, linked)]:
        numbers = face.stack("texnumber")
        image = np.zeros(len(polygon), np.int64) if numbers is None else numbers[polygon, 0].astype(np.int64)
        image[(image < 0) | (image >= len(images))] = -1
        if np.array_equal(face.lengths.get("texcoord", []), 2 * face.lengths[key]):
            texture = build_texture(images, face.values["texcoord"].reshape(-1, 2).astype(np.float64), corners, image)
        elif (uv := vertex.stack("s t", "u v", "texture_u texture_v")) is not None:
            texture = build_texture(images, uv.astype(np.float64), triangles, image)
    return Mesh(vertices, triangles, colours, texture)


def texture_files(data: bytes, linked: LinkedFiles) -> list[str | None]:
    header = data[:MAX_HEADER_BYTES].partition(b"end_header")[0]
    names = re.findall(rb"(?im)^comment[ \t]+TextureFile[ \t]+(.+)", header)
    return [linked.find(decoded(name)) for name in names[:MAX_TEXTURES]]


def ply_bytes(mesh: Mesh) -> bytes:
    """The mesh as binary PLY, in single precision, with its vertex colours."""
    vertex = np.zeros(len(mesh.vertices), [("xyz", "<f4", 3), ("rgb", "u1", 0 if mesh.colours is None else 3)])
    vertex["xyz"] = mesh.vertices
    header = ["ply", "format binary_little_endian 1.0", f"element vertex {len(vertex)}"]
    header += [f"property float {axis}" for axis in "xyz"]
    if mesh.colours is not None:
        vertex["rgb"] = mesh.colours
        header += [f"property uchar {channel}" for channel in ("red", "green", "blue")]
    face = np.empty(len(mesh.triangles), [("n", "u1"), ("indices", "<i4", 3)])
    face["n"], face["indices"] = 3, mesh.triangles
    header += [f"element face {len(face)}", "property list uchar int vertex_indices", "end_header\n"]
    return "\n".join(header).encode() + vertex.tobytes() + face.tobytes()


def _read_elements(data: bytes) -> dict[str, _Element]:
    if not data[:8].removeprefix(codecs.BOM_UTF8).startswith(b"ply"):
        raise UnreadableFile("It is not a PLY file: it does not start with 'ply'.")
    # In a binary file the first byte of data may look like a line end, so take the one that the header uses.
    line_end = rb"\r\n" if data[:8].count(b"\r\n") else rb"[\r\n]"
    end = re.search(rb"[\r\n]end_header[ \t]*" + line_end, data[:MAX_HEADER_BYTES])
    if not end:
        raise UnreadableFile("It is cut short: its header has no end.")
    encoding, elements = _parse_header(data[: end.start()].decode("utf-8", "replace"))
    body = memoryview(data)[end.end() :]
    if encoding == "ascii":
        # Once parsed, text is a binary file in which every property is a double.
        try:
            body = parse_numbers(bytes(body).replace(b",", b".")).data.cast("B")
        except (ValueError, TypeError):
            raise UnreadableFile("Its data is missing, or holds something that is not a number.") from None
    offset = 0
    for element in elements:
        offset = _read_records(element, body, offset, encoding)
    if len(body) - offset > (0 if encoding == "ascii" else 2):
        raise UnreadableFile("It holds more data than its header announces, so it cannot be trusted.")
    return {element.name: element for element in elements}


def _parse_header(header: str) -> tuple[str, list[_Element]]:
    encoding, elements = "", list[_Element]()
    for number, line in enumerate(header.splitlines(), 1):
        match line.split():
            case ["format", name, _] if name in BYTE_ORDERS:
                encoding = name
            case ["element", name, count] if count.isdecimal() and len(count) < 20:
                check_count(int(count), *LIMITS.get(name, (3 * MAX_TRIANGLES, "records")))
                elements.append(_Element(name, int(count)))
            case ["property", "list", length, kind, name] if elements and length in TYPES and kind in TYPES:
                elements[-1].types[name], elements[-1].length_types[name] = TYPES[kind], TYPES[length]
            case ["property", kind, name] if elements and kind in TYPES:
                elements[-1].types[name] = TYPES[kind]
            case ["format" | "element" | "property", *_]:
                raise UnreadableFile(f"Line {number} of its header is not valid: '{line[:60]}'.")
    if not encoding:
        raise UnreadableFile("Its header names no format.")
    return encoding, elements


def _read_records(element: _Element, body: memoryview, offset: int, encoding: str) -> int:
    """Fill the element's values, and return where its records end."""
    if not element.count or not element.types:
        return offset

    def code(kind: str) -> str:
        return "=d" if encoding == "ascii" else BYTE_ORDERS[encoding] + kind

    def walk(n_records: int) -> tuple[dict[str, list[Any]], dict[str, list[int]], int]:
        values: dict[str, list[Any]] = {name: [] for name in element.types}
        lengths: dict[str, list[int]] = {name: [] for name in element.length_types}
        steps = [
            (name, code(kind)[0], code(kind)[1], element.length_types.get(name)) for name, kind in element.types.items()
        ]
        at = offset
        try:
            for _ in range(n_records):
                for name, order, kind, length_type in steps:
                    length = 1
                    if length_type:
                        length = int(struct.unpack_from(code(length_type), body, at)[0])
                        lengths[name].append(length)
                        at += struct.calcsize(code(length_type))
                    values[name] += struct.unpack_from(f"{order}{length}{kind}", body, at)
                    at += length * struct.calcsize(order + kind)
        except (struct.error, ValueError, OverflowError):
            raise UnreadableFile(CUT_SHORT.format(element.name)) from None
        return values, lengths, at

    # Nearly always every record is laid out like the first, and all can be read at once.
    first = {name: lengths[0] for name, lengths in walk(1)[1].items()}
    fields: list[tuple[Any, ...]] = []
    for name, kind in element.types.items():
        if name in first:
            fields += [(f"n {name}", code(element.length_types[name])), (name, code(kind), (first[name],))]
        else:
            fields.append((name, code(kind)))
    record = np.dtype(fields)
    records = np.frombuffer(body, record, min(element.count, (len(body) - offset) // record.itemsize), offset)
    if all((records[f"n {name}"] == length).all() for name, length in first.items()):
        if len(records) < element.count - (1 if first else 0):
            raise UnreadableFile(CUT_SHORT.format(element.name))
        if len(records) == element.count:
            element.values = {name: records[name].reshape(-1) for name in element.types}
            element.lengths = {name: np.full(element.count, length) for name, length in first.items()}
            return offset + records.nbytes
    values, lengths, end = walk(element.count)
    element.values = {name: np.array(column) for name, column in values.items()}
    element.lengths = {name: np.array(column) for name, column in lengths.items()}
    return end
