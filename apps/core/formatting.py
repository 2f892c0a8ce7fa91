"""Numbers, durations and messages as text. Each function is also a template filter."""

import re
from datetime import timedelta

FLAGS = re.compile(r" \(--[a-z][a-z0-9-]*(?:[ =][^()]*)?\)")


def without_flags(message: str) -> str:
    """Removes the bracketed command-line flags from a message, for pages."""
    return FLAGS.sub("", str(message))


def percent(share: float | None) -> str:
    if share is None:
        return "n/a"
    # Rounding must not turn a rare event into none, or a likely one into a certainty.
    if 0 < share < 0.0005:
        return "<0.1%"
    return ">99.9%" if 0.9995 <= share < 1 else f"{share:.1%}"


def likelihood(estimate: float) -> str:
    """A model's probability as a percentage, never shown as exactly 0% or 100%."""
    return percent(min(max(estimate, 1e-9), 1 - 1e-9))


def points(difference: float) -> str:
    """A difference between two shares, in percentage points."""
    return f"{difference * 100:+z.1f}".replace("-", "\N{MINUS SIGN}")


def decimal(value: float | None, places: int = 2) -> str:
    return "n/a" if value is None else f"{value:z,.{places}f}".replace("-", "\N{MINUS SIGN}")


def figure(value: float) -> str:
    """A number of any size, to about four digits."""
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def duration(elapsed: timedelta | None) -> str:
    if elapsed is None:
        return ""
    minutes, seconds = divmod(round(elapsed.total_seconds()), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours} h {minutes} min"
    return f"{minutes} min {seconds} s" if minutes else f"{seconds} s"


def counted(number: int, noun: str) -> str:
    """The number with its noun. An irregular noun gives both forms: "person,people"."""
    one, _, many = noun.partition(",")
    return f"{number:,} {one if number == 1 else many or one + 's'}"
