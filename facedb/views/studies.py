from uuid import UUID

from django.http import HttpResponse
from django.shortcuts import render

from facedb.views.pages import Request, study_or_404, study_page


def home(request: Request) -> HttpResponse:
    return render(request, "base.html")


def overview(request: Request, study_id: UUID) -> HttpResponse:
    return study_page(request, study_or_404(request, study_id), "base.html", {})
