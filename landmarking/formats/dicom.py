"""Radiographs in DICOM. Only the pixels and their size are read: no tag that concerns the patient ever is."""

import io
import zlib
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from landmarking.errors import UnreadableFile
from landmarking.formats.polygons import check_count
from landmarking.isolation import isolated

if TYPE_CHECKING:
    from pydicom import Dataset

DEFLATED = b"1.2.840.10008.1.2.1.99"
# What a pixel of a radiograph can measure, in mm. Converters write 0 or 1 where they do not know.
PIXEL_MM = (0.005, 0.99)
MAX_ASPECT, MAX_MAGNIFICATION = 4, 2


@dataclass(frozen=True)
class Spacing:
    """at_detector: nothing corrects for the beam's spread, so lengths come out some per cent too long."""

    mm_per_pixel: float
    at_detector: bool = False


@dataclass(frozen=True)
class Radiograph:
    """pixels: bone is bright. stretch: by how much to widen and to heighten them to make them square."""

    pixels: NDArray[Any]
    stretch: tuple[float, float]
    spacing: Spacing | None  # of the square pixels


def is_dicom(data: bytes) -> bool:
    return data[128:132] == b"DICM"


def read_dicom(data: bytes, max_pixels: int) -> Radiograph:
    import pydicom  # slow to import

    try:
        _check_inflated_size(data, 4 * max_pixels)
        dataset = pydicom.dcmread(io.BytesIO(data))
        _check(dataset, max_pixels)
        sides, spacing = _spacing(dataset)
        stretch = sides[1] / min(sides), sides[0] / min(sides)
        check_count(int(dataset.Rows * dataset.Columns * max(stretch)), max_pixels, "pixels")
        if not dataset.file_meta.TransferSyntaxUID.is_compressed:
            return Radiograph(_pixels(dataset), stretch, spacing)
        # One wrong byte can crash GDCM, and a frame may claim to be larger than the tags say.
        memory = 500_000_000 + 40 * dataset.Rows * dataset.Columns
        return Radiograph(isolated(_decompressed, data, memory=memory), stretch, spacing)
    except UnreadableFile:
        raise
    # pydicom and its decoders raise errors of many kinds, whose words may quote the file's tags.
    except Exception:
        raise UnreadableFile("It is a DICOM file that is damaged or cut short.") from None


def _check_inflated_size(data: bytes, most: int) -> None:
    """pydicom inflates a deflated file whole, however large that makes it."""
    end_of_header = 144 + int.from_bytes(data[140:144], "little")
    if DEFLATED not in data[:4096]:
        return
    inflater, n_bytes = zlib.decompressobj(-15), 0
    for start in range(end_of_header, len(data), 2**14):
        if inflater.eof:
            break
        n_bytes += len(inflater.decompress(data[start : start + 2**14]))
        check_count(n_bytes, most, "bytes when unpacked")


def _check(dataset: "Dataset", max_pixels: int) -> None:
    from pydicom.pixels import get_decoder

    if "PixelData" not in dataset:
        raise UnreadableFile("It is a DICOM file without an image, or is cut short.")
    if int(dataset.get("NumberOfFrames") or 1) > 1 or dataset.get("Modality") in ("CT", "MR"):
        raise UnreadableFile("It is a DICOM volume, or a slice of one. Export a lateral projection of it.")
    if dataset.get("BurnedInAnnotation") == "YES":
        raise UnreadableFile(
            "It says that the patient's details are written into its pixels, where annotators would read them. "
            "Export it without annotations."
        )
    check_count(dataset.Rows * dataset.Columns, max_pixels, "pixels")
    syntax = dataset.file_meta.TransferSyntaxUID
    try:
        is_known = get_decoder(syntax).is_available
    except NotImplementedError:
        is_known = False
    if not is_known or (syntax.keyword == "JPEGExtended12Bit" and dataset.BitsAllocated > 8):
        name = syntax.name if syntax.keyword else "a maker's own method"
        raise UnreadableFile(f"Its compression, {name}, cannot be read. Export it uncompressed.")


def _decompressed(data: bytes) -> NDArray[Any]:
    import pydicom

    return _pixels(pydicom.dcmread(io.BytesIO(data)))


def _pixels(dataset: "Dataset") -> NDArray[Any]:
    from pydicom.pixels import apply_color_lut, apply_modality_lut, apply_voi

    pixels, colours = dataset.pixel_array, dataset.PhotometricInterpretation
    if colours == "PALETTE COLOR":
        pixels = apply_color_lut(pixels, dataset)
    if pixels.ndim == 3:
        return pixels[..., :3].mean(axis=2, dtype=np.float32)
    # The file's curve is applied, but not its window: one that suits bone would cut away the soft tissue for good.
    pixels = apply_modality_lut(pixels, dataset)
    if dataset.get("VOILUTSequence"):
        pixels = apply_voi(np.rint(pixels).astype(np.int32), dataset)
    is_inverse = colours == "MONOCHROME1" or dataset.get("PresentationLUTShape") == "INVERSE"
    return pixels.astype(np.float32) * (-1 if is_inverse else 1)


def _spacing(dataset: "Dataset") -> tuple[tuple[float, float], Spacing | None]:
    """Return a pixel's height and width in any unit, and the shorter of them in mm (DICOM PS3.3, 10.7.1)."""
    own, detector, scanned = (
        _pair(dataset, keyword, *PIXEL_MM)
        for keyword in ("PixelSpacing", "ImagerPixelSpacing", "NominalScannedPixelSpacing")
    )
    detector = detector or scanned
    if own and (not detector or not np.allclose(own, detector, rtol=1e-3) or "PixelSpacingCalibrationType" in dataset):
        return own, Spacing(min(own))
    if not detector:
        return _pair(dataset, "PixelAspectRatio", 1, 1e9) or (1, 1), None
    factor, to_detector, to_patient = (
        float(dataset.get(keyword) or 0)
        for keyword in (
            "EstimatedRadiographicMagnificationFactor",
            "DistanceSourceToDetector",
            "DistanceSourceToPatient",
        )
    )
    for magnification in (factor, to_patient and to_detector / to_patient):
        if 1 < magnification < MAX_MAGNIFICATION:
            return detector, Spacing(min(detector) / magnification)
    return detector, Spacing(min(detector), at_detector=True)


def _pair(dataset: "Dataset", keyword: str, least: float, most: float) -> tuple[float, float] | None:
    try:
        height, width = map(float, dataset.get(keyword))
    except (TypeError, ValueError):
        return None
    is_plausible = least <= height <= most and least <= width <= most and 1 / MAX_ASPECT < height / width < MAX_ASPECT
    return (height, width) if is_plausible else None
