"""The demo study's radiographs and profile photographs: drawings, one pair of each skeletal class."""

import numpy as np

from facedb.actions import annotations, scans, transfers, uploads
from facedb.actions.ingest import file_scan
from facedb.actions.protocols import adopt_protocol, adopt_usual_protocol
from facedb.demo.cephalograms import MM_PER_PIXEL, drawn_pair
from facedb.demo.simulation import EXPERT
from facedb.intake.naming import Filing
from facedb.intake.reading import read_picture
from facedb.models import Quality, ScanKind, SourceKind, Study, Subject, User
from facedb.queries.protocols import current_protocol
from facedb.queries.transfers import Pairing
from landmarking.protocols import load_protocol

VISIT = "orthodontic"
JAWS_MM = (-7, 10, 1)
CLICK_PIXELS = 1.5


def fill(study: Study, accounts: dict[str, User]) -> None:
    """The last pair is left for a visitor to transfer."""
    by, rng = accounts["coordinator"], np.random.default_rng(0)
    source = annotations.named_source(study, EXPERT, SourceKind.PERSON, by=by)
    subjects = Subject.objects.filter(centre__study=study).order_by("pseudonym")
    for seed, (subject, jaw_mm) in enumerate(zip(subjects, JAWS_MM, strict=False)):
        pair = drawn_pair(seed, jaw_mm, faces_left=seed == 1)
        for kind, protocol, image, points in (
            (ScanKind.RADIOGRAPH, "ceph31", pair.radiograph, pair.traced),
            (ScanKind.LATERAL_PHOTO, "profile", pair.photograph, pair.seen),
        ):
            adopt_usual_protocol(study, kind)
            version = current_protocol(study, kind) or adopt_protocol(study, load_protocol(protocol), by=by)
            upload = uploads.open_upload(subject.centre, kind=kind, device="Simulated drawing", by=by)
            read = read_picture(f"{subject.pseudonym}-{kind}.png", image, kind)
            scan = file_scan(upload, read, Filing(subject.pseudonym, VISIT), by=by).scan
            assert scan
            upload.delete()
            if kind == ScanKind.RADIOGRAPH:
                scans.set_scale(scan, MM_PER_PIXEL, by=by)
            else:
                scans.review(scan, Quality.MANUAL, "It is a drawing, and the model learned from photographs.", by=by)
            placed = points + rng.normal(0, CLICK_PIXELS, points.shape)
            annotations.store(annotations.build(scan, version, source, placed, by=by), by=by)
        if scan and jaw_mm != JAWS_MM[-1]:
            transfers.transfer(Pairing(by, scan))
