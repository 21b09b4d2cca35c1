from django.urls import path

from facedb.api import history as api
from facedb.views import history, lock

STUDY = "studies/<uuid:study_id>/"

urlpatterns = [
    path(STUDY + "history/", history.search, name="history"),
    path(STUDY + "history/export/", history.export, name="history-export"),
    path(STUDY + "history/check/", history.check, name="history-check"),
    path(STUDY + "lock/", lock.lock, name="study-lock"),
    path("history/", history.search, name="accounts-history"),
    path("history/export/", history.export, name="accounts-history-export"),
    path("api/v1/history/", api.Events.as_view(), name="api-history"),
    path("api/v1/history/file/", api.EventsFile.as_view(), name="api-history-file"),
    path(f"api/v1/{STUDY}check-history/", api.Check.as_view(), name="api-history-check"),
    path(f"api/v1/{STUDY}lock/", api.Lock.as_view(), name="api-study-lock"),
]
