import gzip
import re
from urllib.parse import parse_qs, urlsplit

import pytest
from playwright.sync_api import expect

from tests.web.inspecting import flaws
from tests.web.product import eventually, held, process_of
from tests.web.samples import SLOW_CITY, checkins_csv
from tests.web.team import ended

DRAWN = "layer => document.querySelector('mw-map')?.map?.queryRenderedFeatures().some(f => f.layer.id === layer)"


def query(page):
    return {name: value for name, [value] in parse_qs(urlsplit(page.url).query).items()}


def pick_dot(page, chart, index=0):
    dot = chart.locator("g[aria-label=dot] circle").nth(index)
    dot.scroll_into_view_if_needed()
    box = dot.bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    expect(chart.locator("g[aria-label=tip] text")).to_be_visible()
    tip = chart.locator("g[aria-label=tip]").text_content()
    page.mouse.down()
    page.mouse.up()
    return tip


def test_from_a_file_to_a_linking_result(site, team, visit, tmp_path):
    file = tmp_path / "town.csv.gz"
    file.write_bytes(gzip.compress((checkins_csv() + "p1,never,1,1,v\n").encode()))
    page = visit(team, "/")
    page.get_by_role("link", name="Import traces").first.click()
    page.locator("input[type=file]").set_input_files(file)
    expect(page.locator("mw-uploader strong")).to_have_text(file.name)
    page.get_by_role("button", name="Import traces").click()
    expect(page.locator(".finding")).to_contain_text("1 rejected")

    page.get_by_role("link", name="Open the data set").click()
    page.wait_for_function(DRAWN, arg="density")
    page.wait_for_function(DRAWN, arg="land")
    page.get_by_role("link", name="Train linker").click()
    page.get_by_label("Most epochs").fill("6")
    page.get_by_role("button", name="Train linker").click()

    # The page came with no chart, and the job is held after its first epoch: so the socket brought what is seen.
    job = team.project.jobs.first()
    process = process_of(site, job)
    assert "Validation accuracy" not in page.locator("mw-live-job").get_attribute("snapshot")
    eventually(job.events.filter(data__chart="Validation accuracy").exists)
    process.suspend()
    try:
        dots = page.locator("mw-chart[label='Validation accuracy'] g[aria-label=dot] circle")
        for _ in ("live", "after a reload"):
            expect(dots.first).to_be_visible()
            expect(page.locator("mw-chart[label=Loss]")).to_be_visible()
            expect(page.locator("[data-part=stage]")).to_contain_text("Epoch")
            expect(page.locator("[data-part=log] div")).to_have_count(job.events.filter(data__type="log").count())
            page.reload()
    finally:
        process.resume()
    expect(page.locator(".finding")).to_contain_text(f"{ended(job).metrics['people_named']:.1%}")
    expect(dots).to_have_count(2 * job.report["training"]["epochs"])


def test_picking_in_the_embedding_draws_that_trajectory(study, visit):
    page = visit(study.team, study.training.get_absolute_url())
    tip = pick_dot(page, page.locator("#embedding mw-chart"), 5)
    page.wait_for_url(re.compile("trajectory="))
    picked = study.training.linked_trajectories.get(trajectory=query(page)["trajectory"])
    assert picked.trajectory in tip
    places = set(zip(picked.longitudes, picked.latitudes, strict=True))
    for _ in ("picked", "after a reload"):
        expect(page.locator("#selected h2")).to_have_text(f"Trajectory {picked.trajectory}")
        expect(page.locator("#embedding .picked circle")).to_have_count(1)
        expect(page.locator(".ranking li")).to_contain_text(picked.candidates)
        expect(page.locator("mw-map .pin")).to_have_count(len(places))
        shown = "places => places.every(place => document.querySelector('mw-map').map.getBounds().contains(place))"
        page.wait_for_function(shown, arg=[list(place) for place in places])
        page.reload()


def test_the_browser_of_trajectories_keeps_its_filters_in_the_address(study, visit):
    page = visit(study.team, study.training.get_absolute_url())
    page.evaluate("window.sameDocument = true")
    page.get_by_role("link", name="Wrong", exact=True).click()
    page.wait_for_url(re.compile("outcome=wrong"))
    link = page.locator("#trajectories tbody a").nth(1)
    name = link.text_content()
    link.press("Enter")
    expect(page.locator("#selected h2")).to_have_text(f"Trajectory {name}")
    assert query(page) == {"outcome": "wrong", "page": "1", "trajectory": name}
    assert page.evaluate("window.sameDocument")

    pick_dot(page, page.locator("mw-chart[label='Accuracy by person']"))
    page.wait_for_url(re.compile("person="))
    expect(page.get_by_role("searchbox", name="Person")).to_have_value(query(page)["person"])


@pytest.mark.parametrize(("method", "has_embedding"), [("stul", True), ("htuler-g", False), ("counts", False)])
def test_the_other_methods_draw_their_results(team, visit, method, has_embedding):
    job = team.finish("train-linker", {"dataset": team.dataset(checkins_csv())}, method=method, epochs=1)
    page = visit(team, job.get_absolute_url())
    expect(page.locator("#naming g[aria-label=line] path")).to_have_count(1 if method == "counts" else 2)
    expect(page.locator("mw-chart[label='Accuracy by person'] circle")).to_have_count(job.report["people"])
    expect(page.locator("#embedding g[aria-label=dot] circle")).to_have_count(
        has_embedding * job.report["trajectories"]
    )


def test_cancel_from_the_page(site, team, visit):
    job = team.start("simulate-city", **SLOW_CITY)
    held(site, job)
    page = visit(team, job.get_absolute_url())
    assert flaws(page) == []
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator("h1")).to_contain_text("Cancelled")


def test_the_legend_puts_the_ends_of_the_scale_apart(study, visit):
    page = visit(study.team, study.checkins.get_absolute_url())
    least, greatest = page.locator(".map-legend span").nth(0), page.locator(".map-legend span").nth(1)
    expect(least).to_have_text("1")
    assert greatest.bounding_box()["x"] - least.bounding_box()["x"] > 100


def test_the_theme_and_the_camera_survive_a_reload(study, visit):
    page = visit(study.team, study.neighbourhoods.get_absolute_url())
    page.wait_for_function(DRAWN, arg="zones")
    page.locator("#theme").click()
    page.wait_for_function(DRAWN, arg="zones")
    page.evaluate("document.querySelector('mw-map').map.jumpTo({zoom: 12.5})")
    page.wait_for_url(re.compile("#map=12.5/"))
    page.reload()
    page.wait_for_function("() => document.querySelector('mw-map')?.map?.getZoom() === 12.5")
    expect(page.locator("html")).to_have_attribute("data-bs-theme", "dark")
