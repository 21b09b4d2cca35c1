"""Template tags, and forms drawn in Bootstrap's markup."""

from typing import Any

from django import forms, template
from django.forms.renderers import TemplatesSetting
from django.urls import reverse
from django.utils.html import format_html

register = template.Library()

TONES = {
    "success": ("good", "accepted", "done", "added"),
    "warning": ("doubtful", "manual", "duplicate"),
    "danger": ("failed", "rejected", "refused"),
    "primary": ("running",),
}


class FormRenderer(TemplatesSetting):
    form_template_name = "forms/form.html"
    field_template_name = "forms/field.html"


@register.filter
def control(field: forms.BoundField) -> str:
    widget = field.field.widget
    if isinstance(widget, forms.RadioSelect):  # and its subclass for checkboxes
        style = "choices"
    elif isinstance(widget, forms.CheckboxInput):
        style = "form-check-input"
    else:
        style = "form-select" if isinstance(widget, forms.Select) else "form-control"
    invalid = "is-invalid" if field.errors else ""
    return field.as_widget(attrs={"class": f"{style} {invalid} {widget.attrs.get('class', '')}".strip()})


@register.simple_tag
def badge(value: str, label: str = "") -> str:
    tone = next((tone for tone, values in TONES.items() if value in values), "secondary")
    return format_html('<span class="badge bg-{0}-subtle text-{0}-emphasis">{1}</span>', tone, label or value.title())


@register.simple_tag(takes_context=True)
def nav_link(context: template.RequestContext, label: str, url_name: str, *args: Any, exact: bool = False) -> str:
    """A link of the side bar, marked as current on its own page and on those under its address."""
    url, path = reverse(url_name, args=args), context.request.path
    if path == url or (not exact and path.startswith(url)):
        return format_html('<a class="nav-link active" aria-current="page" href="{}">{}</a>', url, label)
    return format_html('<a class="nav-link" href="{}">{}</a>', url, label)
