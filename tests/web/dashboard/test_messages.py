"""One message serves a page and a terminal. Only the terminal gets its flags."""

import ast
import re
from pathlib import Path

from apps.core.formatting import without_flags
from tests.web.worker import wait_for_job

CHECKOUT = Path(__file__).parents[3]
ASKED = re.compile(r'name="(\w+)"[^>]* class="[^"]*\basked\b')
TWO_WAYS = "user_id,time,lat,lon\na,03/04/2024 10:00,30.26,-97.74\na,03/04/2024 11:00,30.27,-97.74\n"


def test_a_failure_names_a_flag_to_a_script_and_a_field_to_a_browser(team):
    job = wait_for_job(team.start("import-traces", {"file": team.upload(TWO_WAYS)}, name="March"))
    assert "“Date order” (--date-order)" in team.api.get(f"/jobs/{job.pk}").json()["error"]
    form = f"/projects/{team.project.pk}/run/import-traces/?like={job.pk}"
    for url in (job.get_absolute_url(), team.project.get_absolute_url(), f"/projects/{team.project.pk}/jobs/", form):
        page = team.visitor.get(url).text
        assert "“Date order”" in page
        assert "--date-order" not in page
    assert 'name="name" value="March"' in page
    assert ASKED.findall(page) == ["date_order"]
    assert re.search(r"<details[^>]* open>\s*<summary[^>]*>More settings", page)


def test_a_refused_form_marks_the_fields_that_it_asks_for(linker_project):
    team = linker_project.team
    page = team.visitor.post(
        f"/projects/{team.project.pk}/run/train-generator/", data={"dataset": linker_project.checkins.pk}
    ).text
    assert "--first-day" not in page
    assert {"first_day", "last_day"} <= set(ASKED.findall(page))


def test_every_flag_in_a_message_is_in_brackets():
    flag = re.compile(r" \(?--[a-z][a-z-]*(?:[ =.,)]|$)")
    messages = [
        node.value
        for package in ("ml", "apps")
        for path in (CHECKOUT / package).rglob("*.py")
        if path.name not in ("queues.py", "states.py")  # commands for an operator, and a diagram
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and flag.search(node.value)
    ]
    assert messages
    assert [each for each in messages if flag.search(without_flags(each))] == []
