"""Saved mappings: what they keep, and when one is replaced."""

import re

import pytest
from playwright.sync_api import expect

from tests.web.product import command_in_process, run_in_process
from tests.web.worker import wait_for_job


def dated(*dates):
    return "user,time,lat,lon\n" + "".join(f"a,{date} 10:00,48.2,16.3\n" for date in dates)


def sent(team, text, **fields):
    return team.visitor.post(
        f"/projects/{team.project.pk}/run/import-traces/", data={"file": team.upload(text).pk, **fields}
    )


def imported(team, text, **fields):
    assert sent(team, text, **fields).status_code == 302
    return wait_for_job(team.project.jobs.first())


@pytest.mark.slow
def test_a_mapping_keeps_the_date_order_for_a_file_that_cannot_tell(team):
    imported(team, dated("25/03/2024"), save_mapping="Vendor")
    kept = team.project.mappings.get().parameters
    assert "timezone" not in kept
    for dates, first_day in ((["03/04/2024"], "2024-04-03"), (["03/04/2024", "03/25/2024"], "2024-03-04")):
        job = imported(team, dated(*dates), **kept)
        assert job.state == "succeeded", job.error
        assert (str(job.outputs[0].asset.dataset.first_day), job.metrics["rows_rejected"]) == (first_day, 0)
    assert "Earlier files" in job.report["warnings"][0]


@pytest.mark.slow
def test_a_mapping_that_is_saved_again_gains_what_its_file_proved_and_loses_what_it_disproved(team):
    team.project.mappings.create(kind="import-traces", name="Vendor", parameters={"fallbacks": "utc"})
    for date, kept in (("25/03/2024", "day-first, utc"), ("2024-03-25", "day-first, utc"), ("03/25/2024", "utc")):
        imported(team, dated(date), save_mapping="Vendor")
        assert team.project.mappings.get().parameters == {"fallbacks": kept}


def test_the_form_replaces_a_mapping_only_when_told_to_and_only_with_one_that_works(team):
    mapping = team.project.mappings.create(kind="import-traces", name="Vendor", parameters={"clock": "utc"})
    refusal = sent(team, dated("2024-03-25"), save_mapping="Vendor")
    assert "already a mapping named “Vendor”" in refusal.text and 'name="replace_mapping"' in refusal.text
    replacing = {"save_mapping": "Vendor", "replace_mapping": "on", "timezone": "UTC"}
    assert imported(team, dated("never"), **replacing).state == "failed"
    assert team.project.mappings.get().parameters == mapping.parameters
    imported(team, dated("2024-03-25"), **replacing)
    assert team.project.mappings.get().parameters == {"timezone": "UTC"}


@pytest.mark.slow
def test_the_command_line_may_save_the_same_mapping_again_but_not_another(database, tmp_path):
    (file := tmp_path / "vendor.csv").write_text(dated("25/03/2024"))
    saving = ["import-traces", "--file", file, "--save-mapping", "Weekly"]
    for _ in range(2):
        run_in_process(*saving, "--date-order", "day-first")
    refusal = command_in_process("run", *saving, "--timezone", "UTC")
    assert refusal.returncode == 1 and "--replace-mapping" in refusal.stderr
    run_in_process(*saving, "--timezone", "UTC", "--replace-mapping")


def test_choosing_a_mapping_keeps_what_was_typed_and_drops_the_mapping_before(team, visit):
    for name, parameters in {"First": {"timezone": "Asia/Tokyo"}, "Second": {"clock": "utc"}}.items():
        team.project.mappings.create(kind="import-traces", name=name, parameters=parameters)
    page = visit(team, f"/projects/{team.project.pk}/run/import-traces/")
    typed = {"Name": "May & June", "Save the mapping as": "Third", "Projection": "EPSG:4326"}
    for label, text in typed.items():
        page.get_by_label(label, exact=True).fill(text)
    for name, timezone in (("First", "Asia/Tokyo"), ("Second", "")):
        page.get_by_role("link", name=name).click()
        expect(page.get_by_role("link", name=name)).to_have_class(re.compile("active"))
        page.wait_for_load_state()  # the next click needs the page's script
        for label, text in (typed | {"Time zone": timezone}).items():
            assert page.get_by_label(label, exact=True).input_value() == text
    expect(page.get_by_label("Times without a zone")).to_have_value("utc")
