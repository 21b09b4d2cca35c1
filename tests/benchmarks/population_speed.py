"""Time the population analyses on simulated faces: `python -m tests.benchmarks.population_speed [N_FACES [N_CENTRES]]`.

The maps run as their job does, from a study's database and stored fits to the stored result.
"""

import io
import os
import resource
import sys
import tempfile
import time

import numpy as np

from analytics.analyses import analyses
from analytics.asymmetry.procrustes_anova import procrustes_anova
from tests.analytics.populations import PAIRS, faces, fitted_mask, population
from tests.analytics.studies import moved

N_DIFFERENT = 500  # stored fits, which the scans share in turn; each is read and worked on anew


def timed(label, work, n_runs=5):
    times = []
    for _ in range(n_runs):
        cpu, wall = time.process_time(), time.perf_counter()
        work()
        times.append((time.process_time() - cpu, time.perf_counter() - wall))
    cpu, wall = np.median(times, axis=0)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"{label}: {cpu:.2f} CPU s, {wall:.2f} s wall, peak {peak:.2f} GB so far", flush=True)


def landmarks():
    cohort = moved(population(faces(np.random.default_rng(0), 200), n_repeats=2, error_sd=0.4, sex=["f", "m"] * 100))
    timed(
        "Procrustes ANOVA, 200 x 2 x 20, 999 permutations",
        lambda: procrustes_anova(cohort.points, PAIRS, cohort.subject).permutation_p(n_permutations=999, seed=0),
    )
    for name in ("symmetry", "differences", "edma"):
        timed(f"The whole {name} analysis", lambda name=name: analyses()[name].run(cohort), 3)


def maps(n_faces, n_centres):
    import django

    django.setup()
    from django.core.management import call_command
    from django.db import transaction

    from facedb.actions.analyses import request_run
    from facedb.jobs import runner
    from facedb.models import Centre, DenseFit
    from facedb.queries.analyses import Question
    from facedb.queries.model_versions import builtin_model_version
    from facedb.store import files
    from landmarking.mask import load_mask
    from tests.cast import Cast

    call_command("migrate", verbosity=0)
    stored, triangles = [], load_mask().triangles.astype("<i4")
    for seed in range(min(N_DIFFERENT, n_faces)):
        points, seen = fitted_mask(seed, 3 * (seed % 2), has_hole=True)
        np.savez_compressed(file := io.BytesIO(), points=points.astype("<f4"), seen=seen, triangles=triangles)
        stored.append(files.put(file.getvalue()))
    with transaction.atomic():
        cast, model = Cast(), builtin_model_version()
        centres = [Centre.objects.create(study=cast.study, name=f"C{index}") for index in range(n_centres)]
        for index in range(n_faces):
            traits = {"diagnosis": ("control", "swollen")[index % 2], "sex": ("female", "male")[index // 2 % 2]}
            scan = cast.scan(cast.subject(f"S{index}", centres[index // 4 % n_centres], **traits))
            DenseFit.objects.create(scan=scan, model_version=model, sha256=stored[index % len(stored)])
            cast.annotation(scan, model, cast.protocol.template)
    for parameters in ({"adjust": ["centre", "sex"]}, {"compare": "centre"}):
        question = Question(cast.study, analyses()["maps"], centres, parameters=parameters)
        run = request_run(question, by=cast.statistician)
        timed(f"Maps of {n_faces:,} faces, {parameters}", lambda run=run: runner.run(str(run.job_id)), 1)
        run.refresh_from_db()
        print("   ", run.result.sections[2].not_estimable or run.result.sections[2].used)


if __name__ == "__main__":
    landmarks()
    with tempfile.TemporaryDirectory() as folder:
        os.environ |= {"FACEDB_DATA_DIR": folder, "DJANGO_SETTINGS_MODULE": "facedb.settings"}
        os.environ.pop("DATABASE_URL", None)
        maps(*[*map(int, sys.argv[1:]), *(5_000, 5)[len(sys.argv) - 1 :]])
