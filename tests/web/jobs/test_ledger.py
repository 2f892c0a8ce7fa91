import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import pytest
from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import connection
from django.utils import timezone

from apps.accounts.log import Actor
from apps.accounts.models import Project
from apps.catalog.models import Dataset
from apps.catalog.owners import OWNERS, holding
from apps.jobs import ledger, runner, states
from apps.jobs.asset_actions import move
from apps.jobs.deletion import delete
from apps.jobs.erasure import execute
from apps.jobs.erasure.start import request_erasure
from apps.jobs.ledger import Ledger
from apps.jobs.models import Erasure, Job
from apps.jobs.states import Attempt
from ml.contract import NOISY_FILE
from tests.web.factories import HEADER, make_dataset, output_of, stub_job
from tests.web.pages import phrases
from tests.web.samples import checkins_csv, city
from tests.web.team import Team
from tests.web.worker import wait_for_erasure, wait_for_job

DAYS = {"first_day": "2024-04-01", "last_day": "2024-05-12"}
WEST, SOUTH, EAST, NORTH = city().neighbourhoods.total_bounds
BOUNDS = DAYS | {"area": f"{WEST},{SOUTH},{EAST},{NORTH}", "h3": 7}


def own_csv(team, rename=str):
    """Other tests' people have budgets of their own."""
    return checkins_csv(lambda person: rename(f"{team.project.pk}-{person}"), days=7)


@pytest.fixture
def real(team):
    return team.dataset(own_csv(team))


def unsent_release(team, dataset, **parameters):
    """A release that no worker has heard of."""
    fields = {"kind": "export-counts", "parameters": BOUNDS | parameters, "heartbeat": timezone.now()}
    job = Job.objects.create(project=team.project, **fields)
    job.links.create(asset=dataset, role="dataset")
    return job


@pytest.mark.slow
def test_data_sets_of_one_file_share_a_budget_that_no_deletion_gives_back(team, real):
    prepared = output_of(team.finish("prepare", {"dataset": real}, min_records=2))
    team.finish("export-counts", {"dataset": prepared}, epsilon=6, **BOUNDS)
    team.finish("export-counts", {"dataset": real}, protection="suppression", **BOUNDS)
    wait_for_erasure(request_erasure(team.owner, real, f"{team.project.pk}-p01"))
    assert Ledger(real).spent == 6
    delete(real, with_derived=True)

    again = team.dataset(own_csv(team))
    with pytest.raises(ValidationError, match=phrases("spent 6", "epsilon 5")):
        team.start("train-generator", {"dataset": again}, method="private", epsilon=5, **BOUNDS)
    assert "(deleted)" in team.page(again.get_absolute_url())
    assert Ledger(team.dataset(own_csv(team, "other {}".format))).spent == 0


def test_a_job_that_waits_holds_its_share_and_gives_it_back_if_cancelled(team, real):
    waiting = unsent_release(team, real, epsilon=7)
    with pytest.raises(ValidationError, match="will spend 7"):
        team.start("export-counts", {"dataset": real}, epsilon=6, **BOUNDS)
    states.cancel(waiting.pk)
    job = team.finish("export-counts", {"dataset": real}, epsilon=10, **BOUNDS)
    assert "10</strong> of 10 spent" in team.page(job.get_absolute_url())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("is_noise_kept", "epsilon", "state", "charged"),
    [(True, 6, "succeeded", [1]), (False, 4, "succeeded", [1, 2]), (False, 6, "failed", [1])],
)
def test_a_retry_pays_again_unless_it_has_the_first_noise(
    team, real, monkeypatch, is_noise_kept, epsilon, state, charged
):
    job, keep, seen = unsent_release(team, real, epsilon=epsilon), Attempt.keep_checkpoint, []

    def keep_and_break(attempt, file):
        seen.append((file.name, job.charges.count()))
        if is_noise_kept:
            keep(attempt, file)
        raise runner.Crashed("The process died.")

    with monkeypatch.context() as patch:
        patch.setattr(Attempt, "keep_checkpoint", keep_and_break)
        patch.setattr(states, "send", lambda *args, **options: None)
        runner.execute(job.pk)
    runner.execute(job.pk)
    job.refresh_from_db()
    assert seen == [(NOISY_FILE, 1)]
    assert (job.state, [charge.attempt for charge in job.charges.all()]) == (state, charged)
    assert ("too much" in job.error) == (state == "failed")


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"first_day": "2020-01-01", "last_day": "2020-02-01"}, "outside these days"), ({"area": "0,0,0.1,0.1"}, "bulk")],
)
def test_a_slip_that_would_release_only_noise_is_refused(team, real, changes, message):
    with pytest.raises(ValidationError, match=message):
        team.start("export-counts", {"dataset": real}, **BOUNDS | changes)


@pytest.mark.slow
def test_neither_an_export_nor_a_move_gives_a_fresh_budget(team, real):
    twin = team.dataset(own_csv(team))
    team.finish("export-counts", {"dataset": real}, epsilon=5, **BOUNDS)
    export = team.finish("export", {"dataset": real})
    [name] = [name for name in export.files if name.endswith(".csv")]
    assert Ledger(team.dataset(team.page(f"/jobs/{export.pk}/files/{name}"))).spent == 5

    move(Actor(team.owner), real, Project.objects.create_for(team.owner, "Elsewhere"))
    real.refresh_from_db()
    assert Ledger(real).spent == Ledger(twin).spent == 5
    assert "Releases in other projects" in team.page(twin.get_absolute_url())


@pytest.fixture
def unsent_jobs(monkeypatch):
    monkeypatch.setattr(states, "send", lambda *args, **options: None)


def people(team, *ids, month="04"):
    """A # in an id stands for what keeps it apart from other tests' ids."""
    lines = (
        f"{id.replace('#', team.owner.username)},2024-{month}-02T10:00Z,{SOUTH + 0.01},{WEST + 0.01}\n" for id in ids
    )
    return HEADER + "".join(lines)


def spend(team, dataset, epsilon):
    job = team.start("export-counts", {"dataset": dataset}, epsilon=epsilon, **BOUNDS)
    ledger.charge(job, 1, Path("no-checkpoints"))
    states.cancel(job.pk)


@pytest.mark.slow
def test_another_file_of_the_same_ids_shares_their_budget_in_any_project(team, unsent_jobs, monkeypatch):
    monkeypatch.setattr(settings, "MAX_EPSILON", 3)
    other = Team()
    april = make_dataset(team, people(team, "#a", "#b"), "April")
    spend(team, april, 2)
    delete(april)
    for owner, ids in [(team, ["#a", "#b"]), (team, ["#new", "00#B"]), (other, ["#a", "#new"])]:
        may = make_dataset(owner, people(team, *ids, month="05"))
        with pytest.raises(ValidationError, match=phrases("budget of 3", "spent 2", "epsilon 2")):
            spend(owner, may, 2)
    assert not other.project.jobs.exists()
    page = other.page(may.get_absolute_url())
    assert ("Releases in other projects" in page, "April" in page, "Export counts #" in page) == (True, False, False)
    spend(other, may, 1)
    spend(team, make_dataset(team, people(team, "#c", "#d")), 3)


@pytest.mark.slow
def test_the_total_is_that_of_the_person_who_has_least_left(team, unsent_jobs):
    for ids, epsilon in [(("#a", "#b"), 4), (("#c", "#d"), 5), (("#b", "#e"), 2)]:
        spend(team, make_dataset(team, people(team, *ids)), epsilon)
    assert Ledger(make_dataset(team, people(team, "#a", "#c", "#e"))).spent == 5
    assert Ledger(make_dataset(team, people(team, "#b", "#c"))).spent == 6


@pytest.mark.slow
def test_an_erased_person_leaves_the_ledger_once_no_data_set_has_them(team, unsent_jobs):
    other = Team()
    ours, theirs = (make_dataset(each, people(team, "#a", f"#{each.project.pk}")) for each in (team, other))
    spend(team, ours, 4)
    released = team.project.jobs.get().released_people
    wait_for_erasure(request_erasure(team.owner, ours, f"{team.owner.username}a"))
    assert (released.count(), Ledger(theirs).spent) == (2, 4)
    wait_for_erasure(request_erasure(other.owner, theirs, f"{team.owner.username}a"))
    assert released.count() == 1
    assert Ledger(Dataset.objects.get(pk=ours.pk)).spent == 4


@pytest.mark.slow
def test_the_ledger_forgets_a_person_while_another_data_set_is_deleted(team, unsent_jobs):
    ours, theirs = make_dataset(team, people(team, "#a", "#b")), make_dataset(Team(), people(team, "#c"))
    spend(team, ours, 4)
    delete(ours)

    def delete_theirs():
        with closing(connection):
            delete(theirs)

    def just_before_it_is_read(execute, query, *rest):
        if re.search(rf"\b{OWNERS.of(theirs)}\b", query) and Dataset.objects.filter(pk=theirs.pk).exists():
            thread.submit(delete_theirs).result()
        return execute(query, *rest)

    erasure = Erasure.objects.create(project=team.project, person=f"{team.owner.username}a")
    with ThreadPoolExecutor(1) as thread, connection.execute_wrapper(just_before_it_is_read):
        execute.erase(erasure.pk)
    assert not Dataset.objects.filter(pk=theirs.pk).exists()
    assert "privacy ledger" in wait_for_erasure(erasure).receipt[-1]
    assert team.project.jobs.get().released_people.count() == 1
    assert holding([theirs], [f"{team.owner.username}c"]) == []


def test_a_generator_asks_which_clock_is_right_before_it_spends(team, unsent_jobs):
    inputs = {"dataset": make_dataset(team, people(team, "#a", "#b"))}
    with pytest.raises(ValidationError, match=phrases("UTC", "America/Chicago")):
        team.start("train-generator", inputs, **BOUNDS)
    states.cancel(team.start("train-generator", inputs, timezone="UTC", **BOUNDS).pk)


@pytest.mark.slow
def test_projects_that_ask_at_once_cannot_both_have_the_last_of_a_budget(team, unsent_jobs):
    teams = [team, Team(), Team()]
    datasets = [make_dataset(each, people(team, "#a", f"#{each.project.pk}")) for each in teams]

    def ask(each, dataset):
        with closing(connection), suppress(ValidationError):
            return each.start("export-counts", {"dataset": dataset}, epsilon=6, **BOUNDS)

    with ThreadPoolExecutor(3) as threads:
        [job] = filter(None, threads.map(ask, teams, datasets))
    states.cancel(job.pk)


@pytest.mark.slow
def test_simulated_people_are_not_those_of_another_simulation(team, unsent_jobs):
    towns = [make_dataset(team, people(team, "#a", "#b", month=month)) for month in ("04", "05")]
    for town in towns:
        stub_job(team, "simulate-city", outputs={"checkins": town})
        spend(team, town, 6)
    assert [Ledger(town).spent for town in towns] == [6, 6]


@pytest.mark.slow
def test_a_form_that_is_sent_twice_starts_one_job_and_pays_once(team, real):
    url = f"/projects/{team.project.pk}/run/export-counts/"

    def filled():
        token = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', team.page(url))[1]
        return BOUNDS | {"dataset": real.pk, "epsilon": 2, "csrfmiddlewaretoken": token}

    def send(form):
        return team.visitor.post(url, data=form).headers.get("Location")

    form = filled()
    assert send(form | {"epsilon": 11}) is None
    with ThreadPoolExecutor(2) as threads:
        [first] = {*threads.map(send, [form, form]), send(form)}
    assert wait_for_job(team.project.jobs.get(kind="export-counts")).get_absolute_url() == first
    assert Ledger(real).spent == 2
    assert len({first, send(form | {"epsilon": 1}), send(filled()), None}) == 4
