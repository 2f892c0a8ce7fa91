"""What must hold on every page, as a browser shows it."""

from contextlib import contextmanager

from axe_playwright_python.sync_playwright import Axe

from tests.web.product import TIMEOUT

AXE = Axe()
CHROMIUM_FLAGS = [
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",  # no page can reach another host
    # The address bar's two popups take a second of processor time for each window.
    "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup,"
    # This flag replaces Playwright's own, so these are repeated from it.
    "AimEnabled,AvoidCorsURLLoaderRestartOnRedirect,AvoidUnnecessaryBeforeUnloadCheckSync,DestroyProfileOnBrowserClose,"
    "HttpsFirstBalancedModeAutoEnable,HttpsUpgrades,LensOverlay,MediaRouter,NetworkTimeServiceQuerying,"
    "OptimizationHints,PaintHolding,PreconnectToSearch,SuppressFullscreenFromUnfocusedView,"
    "ThirdPartyStoragePartitioning",
]
STREET_MAP_STYLE = "https://streets.test/style.json"  # no such host can exist; a test answers for it in the browser
SETTLED = """() => !document.querySelector(".htmx-request")
    && [...document.querySelectorAll("mw-chart[spec]")].every(chart => !chart.clientWidth || chart.querySelector("svg"))
    && [...document.querySelectorAll("mw-map")].every(element => !element.clientWidth || element.map?.loaded())"""
BARE_AXES = """() => [...document.querySelectorAll("mw-chart")].flatMap(chart => ["x", "y"].filter(axis => {
    const ticks = [...chart.querySelectorAll(`g[aria-label="${axis}-axis tick label"] text`)];
    const bare = ticks.length && ticks.every(tick => /^[\\u2212\\d.,]+[kKM]?$/.test(tick.textContent));
    return bare && !chart.querySelector(`g[aria-label="${axis}-axis label"]`);
}).map(axis => `${chart.getAttribute("label")}: the ${axis} axis has no unit`))"""
STRAY_SUBMITS = """() => [...document.querySelectorAll("button")].filter(button => {
    let host = button;
    while (host && host !== button.form && !host.localName.startsWith("mw-")) host = host.parentElement;
    return button.type === "submit" && host && host !== button.form;
}).map(button => `“${button.textContent}” would submit a form around its element`)"""

# Give `wait_for_function` a function. It would `eval` a bare expression at each frame, which the policy refuses.
REPORT_VIOLATIONS = """addEventListener("securitypolicyviolation", (event) => reportError(
    new Error(`CSP ${event.effectiveDirective} refused ${event.blockedURI} in ${event.sourceFile}`)))"""


@contextmanager
def strict_context(browser, address):
    """A browser's context. A script error, a request to another host or a CSP violation fails the test."""
    context = browser.new_context(base_url=address, viewport={"width": 1280, "height": 900})
    context.set_default_timeout(TIMEOUT * 1000)
    faults = []
    context.on("weberror", lambda error: faults.append(error.error))
    context.add_init_script(REPORT_VIOLATIONS)
    # Listening, because a route would turn off the browser's cache.
    context.on("request", lambda request: request.url.startswith((address, "blob:")) or faults.append(request.url))
    yield context, faults
    context.close()
    assert not faults


def page_problems(page, *only):
    """Serious findings of axe-core (by all rules, or these), bare axes, stray submit buttons and too wide a page."""
    page.wait_for_function(SETTLED)
    options = {"resultTypes": ["violations"]} | ({"runOnly": list(only)} if only else {})
    found = [
        f"{violation['id']}: {node['html'][:160]} {node['failureSummary'][:260]}"
        for violation in AXE.run(page, options=options).response["violations"]
        if violation["impact"] in ("serious", "critical")
        for node in violation["nodes"]
    ]
    if page.evaluate("document.documentElement.scrollWidth > innerWidth"):
        found.append("The page scrolls sideways")
    return found + page.evaluate(BARE_AXES) + page.evaluate(STRAY_SUBMITS)
