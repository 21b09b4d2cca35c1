from django.contrib.auth import views as auth
from django.urls import path

from facedb.views import jobs, studies

urlpatterns = [
    path("", studies.home, name="home"),
    path("sign-in/", auth.LoginView.as_view(template_name="accounts/sign_in.html"), name="sign-in"),
    path("sign-out/", auth.LogoutView.as_view(), name="sign-out"),
    path("studies/<uuid:study_id>/", studies.overview, name="study"),
    path("scans/<uuid:scan_id>/", studies.home, name="scan"),
    path("subjects/<uuid:subject_id>/", studies.home, name="subject"),
    path("jobs/<uuid:job_id>/progress/", jobs.progress, name="job-progress"),
    path("jobs/<uuid:job_id>/cancel/", jobs.cancel, name="job-cancel"),
]
