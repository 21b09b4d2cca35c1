"""CPU time of the anthropometry pages and downloads, and what the protocol's measurements cost the dashboards.

FACEDB_DATA_DIR=SCRATCH python -m tests.benchmarks.anthropometry_speed [N_ANNOTATIONS]
"""

import sys
import time
from dataclasses import replace
from itertools import product

from tests.benchmarks.analyses_scale import fill  # which sets up Django

# isort: split
from django.core.management import call_command
from django.test import Client
from django.urls import reverse

from analytics.analyses import analyses
from facedb import models
from facedb.actions import norms
from landmarking.protocols import load_protocol
from tests.analytics.studies import simulate


def timed(label, work, repeats=2):
    times = []
    for _ in range(repeats):
        began = time.process_time(), time.perf_counter()
        work()
        times.append((time.process_time() - began[0], time.perf_counter() - began[1]))
    print("{:<52}{:7.3f} s CPU {:7.3f} s wall".format(label, *min(times)), flush=True)


def main(n_annotations=25_000):
    call_command("migrate", verbosity=0)
    if not models.Study.objects.exists():
        fill(n_annotations)
    study, scan = models.Study.objects.get(), models.Scan.objects.first()
    user, client = study.memberships.get().user, Client(headers={"host": "localhost"})
    client.force_login(user, backend="django.contrib.auth.backends.ModelBackend")
    print(f"{models.Annotation.objects.count():,} annotations on {models.Scan.objects.count():,} scans")
    timed("derive norms", lambda: norms.derive(study, "All", ["all"], by=user), 1)

    def get(name, row):
        response = client.get(reverse(name, args=[row.pk]))
        assert response.status_code == 200 and response.getvalue()

    pages = {"scan-measurements": scan, "api-scan-measurements": scan, "subject-report": scan.visit.subject}
    pages |= {"anthropometry": study, "norms": study.norm_sets.latest("created_at"), "measurements-csv": study}
    for name, row in pages.items():
        timed(name, lambda name=name, row=row: get(name, row))

    for name, n_subjects in product(("accuracy", "reliability"), (60, 2000)):
        few = simulate(0, n_subjects)
        for cohort in (few, replace(few, measurements=load_protocol("face20").measurements)):
            label = f"{name}, {n_subjects} subjects, {len(cohort.measurements)} measurements"
            timed(label, lambda name=name, cohort=cohort: analyses()[name].run(cohort))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
