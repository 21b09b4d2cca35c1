"""What the dry runs of both imports share."""

from collections.abc import Callable
from uuid import UUID

from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_http_methods

from facedb import access
from facedb.errors import Refused
from facedb.models import Upload
from facedb.models.uploads import Contents
from facedb.views.pages import Request, study_page

Page = Callable[[Request, Upload], HttpResponse]


def dry_run_of(contents: Contents, *, again: str) -> Callable[[Page], Callable[..., HttpResponse]]:
    """Give a page its import, while that has not started. again: the route that a refusal leads back to."""

    def decorate(page: Page) -> Callable[..., HttpResponse]:
        @require_http_methods(["GET", "POST"])
        def view(request: Request, upload_id: UUID) -> HttpResponse:
            upload = get_object_or_404(access.visible_uploads(request.user), pk=upload_id, contents=contents)
            if upload.job_id:
                return redirect("upload", upload.pk)
            try:
                return page(request, upload)
            except Refused as refusal:
                context = {"refusal": refusal, "again": again}
                return study_page(request, upload.centre.study, "imports/refused.html", context)

        return view

    return decorate
