"""`{% outdated row %}` shows what a refiling has left out of date in a row, if anything."""

from typing import Any

from django import template
from django.utils.html import format_html

from facedb.models import Scan, Subject
from facedb.queries.outdated import why_outdated

register = template.Library()
register.filter(why_outdated)


@register.simple_tag(takes_context=True)
def outdated(context: template.RequestContext, row: Any) -> str:
    notice = why_outdated(row, context["user"])
    style = ("secondary", "Refiled.") if isinstance(row, Scan | Subject) else ("warning", "Out of date.")
    return notice and format_html('<div class="alert alert-{}"><strong>{}</strong> {}</div>', *style, notice)
