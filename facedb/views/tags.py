"""Template tags, and forms drawn in Bootstrap's markup."""

from fnmatch import fnmatch
from typing import Any

from django import forms, template
from django.forms.renderers import TemplatesSetting
from django.urls import reverse
from django.utils.html import format_html
from django.utils.safestring import mark_safe
from markdown_it import MarkdownIt

from facedb.access.datasets import shown_subgroup

register = template.Library()
register.filter(shown_subgroup)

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
    shown = field.as_widget(attrs={"class": f"{style} {invalid} {widget.attrs.get('class', '')}".strip()})
    return shown + field.as_hidden(only_initial=True) if field.field.show_hidden_initial else shown


@register.simple_tag(takes_context=True)
def lockable(context: template.Context) -> str:
    """An attribute for a form, button or link that changes what a locked study keeps as it is."""
    return "inert" if getattr(context.get("study"), "locked_at", None) else ""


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
def is_at(context: template.RequestContext, routes: str) -> bool:
    """Whether this page's route has one of the names, which may hold wildcards."""
    found = context.request.resolver_match
    return any(fnmatch(str(found and found.url_name), name) for name in routes.split())


@register.simple_tag(takes_context=True)
def nav_link(context: template.RequestContext, label: str, route: str, also: str = "") -> str:
    """A link of the side bar to a page of the study, marked as current there and on the routes in `also`."""
    url = reverse(route, args=[context["study"].pk])
    if is_at(context, f"{route} {also}"):
        return format_html('<a class="nav-link active" aria-current="page" href="{}">{}</a>', url, label)
    return format_html('<a class="nav-link" href="{}">{}</a>', url, label)
