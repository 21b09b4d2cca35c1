"""Time and peak memory of every analysis's job, and the time of its dashboard, on a large simulated study.

FACEDB_DATA_DIR=SCRATCH python -m tests.benchmarks.analyses_scale [ANALYSIS...]

The first run fills the folder with 100,000 annotations by 12 people and a model: uneven, with visits, repeats and gaps.
"""

import argparse
import os
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from datetime import timedelta
from multiprocessing import get_context

import django
import numpy as np

os.environ["DJANGO_SETTINGS_MODULE"] = "facedb.settings"
assert os.environ.get("FACEDB_DATA_DIR"), "Set FACEDB_DATA_DIR to a scratch folder."
django.setup()

from django.core.management import call_command  # noqa: E402
from django.db import transaction  # noqa: E402
from django.test import Client  # noqa: E402
from django.urls import reverse  # noqa: E402

from analytics.analyses import analyses  # noqa: E402
from facedb import audit, models  # noqa: E402
from facedb.actions.analyses import request_run  # noqa: E402
from facedb.jobs import runner  # noqa: E402
from facedb.models.annotations import pack  # noqa: E402
from facedb.queries.analyses import Question  # noqa: E402
from facedb.queries.model_versions import builtin_model_version  # noqa: E402
from landmarking.protocols import load_protocol  # noqa: E402
from tests.analytics.studies import NAMES, moved, simulate  # noqa: E402


@transaction.atomic
def fill(n_annotations):
    cohort = moved(simulate(0, round(n_annotations / 5.1), 12, most_scans=2, repeat_share=0.2))
    rng, protocol = np.random.default_rng(0), load_protocol("face20")
    assert protocol.names == NAMES
    cohort.points[(rng.random(cohort.points.shape[:2]) < 0.002) & cohort.is_person[:, None]] = np.nan
    study = models.Study.objects.create(name="Benchmark", is_simulated=True)
    version = models.ProtocolVersion.objects.create(study=study, name="face20", definition=protocol.to_dict())
    centres = [models.Centre.objects.create(study=study, name=name) for name in "ABC"]
    users = [models.User.objects.create(username=source.label) for source in cohort.sources]
    models.Membership.objects.create(study=study, user=users[0], role="statistician")
    model = builtin_model_version()
    sources = [
        models.Source.objects.create(study=study, name=source.label, kind="person", user=user)
        if source.kind == "person"
        else models.Source.objects.create(study=study, name=source.label, kind="model", model_version=model)
        for source, user in zip(cohort.sources, users, strict=True)
    ]
    scans = cohort.scans
    subjects = models.Subject.objects.bulk_create(
        models.Subject(centre=centres[i % 3], pseudonym=f"S{i}", sex=("female", "male")[i % 2])
        for i in range(scans.subject.max() + 1)
    )
    models.Consent.objects.bulk_create(models.Consent(subject=s, purpose="analysis", granted=True) for s in subjects)
    visits = models.Visit.objects.bulk_create(
        models.Visit(subject=subjects[s], label=str(1 + (i > 0 and scans.subject[i - 1] == s)), age_years=age)
        for i, (s, age) in enumerate(zip(scans.subject, scans.numbers["age"], strict=True))
    )
    rows = [models.Scan(visit=v, device=device) for v, device in zip(visits, scans.factors["device"], strict=True)]
    scales = [models.Scale(scan=row, mm_per_unit=1, basis="declared") for row in rows]
    for row, scale in zip(rows, scales, strict=True):
        row.scale_id = scale.pk
    models.Scan.objects.bulk_create(rows)
    models.Scale.objects.bulk_create(scales)
    models.Verdict.objects.bulk_create(
        models.Verdict(scan=row, model_version=model, protocol_version=version, doubt=1.01 * rng.random())
        for row in rows
    )
    annotations = models.Annotation.objects.bulk_create(
        (
            models.Annotation(
                scan=rows[cohort.scan[i]],
                protocol_version=version,
                source=sources[cohort.source[i]],
                repeat=cohort.repeat[i] + 1,
                points=pack(cohort.points[i]),
                statuses=bytes(np.isfinite(cohort.points[i, :, 0])),
                created_at=study.created_at - timedelta(days=cohort.placed_on[i]),
            )
            for i in range(len(cohort))
        ),
        batch_size=2_000,
    )
    audit.record_many("annotation.created", annotations, by=None, study=study)


def job(name):
    """Run in a process of its own, so that the peak is this job's, with Python and its libraries."""
    study = models.Study.objects.get(name="Benchmark")
    question = Question(study, analyses()[name], list(study.centres.all()))
    run = request_run(question, by=models.User.objects.get(username="R0"), again=True)
    wall, cpu = time.perf_counter(), time.process_time()
    runner.run(str(run.job_id))
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    assert models.Job.objects.get(pk=run.job_id).state == "done"
    return wall, cpu, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def page(name):
    """Time the server's whole answer: the query, the stored result and its HTML."""
    client = Client(SERVER_NAME="localhost")
    client.force_login(models.User.objects.get(username="R0"), backend="django.contrib.auth.backends.ModelBackend")
    address, seconds = reverse("analysis", args=[models.Study.objects.get(name="Benchmark").pk, name]), []
    client.get(address.replace(name, "icc"))  # a running server has its code and templates loaded
    for _ in range(11):
        start = time.perf_counter()
        response = client.get(address)
        seconds.append(time.perf_counter() - start)
    assert b"It is up to date" in response.content
    return np.median(seconds[1:]), seconds[0], len(response.content)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument(
        "names", nargs="*", default=[name for name, each in analyses().items() if each.tab and not each.scans]
    )
    parser.add_argument("--annotations", type=int, default=100_000)
    arguments = parser.parse_args()
    call_command("migrate", verbosity=0)

    def alone(work, argument):
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            return pool.submit(work, argument).result()

    if not models.Study.objects.filter(name="Benchmark").exists():
        alone(fill, arguments.annotations)
    print(f"{models.Annotation.objects.count():,} annotations on {models.Scan.objects.count():,} scans")
    for name in arguments.names:
        (wall, cpu, peak_mb), (median, first, n_bytes) = alone(job, name), page(name)
        print(
            f"{name:12} job {wall:5.1f} s ({cpu:4.1f} CPU s), {peak_mb:4.0f} MB; "
            f"page {median * 1e3:3.0f} ms (first {first * 1e3:3.0f}), {n_bytes / 1e3:.0f} kB",
            flush=True,
        )
