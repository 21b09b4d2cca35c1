"""Files past a limit. Each case is (the file's name, what its refusal must say, a function that makes it)."""

import io
import json
import struct
import zipfile
import zlib
from fractions import Fraction

import numpy as np
import xlsxwriter
from django.core.files import File

from facedb.errors import Refused
from facedb.intake.landmark_files import read_files
from facedb.intake.reading import read_scan
from facedb.intake.staged import StagedFiles
from landmarking.errors import UnreadableFile
from tests.fuzzing.samples import clip, packed

KINDS = dict.fromkeys(("obj", "ply", "stl", "glb"), "mesh") | {"png": "frontal_photo", "dcm": "radiograph"}
KINDS |= dict.fromkeys(("mp4", "webm", "avi"), "video")


def refusal(name, file):
    """What an upload, or else an import of landmarks, says of the file."""
    try:
        if name.rpartition(".")[2] not in (*KINDS, "zip"):
            read_files([File(file, name)])
        staged = StagedFiles.at_hand([File(file, name)])
        for path in staged:
            read_scan(path, staged, KINDS[path.rpartition(".")[2]])
    except (Refused, UnreadableFile) as error:
        return str(error)
    return " ".join(staged.faults.values())


def ply(n_vertices):
    axes = "".join(f"property float {axis}\n" for axis in "xyz")
    return f"ply\nformat binary_little_endian 1.0\nelement vertex {n_vertices}\n{axes}end_header\n".encode() + bytes(99)


def glb(n_copies, n_points=30_000):
    tree = {
        "scenes": [{"nodes": list(range(n_copies))}],
        "nodes": [{"mesh": 0}] * n_copies,
        "meshes": [{"primitives": [{"attributes": {"POSITION": 0}}]}],
        "accessors": [{"bufferView": 0, "componentType": 5126, "type": "VEC3", "count": n_points}],
        "bufferViews": [{"buffer": 0, "byteLength": 12 * n_points}],
        "buffers": [{}],
    }
    text = json.dumps(tree).encode()
    return struct.pack("<4sIII4s", b"glTF", 2, 20, len(text), b"JSON") + text + bytes(8 + 12 * n_points)


def png(width, height):
    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    chunks = (header, b"IDAT" + zlib.compress(bytes(1000)), b"IEND")
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(each) - 4) + each + struct.pack(">I", zlib.crc32(each)) for each in chunks
    )


def dicom(n_padding=0, **tags):
    from pydicom import uid

    from tests.cephalometry.radiographs import dataset, saved

    made = dataset(**tags)
    if n_padding:
        made.file_meta.TransferSyntaxUID, made.PixelData = uid.DeflatedExplicitVRLittleEndian, bytes(n_padding)
    return saved(made)


def vast_frame(side):
    import av

    with av.open(out := io.BytesIO(), "w", format="avi") as file:
        stream = file.add_stream("mpeg4", rate=30, width=side, height=side)
        file.mux(stream.encode(av.VideoFrame.from_ndarray(np.zeros((side * 3 // 2, side), np.uint8), "yuv420p")))
        file.mux(stream.encode())
    return out.getvalue()


def indexed(n_members, n_bytes=1):
    """A zip whose index lists its one member many times."""
    data = packed({"a.obj": b"v"})
    start, end = data.index(b"PK\1\2"), data.index(b"PK\5\6")
    index = (data[start : start + 24] + struct.pack("<I", n_bytes) + data[start + 28 : end]) * n_members
    return data[:start] + index + struct.pack("<4sHHHHIIH", b"PK\5\6", 0, 0, 1, 1, len(index), start, 0)


def bzipped():
    with zipfile.ZipFile(out := io.BytesIO(), "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("a.obj", bytes(1000))
    return out.getvalue()


def workbook(far_cell="F1", n_padding=0):
    with xlsxwriter.Workbook(out := io.BytesIO()) as book:
        (sheet := book.add_worksheet()).write_row(0, 0, ["subject", "landmark", "x", "y"])
        sheet.write(far_cell, 1)
    if n_padding:
        with zipfile.ZipFile(out, "a", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("xl/more.xml", b" " * n_padding)
    return out.getvalue()


HEADER = b"subject,landmark,x,y\n"
SMALL = {
    "PLY that claims a billion vertices": ("a.ply", "10,000,000 vertices", lambda: ply(10**9)),
    "PLY that claims nine million and holds none": ("a.ply", "cut short", lambda: ply(9 * 10**6)),
    "STL that claims four billion triangles": ("a.stl", "cut short", lambda: bytes(80) + b"\xff" * 54),
    "OBJ of one endless line": ("a.obj", "line of more than", lambda: b"v " + b"1 " * 2**21),
    "GLB that places one mesh 5,000 times": ("a.glb", "30,000,000 vertices", lambda: glb(5000)),
    "PNG of 81 megapixels": ("a.png", "80,000,000 pixels", lambda: png(9000, 9000)),
    "PNG of 10 gigapixels": ("a.png", "80,000,000 pixels", lambda: png(10**5, 10**5)),
    "PNG of one long row": ("a.png", "pixels a side", lambda: png(70_000, 1)),
    "DICOM that claims 4 gigapixels": ("a.dcm", "80,000,000 pixels", lambda: dicom(Rows=65535, Columns=65535)),
    "Clip of 6 minutes": ("a.mp4", "longer than 5 minutes", lambda: clip(n_frames=36, rate=Fraction(1, 10))),
    "The same, with no length in its header": (
        "a.webm",
        "longer than 5 minutes",
        lambda: clip("webm", "libvpx", n_frames=36, rate=Fraction(1, 10), options={"live": "1"}),
    ),
    "Zip of 10,001 files": ("a.zip", "10,000 files", lambda: indexed(10_001)),
    "Zip of a million files": ("a.zip", "too many files", lambda: indexed(10**6)),
    "Zip that unpacks to 80 GB": ("a.zip", "50 GB", lambda: indexed(20, 4 * 10**9)),
    "Zip with a member that unpacks to 900 MB": ("a.zip", "200 times", lambda: indexed(1, 9 * 10**8)),
    "Zip packed with bzip2": ("a.zip", "unusual method", bzipped),
    "Workbook with a cell in the last corner": ("a.xlsx", "far from its table", lambda: workbook("XFD1048576")),
    "Table of 10,001 columns": ("a.csv", "10000 columns", lambda: HEADER[:-1] + b",a" * 10_000),
    "JSON nested 100,000 deep": ("a.json", "nested more than 32", lambda: b'{"a":' + b"[" * 10**5),
    "XML with entities": ("a.pp", "entities", lambda: b'<!DOCTYPE a [<!ENTITY b "c">]><PickedPoints/>'),
    "TPS of 200 million empty coordinates": (
        "a.tps",
        "100,000,000 coordinates",
        lambda: b"LM=10000\n" + b"1 2\n" * 10_000 + b"LM=0\n" * 10_000,
    ),
}
LARGE = {
    "OBJ of 10,000,001 vertices": ("a.obj", "10,000,000 vertices", lambda: b"\nv 0 0 0" * (10**7 + 1)),
    "Image of 301 MB": ("a.png", "300,000,000 bytes", lambda: bytes(301 * 10**6)),
    "DICOM that inflates to 330 MB": ("a.dcm", "when unpacked", lambda: dicom(330 * 10**6)),
    "Clip of 36 megapixels a frame": ("a.avi", "pixels a frame", lambda: vast_frame(6000)),
    "Workbook that inflates to 60 MB": ("a.xlsx", "200 times", lambda: workbook(n_padding=6 * 10**7)),
    "Workbook with a far cell in column T": ("a.xlsx", "far from its table", lambda: workbook("T1048576")),
    "Table of 20,000,001 rows": ("a.csv", "20,000,000 rows", lambda: HEADER + b"1,n,2,3\n" * (2 * 10**7)),
    "JSON of 51 MB": ("a.json", "50,000,000 bytes", lambda: b'{"a":[' + b"[]," * (17 * 10**6)),
}
