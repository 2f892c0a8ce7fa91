"""What the charts of sweeps and comparisons share, as frontend/src/chart.ts draws them."""

from typing import Any

COLOURS = [f"var(--run-{number})" for number in range(8)]
BASELINE_COLOUR = "var(--baseline)"
DASHED = {"strokeDasharray": "5 4", "strokeWidth": 1.5}


def value_axis(label: str | None, *, is_share: bool) -> dict[str, Any]:
    return {"label": label, "grid": True, "nice": True} | ({"tickFormat": ".2~%"} if is_share else {})


def value_format(*, is_share: bool) -> str:
    return ".1%" if is_share else ",.4~r"


def legend(colours: dict[str, str]) -> dict[str, Any]:
    return {"type": "categorical", "domain": list(colours), "range": list(colours.values()), "legend": True}
