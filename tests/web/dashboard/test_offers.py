"""What an asset's page offers comes from the kinds' own declarations."""

import re

import pandas as pd

HEADER = "user_id,timestamp,latitude,longitude\n"


def first_offer(team, asset):
    return re.search(r'btn-primary" href="[^"]*/run/([\w-]+)/', team.page(asset.get_absolute_url()))[1]


def test_the_likeliest_next_step_is_offered_first(linker_project):
    team = linker_project.team
    assert first_offer(team, linker_project.checkins) == "train-linker"
    assert first_offer(team, linker_project.anonymous) == "link"
    assert first_offer(team, linker_project.neighbourhoods) == "train-pmt"


def test_raw_fixes_are_offered_the_linkers_remedy_and_its_link_fills_the_form(team):
    times = pd.date_range("2024-01-01", periods=8 * 48, freq="30min")
    rows = [f"{person},{time.isoformat()}Z,30.2,-97.7\n" for person in "ab" for time in times]
    dataset = team.dataset(HEADER + "".join(rows))

    [link] = re.findall(r'href="([^"]+)">Reduce to stays', team.page(dataset.get_absolute_url()))

    assert link == f"/projects/{team.project.pk}/run/prepare/?dataset={dataset.pk}&amp;stays=on"
    form = team.page(f"/projects/{team.project.pk}/run/prepare/", dataset=dataset.pk, stays="on")
    assert re.search(r'<input[^>]* name="stays"[^>]* checked', form)
