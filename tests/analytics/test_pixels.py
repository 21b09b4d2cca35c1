"""In pixels, a camera's zoom is no trait of a face."""

from dataclasses import replace

import numpy as np
import pytest

from analytics.analyses import analyses
from analytics.measurements import Measurement
from tests.analytics.populations import faces, population
from tests.analytics.studies import simulate

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.mark.parametrize(
    ("name", "table", "key"), [("icc", "icc", "icc"), ("reliability", "reliability", "icc_between")]
)
def test_zoom_does_not_raise_the_icc(name, table, key):
    cohort = simulate(n_annotators=2, models=())
    cohort.points[cohort.scan < 10, 0] = np.nan
    zoom = np.random.default_rng(0).uniform(3, 6, len(cohort.scans.subject))[cohort.scan, None, None]

    in_mm, in_px = (
        analyses()[name].run(each) for each in (cohort, replace(cohort, points=cohort.points * zoom, unit="px"))
    )

    truth, found = (np.median([row[key] for row in each.tables[table].rows]) for each in (in_mm, in_px))
    assert found == pytest.approx(truth, abs=0.01)
    assert "scaled to the mean size" in in_px.sections[0].used


def test_a_zoom_that_twins_share_is_neither_a_trait_nor_a_covariate():
    rng, family = np.random.default_rng(0), np.arange(120) // 2
    points = faces(rng, 120) * rng.uniform(3, 6, 60)[family, None, None]
    cohort = population(points, family=family.astype(str), zygosity=np.where(family % 2, "mz", "dz"))
    measured = (Measurement("Width", "distance", ("ch_l", "ch_r")), Measurement("Angle", "angle", ("n", "prn", "sn")))
    cohort = replace(cohort, unit="px", measurements=measured)

    result = analyses()["twins"].run(cohort)

    heritability = {row["trait"]: row["h2_ae"] for row in result.tables["twin_correlations"].rows}
    assert max(heritability.values()) < 0.6
    assert [name for name in heritability if not name.startswith("PC")] == ["Angle"]
    assert "pixels have no common scale" in result.sections[0].used
    for options in ({"adjust": "size"}, {"fit": "size"}):
        assert "zoom" in analyses()["twins"].run(cohort, **options).sections[0].not_estimable
    assert "zoom" in analyses()["regression"].run(cohort).sections[1].not_estimable
