from django.urls import URLPattern, URLResolver, include, path
from rest_framework.routers import SimpleRouter

from facedb.api.datasets import Datasets, ExportRules, Exports
from facedb.views import cohort, datasets

router = SimpleRouter()
router.register("datasets", Datasets, "api-dataset")
router.register("exports", Exports, "api-export")
router.register("export-rules", ExportRules, "api-export-rules")

ALL = "studies/<uuid:study_id>/datasets/"
ONE = ALL + "<uuid:dataset_id>/"

urlpatterns: list[URLPattern | URLResolver] = [
    path(ALL, datasets.dataset_list, name="datasets"),
    path(ALL + "new/", cohort.builder, name="cohort"),
    path(ALL + "rules/", datasets.rules, name="export-rules"),
    path(ONE, datasets.detail, name="dataset"),
    path(ONE + "successor/", datasets.successor, name="dataset-successor"),
    path(ONE + "changes/<uuid:other_id>/", datasets.changes, name="dataset-changes"),
    path(ONE + "files/<str:name>", datasets.summary, name="dataset-file"),
    path("exports/<uuid:export_id>/", datasets.download, name="export-file"),
    path("api/v1/", include(router.urls)),
]
