"""Template tags and filters that every page may use."""

import json
import re
from datetime import timedelta
from typing import Any

from django import template
from django.conf import settings
from django.forms import BoundField, CheckboxInput, Select
from django.templatetags.static import static
from django.utils.html import format_html
from django.utils.safestring import SafeString

register = template.Library()
FLAGS = re.compile(r" \(--[a-z][a-z0-9-]*(?:[ =][^()]*)?\)")


@register.simple_tag
def icon(name: str) -> SafeString:
    """An icon from the sprite; frontend/build.mjs lists those that it holds."""
    return format_html('<svg class="icon" aria-hidden="true"><use href="{}#{}"/></svg>', static("app/icons.svg"), name)


@register.simple_tag
def street_map_style() -> str:
    return str(settings.STREET_MAP_STYLE)


@register.filter
def as_json(value: Any) -> str:
    """JSON for an attribute. It is left unmarked, so the template escapes it."""
    return json.dumps(value, separators=(",", ":"))


@register.filter
def pairs(mapping: dict[str, Any]) -> list[tuple[str, Any]]:
    """In a template, `.items` would find a user's own key of that name first."""
    return list(mapping.items())


@register.filter(is_safe=True)
def without_flags(message: str) -> str:
    """A message names the command line's flags in brackets, and they are of no use on a page."""
    return FLAGS.sub("", str(message))


@register.filter
def percent(share: float | None) -> str:
    if share is None:
        return "n/a"
    # Rounding must not turn a rare event into none, or a likely one into a certainty.
    if 0 < share < 0.0005:
        return "<0.1%"
    return ">99.9%" if 0.9995 <= share < 1 else f"{share:.1%}"


@register.filter
def likelihood(estimate: float) -> str:
    """A model is never certain, even where floating point says so."""
    return percent(min(max(estimate, 1e-9), 1 - 1e-9))


@register.filter
def points(difference: float) -> str:
    """A difference between two shares, in percentage points."""
    return f"{difference * 100:+z.1f}".replace("-", "\N{MINUS SIGN}")


@register.filter
def decimal(value: float | None, places: int = 2) -> str:
    return "n/a" if value is None else f"{value:z,.{places}f}".replace("-", "\N{MINUS SIGN}")


@register.filter
def figure(value: float) -> str:
    """A number of any size, to about four digits."""
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


@register.filter
def duration(elapsed: timedelta | None) -> str:
    if elapsed is None:
        return ""
    minutes, seconds = divmod(round(elapsed.total_seconds()), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours} h {minutes} min"
    return f"{minutes} min {seconds} s" if minutes else f"{seconds} s"


@register.filter
def styled(field: BoundField) -> SafeString:
    """A form field's widget, in the CSS kit's classes."""
    widget = field.field.widget
    look = (
        "form-check-input"
        if isinstance(widget, CheckboxInput)
        else "form-select"
        if isinstance(widget, Select)
        else "form-control"
    )
    classes = [look, widget.attrs.get("class"), "is-invalid" if field.errors else ""]
    return field.as_widget(attrs={"class": " ".join(filter(None, classes))})


@register.filter
def counted(number: int, noun: str) -> str:
    """The number with its noun. An irregular noun gives both forms: "person,people"."""
    one, _, many = noun.partition(",")
    return f"{number:,} {one if number == 1 else many or one + 's'}"
