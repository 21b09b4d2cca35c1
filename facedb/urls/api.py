from django.contrib.auth.decorators import login_required
from django.urls import include, path
from drf_spectacular.views import SpectacularSwaggerSplitView
from rest_framework.routers import SimpleRouter

from facedb.api import scans, studies, subjects, uploads
from facedb.api.schema import Schema

router = SimpleRouter()
for prefix, resource, name in [
    ("studies", studies.Studies, "study"),
    ("centres", studies.Centres, "centre"),
    ("protocol-versions", studies.ProtocolVersions, "protocol-version"),
    ("jobs", studies.Jobs, "job"),
    ("subjects", subjects.Subjects, "subject"),
    ("visits", subjects.Visits, "visit"),
    ("scans", scans.Scans, "scan"),
    ("sources", scans.Sources, "source"),
    ("annotations", scans.Annotations, "annotation"),
    ("uploads", uploads.Uploads, "upload"),
]:
    router.register(prefix, resource, basename=f"api-{name}")

# The split view loads its script from an address of its own, which the content security policy allows.
docs = SpectacularSwaggerSplitView.as_view(url_name="api-schema", template_name="api_docs.html")

urlpatterns = [
    path("api/docs/", login_required(docs), name="api-docs"),
    path("api/v1/schema/", Schema.as_view(), name="api-schema"),
    path("api/v1/", include(router.urls)),
]
