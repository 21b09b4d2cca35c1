from django.urls import include, path
from rest_framework.routers import SimpleRouter

from facedb.api import withdrawals as api
from facedb.urls.core import SCAN, STUDY, SUBJECT
from facedb.views import refiling, withdrawals

router = SimpleRouter()
router.register("erasures", api.Erasures, basename="api-erasure")
router.register("withdrawal-policies", api.WithdrawalPolicies, basename="api-withdrawal-policy")

urlpatterns = [
    path(STUDY + "withdrawals/", withdrawals.overview, name="withdrawals"),
    path(STUDY + "withdrawals/policy/", withdrawals.policy, name="withdrawal-policy"),
    path(STUDY + "withdrawals/erasures.jsonl", withdrawals.log, name="erasure-log"),
    path(SUBJECT + "withdraw/", withdrawals.withdraw, name="subject-withdraw"),
    path(SUBJECT + "erase/", withdrawals.erase, name="subject-erase"),
    path("erasures/<uuid:erasure_id>/", withdrawals.erasure, name="erasure"),
    path(SCAN + "refile/", refiling.refile, name="scan-refile"),
    path("api/v1/", include(router.urls)),
]
