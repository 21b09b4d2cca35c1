"""Measured values as pages show them."""

from django import template

register = template.Library()


@register.filter
def fixed(value: float | None, digits: int) -> str:
    return "–" if value is None else f"{value:z.{digits}f}".replace("-", "−")


@register.filter
def signed(value: float | None, digits: int = 1) -> str:
    return "+" * (value is not None and round(value, digits) > 0) + fixed(value, digits)


@register.filter
def centile(value: float | None) -> str:
    return "" if value is None else "<1" if value < 1 else ">99" if value > 99 else f"{value:.0f}"
