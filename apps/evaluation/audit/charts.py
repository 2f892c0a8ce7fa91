"""The charts of an audit."""

from typing import Any

from apps.core.charts import Chart

GRADE_COLOURS = {"Passed": "var(--tblr-green)", "Inconclusive": "var(--chance)", "Failed": "var(--tblr-red)"}
DASHED = {"stroke": "var(--chance)", "strokeDasharray": "4 3"}


def roc_curve(curve: list[list[float]]) -> Chart:
    lines: dict[str, list[list[float]]] = {"The strongest attack": curve, "A coin": [[0, 0], [1, 1]]}
    points = [{"alarms": x, "hits": y, "series": name} for name, line in lines.items() for x, y in line]
    axis = {"domain": [0, 1], "tickFormat": ".0%", "grid": True, "ticks": 5}
    tip = {"format": {"x": ".1%", "y": ".1%"}}
    return {
        "height": 290,
        "x": axis | {"label": "The control, wrongly named"},
        "y": axis | {"label": "Members found"},
        "color": {"domain": list(lines), "range": ["var(--model)", "var(--chance)"], "legend": True},
        "marks": [{"mark": "line", "data": points, "x": "alarms", "y": "hits", "stroke": "series", "tip": tip}],
    }


def utility_against_risk(audits: list[dict[str, Any]]) -> Chart | None:
    """A numbered dot for each generated data set, with its intervals as a cross."""
    dots = [
        {"number": str(audit["number"]), "name": audit["name"], "verdict": audit["verdict"].capitalize()}
        | {f"{axis}_{end}": audit[axis][end] for axis in ("use", "risk") for end in ("value", "low", "high")}
        for audit in audits
        if audit["use"]
    ]
    if not dots:
        return None
    place, faint = {"x": "risk_value", "y": "use_value"}, {"stroke": "verdict", "strokeOpacity": 0.6}
    tip = {"format": {"x": ".3f", "y": ".0%"}}
    return {
        "height": 320,
        "inset": 10,
        "x": {"domain": [min(0.45, *(dot["risk_low"] for dot in dots)), 1], "label": "Membership AUC", "grid": True},
        "y": {"label": "Usefulness", "tickFormat": ".0%", "grid": True, "zero": True, "ticks": 5},
        "color": {"domain": list(GRADE_COLOURS), "range": list(GRADE_COLOURS.values()), "legend": True},
        "marks": [
            {"mark": "ruleX", "data": [0.5], **DASHED},
            {"mark": "ruleY", "data": [1], **DASHED},
            {"mark": "ruleY", "data": dots, "y": "use_value", "x1": "risk_low", "x2": "risk_high", **faint},
            {"mark": "ruleX", "data": dots, "x": "risk_value", "y1": "use_low", "y2": "use_high", **faint},
            {"mark": "dot", "data": dots, **place, "fill": "verdict", "r": 9, "channels": {"Name": "name"}, "tip": tip},
            {"mark": "text", "data": dots, **place, "text": "number", "fill": "white", "fontWeight": "bold"},
        ],
    }
