"""STL, binary and text. It lists every triangle's corners separately, so they are welded here."""

import re

import numpy as np
from numpy.typing import NDArray

from landmarking.errors import UnreadableFile
from landmarking.formats.polygons import MAX_TRIANGLES, check_count, parse_numbers, weld
from landmarking.mesh import Mesh

HEADER_BYTES = 84
MAX_NAMES = 10_000  # of solids, which may hold any word
BAD_FACET = "A facet does not have three vertices of three numbers each."
FACET = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attribute", "<u2")])


def read_stl(data: bytes) -> Mesh:
    # Binary files may start with "solid" too. Their count of triangles always has a byte that text has not.
    is_text = re.match(rb"(?i)(\xef\xbb\xbf)?\s*solid", data) and not re.search(rb"[\0-\x08]", data[:HEADER_BYTES])
    corners = _text_corners(data) if is_text else _binary_corners(data)
    with np.errstate(invalid="ignore"):
        first, place = weld(corners)
        return Mesh(corners[first].astype(np.float64), place.reshape(-1, 3))


def _binary_corners(data: bytes) -> NDArray[np.floating]:
    n_stated = int.from_bytes(data[80:HEADER_BYTES], "little")
    n_held = (len(data) - HEADER_BYTES) // FACET.itemsize
    if n_held != n_stated:
        raise UnreadableFile(
            f"It is cut short or not an STL: it announces {n_stated} triangles and holds {max(n_held, 0)}."
        )
    check_count(n_stated, MAX_TRIANGLES, "triangles")
    return np.frombuffer(data, FACET, n_stated, HEADER_BYTES)["corners"].reshape(-1, 3)


def _text_corners(data: bytes) -> NDArray[np.floating]:
    data = data.lower()
    if b"endsolid" not in data[data.rfind(b"endfacet") + 1 :]:
        raise UnreadableFile("It is cut short: 'endsolid' is missing.")
    check_count(n_facets := data.count(b"endfacet"), MAX_TRIANGLES, "triangles")
    if data.count(b"vertex") > 3 * n_facets + MAX_NAMES:
        raise UnreadableFile(BAD_FACET)
    lines = re.findall(rb"vertex[ \t]+([-+.\dni][^\r\n]*)", data)
    try:
        values = parse_numbers(b"\n".join(lines).replace(b",", b"."))
    except ValueError:
        raise UnreadableFile("A vertex holds something that is not a number.") from None
    if len(values) != 3 * len(lines) or len(lines) != 3 * n_facets:
        raise UnreadableFile(BAD_FACET)
    return values.reshape(-1, 3)
