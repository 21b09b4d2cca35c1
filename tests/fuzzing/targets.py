"""Each reader, with small valid files to start from. A target takes bytes, and goes as far as an upload would."""

import io
import json
import struct
import tempfile
import zipfile
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
import trimesh
from PIL import Image
from pydicom import uid

from analytics.errors import NotEstimable
from analytics.morphometrics.spaces import read_space
from facedb.errors import Refused
from facedb.intake import landmark_files
from landmarking.cohorts import read_cohort
from landmarking.engines.model_file import load_model, with_notes
from landmarking.errors import UnreadableFile
from landmarking.formats import companions, read_mesh_files, redcap
from landmarking.formats.image import preview_image
from landmarking.formats.landmarks import FORMATS, Specimens, read_landmarks, write_landmarks
from landmarking.formats.norms_table import read_norms
from landmarking.formats.ply import ply_bytes
from landmarking.formats.preview import preview_glb
from landmarking.formats.tables import AmbiguousDates
from landmarking.formats.video import frame_image, preview_clip
from landmarking.protocols import protocol_named
from landmarking.trait_tables import read_shapes
from tests.cephalometry import radiographs
from tests.fuzzing import samples
from tests.fuzzing.samples import clip, packed
from tests.landmarking.engines import test_model_file as model_files
from tests.landmarking.engines.studies import FRONTAL, SOLID
from tests.landmarking.formats.test_landmark_files import READ
from tests.landmarking.formats.test_tables import workbook

REFUSALS = (UnreadableFile, Refused, NotEstimable)
TARGETS = {}


def target(seeds):
    """seeds: a function that gives them, since some are slow to make."""

    def register(function):
        TARGETS[function.__name__] = function, seeds
        return function

    return register


def picture(format="PNG", mode="RGB", **options):
    Image.linear_gradient("L").resize((12, 8)).convert(mode).save(out := io.BytesIO(), format, **options)
    return out.getvalue()


def unpacked(data):
    archive = zipfile.ZipFile(io.BytesIO(data))
    return {name: archive.read(name) for name in archive.namelist()}


def exported(kind, **options):
    data = trimesh.creation.box().export(file_type=kind, **options)
    return data.encode() if isinstance(data, str) else data


TEXTURED = {"a.obj": samples.OBJ, "a.mtl": samples.MTL, "a.png": picture()}
CUBE = read_mesh_files("a.obj", TEXTURED)
GLB = preview_glb(CUBE)
GLB_END = 20 + int.from_bytes(GLB[12:16], "little")


def _mesh(name, files):
    companions(name, TEXTURED | files)
    preview_glb(read_mesh_files(name, TEXTURED | files))


@target(lambda: [samples.OBJ, exported("obj"), samples.OBJ + b"f 1 2 3\n" * 100])
def obj(data):
    _mesh("a.obj", {"a.obj": data})


@target(lambda: [samples.MTL])
def mtl(data):
    _mesh("a.obj", {"a.mtl": data})


@target(lambda: [picture(format) for format in ("JPEG", "PNG", "BMP", "TIFF", "TGA", "WEBP")])
def texture(data):
    _mesh("a.obj", {"a.png": data})


@target(lambda: [samples.PLY, ply_bytes(CUBE), exported("ply")])
def ply(data):
    _mesh("a.ply", {"a.ply": data})


@target(lambda: [exported("stl"), exported("stl_ascii")[:2000].rpartition(b"endfacet")[0] + b"endfacet\nendsolid"])
def stl(data):
    _mesh("a.stl", {"a.stl": data})


@target(lambda: [GLB, exported("glb")])
def glb(data):
    _mesh("a.glb", {"a.glb": data})


@target(lambda: [GLB[20:GLB_END], json.dumps(json.loads(GLB[20:GLB_END]) | samples.NODES).encode()])
def glb_description(text):
    glb(struct.pack("<4sIII4s", b"glTF", 2, 20, len(text), b"JSON") + text + GLB[GLB_END:])


def _photographs():
    (exif := Image.Exif()).update({0x0112: 6, 0x013B: "Name"})
    kinds = {"JPEG": ("RGB", "L", "CMYK"), "PNG": ("RGBA", "P", "I;16"), "TIFF": ("RGB", "F", "1")}
    plain = [picture(format, mode, exif=exif) for format, modes in kinds.items() for mode in modes]
    return [*plain, picture("JPEG", progressive=True), picture("TIFF", compression="tiff_lzw")]


@target(_photographs)
def image(data):
    preview_image(data)


def _radiographs():
    pixels = radiographs.PIXELS[:16, :16].copy()
    plain = [
        radiographs.dicom(pixels, "MONOCHROME1", ImagerPixelSpacing=[0.1, 0.2], RescaleSlope=2, RescaleIntercept=1)
    ]
    (deflated := radiographs.dataset(pixels)).file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    return [*plain, radiographs.saved(deflated), *map(radiographs.compressed, radiographs.LOSSLESS)]


@target(_radiographs)
def dicom(data):
    preview_image(data)


@target(lambda: [clip(), clip("matroska"), clip("webm", "libvpx"), clip("avi")])
def video(data):
    preview_clip(data)
    frame_image(io.BytesIO(data), 0.033)


def _landmark_files():
    points = np.arange(408.0).reshape(2, 68, 3) / 4
    written = []
    for kind, each in FORMATS.items():
        n, width = 68 if kind == "emotrics" else 3, each.dimensions[-1]
        names = [str(k + 1) if kind == "emotrics" else f"p{k}" for k in range(n)]
        specimens = Specimens(["a", "b"], names, points[:, :n, :width], {"sex": ["f", "m"]})
        if each.write:
            written.append("".join(write_landmarks(specimens if each.holds_many else specimens.one(0), kind)))
    return [*(text.encode() for text in (*READ, *written)), samples.CLINIFACE, packed({"a.xml": samples.CLINIFACE})]


@target(_landmark_files)
def landmarks(data):
    found = read_landmarks("a.txt", data)
    for kind, each in FORMATS.items():
        if each.write and found.n_dimensions in each.dimensions:
            with suppress(UnreadableFile):
                "".join(write_landmarks(found if each.holds_many else found.one(0), kind)).encode()


def _import(name, data):
    found = landmark_files.read_sent([(name, io.BytesIO(data))], "", lambda path: None)
    found.save(io.BytesIO())


@target(lambda: [samples.LONG, samples.WIDE, *_landmark_files()])
def landmark_import(data):
    _import("a.txt", data)


@target(lambda: [packed({"s/a.pts": b"1 2\n3 4\n", "s/b.xyz": b"1 2\n3 5\n", "s/c.jpg": b""})])
def archive(data):
    _import("a.zip", data)


@cache
def _workbook():
    return workbook(Data=[["Title"], ["subject", "landmark", "x", "y"], ["007", "n", 1.5, 2], ["007", "sn", True, 4]])


@target(lambda: [samples.SUBJECTS, samples.REDCAP, samples.REDCAP.decode().encode("utf-16"), _workbook()])
def table(data):
    export = redcap.read_export("a", data, _dictionary(), {"subject", "record_id"})
    redcap.visit_labels(export.table, [True] * len(export.table))
    for key in export.table.columns[:20]:
        export.table.numbers(key, problems=[])
        with suppress(AmbiguousDates):
            export.table.dates(key, problems=[])


@target(lambda: [unpacked(_workbook())["xl/worksheets/sheet1.xml"]])
def worksheet(data):
    table(packed(unpacked(_workbook()) | {"xl/worksheets/sheet1.xml": data}))


@cache
def _dictionary():
    return redcap.read_dictionary("a", samples.DICTIONARY)


@target(lambda: [samples.DICTIONARY])
def dictionary(data):
    redcap.read_export("a", samples.REDCAP, redcap.read_dictionary("a", data), ())


@target(lambda: [samples.NORMS])
def norms(data):
    read_norms("a", data)


@target(lambda: [samples.LONG, samples.RATINGS])
def cohort(data):
    read_cohort("a", data, with_face=False)


@target(lambda: [samples.LONG, samples.TWINS, samples.TRAITS])
def traits(data):
    read_shapes("a", data, with_face=False)


def _protocols():
    measured = {"measurements": [{"name": "w", "kind": "distance", "landmarks": ["ex_l", "ex_r"]}]}
    few = FRONTAL.to_dict() | {"drawing": [[[0, 0], [1, 1]]], "contours": [["18", "22"]]}
    return [json.dumps(each).encode() for each in (SOLID.to_dict() | measured, few)]


@target(_protocols)
def protocol(data):
    with tempfile.NamedTemporaryFile(suffix=".json") as file:
        Path(file.name).write_bytes(data)
        try:
            read = protocol_named(file.name)
        except ValueError as error:
            if "is not a protocol" not in str(error):
                raise
            raise UnreadableFile from error
    assert read.template.shape[0] == len(read.mirror_order) and not read.changed_since(read)
    assert read.skeletal is not None and read.measurements_in_use is not None


@target(lambda: [model_files.FILE])
def model(data):
    load_model(with_notes(data, {}))


@target(lambda: [model_files.TEXT.encode()])
def model_description(text):
    model(model_files.rewritten(text.decode(errors="replace")))


@cache
def _space():
    from analytics.analyses import analyses
    from tests.analytics.shapes import faces, noise

    return (
        analyses()["pca"]
        .run(faces(noise(np.random.default_rng(0), 6)))
        .attachment("space.npz", with_faces=False)
        .content
    )


@target(lambda: [_space()])
def space(data):
    read_space(data)
