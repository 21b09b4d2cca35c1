from django.urls import include, path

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
    )
]
