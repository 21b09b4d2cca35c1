"""Template tags, and forms drawn in Bootstrap's markup."""

from typing import Any

from django import forms, template
from django.forms.renderers import TemplatesSetting
from django.urls import reverse
from django.utils.html import format_html
from django.utils.safestring import mark_safe
from markdown_it import MarkdownIt

register = template.Library()

TONES = {
    "success": ("good", "accepted", "done", "added", "granted"),
    "warning": ("doubtful", "manual", "duplicate"),
    "danger": ("failed", "rejected", "refused", "withdrawn"),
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


@register.filter
def items(mapping: dict[str, Any]) -> list[tuple[str, Any]]:
    """In a template, `mapping.items` would find a key that a user named "items"."""
    return sorted(mapping.items())


@register.filter
def markdown(text: str) -> str:
    """Raw HTML in the text stays text."""
    return mark_safe(MarkdownIt("js-default").render(text))


@register.simple_tag
def badge(value: str, label: str = "") -> str:
    tone = next((tone for tone, values in TONES.items() if value in values), "secondary")
    return format_html('<span class="badge bg-{0}-subtle text-{0}-emphasis">{1}</span>', tone, label or value.title())


@register.simple_tag
def consent_badge(granted: bool | None) -> str:
    return badge("unrecorded", "Not recorded") if granted is None else badge("granted" if granted else "withdrawn")


@register.simple_tag(takes_context=True)
def nav_link(context: template.RequestContext, label: str, url_name: str, *args: Any, exact: bool = False) -> str:
    """A link of the side bar, marked as current on its own page and on those under its address."""
    url, path = reverse(url_name, args=args), context.request.path
    if path == url or (not exact and path.startswith(url)):
        return format_html('<a class="nav-link active" aria-current="page" href="{}">{}</a>', url, label)
    return format_html('<a class="nav-link" href="{}">{}</a>', url, label)
