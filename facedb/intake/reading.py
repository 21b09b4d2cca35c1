"""Read one scan of an upload into all that is stored of it."""

import gzip
import hashlib
import posixpath
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from facedb import limits
from facedb.intake.staged import StagedFiles
from landmarking.formats import companions, read_mesh_files
from landmarking.formats.dicom import Spacing
from landmarking.formats.image import MAX_IMAGE_BYTES, preview_image
from landmarking.formats.polygons import check_count
from landmarking.formats.preview import preview_glb
from landmarking.formats.video import MAX_READING_SECONDS, preview_clip
from landmarking.isolation import Lent, isolated
from landmarking.mesh import Mesh

# As ScanKind has them. A reader's helper uses this module, and has no database.
MESH, VIDEO, RADIOGRAPH = "mesh", "video", "radiograph"


@dataclass(frozen=True)
class ReadScan:
    name: str
    sha256: str
    originals: dict[str, bytes]  # by path from the main file's folder
    preview: bytes
    fields: dict[str, Any]  # of the Scan
    mesh: Mesh | None = None  # its shape alone
    spacing: Spacing | None = None

    @property
    def lacks_texture(self) -> bool:
        """It names materials or a texture, and has no colour."""
        head = self.originals[posixpath.basename(self.name)][:100_000]
        return (
            self.mesh is not None and not self.fields["is_textured"] and (b"mtllib" in head or b"TextureFile" in head)
        )


def read_scan(name: str, staged: StagedFiles, kind: str) -> ReadScan:
    """Raises UnreadableFile, also where the file hangs or crashes its reader."""
    taken: dict[str, bytes] = {}

    def take(path: str) -> bytes:
        if path not in taken:
            limit = limits.MAX_SCAN_BYTES if kind in (MESH, VIDEO) else MAX_IMAGE_BYTES
            check_count(sum(map(staged.size, [*taken, path])), limit, "bytes with its textures" if taken else "bytes")
            taken[path] = staged[path]
        return taken[path]

    data = take(name)
    if kind != MESH:
        return read_picture(name, data, kind)
    paths, preview, fields, mesh = isolated(_read_mesh, name, _Upload(dict.fromkeys(staged), Lent(take)))
    originals = {own: taken[path] for own, path in paths.items()}
    return ReadScan(name, hashlib.sha256(data).hexdigest(), originals, preview, fields, mesh)


def read_picture(name: str, data: bytes, kind: str) -> ReadScan:
    """An image or a clip, which needs no other file."""
    sha256 = hashlib.sha256(data).hexdigest()
    image = (
        isolated(preview_clip, data, seconds=MAX_READING_SECONDS) if kind == VIDEO else isolated(preview_image, data)
    )
    size = {"preview_type": image.content_type, "width_px": image.width, "height_px": image.height}
    spacing = image.spacing if kind == RADIOGRAPH else None
    return ReadScan(name, sha256, {posixpath.basename(name): data}, image.data, size, spacing=spacing)


@dataclass
class _Upload(Mapping[str, bytes]):
    """As a helper sees it: it has the names, and fetches a file when it first needs it."""

    held: dict[str, bytes | None]
    take: Any

    def __getitem__(self, name: str) -> bytes:
        if (data := self.held[name]) is None:
            data = self.held[name] = self.take(name)
        return data

    def __contains__(self, name: object) -> bool:
        return name in self.held

    def __iter__(self) -> Iterator[str]:
        return iter(self.held)

    def __len__(self) -> int:
        return len(self.held)


def _read_mesh(name: str, upload: _Upload) -> tuple[dict[str, str], bytes, dict[str, Any], Mesh]:
    """Returns first the mesh's files, by their path from its folder."""
    folder, main = posixpath.split(name)
    paths = {posixpath.relpath(f"/{path}", f"/{folder}"): path for path in (name, *companions(name, upload))}
    mesh = read_mesh_files(main, {own: upload[path] for own, path in paths.items()})
    fields = {
        "preview_type": "model/gltf-binary",
        "n_vertices": len(mesh.vertices),
        "is_textured": mesh.texture is not None or mesh.colours is not None,
    }
    return paths, gzip.compress(preview_glb(mesh), 6, mtime=0), fields, replace(mesh, colours=None, texture=None)
