"""Finding the materials and textures that a mesh names, inside its upload and nowhere else."""

import io
import posixpath
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from analytics.arrays import FloatArray, IntArray
from landmarking.mesh import Texture

TEXTURE_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "TGA", "WEBP")
MAX_TEXTURES = 64
MAX_TEXTURE_PIXELS = 150_000_000


class Folder(Mapping[str, bytes]):
    """The files of a folder and of its direct subfolders, read when asked for."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def __contains__(self, name: object) -> bool:
        if not isinstance(name, str) or name.startswith("/") or ":" in name or ".." in name.split("/"):
            return False
        try:
            return (self.root / name).is_file()
        except OSError:
            return False

    def __getitem__(self, name: str) -> bytes:
        if name not in self:
            raise KeyError(name)
        return (self.root / name).read_bytes()

    def __iter__(self) -> Iterator[str]:
        for pattern in ("*", "*/*"):
            yield from (path.relative_to(self.root).as_posix() for path in self.root.glob(pattern))

    def __len__(self) -> int:
        return sum(1 for _ in self)


class LinkedFiles:
    """Resolves names as a scanner wrote them, such as `E:\\my scans\\Face.JPG`, and remembers what it found."""

    def __init__(self, mesh_name: str, files: Mapping[str, bytes]) -> None:
        self.mesh_name = mesh_name
        self.files = files
        self.found: list[str] = []

    @cached_property
    def _by_folded_name(self) -> dict[str, str]:
        return {_fold(name): name for name in self.files}

    def find(self, written: str, *, beside: str | None = None) -> str | None:
        # The rest of the upload is not searched: there, a file of the same name is another person's face.
        parts = written.strip().strip('"').replace("\\", "/").split("/")[-8:]
        tails = ["/".join(parts[start:]) for start in range(len(parts))] + [f"textures/{parts[-1]}"]
        folders = dict.fromkeys(posixpath.dirname(name) for name in (beside or self.mesh_name, self.mesh_name))
        for folder in folders:
            for tail in tails:
                path = posixpath.normpath(posixpath.join(folder, tail.lstrip("/")))
                name = path if path in self.files else self._by_folded_name.get(_fold(path))
                if name is not None and name in self.files:
                    if name not in self.found:
                        self.found.append(name)
                    return name
        return None

    def read(self, name: str | None) -> bytes | None:
        return None if name is None else self.files[name]


def _fold(name: str) -> str:
    # macOS stores accented letters decomposed, and Windows ignores case.
    return unicodedata.normalize("NFC", name).casefold()


def build_texture(
    images: Sequence[bytes | None], uv: FloatArray, triangle_uv: IntArray, triangle_image: IntArray
) -> Texture | None:
    """The texture, without the images that are missing or damaged; None if no triangle is left with one.

    -1 in triangle_uv or triangle_image means that the triangle has none.
    """
    renumber = np.full(len(images) + 1, -1)
    kept: list[bytes] = []
    for index, image in enumerate(images[:MAX_TEXTURES]):
        if image is not None and _decodes(image):
            renumber[index] = len(kept)
            kept.append(image)
    if not kept:
        return None
    triangle_image = np.where(triangle_uv.min(axis=1) < 0, -1, renumber[triangle_image])
    if (triangle_image < 0).all():
        return None
    uv = np.nan_to_num(uv, posinf=0, neginf=0)
    return Texture(tuple(kept), uv, np.maximum(triangle_uv, 0), triangle_image)


def _decodes(data: bytes) -> bool:
    from PIL import Image

    try:
        with Image.open(io.BytesIO(data), formats=TEXTURE_FORMATS) as image:
            if image.width * image.height > MAX_TEXTURE_PIXELS:
                return False
            image.draft(None, (1, 1))
            image.load()
    except MemoryError:
        raise
    except Exception:  # Pillow's decoders raise errors of many kinds
        return False
    return True
