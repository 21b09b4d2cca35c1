from django.urls import path

from facedb.api.asymmetry import ScanAsymmetry, ScanAsymmetryFile
from facedb.views import asymmetry

ASYMMETRY = "scans/<uuid:scan_id>/asymmetry/"

urlpatterns = [
    path(ASYMMETRY, asymmetry.page, name="scan-asymmetry"),
    path(ASYMMETRY + "<str:name>", asymmetry.download, name="scan-asymmetry-download"),
    path("api/v1/" + ASYMMETRY, ScanAsymmetry.as_view(), name="api-scan-asymmetry"),
    path("api/v1/" + ASYMMETRY + "files/<str:name>/", ScanAsymmetryFile.as_view(), name="api-scan-asymmetry-file"),
]
