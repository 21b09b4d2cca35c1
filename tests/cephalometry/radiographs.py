"""DICOM files with planted pixels, spacing and patient."""

import io
import tempfile
from pathlib import Path

import gdcm
import numpy as np
from pydicom import Dataset, FileMetaDataset, uid

LOSSLESS = ["JPEGLosslessProcess14_1", "JPEGLSLossless", "JPEG2000Lossless", "RLELossless"]
PATIENT = "Marker^Patient"
# A bright mark at the top left, and a ramp that tells 12 bits from 8.
PIXELS = np.tile(np.linspace(0, 2000, 48), (32, 1)).astype(np.uint16)
PIXELS[:8, :8] = 4095


def dataset(pixels=PIXELS, colours="MONOCHROME2", **tags):
    made = Dataset()
    made.file_meta = FileMetaDataset()
    made.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    made.SOPClassUID, made.Modality = uid.DigitalXRayImageStorageForPresentation, "DX"
    made.PatientName, made.PatientID, made.PatientBirthDate = PATIENT, PATIENT, "20010203"
    made.set_pixel_data(pixels, colours, 12 if pixels.dtype == np.uint16 else 8)
    made.update(tags)
    return made


def saved(made):
    made.save_as(out := io.BytesIO(), enforce_file_format=True)
    return out.getvalue()


def dicom(*args, **tags):
    return saved(dataset(*args, **tags))


def compressed(syntax):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "x.dcm")).write_bytes(dicom())
        reader, change, writer = gdcm.ImageReader(), gdcm.ImageChangeTransferSyntax(), gdcm.ImageWriter()
        reader.SetFileName(str(path))
        assert reader.Read()
        change.SetTransferSyntax(gdcm.TransferSyntax(getattr(gdcm.TransferSyntax, syntax)))
        change.SetInput(reader.GetImage())
        assert change.Change()
        writer.SetFileName(str(path))
        writer.SetFile(reader.GetFile())
        writer.SetImage(change.GetOutput())
        assert writer.Write()
        return path.read_bytes()
