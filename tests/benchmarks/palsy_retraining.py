"""Repeat the experiment of Guarin et al. (2020) in a study, on faces with a simulated palsy.

python tests/benchmarks/palsy_retraining.py real|drawn [SEED]

A general cascade of trees learns from the healthy subjects, and another from the patients. Both are audited and
compared on the same test subjects. `real` takes the 122 people of $FACEDB_REFERENCE_DATA/photos, and `drawn` as many
simulated faces. With FACEDB_DATA_DIR set, the study stays there to be looked at.
"""

import csv
import io
import os
import sys
import tempfile
import time
from pathlib import Path

import django
import numpy as np
from PIL import Image

from landmarking.formats.image import read_image
from landmarking.palsy.droop import plant_droop
from landmarking.simulated_photo import simulate_photograph

N_DRAWN, HEIGHT_PX, N_CANDIDATES = 122, 540, 2
SHARES = (50, 10, 40)
DROOPS_MM = {"mouth": (5, 12), "brow": (3, 7), "lower_lid": (1, 3)}


def real_faces():
    from landmarking.training.photos.london import from_marks, read_marks

    photos = Path(os.environ["FACEDB_REFERENCE_DATA"], "photos")
    with (photos / "london" / "people.csv").open(newline="") as table:
        people = {row["subject"]: row for row in csv.DictReader(table)}
    for centre, folder in (("London", photos / "london" / "neutral_front"), ("Canada", photos / "canada")):
        for path in sorted(folder.glob("*.jpg")):
            image, (points, radii) = Image.fromarray(read_image(path.read_bytes())), from_marks(read_marks(path))
            size = np.array([round(image.width * HEIGHT_PX / image.height), HEIGHT_PX])
            known = (
                people[path.stem[:3]] if centre == "London" else {"gender": {"f": "female", "m": "male"}[path.stem[3]]}
            )
            details = {"sex": known["gender"], "ancestry": known.get("ethnicity", ""), "age": known.get("age", "")}
            pixels, factor = np.asarray(image.resize(size, Image.LANCZOS)), size / image.size
            yield centre, pixels, (points + 0.5) * factor - 0.5, radii * factor[1], details


def drawn_faces():
    for seed in range(N_DRAWN):
        photo = simulate_photograph(seed, height=HEIGHT_PX)
        details = {"sex": ("female", "male")[seed // 2 % 2], "ancestry": "", "age": 18 + seed * 7 % 60}
        yield "AB"[seed % 2], photo.image, photo.points, photo.circle_radii[68:], details


def fill(user, faces, seed):
    """Upload a photograph of each person, half of them with a palsy, and give it its true points."""
    from django.core.files.base import ContentFile

    from facedb.actions import annotations, studies, uploads
    from facedb.actions.protocols import adopt_protocol
    from facedb.jobs.runner import run
    from facedb.models import Job, Scan
    from landmarking.protocols import load_protocol

    centres = list(dict.fromkeys(face[0] for face in faces))
    study = studies.create_study("Simulated palsy", centres, by=user, is_simulated=True)
    version = adopt_protocol(study, load_protocol("multipie68"), by=user)
    rng, truths = np.random.default_rng(seed), {}
    has_palsy = rng.permutation(len(faces)) % 2
    for centre in study.centres.all():
        files, rows = [], ["file,subject,diagnosis,sex,ancestry,age"]
        for number, (at, image, points, radii, details) in enumerate(faces):
            if at != centre.name:
                continue
            side = rng.choice(["left", "right"])
            for part, limits in DROOPS_MM.items() if has_palsy[number] else ():
                image, points = plant_droop(image, points, part, side, rng.uniform(*limits))
            Image.fromarray(image).save(data := io.BytesIO(), "JPEG", quality=92)
            files.append((f"{number}.jpg", ContentFile(data.getvalue())))
            truths[f"P{number}"] = points, radii
            described = [("healthy", "palsy")[has_palsy[number]], *map(str, details.values())]
            rows.append(",".join([f"{number}.jpg", f"P{number}", *described]))
        table = ContentFile("\n".join(rows).encode(), name="subjects.csv")
        options = {"kind": "frontal_photo", "table": table, "consent": ["analysis", "training"]}
        run(str(uploads.upload_scans(centre, files, by=user, **options).job_id))
    Job.objects.filter(state="queued").update(state="cancelled")  # the built-in model has no part in this
    source = annotations.named_source(study, "Planted truth", "person", by=user)
    for scan in Scan.objects.filter(visit__subject__centre__study=study):
        points, radii = truths[scan.visit.subject.pseudonym]
        annotations.store(annotations.build(scan, version, source, points, iris_radii=radii, by=user), by=user)
    return study


def main(kind, seed):
    from facedb.actions.datasets import freeze
    from facedb.actions.evaluations import request_evaluation
    from facedb.actions.training import start_training
    from facedb.management.serving import migrate
    from facedb.models import User
    from facedb.queries.cohort_criteria import Criteria, Splitting
    from tests.jobs import run_queued

    def result_of(*arguments, **options):
        evaluation = request_evaluation(*arguments, by=user, **options)
        run_queued()
        evaluation.run.refresh_from_db()
        return evaluation.run.result

    migrate()
    user = User.objects.create_superuser("benchmark")
    study = fill(user, list({"real": real_faces, "drawn": drawn_faces}[kind]()), seed)
    splitting = Splitting(SHARES, ("diagnosis", "centre"), seed)
    dataset = freeze(study, "Everyone", Criteria(kind="frontal_photo"), splitting, by=user)
    versions = {}
    for name, diagnosis in (("general", "healthy"), ("retrained", "palsy")):
        started, options = time.process_time(), {"parameters": {"candidates": N_CANDIDATES}, "budget_s": 3600}
        run = start_training(dataset, "trees", subgroup=f"diagnosis={diagnosis}", note=name, by=user, **options)
        run_queued()
        run.refresh_from_db()
        assert run.model_version, run.job.message
        print(f"\n{name}: {run.job.message} With its card, {time.process_time() - started:.0f} CPU s.")
        versions[name], card = run.model_version, result_of(run.model_version, dataset)
        for row in card.tables["subgroups"].rows:
            if row["covariate"] == "diagnosis":
                interval = f"{row['mean_error_lower']:.2f} to {row['mean_error_upper']:.2f}"
                print(
                    f"  {row['subgroup']}: {row['mean_error']:.2f}% of eye width ({interval}), n = {row['n_subjects']}"
                )
        test = next(row for row in card.tables["subgroup_tests"].rows if row["variable"] == "diagnosis")
        for key in ("rms", "asymmetry"):
            for row in card.tables[f"{key}_by_diagnosis"].rows:
                print(f"  {row['diagnosis']}: {key} {row['rms']:.2f} ± {row['rms_sd']:.2f}%, p = {row['p']:.2g}")
        print(
            f"  Of the mean error, Kruskal-Wallis p = {test['p']:.2g}, corrected {test['p_corrected']:.2g}",
            *card.alerts,
            sep="\n  ",
        )
    both = result_of(versions["retrained"], dataset, against=versions["general"])
    print("\nretrained less general:")
    for row in both.tables["paired_by_subgroup"].rows:
        if row["covariate"] == "diagnosis":
            print(f"  {row['subgroup']}: {row['difference']:+.2f}, Wilcoxon p = {row['p']:.2g}")
    print(*(section.answer for section in both.sections), sep="\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.setdefault("FACEDB_DATA_DIR", scratch)
        os.environ |= {"DJANGO_SETTINGS_MODULE": "facedb.settings", "DATABASE_URL": ""}
        django.setup()
        main(sys.argv[1], int(sys.argv[2]) if len(sys.argv) > 2 else 0)
