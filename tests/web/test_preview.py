import re
import shlex

from django.conf import settings
from playwright.sync_api import expect

from apps.catalog.models import Dataset
from tests.web.product import command, run

# Neither the person's column nor the order of day and month can be told.
VENDOR = "badge,when,lat,lon,<b>ip</b>\n" + "".join(
    f"{person},03/04/2024 {hour}:00,30.26{hour},-97.74,<img src=x>\n" for person in ("007", "7") for hour in (10, 11)
)


def test_the_preview_asks_then_shows_and_its_mapping_is_reused(team, visit, tmp_path):
    (tmp_path / "vendor.csv").write_text(VENDOR)
    page = visit(team, f"/projects/{team.project.pk}/run/import-traces/")
    page.locator("input[type=file]").set_input_files(tmp_path / "vendor.csv")
    problem = page.locator("#preview [role=alert]")
    expect(problem).to_contain_text("No person or time column")
    expect(page.locator(".first-rows")).to_contain_text("<img src=x>")
    expect(page.get_by_label("Person", exact=True)).to_have_class(re.compile("asked"))
    page.get_by_label("Person", exact=True).select_option("badge")
    expect(problem).to_contain_text("No time column")
    page.get_by_label("Time", exact=True).select_option("when")
    expect(page.get_by_label("Date order")).to_have_class(re.compile("asked"))
    page.get_by_label("Date order").select_option("day-first")

    for _ in ("answered", "after a reload"):
        expect(page.locator(".finding")).to_have_text("The 4 rows would give 4 records of 2 people.")
        expect(page.get_by_label("Time zone")).to_have_attribute("placeholder", "America/Chicago")
        bars = page.locator("mw-chart g[aria-label=rect]").first.locator("rect")
        expect(bars).to_have_count(24)
        assert [hour for hour, bar in enumerate(bars.all()) if bar.is_visible()] == [10, 11]
        page.wait_for_function("document.querySelector('mw-map')?.map?.getLayer('points')")
        page.reload()
    assert not Dataset.objects.filter(project=team.project).exists()

    page.get_by_label("Time zone").fill("Mars/Olympus")
    page.get_by_label("Time zone").blur()
    expect(problem).to_contain_text("is not a time zone")
    page.get_by_label("Time zone").fill("")
    page.get_by_label("Save the mapping as").fill("Vendor")
    page.get_by_role("button", name="Import traces").click()
    expect(page.locator(".finding")).to_contain_text("Kept 4 records of 2 people")
    assert str(Dataset.objects.get(project=team.project).first_day) == "2024-04-03"

    page.goto(f"/projects/{team.project.pk}/run/import-traces/")
    page.get_by_role("link", name="Vendor").click()
    page.locator("input[type=file]").set_input_files(tmp_path / "vendor.csv")
    expect(page.locator(".finding")).to_have_text("The 4 rows would give 4 records of 2 people.")
    shown = shlex.split(page.locator("#preview pre").text_content())
    assert run(settings.HOME, *shown[2:], cwd=tmp_path)["metrics"]["people"] == 2


def test_a_mapping_is_saved_and_given_on_the_command_line(site, tmp_path):
    (file := tmp_path / "vendor.csv").write_text(VENDOR)
    importing = ["import-traces", "--file", file]
    answers = ["--person-column", "badge", "--time-column", "when", "--date-order", "day-first"]
    run(settings.HOME, *importing, *answers, "--save-mapping", "Badges")
    for flags, day in (([], "2024-04-03"), (["--date-order", "month-first"], "2024-03-04")):
        made = run(settings.HOME, *importing, "--mapping", "Badges", *flags)["outputs"]["dataset"]
        assert str(Dataset.objects.get(pk=made["id"]).first_day) == day
    assert "Choose from “Badges”" in command(settings.HOME, "run", *importing, "--mapping", "Other").stderr
