import io

import pandas as pd
import pytest
from django.urls import reverse

from facedb.models import AuditEvent, Quality, Scan
from landmarking.mask import load_mask
from tests.deformities import deformed_template
from tests.faces import fitted_scan
from tests.sessions.work import also_annotator, session_of

SYMMETRIC = load_mask().vertices
MAP_ON_PAGE = b'"triangles"'


def page(client, scan, **query):
    return client.get(reverse("scan-asymmetry", args=[scan.pk]), query)


def api(client, scan, **query):
    return client.get(reverse("api-scan-asymmetry", args=[scan.pk]), query)


def download(client, scan, name, **query):
    return client.get(reverse("scan-asymmetry-download", args=[scan.pk, name]), query)


def test_page_download_and_api_give_millimetres_through_the_scans_scale(cast, client_of):
    scan, client = fitted_scan(cast, deformed_template("jaw") / 1000, mm_per_unit=1000), client_of(cast.coordinator_a)

    shown = page(client, scan).content
    numbers = pd.read_csv(io.BytesIO(download(client, scan, "numbers.csv").content))
    tables = api(client, scan, method="global_icp").json()["tables"]

    assert b"8.0 mm to the subject&#x27;s left" in shown and MAP_ON_PAGE in shown
    assert numbers.query("place == 'pg' and measure == 'index_mm'")["value"].item() == pytest.approx(8, abs=0.05)
    assert next(row["index_mm"] for row in tables["landmarks"] if row["place"] == "pg") < 6.5
    assert {"view.asymmetry", "download.asymmetry"} <= set(AuditEvent.objects.values_list("verb", flat=True))


def test_a_statistician_gets_the_numbers_of_consenting_subjects_and_never_the_face(cast, client_of):
    scan, client = fitted_scan(cast, SYMMETRIC), client_of(cast.statistician)
    silent = fitted_scan(cast, SYMMETRIC, cast.subject("S2", consent=()))

    shown = page(client, scan).content
    assert b"0.00 mm (RMS)" in shown and MAP_ON_PAGE not in shown
    assert b"(RMS)" not in page(client, silent).content and api(client, silent).status_code == 404


def test_a_scan_that_one_annotates_blind_gives_nothing_alone_or_in_a_comparison(cast, client_of):
    blind, other = (fitted_scan(cast, SYMMETRIC, visit=visit) for visit in "12")
    session_of(cast, [blind], [also_annotator(cast, cast.coordinator_a)])
    client = client_of(cast.coordinator_a)

    assert b"Hidden from you" in page(client, blind).content
    assert api(client, blind).status_code == 400 and download(client, blind, "map.csv").status_code == 404
    for scan, against in ((blind, other), (other, blind)):
        assert MAP_ON_PAGE not in page(client, scan, against=against.pk).content
        assert api(client, scan, against=against.pk).status_code in (400, 404)


def test_change_runs_from_the_earlier_visit_to_the_later_and_only_within_one_subject(cast, client_of):
    later = fitted_scan(cast, SYMMETRIC / 10, visit="10", mm_per_unit=10, expression="smile")
    earlier = fitted_scan(cast, deformed_template("jaw"), visit="9")
    Scan.objects.filter(pk=earlier.pk).update(quality=Quality.DOUBTFUL)
    client = client_of(cast.statistician)

    found = api(client, earlier, against=later.pk).json()

    assert found == api(client, later, against=earlier.pk).json()
    assert next(row["x_mm"] for row in found["tables"]["change"] if row["place"] == "chin") < -7
    assert "doubts" in found["cautions"][0] and "rest, then smile" in found["cautions"][1]
    assert api(client, earlier, against=fitted_scan(cast, SYMMETRIC, "S2").pk).status_code == 404


def test_a_scan_without_a_scale_has_no_millimetres_and_no_change(cast, client_of):
    scan, other = (
        fitted_scan(cast, deformed_template("jaw") * 0.03, mm_per_unit=None),
        fitted_scan(cast, SYMMETRIC, visit="2"),
    )
    client = client_of(cast.coordinator_a)

    values = pd.read_csv(io.BytesIO(download(client, scan, "map.csv").content))

    assert len(values) == len(SYMMETRIC) and values["distance_mm"].isna().all()
    assert "no scale" in api(client, other, against=scan.pk).json()["detail"]
