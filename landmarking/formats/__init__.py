"""Readers and writers, a module per format.

A reader raises UnreadableFile with the cause. Its caller knows what the user calls the file, and adds that.
"""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path, PurePosixPath

from landmarking.errors import UnreadableFile
from landmarking.formats import glb, obj, ply, stl
from landmarking.formats.linked import Folder, LinkedFiles
from landmarking.formats.polygons import MAX_MESH_BYTES, MAX_VERTICES, check_count
from landmarking.mesh import Mesh

MESH_SUFFIXES = (".obj", ".ply", ".stl", ".glb")
IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".dcm", ".dicom")
VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi")


def read_mesh(path: str | PathLike[str]) -> Mesh:
    """Read a mesh from disk. Its materials and textures are looked for in its own folder and below."""
    path = Path(path)
    try:
        check_count(path.stat().st_size, MAX_MESH_BYTES, "bytes")
        return _read(path.name, path.read_bytes(), Folder(path.parent))
    except OSError as error:
        raise UnreadableFile(f"It cannot be opened: {error.strerror}.") from error


def read_mesh_files(name: str, files: Mapping[str, bytes]) -> Mesh:
    """Read the mesh `name` of an upload. `files` is keyed by path with forward slashes, and may load lazily."""
    return _read(name, files[name], files)


def companions(name: str, files: Mapping[str, bytes]) -> list[str]:
    """The other keys of `files` that the mesh `name` refers to: its materials and textures."""
    linked = LinkedFiles(name, files)
    suffix = PurePosixPath(name).suffix.lower()
    if suffix == ".obj":
        obj.texture_files(files[name], linked)
    elif suffix == ".ply":
        ply.texture_files(files[name], linked)
    return linked.found


def _read(name: str, data: bytes, files: Mapping[str, bytes]) -> Mesh:
    check_count(len(data), MAX_MESH_BYTES, "bytes")
    suffix = PurePosixPath(name).suffix.lower()
    if suffix not in MESH_SUFFIXES:
        raise UnreadableFile("It is not an OBJ, PLY, STL or GLB mesh.")
    if not data:
        raise UnreadableFile("It is empty.")
    if suffix == ".obj":
        return obj.read_obj(data, LinkedFiles(name, files))
    if suffix == ".ply":
        return ply.read_ply(data, LinkedFiles(name, files))
    mesh = stl.read_stl(data) if suffix == ".stl" else glb.read_glb(data)
    check_count(len(mesh.vertices), MAX_VERTICES, "vertices")  # known only once they are welded
    return mesh
