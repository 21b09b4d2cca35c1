"""Photographs and radiographs: JPEG, PNG and TIFF, turned upright by their EXIF orientation, and DICOM."""

import io
from dataclasses import dataclass

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from analytics.arrays import ByteArray, FloatArray
from landmarking.errors import UnreadableFile
from landmarking.formats.dicom import Spacing, is_dicom, read_dicom
from landmarking.formats.polygons import check_count

MAX_IMAGE_BYTES = 300_000_000
MAX_PIXELS = 80_000_000
MAX_SIDE = 65_500  # the most that a JPEG holds
FORMATS = ("JPEG", "PNG", "TIFF")
EXIF_TURNS = {
    2: (-1, 0, 0, 1), 3: (-1, 0, 0, -1), 4: (1, 0, 0, -1),
    5: (0, 1, 1, 0), 6: (0, 1, -1, 0), 7: (0, -1, -1, 0), 8: (0, -1, 1, 0),
}  # fmt: skip


@dataclass(frozen=True)
class Preview:
    """What browsers get: the upright pixels at full size, so that points fit, and nothing else of the file."""

    data: bytes
    content_type: str
    width: int
    height: int
    spacing: Spacing | None = None  # where a DICOM file gives it


def read_image(data: bytes) -> ByteArray:
    """The upright image: (height, width) if it is grey, else (height, width, 3)."""
    return np.asarray(_decode(data)[0])


def preview_image(data: bytes) -> Preview:
    image, spacing = _decode(data)
    image.info.clear()
    out = io.BytesIO()
    # Radiographs are viewed with their contrast stretched, which would show a JPEG's blocks.
    if image.mode == "L":
        image.save(out, "PNG", compress_level=3)
        return Preview(out.getvalue(), "image/png", *image.size, spacing)
    image.save(out, "JPEG", quality=92, subsampling=0)
    return Preview(out.getvalue(), "image/jpeg", *image.size)


def exif_turn(head: bytes) -> FloatArray | None:
    """The matrix by which (x, y) in a file's raw pixels turn upright, about the middle. None where nothing turns."""
    try:
        orientation = Image.open(io.BytesIO(head), formats=FORMATS).getexif().get(ExifTags.Base.Orientation, 1)
        return np.reshape(EXIF_TURNS[orientation], (2, 2)).astype(float)
    except Exception:  # Pillow's errors are of many kinds, and DICOM has no orientation
        return None


def _decode(data: bytes) -> tuple[Image.Image, Spacing | None]:
    check_count(len(data), MAX_IMAGE_BYTES, "bytes")
    if not is_dicom(data):
        return _upright(data), None
    radiograph = read_dicom(data, MAX_PIXELS)
    image = _eight_bits(Image.fromarray(radiograph.pixels))
    size = round(image.width * radiograph.stretch[0]), round(image.height * radiograph.stretch[1])
    return image.resize(size, Image.Resampling.BICUBIC), radiograph.spacing


def _upright(data: bytes) -> Image.Image:
    try:
        image: Image.Image = Image.open(io.BytesIO(data), formats=FORMATS)
        check_count(image.width * image.height, MAX_PIXELS, "pixels")
        check_count(max(image.size), MAX_SIDE, "pixels a side")
        image.load()
        ImageOps.exif_transpose(image, in_place=True)
        return _eight_bits(image)
    except (UnreadableFile, MemoryError):
        raise
    except UnidentifiedImageError:
        raise UnreadableFile("It is not a JPEG, PNG, TIFF or DICOM image.") from None
    except Image.DecompressionBombError:
        raise UnreadableFile(f"It has more than {MAX_PIXELS:,} pixels, which is the limit.") from None
    except Exception as error:  # Pillow's decoders raise errors of many kinds
        raise UnreadableFile("It is damaged or cut short.") from error


def _eight_bits(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        # Detectors fill 10, 12 or 14 of the 16 bits, so the range comes from the values.
        values = np.nan_to_num(np.asarray(image, np.float32), posinf=0, neginf=0)
        low, span = values.min(), np.ptp(values) or 1
        return Image.fromarray(np.rint((values - low) * (255 / span)).astype(np.uint8))
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    if image.has_transparency_data:
        # What is transparent may have been erased on purpose, so it must not show through.
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert(mode)
