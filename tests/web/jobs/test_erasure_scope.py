"""A person outside the data set that they are erased from, and an id that means someone or something else."""

import gzip
import html
import json
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from uuid import uuid4

import pytest
from django.conf import settings
from django.core.files.base import ContentFile
from django.db import connection

from apps.accounts.log import Action, Actor, record
from apps.catalog.models import SavedModel, Upload
from apps.catalog.owners import holding
from apps.catalog.uploads import save_upload
from apps.jobs import guards
from apps.jobs.deletion import delete
from apps.jobs.erasure import execute, lookup
from apps.jobs.erasure.start import find_matches, request_erasure
from apps.jobs.models import Erasure, Job
from tests.web.factories import (
    HEADER,
    aliases_of,
    csv_for,
    make_dataset,
    make_prepared_dataset,
    output_of,
    stub_trained_model,
)
from tests.web.pages import job_file_rows, phrases
from tests.web.product import eventually
from tests.web.samples import checkins_csv, city
from tests.web.worker import sweep, wait_for_erasure, wait_for_job

pytestmark = pytest.mark.slow  # each publishes and rewrites several data sets


def failed_import(team, text, name="bad.csv"):
    job = wait_for_job(team.start("import-traces", {"file": team.upload(text, name)}))
    assert job.state == "failed"
    return job


def message_of(job):
    return Job.objects.get(pk=job.pk).error


def zones(name):
    square = {"type": "Polygon", "coordinates": [[[16.2, 48.2], [16.3, 48.2], [16.3, 48.3], [16.2, 48.2]]]}
    zone = {"type": "Feature", "properties": {"name": name}, "geometry": square}
    return json.dumps({"type": "FeatureCollection", "features": [zone]})


def paused_upload(team):
    address = team.visitor.post(f"/projects/{team.project.pk}/uploads/", headers={"Upload-Length": "999"})
    team.visitor.patch(address.headers["location"], content=HEADER, headers={"Upload-Offset": "0"})
    return settings.MEDIA_ROOT / team.project.partial_uploads.get().chunks[0]


def unsent_erasure(team, person, *assets):
    erasure = Erasure.objects.create(project=team.project, person=person)
    erasure.assets.add(*assets)
    return erasure


def test_a_person_goes_from_other_imports_failed_imports_and_waiting_uploads(team):
    person, latitude = uuid4().hex, f"30.{uuid4().int % 10**11:011}7"
    bad_row = f"{person},never,{latitude},-97.7\n"
    dataset = make_dataset(team, csv_for("a") + f"{person},2024-01-01T10:00Z,{latitude},-97.7\n")
    second = team.finish("import-traces", {"file": team.upload(csv_for("b", "c") + bad_row + "d,never,1,1\n")})
    files = [ContentFile(csv_for("b").encode(), "b.csv"), ContentFile(HEADER.encode(), f"{person}.csv")]
    assert person in str(team.finish("import-traces", {"file": save_upload(team.project, *files)}).report["warnings"])
    failed = failed_import(team, HEADER + bad_row)
    packed = save_upload(team.project, ContentFile(gzip.compress((csv_for("e") + bad_row).encode()), "packed.csv.gz"))
    ragged, clean = team.upload(csv_for("f") + f'"{bad_row}', "ragged.csv"), team.upload(csv_for("g"), "clean.csv")
    team.upload(f"Exported for {person}\n\n{csv_for('h', 'i')}", "titled.csv")
    assert all(latitude in team.page(job.get_absolute_url()) for job in (second, failed))

    receipt = wait_for_erasure(request_erasure(team.owner, dataset, person)).receipt
    sweep()
    assert not team.stored.holding(person, latitude)
    assert [row["person"] for row in job_file_rows(team, second, "rejected.csv")] == ["d"]
    assert list(Upload.objects.filter(project=team.project)) == [clean]
    for changed in (second, failed, packed, ragged):
        assert any(phrases(str(changed)).search(line) for line in receipt), changed
    assert phrases("1 record", "“traces”").search(receipt[0])


def test_a_message_goes_by_whose_rows_its_job_read(team):
    dataset = make_dataset(team, csv_for("1", "2"))
    theirs, unrelated, gone = (failed_import(team, f"{HEADER}{person},never,30.1,-97.7\n") for person in "278")
    delete(gone.inputs[0].asset)
    assert "on line 2" in unrelated.error

    receipt = wait_for_erasure(request_erasure(team.owner, dataset, "2")).receipt
    assert [message_of(job) == job.error for job in (theirs, unrelated, gone)] == [False, True, True]
    assert [line for line in receipt if line.startswith(f"Left the message of {gone}")]

    address = f"/datasets/{dataset.pk}/erase/?person=2"
    assert "8, never" in team.visitor.get(address).text
    team.visitor.post(address, data={"also": gone.inputs[0].asset_id})
    wait_for_erasure(team.project.erasures.latest("pk"))
    assert [message_of(job) == job.error for job in (unrelated, gone)] == [True, False]


def test_an_id_that_is_in_no_row_changes_nothing_and_says_so(team):
    source = make_dataset(team, csv_for("a"))
    dataset, model = make_prepared_dataset(team, source, csv_for("a")), stub_trained_model(team, source)
    imported = team.dataset(csv_for("a") + "b,never,1,1\n")
    delete(source)
    erasure = wait_for_erasure(request_erasure(team.owner, dataset, "typo", [imported]))
    assert "were erased" not in team.page(team.project.jobs.get(kind="import-traces").get_absolute_url())
    assert "nobody was erased" in team.page(erasure.get_absolute_url())
    assert (erasure.receipt, SavedModel.objects.get(pk=model.pk).erased_people) == ([], 0)
    [detail] = {entry.detail for entry in team.project.log.all()}
    assert phrases(f"#{erasure.pk}", "no row").search(detail)


def test_a_word_that_is_nobodys_id_changes_no_upload_name_message_or_log(team):
    importing = team.finish("import-traces", {"file": team.upload(csv_for("a"), "campus.csv")}, name="campus-phones")
    failed = failed_import(team, "campus,b\n1,2\n")
    delete(failed.inputs[0].asset)
    record(Actor(team.owner), team.project, Action.DOWNLOADED, dataset := output_of(importing))
    uploads, paused = [team.upload(zones("campus"), "zones.geojson"), team.upload("\0\0", "x")], paused_upload(team)

    def stored():
        jobs = team.project.jobs.order_by("pk").values_list("name", "error", "report", "erased_people")
        return [*jobs, *team.project.assets.order_by("pk").values_list("name"), team.project.log.earliest("pk").name]

    before, erasure = stored(), wait_for_erasure(request_erasure(team.owner, dataset, "campus"))
    assert (erasure.found, stored(), paused.exists()) == (False, before, True)
    assert "what was left" in team.page(erasure.get_absolute_url())
    assert set(erasure.left.all()) == {upload.asset_ptr for upload in uploads}
    assert f'value="{failed.inputs[0].asset_id}"' in team.page(f"/datasets/{dataset.pk}/erase/", person="campus")


def test_an_upload_goes_only_for_a_row_of_the_person_and_is_named_if_it_may_have_one(team):
    dataset, paused = make_dataset(team, csv_for("2", "3")), paused_upload(team)
    others = [team.upload(zones("Centre"), "zones.geojson"), team.upload(csv_for("b", "c") + "b,48.2\n", "short.csv")]
    unclear = [team.upload(csv_for("b", "c") + "2,48.2\n", "ragged.csv")]
    team.upload(csv_for("b", "2"), "theirs.csv")
    erasure = wait_for_erasure(request_erasure(team.owner, dataset, "2"))
    assert (set(Upload.objects.filter(project=team.project)), paused.exists()) == ({*others, *unclear}, True)
    page = team.page(erasure.get_absolute_url())
    assert [each.name in page for each in others + unclear] == [False, False, True]
    assert "1 unfinished upload" in page


def test_a_number_goes_only_from_the_names_of_what_the_erasure_covers(team):
    own = output_of(team.finish("import-traces", {"file": team.upload(csv_for("20240101", "b"), "20240101.csv")}))
    other = team.finish("import-traces", {"file": team.upload(csv_for("c"), "Vendor 20240101.csv")})
    for each in (own, output_of(other)):
        record(Actor(team.owner), team.project, Action.DOWNLOADED, each)
    erasure = wait_for_erasure(request_erasure(team.owner, own, "20240101"))
    names = {*team.project.assets.values_list("name", flat=True), *team.project.log.values_list("name", flat=True)}
    assert {name for name in names if "20240101" in name} == {"Vendor 20240101", "Vendor 20240101.csv"}
    assert team.project.log.filter(name="Vendor 20240101").exists()
    assert (Job.objects.get(pk=other.pk).erased_people, "20240101" in str(erasure.receipt)) == (0, False)


def test_an_upload_that_hangs_the_reader_does_not_hold_the_erasure(team, real_processes, monkeypatch):
    dataset, upload = make_dataset(team, csv_for("a", "b")), team.upload(csv_for("b"))
    (path := settings.MEDIA_ROOT / upload.folder / upload.files[0]).unlink()
    monkeypatch.setattr(lookup, "SEARCH_SECONDS", 0.5)
    os.mkfifo(path)
    try:
        execute.erase((erasure := unsent_erasure(team, "a", dataset, upload)).pk)
    finally:
        path.unlink()
    assert (wait_for_erasure(erasure).found, erasure.left.get().pk) == (True, upload.pk)


def test_a_data_set_that_is_named_after_the_person_can_be_deleted_meanwhile(team):
    dataset, named = make_dataset(team, csv_for("alice123", "b")), make_dataset(team, csv_for("c"), "alice123 week 2")
    team.finish("export", {"dataset": named})
    team.project.jobs.update(name="alice123 week 2")
    erasure = unsent_erasure(team, "alice123", dataset)

    def erase():
        with closing(connection):
            execute.erase(erasure.pk)

    with ThreadPoolExecutor() as thread, guards.lock_projects(team.project), connection.cursor() as cursor:

        def is_waiting():
            cursor.execute("SELECT FROM pg_locks WHERE pg_backend_pid() = ANY(pg_blocking_pids(pid))")
            return cursor.rowcount

        list(team.project.jobs.select_for_update(no_key=True))  # a deletion's first locks
        thread.submit(erase)
        eventually(is_waiting)
        delete(named)
    assert wait_for_erasure(erasure).found
    assert "alice123" not in str(team.project.jobs.values_list("name", "cleared").get())


def test_a_model_is_marked_for_a_person_whom_only_its_deleted_data_set_had(team):
    source, person = make_dataset(team, checkins_csv(days=15)), city().checkins.records["person"].iloc[0]
    model = output_of(team.finish("train-linker", {"dataset": source}, method="counts", control_share=0))
    filtered = make_prepared_dataset(team, source, csv_for("b"))
    delete(source)
    assert wait_for_erasure(request_erasure(team.owner, filtered, person)).found
    assert SavedModel.objects.get(pk=model.pk).erased_people == 1


def test_an_export_that_was_imported_again_holds_the_same_people(team):
    dataset = make_dataset(team, csv_for("1") + "2,2024-01-01T10:00:07.25Z,30.123456789,-97.7\n")
    export = team.finish("export", {"dataset": dataset})
    content = team.visitor.get(f"/jobs/{export.pk}/files/traces.csv").content
    copy = output_of(team.finish("import-traces", {"file": save_upload(team.project, ContentFile(content, "copy"))}))
    part = make_prepared_dataset(team, copy, csv_for("2"))
    stranger = make_dataset(team, HEADER + "2,2024-01-01T10:00:07.25Z,48.2,16.3\n")
    page = team.page(f"/datasets/{dataset.pk}/erase/", person="2")
    assert [f'value="{each.pk}" checked' in page for each in (copy, part, stranger)] == [True, True, False]
    assert [holder.is_same_person for holder in find_matches(copy, "2")] == [True, True, True, False]


def test_generated_data_that_was_imported_again_loses_whoever_stands_for_the_person(team):
    real, person = make_dataset(team, checkins_csv(days=15)), city().checkins.records["person"].iloc[0]
    model = output_of(team.finish("train-generator", {"dataset": real}, method="markov", control_share=0))
    alias = aliases_of(output_of(team.finish("generate", {"model": model}, compare=False)))[person]
    copy = make_dataset(team, csv_for(alias, "b"))
    wait_for_erasure(request_erasure(team.owner, real, person))
    assert not holding([copy], [alias])


def test_an_administrator_erases_a_person_and_sees_nothing_of_the_data(team):
    dataset, stranger = (
        make_dataset(team, csv_for("a", "b")),
        make_dataset(team, csv_for("a").replace("30.1", "48.2"), "Other"),
    )
    copy = make_dataset(team, csv_for("a"), "Copy")
    admin, address = team.outsider(is_staff=True, is_superuser=True), f"/admin/catalog/asset/{dataset.pk}"
    assert f"{address}/erase/" in admin.get(f"{address}/change/").text
    form = admin.get(f"{address}/erase/?person=a").text
    assert [text for text in ("1 record", "Jan 2024", "Other", "Copy") if text in form] == []
    assert team.outsider(is_staff=True).post(f"{address}/erase/", data={"person": "a"}).status_code == 403
    assert admin.post(f"{address}/erase/", data={"person": ""}).status_code == 200

    receipt = admin.post(f"{address}/erase/", data={"person": "a"}).headers["location"]
    wait_for_erasure(team.project.erasures.get())
    assert holding([dataset, copy, stranger], ["a"]) == [stranger]
    page = html.unescape(admin.get(receipt).text)
    assert ("1 record" in page, "under this id: Other" in page) == (False, True)
    assert set(team.project.log.values_list("who", "way", "action")) == {(str(admin.account), "admin", "erased")}
