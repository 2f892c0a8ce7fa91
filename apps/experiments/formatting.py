"""Values and scores as the pages write them."""

import re
from typing import Any

from apps.core.formatting import figure, percent
from apps.jobs.registry import Measure

EMPTY = "empty"  # a setting that is left to the job


def format_setting(value: Any) -> str:
    """A setting's value, in full and as it would be typed."""
    if value is None:
        return EMPTY
    if isinstance(value, bool):
        return "yes" if value else "no"
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def format_assignment(title: str, value: Any) -> str:
    """A setting with its value. A title such as “Components (K)” gives its symbol."""
    symbol = re.search(r"\((\w+)\)$", title)
    return f"{symbol[1] if symbol else title} = {format_setting(value)}"


def format_score(measure: Measure, value: float) -> str:
    return percent(value) if measure.is_share else figure(value)


def format_range(measure: Measure, low: float, high: float) -> str:
    return f"{format_score(measure, low)} to {format_score(measure, high)}"


def format_difference(measure: Measure, size: float) -> str:
    return f"{size * 100:.1f} points" if measure.is_share else figure(size)


def format_p_value(p: float) -> str:
    return "< 0.001" if p < 0.001 else f"= {p:.3f}" if p < 0.1 else f"= {p:.2f}"
