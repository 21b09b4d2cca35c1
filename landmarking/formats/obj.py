"""Wavefront OBJ, with its materials. The text is parsed as arrays, a block of lines at a time."""

import codecs
import posixpath
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from analytics.arrays import FloatArray, IntArray
from landmarking.errors import UnreadableFile
from landmarking.formats.linked import MAX_TEXTURES, LinkedFiles, build_texture
from landmarking.formats.polygons import (
    MAX_TRIANGLES,
    MAX_VERTICES,
    check_count,
    colour_bytes,
    fan,
    parse_numbers,
    weld,
)
from landmarking.formats.texts import decoded
from landmarking.mesh import Mesh

BLOCK_BYTES = 1 << 20
MAX_MATERIAL_LIBRARIES, MAX_LIBRARY_BYTES, MAX_MATERIALS = 64, 1_000_000, 100_000
MAX_LOOSE = 0.005  # the share of its vertices that a whole mesh may have in no triangle
PLAIN_SPACE = bytes.maketrans(b"\t\r\x1a", b" \n ")
SPACE, NEWLINE, SLASH = b" \n/"
MAP_OPTIONS = re.compile(r"(?:-(?:[ost](?:\s+[-+.\deE]+(?=\s)){1,3}|mm\s+\S+\s+\S+|[a-z]{2,}\s+\S+)\s+)*")


def read_obj(data: bytes, linked: LinkedFiles) -> Mesh:
    for keyword, limit, what in ((b"\nv ", MAX_VERTICES, "vertices"), (b"\nf ", MAX_TRIANGLES, "triangles")):
        if len(data) > 8 * limit:  # counting is twenty times quicker than reading
            check_count(data.count(keyword), limit, what)
    contents = _Contents()
    for block in _blocks(data.removeprefix(codecs.BOM_UTF8)):
        contents.add(block)
    if not contents.n_triangles:
        raise UnreadableFile("It holds no triangles. It may be a point cloud, or cut short.")
    vertices, triangles = np.concatenate(contents.vertices), np.concatenate(contents.triangles)
    if contents.highest_vertex[0] >= len(vertices):
        index, line = contents.highest_vertex
        raise UnreadableFile(f"Line {line} refers to vertex {index + 1}, but the file has {len(vertices)}.")
    _check_complete(data, vertices, triangles)

    colours = None
    if any(block is not None for block in contents.colours):
        blocks = zip(contents.colours, contents.vertices, strict=True)
        colours = colour_bytes(np.concatenate([np.zeros_like(xyz) if rgb is None else rgb for rgb, xyz in blocks]))

    texture = None
    if contents.n_uv and (files := texture_files(data, linked)):
        names = list(dict.fromkeys(files.values()))
        places = {name: place for place, name in enumerate(names[:MAX_TEXTURES])}
        # Some scanners write one material and never select it.
        default = 0 if len(names) == 1 and not contents.materials else -1
        image_of = [places.get(files.get(material, ""), -1) for material in contents.materials]
        triangle_uv = np.concatenate(contents.triangle_uv)
        triangle_uv[triangle_uv >= contents.n_uv] = -1
        triangle_image = np.array([*image_of, default])[np.concatenate(contents.triangle_material)]
        images = [linked.read(name) for name in places]
        texture = build_texture(images, np.concatenate(contents.uv), triangle_uv, triangle_image)
    return Mesh(vertices, triangles, colours, texture)


def texture_files(data: bytes, linked: LinkedFiles) -> dict[str, str]:
    """For each material whose colour image is in the upload, that file's name."""
    libraries: list[str | None] = []
    mentions = islice(re.finditer(rb"mtllib[ \t]+([^\r\n]{1,2000})", data), MAX_MATERIALS)
    for written in list(dict.fromkeys(mention[1] for mention in mentions))[:MAX_MATERIAL_LIBRARIES]:
        name = _text(written)
        whole = linked.find(name)
        libraries += [whole] if whole else [linked.find(part) for part in name.split()[:MAX_MATERIAL_LIBRARIES]]
    if libraries and not any(libraries):  # the files were renamed together, as to a pseudonym
        libraries = [linked.find(posixpath.splitext(posixpath.basename(linked.mesh_name))[0] + ".mtl")]
    files = {}
    n_bytes = 0
    for library in dict.fromkeys(filter(None, libraries)):
        material, text = "", linked.files[library]
        check_count(n_bytes := n_bytes + len(text), MAX_LIBRARY_BYTES, "bytes of materials")
        for line in _text(text).splitlines():
            keyword, rest = [*line.split(None, 1), "", ""][:2]
            if keyword == "newmtl":
                material = " ".join(rest.split())
            elif keyword.lower() == "map_kd" and (image := linked.find(MAP_OPTIONS.sub("", rest, 1), beside=library)):
                files[material] = image
    return files


def _text(data: bytes) -> str:
    return decoded(data).strip()


def _blocks(data: bytes) -> Iterator[bytes]:
    """Whole lines, without tabs, comments, indentation or continuations. Line numbers are kept."""
    start = 0
    line_end = re.compile(rb"(?<![\\\r])\r?\n|(?<!\\)\r(?!\n)")
    while start < len(data):
        found = line_end.search(data, start + BLOCK_BYTES, start + 2 * BLOCK_BYTES)
        end = found.end() if found else min(start + 2 * BLOCK_BYTES, len(data))
        block = data[start:end].replace(b"\r\n", b"\n").translate(PLAIN_SPACE)
        if b"\0" in block:
            raise UnreadableFile("It is not plain text, as an OBJ is. It may be damaged, or saved as UTF-16.")
        if not found and end < len(data):
            raise UnreadableFile(f"It has a line of more than {BLOCK_BYTES:,} characters, which is the limit.")
        if b"#" in block:
            block = re.sub(rb"(?<![^ \n])#.*", b"", block)
        if b"\\" in block:
            block = re.sub(rb"(?m)^(?:.*\\\n)+.*", _join_lines, block) if b"\\\n" in block else block
        yield block if block.endswith(b"\n") else block + b"\n"
        start = end


def _join_lines(match: re.Match[bytes]) -> bytes:
    return match[0].replace(b"\\\n", b" ") + b"\n" * match[0].count(b"\n")


class _Lines:
    """The lines of one block that start with one keyword, split into words."""

    def __init__(self, block: "_Block", keyword: bytes) -> None:
        self.block = block
        self.chosen = block.starting_with(keyword)
        self.rows = np.flatnonzero(self.chosen)
        lengths = block.lengths[self.rows]
        self.starts = np.cumsum(lengths) - lengths
        self.codes = block.codes[np.repeat(self.chosen, block.lengths)] if len(self.rows) else block.codes[:0]
        for offset in range(len(keyword) if len(self.rows) else 0):
            self.codes[self.starts + offset] = SPACE
        blank = self.codes <= SPACE
        self.word_starts = np.flatnonzero(blank[:-1] > blank[1:]) + 1
        self.first_word = np.searchsorted(self.word_starts, self.starts)
        self.n_words = np.diff(self.first_word, append=len(self.word_starts))

    def numbers(self, text: bytes, dtype: type, n_expected: IntArray) -> NDArray[Any]:
        try:
            values = parse_numbers(text, dtype)
            if len(values) == n_expected.sum():
                return values
        except ValueError:
            pass
        for row, line in enumerate(text.splitlines()):
            try:
                if len(parse_numbers(line, dtype)) != n_expected[row]:
                    break
            except ValueError:
                break
        self.refuse(row, "holds something that is not a number")

    def columns(self, n_least: int, n_columns: int) -> FloatArray:
        """The first numbers of each line, with zeros after its last."""
        self.require(self.n_words >= n_least, "is incomplete")
        values = self.numbers(self.codes.tobytes().replace(b",", b"."), np.float64, self.n_words)
        if len(self.rows) and (self.n_words == n_columns).all():
            return values.reshape(-1, n_columns)
        column = np.arange(n_columns)
        present = column < self.n_words[:, None]
        return np.where(present, values[np.where(present, self.first_word[:, None] + column, 0)], 0)

    def require(self, holds: NDArray[np.bool_], problem: str) -> None:
        if not holds.all():
            self.refuse(int(np.argmin(holds)), problem)

    def line_number(self, row: int) -> int:
        return self.block.first_line + int(self.rows[row])

    def refuse(self, row: int, problem: str) -> NoReturn:
        shown = self.block.line(int(self.rows[row]))[:60]
        hint = " The file may be cut short." if self.rows[row] == len(self.block.starts) - 1 else ""
        raise UnreadableFile(f"Line {self.line_number(row)} {problem}: '{shown}'.{hint}")


class _Block:
    def __init__(self, text: bytes, first_line: int) -> None:
        self.first_line = first_line
        self._index(text)
        if (self.codes[self.starts] == SPACE).any():
            self._index(re.sub(rb"(?m)^ +", b"", text))

    def _index(self, text: bytes) -> None:
        self.text = text
        self.codes = np.frombuffer(text, np.uint8)
        ends = np.flatnonzero(self.codes == NEWLINE) + 1
        self.lengths = np.diff(ends, prepend=0)
        self.starts = ends - self.lengths

    def starting_with(self, keyword: bytes) -> NDArray[np.bool_]:
        chosen: NDArray[np.bool_] = self.codes.take(self.starts + len(keyword), mode="clip") <= SPACE
        for offset, code in enumerate(keyword):
            chosen &= self.codes.take(self.starts + offset, mode="clip") == code
        return chosen

    def line(self, row: int) -> str:
        return _text(self.text[self.starts[row] : self.starts[row] + self.lengths[row]])


class _Contents:
    """What has been read so far. Indices are from zero."""

    def __init__(self) -> None:
        self.vertices: list[FloatArray] = []
        self.colours: list[FloatArray | None] = []
        self.uv: list[FloatArray] = []
        self.triangles: list[IntArray] = []
        self.triangle_uv: list[IntArray] = []
        self.triangle_material: list[NDArray[np.int32]] = []
        self.materials: dict[str, int] = {}
        self.material = -1
        self.n_lines = self.n_vertices = self.n_uv = self.n_triangles = 0
        self.highest_vertex = (-1, 0)  # and its line

    def add(self, text: bytes) -> None:
        block = _Block(text, self.n_lines + 1)
        v, vt, f = _Lines(block, b"v"), _Lines(block, b"vt"), _Lines(block, b"f")
        coloured = bool((v.n_words >= 6).any())
        values = v.columns(3, 6 if coloured else 3)
        v.require(np.isfinite(values[:, :3].sum(axis=1)), "has a coordinate that is not a finite number")
        self.vertices.append(values[:, :3])
        self.colours.append(values[:, 3:] if coloured else None)
        self.uv.append(vt.columns(1, 2))

        switches = np.flatnonzero(block.starting_with(b"usemtl"))
        names = (" ".join(block.line(row).split()[1:]) for row in switches.tolist())
        in_use = [self.material, *(self.materials.setdefault(name, len(self.materials)) for name in names)]
        if len(f.rows):
            polygon = self._add_faces(f, v.rows, vt.rows)
            self.triangle_material.append(np.array(in_use, np.int32)[np.searchsorted(switches, f.rows)][polygon])
        self.material = in_use[-1]
        self.n_lines += len(block.starts)
        self.n_vertices += len(v.rows)
        self.n_uv += len(vt.rows)
        check_count(self.n_vertices, MAX_VERTICES, "vertices")
        check_count(self.n_triangles, MAX_TRIANGLES, "triangles")
        check_count(self.n_uv, 3 * MAX_TRIANGLES, "texture coordinates")
        check_count(len(self.materials), MAX_MATERIALS, "materials")

    def _add_faces(self, f: _Lines, vertex_rows: IntArray, uv_rows: IntArray) -> IntArray:
        f.require(f.n_words >= 3, "is a face with fewer than three corners")
        # A corner is v, v/vt, v//vn or v/vt/vn: a number follows every slash that a digit or a sign follows.
        face = np.repeat(np.arange(len(f.rows)), f.n_words)
        slashes = np.flatnonzero(f.codes == SLASH)
        n_numbers, has_uv = np.ones(len(face), np.int64), np.zeros(len(face), bool)
        if len(slashes):
            filled = (f.codes[slashes + 1] > SPACE) & (f.codes[slashes + 1] != SLASH)
            first_slash = np.searchsorted(slashes, f.word_starts)
            bounds = np.append(first_slash, len(slashes))
            n_numbers += np.diff(np.append(0, np.cumsum(filled))[bounds])
            has_uv = (np.diff(bounds) > 0) & filled.take(first_slash, mode="clip")
            same_form = n_numbers == n_numbers[f.first_word][face]
            f.require(np.logical_and.reduceat(same_form, f.first_word), "has an incomplete corner")
        values = f.numbers(f.codes.tobytes().replace(b"/", b" "), np.int64, np.add.reduceat(n_numbers, f.first_word))
        place = np.cumsum(n_numbers) - n_numbers

        def from_zero(index: IntArray, n_before: int, rows: IntArray) -> IntArray:
            if (index >= 0).all():
                return index - 1
            return np.where(index < 0, index + n_before + np.searchsorted(rows, f.rows)[face], index - 1)

        vertex = from_zero(values[place], self.n_vertices, vertex_rows)
        if vertex.min() < 0:
            f.refuse(int(face[vertex.argmin()]), "refers to a vertex that is not in the file")
        self.highest_vertex = max(self.highest_vertex, (int(vertex.max()), f.line_number(face[vertex.argmax()])))
        corners, polygon = fan(f.n_words)
        self.triangles.append(vertex[corners])
        self.n_triangles += len(corners)
        if has_uv.any():
            uv = from_zero(np.where(has_uv, values.take(place + 1, mode="clip"), 0), self.n_uv, uv_rows)
            self.triangle_uv.append(uv[corners])
        else:
            self.triangle_uv.append(np.broadcast_to(np.int64(-1), corners.shape))
        return polygon


def _check_complete(data: bytes, vertices: FloatArray, triangles: IntArray) -> None:
    """OBJ has no end mark, so a file that is cut between two lines, or inside one, is known only by its signs."""
    stated = re.search(rb"(?m)^# Faces: (\d{1,12})\s", data[:2000])
    if stated and int(stated[1]) > len(triangles):
        raise UnreadableFile(f"It is cut short: it announces {int(stated[1])} faces and holds {len(triangles)}.")
    end = data[-4096:].replace(b"\r", b"\n")
    last_line = end.rstrip().rpartition(b"\n")[2]
    # Comments, curves and points are written after the last face.
    if last_line.startswith((b"#", b"l ", b"p ")) or len(triangles) < 100:
        return
    if last_line.startswith((b"f", b"v")) and end.endswith(last_line):
        recent = vertices[triangles[-10_000:]]
        longest_edge = np.linalg.norm(recent - np.roll(recent, 1, axis=1), axis=2).max(axis=1)
        if longest_edge[-1] > 2 * np.quantile(longest_edge[:-1], 0.99):
            raise UnreadableFile(
                "It seems cut short: its last line is unfinished, and the surface does not add up. "
                "If it is whole, end it with a line break."
            )
    is_used = np.bincount(triangles.ravel(), minlength=len(vertices)) > 0
    is_counted = stated and end.endswith(b"\n") and int(stated[1]) == len(triangles)
    if (~is_used).mean() > MAX_LOOSE and not is_counted:
        # A vertex that was merged with its twin is left over too, but leaves no gap.
        place = weld(vertices)[1]
        if (n_loose := np.count_nonzero(~np.isin(place, place[is_used]))) > MAX_LOOSE * len(vertices):
            raise UnreadableFile(
                f"It seems cut short: {n_loose:,} of its {len(vertices):,} vertices are in no triangle. "
                "If it was cropped on purpose, remove those vertices, or add a last line '# end'."
            )
