import io
from contextlib import suppress

import numpy as np
import pytest
from django.core.files.base import ContentFile
from django.urls import reverse
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from pydicom import Dataset, dcmread, encaps, uid

from facedb.actions.uploads import upload_scans
from facedb.models import Scan
from landmarking.errors import UnreadableFile
from landmarking.formats.dicom import Spacing, read_dicom
from landmarking.formats.image import preview_image, read_image
from tests.cephalometry.radiographs import LOSSLESS, PATIENT, PIXELS, compressed, dataset, dicom, saved

SHOWN = PIXELS * (255 / 4095)


def test_bone_is_bright_whichever_way_the_file_stores_it_and_no_window_cuts_the_soft_tissue_away():
    inverse = dicom(4095 - PIXELS, "MONOCHROME1", PresentationLUTShape="INVERSE")
    for data in (dicom(), inverse, dicom(WindowCenter=3000, WindowWidth=500, RescaleSlope=2, RescaleIntercept=-9)):
        np.testing.assert_allclose(read_image(data), SHOWN, atol=0.51)
    grey = np.rint(SHOWN).astype(np.uint8)
    np.testing.assert_array_equal(read_image(dicom(np.dstack([grey] * 3), "RGB")), grey)


def test_the_files_own_curve_is_applied():
    curve = Dataset()
    curve.add_new("LUTDescriptor", "US", [4096, 0, 16])
    curve.add_new("LUTData", "OW", np.rint(1000 * np.sqrt(np.arange(4096))).astype("<u2").tobytes())
    np.testing.assert_allclose(read_image(dicom(VOILUTSequence=[curve])), 255 * np.sqrt(PIXELS / 4095), atol=0.6)


@pytest.mark.parametrize("syntax", LOSSLESS)
def test_lossless_compression_changes_no_pixel(syntax):
    data = compressed(syntax)
    assert dcmread(io.BytesIO(data)).file_meta.TransferSyntaxUID.is_compressed
    np.testing.assert_array_equal(read_image(data), read_image(dicom()))


def test_a_frame_that_crashes_its_decoder_is_refused():
    data = bytearray(compressed("JPEGLosslessProcess14_1"))
    data[data.index(b"\xff\xc3") + 4] = 17  # bits a sample
    with pytest.raises(UnreadableFile, match="damaged"):
        read_image(bytes(data))


def encapsulated(syntax, frame):
    made = dataset(np.rint(SHOWN).astype(np.uint8))
    made.PixelData, made.file_meta.TransferSyntaxUID = encaps.encapsulate([frame]), syntax
    return saved(made)


def test_jpeg_and_deflated_files_are_read_and_one_that_inflates_too_far_is_refused():
    Image.fromarray(np.rint(SHOWN).astype(np.uint8)).save(jpeg := io.BytesIO(), "JPEG", quality=100)
    np.testing.assert_allclose(read_image(encapsulated(uid.JPEGBaseline8Bit, jpeg.getvalue())), SHOWN, atol=3)
    made = dataset()
    made.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    np.testing.assert_allclose(read_image(saved(made)), SHOWN, atol=0.51)
    with pytest.raises(UnreadableFile, match="bytes when unpacked"):
        read_dicom(saved(made), max_pixels=500)


DETECTOR = {"ImagerPixelSpacing": [0.11, 0.11]}


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ({"PixelSpacing": [0.1, 0.1]}, Spacing(0.1)),
        ({"PixelSpacing": [0.1, 0.1], **DETECTOR}, Spacing(0.1)),
        ({"PixelSpacing": [0.11, 0.11], **DETECTOR}, Spacing(0.11, at_detector=True)),
        ({"EstimatedRadiographicMagnificationFactor": 1.1, **DETECTOR}, Spacing(pytest.approx(0.1))),
        ({"DistanceSourceToDetector": 1650, "DistanceSourceToPatient": 1500, **DETECTOR}, Spacing(pytest.approx(0.1))),
        ({"NominalScannedPixelSpacing": [0.085, 0.085]}, Spacing(0.085, at_detector=True)),
        ({"PixelSpacing": [1, 1]}, None),
        ({"PixelSpacing": [0, 0]}, None),
        ({}, None),
    ],
)
def test_the_scale_is_the_patients_where_the_file_allows_and_says_so_where_not(tags, expected):
    assert preview_image(dicom(**tags)).spacing == expected


def test_oblong_pixels_are_made_square():
    preview = preview_image(dicom(PixelSpacing=[0.2, 0.1]))  # between rows, then between columns
    assert (preview.width, preview.height, preview.spacing) == (48, 64, Spacing(0.1))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (dicom()[:-500], "cut short"),
        (dicom()[:300], "cut short"),
        (dicom(np.stack([PIXELS] * 3)), "volume"),
        (dicom(BurnedInAnnotation="YES"), "written into its pixels"),
        (dicom(Rows=60_000, Columns=60_000), "pixels"),
        (encapsulated(uid.MPEG2MPML, b"00"), "MPEG2.*cannot be read"),
    ],
    ids=range(6),
)
def test_a_file_that_cannot_be_used_gets_its_cause(data, cause):
    with pytest.raises(UnreadableFile, match=cause):
        read_image(data)


@pytest.mark.filterwarnings("ignore::UserWarning")
@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(132, 700), st.integers(0, 255))
def test_a_damaged_header_is_read_or_refused_and_never_crashes(position, value):
    data = bytearray(dicom(PixelSpacing=[0.1, 0.1]))
    data[position] = value
    with suppress(UnreadableFile):
        assert read_image(bytes(data)).dtype == np.uint8


def test_an_upload_takes_its_scale_from_the_file_and_serves_nothing_of_the_patient(cast, client_of, run_jobs):
    files = {"s1.dcm": dicom(PixelSpacing=[0.1, 0.1]), "s2": dicom(**DETECTOR), "DICOMDIR": b"index"}
    named = [(name, ContentFile(data)) for name, data in files.items()]
    upload = upload_scans(cast.a, named, kind="radiograph", by=cast.coordinator)
    run_jobs()

    assert dict(upload.outcomes.values_list("name", "outcome")) == {
        "s1.dcm": "added",
        "s2": "added",
        "DICOMDIR": "ignored",
    }
    scales = Scan.objects.values_list("visit__subject__pseudonym", "scale__mm_per_unit", "scale__basis")
    assert set(scales) == {("s1", 0.1, "declared"), ("s2", 0.11, "assumed")}
    client, scan = client_of(cast.coordinator), Scan.objects.get(file_name="s1.dcm")
    for route in ("scan", "scan-preview", "api-scan-detail", "api-scan-preview"):
        response = client.get(reverse(route, args=[scan.pk]))
        assert response.status_code == 200 and PATIENT.encode() not in response.getvalue()
    for route in ("scan-original", "api-scan-original"):
        assert client.get(reverse(route, args=[scan.pk])).status_code == 404
