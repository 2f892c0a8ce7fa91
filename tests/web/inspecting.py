"""What must hold on every page, as a browser shows it."""

from axe_playwright_python.sync_playwright import Axe

AXE = Axe()
SETTLED = """() => !document.querySelector(".htmx-request")
    && [...document.querySelectorAll("mw-chart[spec]")].every(chart => !chart.clientWidth || chart.querySelector("svg"))
    && [...document.querySelectorAll("mw-map")].every(element => !element.clientWidth || element.map?.loaded())"""
BARE_AXES = """() => [...document.querySelectorAll("mw-chart")].flatMap(chart => ["x", "y"].filter(axis => {
    const ticks = [...chart.querySelectorAll(`g[aria-label="${axis}-axis tick label"] text`)];
    const bare = ticks.length && ticks.every(tick => /^[\\u2212\\d.,]+[kKM]?$/.test(tick.textContent));
    return bare && !chart.querySelector(`g[aria-label="${axis}-axis label"]`);
}).map(axis => `${chart.getAttribute("label")}: the ${axis} axis has no unit`))"""


def flaws(page):
    """Serious findings of axe-core, axes of bare numbers, and a page wider than its window."""
    page.wait_for_function(SETTLED)
    found = [
        f"{violation['id']}: {node['html'][:160]} {node['failureSummary'][:260]}"
        for violation in AXE.run(page).response["violations"]
        if violation["impact"] in ("serious", "critical")
        for node in violation["nodes"]
    ]
    if page.evaluate("document.documentElement.scrollWidth > innerWidth"):
        found.append("The page scrolls sideways")
    return found + page.evaluate(BARE_AXES)
