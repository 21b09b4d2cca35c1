"""`{% outdated row %}` shows what a refiling has left out of date in a row, if anything."""

from typing import Any

from django import template
from django.utils.html import format_html

from facedb.models import AnnotationSession, Dataset, ModelVersion, Scan, Subject
from facedb.queries import outdated as notices

register = template.Library()


@register.filter
def why_outdated(row: Any, user: Any = None) -> str:
    match row:
        case Dataset():
            return notices.of_dataset(row)
        case ModelVersion():
            return notices.of_model(row)
        case AnnotationSession():
            return notices.of_session(row, user)
        case Subject():
            return notices.of_subject(row)
        case Scan():
            return notices.of_scan(row)
    return ""


@register.simple_tag(takes_context=True)
def outdated(context: template.RequestContext, row: Any) -> str:
    notice, heading = (
        why_outdated(row, context.request.user),
        "Refiled." if isinstance(row, Scan | Subject) else "Out of date.",
    )
    return notice and format_html('<div class="alert alert-warning"><strong>{}</strong> {}</div>', heading, notice)
