import pytest
from django.urls import reverse

from facedb.actions import scans, transfers
from facedb.demo.cephalograms import MM_PER_PIXEL
from facedb.queries.transfers import Pairing
from landmarking.cephalometry.superimposition import magnification
from tests.cephalometry.pairs import stored_pair


def test_a_photographs_ruler_stands_against_a_magnified_scale_and_the_api_says_what_it_rests_on(cast, client_of):
    pair, by = stored_pair(cast), cast.coordinator
    true = MM_PER_PIXEL / magnification(pair.truth.matrix)
    scans.record_scale(pair.radiograph, 1.1 * MM_PER_PIXEL, "assumed", by=None)
    scans.set_scale(pair.photograph, true, "measured", by=by)

    def marks():
        found = client_of(by).get(reverse("api-scan-cephalometry", args=[pair.photograph.pk])).json()
        return found["scale_basis"], found["transfer_outdated"]

    transfers.transfer(Pairing(by, pair.photograph))

    pair.photograph.refresh_from_db()
    assert pair.photograph.scale.mm_per_unit == pytest.approx(true)
    assert marks() == ("measured", False)
    scans.set_scale(pair.radiograph, MM_PER_PIXEL, by=by)
    assert marks() == ("measured", True)
