"""What the pages of a study share."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from uuid import UUID

from django.conf import settings
from django.contrib import messages
from django.core.paginator import Page, Paginator
from django.db.models import Count, QuerySet, Window
from django.forms import BaseForm, ModelChoiceField
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django_htmx.middleware import HtmxDetails

from facedb import access
from facedb.errors import Refused
from facedb.models import Centre, Role, Study, User

PAGE_SIZE = 50


class Request(HttpRequest):
    """A request as views get it: the middleware has already sent anyone not signed in to the sign-in page."""

    user: User
    htmx: HtmxDetails


def study_or_404(request: Request, study_id: UUID, *roles: Role) -> Study:
    return get_object_or_404(access.studies_where(request.user, *roles), pk=study_id)


def study_page(
    request: Request, study: Study, template: str, context: dict[str, Any], status: int = 200
) -> HttpResponse:
    """Render a page inside the study's navigation."""
    roles = access.roles_in(request.user, study)
    navigation = {
        "study": study,
        "is_coordinator": Role.COORDINATOR in roles,
        "is_annotator": Role.ANNOTATOR in roles,
        "is_statistician": Role.STATISTICIAN in roles,
        "reads_data": bool(roles & {Role.COORDINATOR, Role.STATISTICIAN}),
        "leads_study": access.led_studies(request.user).filter(pk=study.pk).exists,
    }
    return render(request, template, navigation | context, status=status)


def centre_field(centres: QuerySet[Centre], study: Study, *, required: bool = True) -> ModelChoiceField:
    """A choice among the study's centres. Where one must be chosen, only a sole one is chosen already."""
    centres = centres.filter(study=study)
    empty_label = "All centres" if not required else None if centres.count() == 1 else "Choose…"
    return ModelChoiceField(centres, required=required, empty_label=empty_label)


def absolute(request: HttpRequest, path: str) -> str:
    """The address under which others reach a path."""
    return request.build_absolute_uri(settings.PUBLIC_URL + path)


def paged(request: Request, rows: QuerySet[Any]) -> Page[Any]:
    """Only the ids are sorted and skipped: what is joined or worked out for a row is so for this page's alone."""
    paginator, asked = Paginator(rows.values_list("pk", flat=True), PAGE_SIZE), request.GET.get("page", "1")
    end = int(asked) * PAGE_SIZE if asked.isdecimal() and len(asked) < 9 else 0
    # One pass gives both the ids and the count, unless the page is past the last.
    if end and (found := list(rows.values_list("pk", Window(Count("*")))[end - PAGE_SIZE : end])):
        paginator.count = found[0][1]
        return Page(rows.filter(pk__in=[pk for pk, _ in found]), int(asked), paginator)
    page: Page[Any] = paginator.get_page(asked)
    page.object_list = rows.filter(pk__in=list(page.object_list))
    return page


@contextmanager
def refusals_shown(where: BaseForm | HttpRequest) -> Iterator[None]:
    """Turn an action's refusal into an error on the form, or a message on the next page."""
    try:
        yield
    except Refused as refusal:
        if isinstance(where, BaseForm):
            where.add_error(None, str(refusal))
        else:
            messages.error(where, str(refusal))
