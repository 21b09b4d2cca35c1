import io

import numpy as np
import pytest
from django.urls import reverse

from analytics.analyses import analyses
from facedb.actions.analyses import request_run
from facedb.models import DenseFit, Verdict
from facedb.queries.analyses import Question
from facedb.queries.model_versions import builtin_model_version
from facedb.store import files
from landmarking.mask import load_mask
from tests.analytics.populations import fitted_mask, mapped


def fitted(cast, name, seed, swelling_mm, centre=None, mm_per_unit=1.0, doubt=0.1, **fields):
    scan, model = cast.scan(name, centre, mm_per_unit=mm_per_unit, **fields), builtin_model_version()
    points, seen = fitted_mask([0, seed], swelling_mm)
    points = (points / (mm_per_unit or 1)).astype("<f4")
    np.savez(stored := io.BytesIO(), points=points, seen=seen, triangles=load_mask().triangles)
    DenseFit.objects.create(scan=scan, model_version=model, sha256=files.put(stored.getvalue()))
    Verdict.objects.create(scan=scan, model_version=model, protocol_version=cast.protocol_version, doubt=doubt)
    cast.annotation(scan, model, cast.protocol.template)


def test_a_map_takes_only_usable_fits_of_the_askers_centres_in_millimetres(cast, run_jobs, client_of):
    for seed in range(10):
        fitted(cast, f"S{seed}", seed, 3, cast.b, mm_per_unit=(1, 1000)[seed % 2])
    fitted(cast, "elsewhere", 0, 30, cast.a)
    fitted(cast, cast.subject("silent", cast.b, consent=()), 0, 30)
    fitted(cast, "doubted", 0, 30, cast.b, doubt=2)
    fitted(cast, "rejected", 0, 30, cast.b, quality="rejected")
    fitted(cast, "no scale", 0, 30, cast.b, mm_per_unit=None)

    run = request_run(Question(cast.study, analyses()["maps"], [cast.b]), by=cast.statistician_b)
    run_jobs()

    run.refresh_from_db()
    expected = analyses()["maps"].run(mapped([3] * 10)).tables["asymmetry_by_region"].rows[0]
    assert run.result.tables["asymmetry_by_region"].rows[0] == pytest.approx(expected, abs=1e-3)
    page = client_of(cast.statistician_b).get(reverse("analysis", args=[cast.study.pk, "maps"]))
    assert b"Used 10 fits" in page.content
    report = reverse("analysis-download", args=[run.pk, "report.html"])
    assert client_of(cast.coordinator_a).get(report).status_code == 404
