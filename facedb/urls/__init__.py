from django.urls import include, path

handler500 = "facedb.views.health.server_error"
urlpatterns = [
    path("", include(f"facedb.urls.{part}"))
    for part in (
        "core",
        "api",
        "accounts",
        "analyses",
        "sessions",
        "anthropometry",
        "asymmetry",
        "palsy",
        "cephalometry",
        "models",
        "datasets",
        "history",
        "withdrawals",
    )
]
