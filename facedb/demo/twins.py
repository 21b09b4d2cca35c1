"""A second demo study, of twins. It is filled in the background, once the first is ready."""

import time
from threading import Thread

from django.core.files.base import ContentFile
from django.db import connection, transaction

from facedb.actions import studies, uploads
from facedb.demo.twin_faces import ELSEWHERE_H2, NOSE_H2, twin_pair
from facedb.models import Purpose, Role, Study, Subject, User
from facedb.models.jobs import UNFINISHED
from landmarking.formats.csv_writing import csv_bytes
from landmarking.formats.ply import ply_bytes
from landmarking.mask import load_mask
from landmarking.mesh import Mesh

NAME = "Demo twins"
DESCRIPTION = (
    "The twins are drawn from a shape model, and belong to nobody. Open the shape explorer and the heritability map. "
    f"Heritability is planted: {NOSE_H2:g} at the nose, fading to {ELSEWHERE_H2:g}. Men are larger with a stronger "
    "chin, and cheeks sink with age. The scans are landmarked in the first minutes after the demo starts."
)
# A demo with fewer faces than this was asked to be quick.
FEWEST_FACES = 30
N_PAIRS, PAIRS_A_BATCH = 80, 8


def start(accounts: dict[str, User], n_faces: int) -> None:
    """Needs running workers. A start that was interrupted carries on where it stopped."""
    if n_faces >= FEWEST_FACES:
        by = accounts[Role.COORDINATOR]
        Thread(target=_fill, args=(open_study(by, accounts[Role.STATISTICIAN]), by), daemon=True).start()


@transaction.atomic
def open_study(by: User, statistician: User) -> Study:
    if study := Study.objects.filter(name=NAME, is_simulated=True).first():
        return study
    study = studies.create_study(NAME, ["Twin register"], description=DESCRIPTION, is_simulated=True, by=by)
    studies.add_member(study, statistician.username, Role.STATISTICIAN, None, new_account=False, by=by)
    return study


def upload(study: Study, families: range, *, by: User) -> None:
    """They go through the same upload and model as real scans."""
    mask, scans, rows = load_mask(), [], []
    for twin in (twin for family in families for twin in twin_pair(family)):
        name, mesh = f"TW-{twin.family + 1:03}-{twin.number}", Mesh(twin.points, mask.triangles, colours=mask.colours)
        scans.append((f"{name}.ply", ContentFile(ply_bytes(mesh))))
        rows.append([f"{name}.ply", name, twin.sex, twin.age, f"F{twin.family + 1:03}", twin.zygosity])
    table = ContentFile(csv_bytes(["file", "subject", "sex", "age", "family", "zygosity"], rows), name="subjects.csv")
    centre = study.centres.earliest("created_at")
    uploads.upload_scans(centre, scans, table=table, device="Simulated scanner", consent=Purpose.values, by=by)


def _fill(study: Study, by: User) -> None:
    """A batch at a time, so that a visitor's own jobs never wait for long."""
    for first in range(0, N_PAIRS, PAIRS_A_BATCH):
        while study.jobs.filter(state__in=UNFINISHED).exclude(kind="analyses").exists():
            time.sleep(0.3)
        if not Subject.objects.filter(centre__study=study, family=f"F{first + PAIRS_A_BATCH:03}").exists():
            upload(study, range(first, first + PAIRS_A_BATCH), by=by)
    connection.close()
