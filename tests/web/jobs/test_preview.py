import html
import re
import shlex
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest
from django.conf import settings
from django.test import Client
from playwright.sync_api import expect

from apps.catalog.models import Dataset
from apps.jobs import forkserver, registry
from apps.jobs.previews import run_preview
from apps.jobs.registry import Preview, all_kinds, kinds_taking
from mobilityweb.cli.flags import run_parser
from tests.web.pages import finding_of, phrases
from tests.web.preview_entry_points import Switches
from tests.web.product import command_in_process, eventually, run, run_in_process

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
    problem.get_by_role("button", name="Day-first").click()
    expect(page.get_by_label("Date order")).to_have_value("day-first")

    for _ in ("answered", "after a reload"):
        expect(page.locator(".finding")).to_contain_text(phrases("4 rows", "4 records", "2 people"))
        expect(page.get_by_label("Time zone")).to_have_attribute("placeholder", "America/Chicago")
        bars = page.locator("mw-chart g[aria-label=rect]").first.locator("rect")
        expect(bars).to_have_count(24)
        assert [hour for hour, bar in enumerate(bars.all()) if bar.is_visible()] == [10, 11]
        page.wait_for_function("() => document.querySelector('mw-map')?.map?.getLayer('points')")
        page.reload()
    assert not Dataset.objects.filter(project=team.project).exists()

    page.get_by_label("Time zone").fill("Mars/Olympus")
    page.get_by_label("Time zone").blur()
    expect(problem).to_contain_text("not a time zone")
    page.get_by_label("Time zone").fill("")
    page.get_by_label("Save the mapping as").fill("Vendor")
    page.get_by_role("button", name="Import traces").click()
    expect(page.locator(".finding")).to_contain_text("Kept 4 records of 2 people")
    assert str(Dataset.objects.get(project=team.project).first_day) == "2024-04-03"

    page.goto(f"/projects/{team.project.pk}/run/import-traces/")
    page.get_by_role("link", name="Vendor").click()
    page.locator("input[type=file]").set_input_files(tmp_path / "vendor.csv")
    expect(page.locator(".finding")).to_contain_text(phrases("4 rows", "4 records", "2 people"))
    shown = shlex.split(page.locator("#preview pre").text_content())
    assert run(settings.HOME, *shown[2:], cwd=tmp_path)["metrics"]["people"] == 2


@pytest.mark.slow
def test_a_mapping_is_saved_and_given_on_the_command_line(database, tmp_path):
    (file := tmp_path / "vendor.csv").write_text(VENDOR)
    importing = ["import-traces", "--file", file]
    answers = ["--person-column", "badge", "--time-column", "when", "--date-order", "day-first"]
    run_in_process(*importing, *answers, "--save-mapping", "Badges")
    for flags, day in (([], "2024-04-03"), (["--date-order", "month-first"], "2024-03-04")):
        made = run_in_process(*importing, "--mapping", "Badges", *flags)["outputs"]["dataset"]
        assert str(Dataset.objects.get(pk=made["id"]).first_day) == day
    assert "Choose from “Badges”" in command_in_process("run", *importing, "--mapping", "Other").stderr


def test_a_kind_without_uploads_is_previewed_at_each_change(pmt_project, visit):
    team = pmt_project.team
    page = visit(team, f"/projects/{team.project.pk}/run/train-pmt/?dataset={pmt_project.phones.pk}")
    shown, problem = page.locator("#preview pre"), page.locator("#preview [role=alert]")
    expect(shown).to_contain_text("train-pmt --dataset=")
    assert "mapping" not in page.locator("main").text_content()
    page.get_by_label("Zone set").select_option(str(pmt_project.neighbourhoods.pk))
    page.wait_for_function("() => getComputedStyle(preview, '::before').content.includes('Looking at the data')")
    expect(shown).to_contain_text("--zones=")

    page.get_by_text("More settings").click()
    page.get_by_label("Fewest days").fill("366")
    page.get_by_label("Fewest days").blur()
    expect(problem).to_be_visible()
    expect(page.get_by_label("Fewest days")).to_have_class(re.compile("asked"))
    options = run_parser().parse_args(shlex.split(shown.text_content())[2:])
    named = (pmt_project.phones.name, pmt_project.neighbourhoods.name, team.project.name, "366")
    assert (options.dataset, options.zones, options.project, options.min_days) == named
    assert not hasattr(options, "min_occupancy")


def test_an_imports_preview_asks_what_it_cannot_tell_and_then_counts(team):
    query = {"file": team.upload(VENDOR).pk, "person_column": "badge", "time_column": "when"}

    def preview(**answers):
        form = f"/projects/{team.project.pk}/run/import-traces/"
        return team.visitor.get(form, params=query | answers, headers={"HX-Target": "preview"}).text

    assert 'role="alert"' in preview()
    assert phrases("4 rows", "4 records", "2 people").search(finding_of(preview(date_order="day-first")))
    assert not team.project.jobs.exists()


def test_a_model_offers_its_uses_before_further_training(pmt_project):
    assert [kind.name for kind, _ in kinds_taking(pmt_project.model)] == ["forecast", "impute", "generate", "train-pmt"]


def test_switches_and_times_reach_the_terminal_and_survive_a_reload(team, monkeypatch):
    preview = Preview("tests.web.preview_entry_points:look", "core/form_errors.html")
    kind = replace(all_kinds()["simulate-city"], parameters=Switches, preview=preview)
    monkeypatch.setitem(registry._kinds, kind.name, kind)
    client = Client(headers={"Host": "127.0.0.1"})
    client.force_login(team.owner)
    query = {"off": "on", "start": "2024-05-01T09:30"}
    answer = client.get(f"/projects/{team.project.pk}/run/{kind.name}/", query, headers={"HX-Target": "preview"})
    shown = html.unescape(re.search("<pre.*>(.*)</pre>", answer.text)[1])
    options = run_parser().parse_args(shlex.split(shown)[2:])
    assert Switches(on=options.on, off=options.off, start=options.start) == Switches(on=False, **query)
    form = client.get(answer["HX-Replace-Url"]).text
    assert re.findall(r'name="(\w+)"[^>]* checked', form) == ["off"]
    assert 'type="datetime-local" name="start" value="2024-05-01T09:30' in form


def test_a_newer_preview_of_the_same_page_stops_the_one_before(team, real_processes, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[3]))
    monkeypatch.setattr(forkserver, "_server", None)  # a new one sees that path
    monkeypatch.setenv("STARTED_FILE", str(tmp_path / "started"))
    kind = all_kinds()["simulate-city"]
    with ThreadPoolExecutor(1) as pool:
        slow = pool.submit(run_preview, kind, Preview("tests.web.preview_entry_points:linger", ""), {}, {}, "page")
        eventually((tmp_path / "started").exists)
        assert run_preview(kind, Preview("tests.web.preview_entry_points:look", ""), {}, {}, "another page") == {
            "people": 0
        }
        assert not slow.done()
        assert run_preview(kind, Preview("tests.web.preview_entry_points:look", ""), {}, {}, "page") == {"people": 0}
        assert "problem" in slow.result(20)
