from django.urls import URLPattern, URLResolver, include, path
from rest_framework.routers import SimpleRouter

from facedb.api.anthropometry import CohortMeasurements, NormSets, ScanMeasurements
from facedb.views import measurements, norms

STUDY = "studies/<uuid:study_id>/"
NORMS = "norms/<uuid:norms_id>/"

router = SimpleRouter()
router.register("norms", NormSets, "api-norms")

urlpatterns: list[URLPattern | URLResolver] = [
    path(STUDY + "anthropometry/", norms.index, name="anthropometry"),
    path(STUDY + "anthropometry/load/", norms.load, name="norms-load"),
    path(STUDY + "anthropometry/derive/", norms.derive, name="norms-derive"),
    path(STUDY + "measurements.csv", measurements.download, name="measurements-csv"),
    path(NORMS, norms.detail, name="norms"),
    path(NORMS + "match/", norms.match, name="norms-match"),
    path(NORMS + "norms.csv", norms.download, name="norms-csv"),
    path(NORMS + "retire/", norms.retire, name="norms-retire"),
    path("scans/<uuid:scan_id>/measurements/", measurements.of_scan, name="scan-measurements"),
    path("subjects/<uuid:subject_id>/report/", measurements.report, name="subject-report"),
    path("api/v1/scans/<uuid:scan_id>/measurements/", ScanMeasurements.as_view(), name="api-scan-measurements"),
    path("api/v1/" + STUDY + "measurements/", CohortMeasurements.as_view(), name="api-study-measurements"),
    path("api/v1/", include(router.urls)),
]
