"""The demo study's sessions: open work of each kind for the annotator, and disagreements for the coordinator."""

import io
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from analytics.geometry.procrustes import align
from facedb.access import sessions as access
from facedb.actions import annotate, ingest, studies, uploads
from facedb.actions.protocols import adopt_protocol
from facedb.actions.sessions_planning import Selection, open_session
from facedb.demo.simulation import CLICK_MM, EXPERT
from facedb.intake.naming import Filing
from facedb.intake.reading import read_picture
from facedb.models import Role, Scan, ScanKind, Study, User
from facedb.models.sessions import Mode
from facedb.queries.protocols import current_protocol
from facedb.queries.scans import stored_mesh
from landmarking.mask import load_mask
from landmarking.protocols import load_protocol

COLLEAGUES = ("simulated-colleague-1", "simulated-colleague-2")  # accounts that nobody can sign in to
SLIP_MM = 5


def fill(study: Study, accounts: dict[str, User]) -> None:
    by, annotator = accounts[Role.COORDINATOR], accounts[Role.ANNOTATOR]
    version, expert = current_protocol(study), study.sources.get(name=EXPERT)
    assert version
    scans = list(
        access.workable_scans().filter(annotations__source=expert).distinct().order_by("visit__subject__pseudonym")
    )
    colleagues = [
        studies.add_member(study, name, Role.ANNOTATOR, None, new_account=True, by=by).user for name in COLLEAGUES
    ]

    def some(part: slice) -> Selection:
        return Selection(scans=[scan.pk for scan in scans[part]])

    practice: dict[str, Any] = {"mode": Mode.QUALIFICATION, "tolerance_mm": 2}
    open_session(version, [annotator], some(slice(2)), name="Practice", reference=expert, by=by, seed=1, **practice)
    open_session(version, [annotator, colleagues[0]], some(slice(2, None, 7)), name="Blind round", by=by, seed=2)
    open_session(version, colleagues, some(slice(3, None, 14)), name="Pilot round", repeat_share=0, by=by, seed=3)
    alone: dict[str, Any] = {"n_annotators": 1, "repeat_share": 0, "seed": 4}
    open_session(
        version, [annotator], some(slice(4, None, 14)), name="Check the model", mode=Mode.ASSISTED, by=by, **alone
    )
    for colleague in colleagues:
        _work_through(colleague, slips=colleague == colleagues[1])

    frontal = adopt_protocol(study, load_protocol("multipie68"), by=by)
    open_session(
        frontal, [annotator], Selection(scans=[_photograph(scans[0], by).pk]), name="Photographs", by=by, **alone
    )


def _work_through(annotator: User, *, slips: bool) -> None:
    """Place the simulated expert's points again, with noise, and on every other scan a pogonion that is off."""
    rng = np.random.default_rng(int(slips))
    for index, turn in enumerate(access.open_assignments(annotator)):
        answer = turn.case.scan.annotations.filter(source__name=EXPERT).earliest("repeat")
        names = answer.protocol_version.protocol.names
        points = dict(
            zip(names, answer.point_array + rng.normal(0, CLICK_MM["annotator"], (len(names), 3)), strict=True)
        )
        if slips and index % 2 == 0:
            points["pg"] += SLIP_MM * (points["sl"] - points["pg"]) / np.linalg.norm(points["sl"] - points["pg"])
        marks = {
            name: {"status": "placed", "point": point.tolist()}
            for name, point in points.items()
            if np.isfinite(point).all()
        }
        draft = {"marks": {name: marks.get(name, {"status": "hidden"}) for name in names}}
        annotate.save_draft(turn.pk, draft, 0, rng.uniform(50, 110), by=annotator)
        overrule = [f"shape:{name}" for name in names]
        annotate.submit(turn.pk, 1, overrule=overrule, by=annotator)


def _photograph(scan: Scan, by: User) -> Scan:
    """Draw the simulated face from the front, at 5 pixels a millimetre, and file the picture beside its scan."""
    mesh = stored_mesh(scan)
    assert mesh.colours is not None
    corners = align(mesh.vertices, load_mask().vertices)[mesh.triangles]
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    light = 0.5 + 0.55 * (normals @ [0, 0.4, 0.92] / np.linalg.norm(normals, axis=1)).clip(0)
    colours = (mesh.colours[mesh.triangles].mean(axis=1) * light[:, None]).clip(0, 255).astype(int)
    pixels = (corners[..., :2] * [5, -5] + [500, 600]).reshape(-1, 6)
    picture = Image.new("RGB", (1000, 1200), (70, 84, 98))
    draw = ImageDraw.Draw(picture)
    for index in np.argsort(corners[..., 2].mean(axis=1)):
        draw.polygon(pixels[index].tolist(), tuple(colours[index].tolist()))
    picture.filter(ImageFilter.GaussianBlur(2)).save(data := io.BytesIO(), "JPEG", quality=92)

    subject = scan.visit.subject
    name = f"{subject.pseudonym}.jpg"
    upload = uploads.open_upload(subject.centre, kind=ScanKind.FRONTAL_PHOTO, device="Simulated camera", by=by)
    read = read_picture(name, data.getvalue(), ScanKind.FRONTAL_PHOTO)
    outcome = ingest.file_scan(upload, read, Filing(subject.pseudonym, scan.visit.label), by=by)
    upload.delete()
    assert outcome.scan
    return outcome.scan
