import io
import json
import re

import geopandas as gpd
import pytest
import shapely
from playwright.sync_api import expect

from apps.catalog.models import ZoneSet
from apps.catalog.zones import zones_around
from apps.jobs.models import Job
from tests.web.factories import outputs_by_role
from tests.web.pages import finding_of, phrases
from tests.web.team import Team
from tests.web.worker import wait_for_job

MAP = "document.querySelector('mw-map')?.map"
DRAWN = f"id => {MAP}?.getLayer(id) && {MAP}.queryRenderedFeatures({{layers: [id]}}).length"
ODD_NAME = "<i>100%</i> 'rent' & {z}"


@pytest.fixture(scope="module")
def wards(database):
    team = Team()
    shapes = [shapely.box(x, 50, x + 1, 51) for x in range(7)] + [shapely.Polygon([(6, 50), (8, 51), (8, 50), (6, 51)])]
    polygons = gpd.GeoDataFrame({"id": [f"0{x}" for x in range(8)]}, geometry=shapes, crs=4326)
    rents = [0, 0, 0, 0, 0.123456789012, 900, "-"]
    table = f"id,{ODD_NAME},homes\n" + "".join(f"0{x},{rent},{x}\n" for x, rent in enumerate(rents)) + "<b>9</b>,1,1\n"
    files = {"file": team.upload(polygons.to_json(drop_id=True), "wards.geojson"), "attributes": team.upload(table)}
    job = team.finish("import-zones", files)
    return team, job, ZoneSet.objects.get(links__job=job)


def test_the_result_accounts_for_repairs_overlaps_and_both_sides_of_the_join(wards):
    team, job, zone_set = wards
    page = team.page(job.get_absolute_url())
    assert phrases("8 zones", "7", "1 feature repaired", "1 overlap").search(finding_of(page))
    assert "Self-intersection" in page and "&lt;b&gt;9" in page and "<b>9" not in page and "<i>100" not in page
    assert "zones,07,No row" in team.page(f"{job.get_absolute_url()}files/unmatched.csv")
    assert zone_set.name == "wards" and zone_set.stored_bytes > 0


def test_the_download_imports_again_unchanged(wards):
    team, _, zone_set = wards
    text = team.page(f"{zone_set.get_absolute_url()}zones.geojson")
    zones = gpd.read_file(io.StringIO(text))
    assert list(zones) == ["zone", ODD_NAME, "homes", "geometry"] and zones[ODD_NAME][4] == 0.123456789012
    again = team.finish("import-zones", {"file": team.upload(text, "again.geojson")}).outputs[0].asset
    assert team.page(f"{again.get_absolute_url()}zones.geojson") == text


def test_the_choropleth_shows_missing_figures_as_missing(wards, visit):
    team, _, zone_set = wards
    page = visit(team, zone_set.get_absolute_url())
    page.wait_for_function(DRAWN, arg="zones")
    drawn = page.evaluate(f"{MAP}.queryRenderedFeatures({{layers: ['zones']}}).map((zone) => zone.properties)")
    rents = {zone["zone"]: zone[ODD_NAME] for zone in drawn}
    assert [rents[zone] for zone in ("00", "05", "06", "07")] == [0, 900, "missing", "missing"]
    expect(page.locator(".map-legend")).to_contain_text(re.compile("Missing2$"))
    page.get_by_label("Shade by").select_option("homes")
    page.get_by_role("button", name="Show").click()
    expect(page.locator(".map-legend")).to_contain_text(re.compile("^homes.*Missing1$"))


def test_zones_at_a_pole_and_without_attributes_draw(team):
    cap = gpd.GeoDataFrame(geometry=[shapely.box(-180, -90, 180, -60)], crs=4326)
    job = team.finish("import-zones", {"file": team.upload(cap.to_json(drop_id=True), "cap.geojson")})
    address = job.outputs[0].asset.get_absolute_url()
    assert "no figures" in team.page(address) and "1 zone" in finding_of(team.page(job.get_absolute_url()))
    assert b"zone" in team.visitor.get(f"{address}tiles/0/0/0.mvt").content


@pytest.mark.slow
def test_stays_inside_a_zone_set_make_a_data_set_with_venues(team):
    made = outputs_by_role(team.finish("simulate-city", people=4, days=3))
    job = team.finish("prepare", {"dataset": made["phones"], "zones": made["neighbourhoods"]}, stays=True)
    stays = job.outputs[0].asset.dataset
    assert (stays.records, stays.venues) == (job.metrics["records_kept"], job.metrics["places"])
    assert stays.origin == "simulated" and stays.venues > 4
    counted = phrases(f"{made['phones'].dataset.records:,} records", f"{stays.records} stays", f"{stays.venues} places")
    assert counted.search(finding_of(team.page(job.get_absolute_url())))


def test_a_drawn_area_keeps_what_lies_inside_it(team, visit):
    rows = "".join(f"p{x},2024-05-01T10:00:00Z,50.{x},8.{x}\n" for x in range(1, 6))
    dataset, other = (team.dataset(f"user,time,latitude,longitude\n{rows}") for _ in range(2))
    page = visit(team, f"/projects/{team.project.pk}/run/prepare/?dataset={other.pk}")

    def draw(button, *corners):
        page.wait_for_function(DRAWN, arg="density")
        page.get_by_role("button", name=button).click()
        for corner in corners:
            position = page.evaluate(f"corner => {{ const {{x, y}} = {MAP}.project(corner); return {{x, y}} }}", corner)
            page.locator("mw-map canvas").hover(position=position)
            page.locator("mw-map canvas").click(position=position)
        expect(page.get_by_role("button", name=button)).to_have_attribute("aria-pressed", "false")
        page.wait_for_function(DRAWN, arg="area")
        return page.locator("#id_area").input_value()

    box = draw("Draw a box", [8.15, 50.15], [8.45, 50.45])
    assert [float(edge) for edge in box.split(",")] == pytest.approx([8.15, 50.15, 8.45, 50.45], abs=0.005)
    page.locator("#id_dataset").select_option(str(dataset.pk))
    expect(page.locator("mw-map")).to_have_attribute("layers", re.compile(f"/datasets/{dataset.pk}/"))
    page.wait_for_function(DRAWN, arg="area")
    triangle = [[8.1, 50.15], [8.5, 50.15], [8.25, 50.4]]
    assert json.loads(draw("Draw a polygon", *triangle, triangle[0]))["type"] == "Polygon"

    page.get_by_role("button", name="Prepare").click()
    page.wait_for_url(re.compile("/jobs/"))
    assert wait_for_job(Job.objects.get(project=team.project, kind="prepare")).state == "succeeded"
    expect(page.locator(".finding")).to_contain_text(phrases("2 of 5 records", "40.0%", "2 of 5 people"))
    page.wait_for_function(DRAWN, arg="area")


def test_a_zone_set_opens_on_its_mainland_and_still_serves_its_islands(team):
    shapes = [shapely.box(x / 10, 48, (x + 1) / 10, 48.1) for x in range(30)] + [shapely.box(55, -21, 55.1, -20.9)]
    polygons = gpd.GeoDataFrame({"zone": range(31)}, geometry=shapes).to_json()
    zone_set = team.finish("import-zones", {"file": team.upload(polygons, "a.geojson")}).outputs[0].asset.zoneset
    assert zone_set.bounds == pytest.approx([0, 48, 3, 48.1], abs=0.2)
    assert zones_around(team.dataset("user,time,lat,lon\na,2024-04-01 10:00,-20.95,55.05\n")) == zone_set
