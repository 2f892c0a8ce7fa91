import html
from types import SimpleNamespace
from uuid import uuid4

import pytest
from django.conf import settings
from django.db import connection
from playwright.sync_api import expect

from apps.accounts.models import Membership, Project
from apps.catalog.models import Asset, Dataset, SavedModel
from apps.jobs.deletion import delete
from apps.jobs.models import Job
from tests.web.factories import csv_for, make_dataset, outputs_by_role, stub_dataset, stub_job, stub_model
from tests.web.samples import checkins_csv
from tests.web.worker import sweep


@pytest.fixture
def chain(team):
    """A data set whose ids are like no other's, and a linker trained on it."""
    mark = uuid4().hex
    dataset = make_dataset(team, checkins_csv(lambda person: f"{mark}-{person}", days=15))
    training = team.finish("train-linker", {"dataset": dataset}, method="counts")
    return SimpleNamespace(mark=mark, dataset=dataset, training=training, model=training.outputs[0].asset)


@pytest.fixture
def stub_chain(team):
    """Only the rows of an import and a training."""
    dataset, model = stub_dataset(team, "traces"), stub_model(team)
    stub_job(team, "import-traces", {"file": team.upload("a")}, outputs={"dataset": dataset})
    training = stub_job(team, inputs={"dataset": dataset}, outputs={"model": model})
    return SimpleNamespace(dataset=dataset, training=training, model=model)


def act(visitor, asset, action, **data):
    return visitor.post(f"/assets/{asset.pk}/{action}/", data=data)


def test_the_list_is_searched_and_shows_size_and_lineage(linker_project, visit):
    page = visit(linker_project.team, f"/projects/{linker_project.team.project.pk}/assets/")
    page.get_by_role("searchbox").fill("STULIG")
    row = page.locator("#assets tbody tr")
    expect(row).to_have_count(1)
    expect(row.locator("td").nth(2)).to_have_text(linker_project.checkins.name)
    expect(row.locator("td").nth(4)).to_contain_text("B")
    assert "search=STULIG" in page.url


def test_the_list_sorts_by_size(linker_project):
    page = linker_project.team.page(f"/projects/{linker_project.team.project.pk}/assets/", order="size", type="dataset")
    datasets = Dataset.objects.filter(project=linker_project.team.project).order_by("-stored_bytes")
    places = [page.index(f'"fw-medium" href="{dataset.get_absolute_url()}"') for dataset in datasets]
    assert len(places) > 2
    assert places == sorted(places)


def test_renaming_and_describing(team):
    first, second = stub_dataset(team, "First"), stub_dataset(team, "Second")
    assert "already a data set" in act(team.visitor, second, "edit", name=first.name).text
    assert "one line" in act(team.visitor, second, "edit", name="a\tb").text
    act(team.visitor, second, "edit", name="<b>Wave</b>", description="<i>Spring</i> panel")
    for page in (team.page(second.get_absolute_url()), team.page(f"/projects/{team.project.pk}/assets/", search="pan")):
        assert "&lt;b&gt;Wave" in page
        assert "&lt;i&gt;Spring" in page
        assert "<b>Wave" not in page


def test_a_move_takes_along_what_jobs_tie_together(team, stub_chain):
    chain, apart, teammate = stub_chain, stub_dataset(team, "Apart"), team.member("analyst")
    target = Project.objects.create_for(team.owner, "Elsewhere")
    assert chain.dataset.name in team.page(f"/assets/{chain.model.pk}/move/")
    assert act(teammate, chain.model, "move", project=target.pk).status_code == 200
    Membership.objects.create(project=target, account=teammate.account, role="viewer")
    assert act(teammate, chain.model, "move", project=target.pk).status_code == 200
    assert not target.assets.exists()

    outsider_now = team.member("analyst")
    act(team.visitor, chain.model, "move", project=target.pk)
    for moved in (chain.dataset, chain.model, chain.training):
        assert team.page(moved.get_absolute_url())
        assert outsider_now.get(moved.get_absolute_url()).status_code == 404
    assert outsider_now.get(apart.get_absolute_url()).status_code == 200

    Asset.objects.filter(pk=apart.pk).update(name=chain.dataset.name)
    assert "already has" in act(team.visitor, apart, "move", project=target.pk).text


def test_deleting_shows_what_depends_and_then_frees_everything(team, chain):
    page = team.page(f"/assets/{chain.dataset.pk}/delete/")
    assert str(chain.training) in page
    assert chain.model.name in page
    assert team.stored.holding(chain.mark)
    finding = chain.training.finding

    act(team.visitor, chain.dataset, "delete", derived="on")
    sweep()
    assert not team.stored.holding(chain.mark)
    assert not (settings.MEDIA_ROOT / chain.model.folder).exists()
    assert not chain.training.linked_trajectories.exists()
    with connection.cursor() as cursor:
        cursor.execute("SELECT relname FROM pg_class WHERE relname ~ %s", [rf"^catalog_[a-z]+_{chain.dataset.pk}$"])
        assert not cursor.fetchall()
    assert team.visitor.get(chain.dataset.get_absolute_url()).status_code == 404
    assert act(team.visitor, chain.dataset, "delete").status_code == 404
    assert finding in html.unescape(team.page(chain.training.get_absolute_url()))
    for url in ("", "jobs/", "assets/"):
        team.page(team.project.get_absolute_url() + url)
    assert stub_dataset(team, chain.dataset.name).name == chain.dataset.name


@pytest.mark.slow
def test_what_was_made_from_a_deleted_data_set_still_works(team, chain):
    act(team.visitor, chain.dataset, "delete")
    assert "traces (deleted)" in team.page(chain.model.get_absolute_url())
    again = make_dataset(team, checkins_csv(lambda person: f"{chain.mark}-{person}", days=15))
    assert team.finish("link", {"model": chain.model, "dataset": again}).metrics["trajectories"]


@pytest.mark.slow
def test_one_of_a_jobs_outputs_can_go_alone(team):
    city = team.finish("simulate-city", people=3, days=2)
    made = outputs_by_role(city)
    delete(made.pop("checkins"))
    zones = made["neighbourhoods"]
    assert zones.files
    assert all((settings.MEDIA_ROOT / zones.folder / name).exists() for name in zones.files)
    for kept in (city, *made.values()):
        team.page(kept.get_absolute_url())
    delete(zones)
    assert not (settings.MEDIA_ROOT / zones.folder).exists()


def test_what_a_job_is_using_is_neither_deleted_nor_moved(team, stub_chain):
    job = stub_job(team, inputs={"dataset": stub_chain.dataset}, state="running")
    target = Project.objects.create_for(team.owner, "Elsewhere")
    try:
        assert f"{job} has not ended" in act(team.visitor, stub_chain.dataset, "delete").text
        assert f"{job} has not ended" in act(team.visitor, stub_chain.model, "move", project=target.pk).text
    finally:
        team.visitor.post(f"/jobs/{job.pk}/cancel/")
    assert Dataset.objects.filter(project=team.project).exists()


def test_an_administrator_lists_renames_moves_and_deletes(team, stub_chain):
    chain, mark = stub_chain, uuid4().hex
    export = stub_job(team, "export", {"dataset": chain.dataset}, {"records": 1, "bytes": 1})
    Job.objects.filter(pk=export.pk).update(cleared="")
    admin, address = team.outsider(is_staff=True, is_superuser=True), f"/admin/catalog/asset/{chain.dataset.pk}"
    target = admin.account.memberships.get().project
    details = {"name": mark, "description": "", "project": team.project.pk}
    assert admin.post(f"{address}/change/", data=details).status_code == 302
    listing = admin.get("/admin/catalog/asset/", params={"q": mark}).text
    assert all(text in listing for text in ("1 result", "traces.csv", chain.model.name))

    admin.post(f"{address}/change/", data=details | {"project": target.pk})
    assert SavedModel.objects.get(pk=chain.model.pk).project == target
    assert str(export) in admin.get(f"{address}/delete/").text
    chosen = {"action": "delete_selected", "_selected_action": [chain.dataset.pk, chain.model.pk], "post": "yes"}
    admin.post("/admin/catalog/asset/", data=chosen)
    assert not target.assets.filter(deleted=None).exclude(type="upload").exists()
    assert "was deleted" in Job.objects.get(pk=export.pk).cleared


def test_running_again_says_which_input_is_gone(team):
    team.dataset(csv_for("a"))
    again = f"/projects/{team.project.pk}/run/import-traces/"
    assert "“traces.csv” here again" in team.page(again, like=team.project.jobs.get().pk)
