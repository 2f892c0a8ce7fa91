"""A person outside the data set that they are erased from, and an id that means someone or something else."""

import gzip
import html
import os
from uuid import uuid4

from django.conf import settings
from django.core.files.base import ContentFile

from apps.catalog.models import SavedModel, Upload
from apps.catalog.owners import holding
from apps.catalog.uploads import save_upload
from apps.jobs.deleting import delete
from apps.jobs.erasures import find_holders, request_erasure
from apps.jobs.models import Job
from tests.web.planting import HEADER, published, rows
from tests.web.product import eventually
from tests.web.samples import checkins_csv, city, everything_stored, finished
from tests.web.team import ended
from tests.web.test_erasing import download, made, prepared, trained
from tests.web.test_generating import aliases


def failed_import(team, text, name="bad.csv"):
    job = ended(team.start("import-traces", {"file": team.upload(text, name)}))
    assert job.state == "failed"
    return job


def message_of(job):
    return Job.objects.get(pk=job.pk).error


def test_a_person_goes_from_other_imports_failed_imports_and_waiting_uploads(team):
    person, latitude = uuid4().hex, f"30.{uuid4().int % 10**11:011}7"
    bad_row = f"{person},never,{latitude},-97.7\n"
    dataset = published(team, rows("a") + f"{person},2024-01-01T10:00Z,{latitude},-97.7\n")
    second = team.finish("import-traces", {"file": team.upload(rows("b", "c") + bad_row + "d,never,1,1\n")})
    files = [ContentFile(rows("b").encode(), "b.csv"), ContentFile(HEADER.encode(), f"{person}.csv")]
    assert person in str(team.finish("import-traces", {"file": save_upload(team.project, *files)}).report["warnings"])
    failed = failed_import(team, HEADER + bad_row)
    packed = save_upload(team.project, ContentFile(gzip.compress((rows("e") + bad_row).encode()), "packed.csv.gz"))
    ragged, clean = team.upload(rows("f") + f'"{bad_row}', "ragged.csv"), team.upload(rows("g"), "clean.csv")
    draft = team.visitor.post(f"/projects/{team.project.pk}/uploads/", headers={"Upload-Length": "999"})
    team.visitor.patch(draft.headers["location"], content=bad_row, headers={"Upload-Offset": "0"})
    [stalled] = (settings.HOME / "incoming").glob(f"{team.project.pk}-*")
    os.utime(stalled, (stalled.stat().st_mtime - 600,) * 2)
    assert all(latitude in team.page(job.get_absolute_url()) for job in (second, failed))

    receipt = finished(request_erasure(team.owner, dataset, person)).receipt
    eventually(lambda: not any(text in stored for stored in [everything_stored()] for text in (person, latitude)), 20)
    assert [row["person"] for row in download(team, second, "rejected.csv")] == ["d"]
    assert list(Upload.objects.filter(project=team.project)) == [clean]
    assert {
        f"Found the id among the rejected rows or the files' names of {second}.",
        f"Took the person out of the tables and downloads of {second}.",
        f"Removed the message and the log of {failed}, which read the person's rows.",
        f"Deleted the uploaded file “{packed}”, which had the id.",
        f"Deleted the uploaded file “{ragged}”, which could not be searched whole.",
        "Deleted 1 unfinished upload, which could not be searched.",
    } <= set(receipt)


def test_a_message_goes_by_whose_rows_its_job_read(team):
    dataset = published(team, rows("1", "2"))
    theirs, unrelated, gone = (failed_import(team, f"{HEADER}{person},never,30.1,-97.7\n") for person in "278")
    delete(gone.inputs[0].asset)
    assert "on line 2" in unrelated.error

    receipt = finished(request_erasure(team.owner, dataset, "2")).receipt
    assert [message_of(job) == job.error for job in (theirs, unrelated, gone)] == [False, True, True]
    assert [line for line in receipt if line.startswith(f"Left the message of {gone}")]

    address = f"/datasets/{dataset.pk}/erase/?person=2"
    assert "8, never" in team.visitor.get(address).text
    team.visitor.post(address, data={"also": gone.inputs[0].asset_id})
    finished(team.project.erasures.latest("pk"))
    assert [message_of(job) == job.error for job in (unrelated, gone)] == [True, False]


def test_an_id_that_is_in_no_row_changes_nothing_and_says_so(team):
    source = published(team, rows("a"))
    dataset, model = prepared(team, source, rows("a")), trained(team, source)
    imported = team.dataset(rows("a") + "b,never,1,1\n")
    delete(source)
    erasure = finished(request_erasure(team.owner, dataset, "typo", [imported]))
    assert "1 person was" not in team.page(team.project.jobs.get(kind="import-traces").get_absolute_url())
    assert "nobody was erased" in team.page(erasure.get_absolute_url())
    assert (erasure.receipt, SavedModel.objects.get(pk=model.pk).erased_people) == ([], 0)
    assert {entry.detail for entry in team.project.log.all()} == {f"erasure #{erasure.pk}: the id was in no row"}


def test_a_model_is_marked_for_a_person_whom_only_its_deleted_data_set_had(team):
    source, person = published(team, checkins_csv()), city().checkins.records["person"].iloc[0]
    model = made(team.finish("train-linker", {"dataset": source}, method="counts", control_share=0))
    filtered = prepared(team, source, rows("b"))
    delete(source)
    assert finished(request_erasure(team.owner, filtered, person)).found
    assert SavedModel.objects.get(pk=model.pk).erased_people == 1


def test_an_export_that_was_imported_again_holds_the_same_people(team):
    dataset = published(team, rows("1") + "2,2024-01-01T10:00:07.25Z,30.123456789,-97.7\n")
    export = team.finish("export", {"dataset": dataset})
    content = team.visitor.get(f"/jobs/{export.pk}/files/traces.csv").content
    copy = made(team.finish("import-traces", {"file": save_upload(team.project, ContentFile(content, "copy"))}))
    part = prepared(team, copy, rows("2"))
    stranger = published(team, HEADER + "2,2024-01-01T10:00:07.25Z,48.2,16.3\n")
    page = team.page(f"/datasets/{dataset.pk}/erase/", person="2")
    assert [f'value="{each.pk}" checked' in page for each in (copy, part, stranger)] == [True, True, False]
    assert [holder.is_same_person for holder in find_holders(copy, "2")] == [True, True, True, False]


def test_generated_data_that_was_imported_again_loses_whoever_stands_for_the_person(team):
    real, person = published(team, checkins_csv()), city().checkins.records["person"].iloc[0]
    model = made(team.finish("train-generator", {"dataset": real}, method="markov", control_share=0))
    alias = aliases(made(team.finish("generate", {"model": model}, compare=False)))[person]
    copy = published(team, rows(alias, "b"))
    finished(request_erasure(team.owner, real, person))
    assert not holding([copy], [alias])


def test_an_administrator_erases_a_person(team):
    dataset, stranger = published(team, rows("a", "b")), published(team, rows("a").replace("30.1", "48.2"), "Other")
    admin, address = team.outsider(is_staff=True, is_superuser=True), f"/admin/catalog/asset/{dataset.pk}"
    assert f"{address}/erase/" in admin.get(f"{address}/change/").text
    assert "From another file" in admin.get(f"{address}/erase/?person=a").text
    assert team.outsider(is_staff=True).post(f"{address}/erase/?person=a").status_code == 403

    receipt = admin.post(f"{address}/erase/?person=a").headers["location"]
    finished(team.project.erasures.get())
    assert holding([dataset, stranger], ["a"]) == [stranger]
    page = html.unescape(admin.get(receipt).text)
    assert ("Removed 1 record from “traces”." in page, "under this id: Other" in page) == (True, True)
    assert list(team.project.log.values_list("who", "way", "action")) == [(str(admin.account), "admin", "erased")]
