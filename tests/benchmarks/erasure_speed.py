"""Time the pages of a withdrawal, a refiling and an erasure in a large simulated study on PostgreSQL.

    python -m tests.benchmarks.erasure_speed FOLDER [N_SUBJECTS]

It erases a subject, so give it a folder that no other benchmark uses.
"""

import sys
import time
from pathlib import Path

from tests.benchmarks.large_study import client_of, open_study, postgres


def measure(cast):
    from django.db import connection
    from django.test.utils import CaptureQueriesContext
    from django.urls import reverse

    from facedb.models import DatasetScan

    client = client_of(cast.coordinator)
    held = DatasetScan.objects.filter(dataset__name="All", subject__centre=cast.b, scan__refilings=None)
    first, last = held.order_by("pk").first(), held.order_by("pk").last()
    subject, scan = first.subject, last.scan
    moved = {"centre": cast.b.pk, "subject": subject.pseudonym, "visit": first.scan.visit.label, "reason": "Timing"}
    client.get(reverse("subject-withdraw", args=[last.subject_id]))  # loads the code
    for name, row, data in (
        ("withdrawals", cast.study, None),
        ("subject-withdraw", subject, None),
        ("subject-erase", subject, None),
        ("scan-refile", scan, None),
        ("scan-refile", scan, moved | {"visit": "moved", "is_new": "on"}),
        ("datasets", cast.study, None),
        ("subject-erase", subject, {"confirm": subject.pseudonym}),
    ):
        url, began = reverse(name, args=[row.pk]), time.perf_counter()
        with CaptureQueriesContext(connection) as queries:
            response = client.post(url, data) if data else client.get(url)
        assert response.status_code == (302 if data else 200), (name, response.status_code)
        print(f"{'POST' if data else 'GET'} {name}: {time.perf_counter() - began:.2f} s, {len(queries)} queries")
        for query in sorted(queries, key=lambda each: -float(each["time"]))[:3]:
            if float(query["time"]) > 0.05:
                print(f"    {query['time']} s  {query['sql'][:100]} ... {query['sql'][-200:]}")


if __name__ == "__main__":
    folder = Path(sys.argv[1]).resolve()
    with postgres(folder):
        measure(open_study(folder, int(sys.argv[2]) if sys.argv[2:] else 5_000))
