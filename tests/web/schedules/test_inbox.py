import io
import os
import re
from uuid import uuid4

import pytest
from django.conf import settings
from django.contrib.auth.models import Permission
from django.test import override_settings
from django.urls import reverse
from django.utils import timezone

from apps.catalog.models import Upload
from apps.jobs.erasure.start import request_erasure
from apps.schedules import collector, locations, scheduler, transitions
from tests.web.factories import make_dataset
from tests.web.schedules import helpers
from tests.web.schedules.helpers import (
    ONE_RECORD,
    advance,
    collect_inbox,
    end_job,
    export_step,
    import_step,
    jobs_of,
    make_inbox,
    run_schedule,
    save_schedule,
    wait_for_run,
    write_file,
)
from tests.web.team import Team, Visitor, new_account
from tests.web.worker import wait_for_erasure

delete_schedules = helpers.delete_schedules


def test_only_whole_plain_files_inside_the_inbox_are_taken_and_each_once(team, tmp_path):
    folder, outside = tmp_path / "in", tmp_path / "out"
    for name in ["a.csv", "deep/b.CSV", "notes.txt", ".hidden.csv", ".stash/c.csv", "d.csv.part", "../out/secret.csv"]:
        write_file(folder / name, ONE_RECORD.format(name))
    write_file(folder / "growing.csv", "user_id", age=-30)
    (folder / "link.csv").symlink_to(outside / "secret.csv")
    (folder / "linked").symlink_to(outside)
    os.mkfifo(folder / "pipe.csv")
    schedule = save_schedule(team, import_step(make_inbox(team, folder), file_pattern="*.csv*"))
    run, files = collect_inbox(team, schedule, "failed")
    assert files == ["a.csv", "deep/b.CSV"]
    assert "still being written: 1 file" in run.note
    assert collect_inbox(team, schedule)[1] == files
    assert Upload.objects.filter(project=team.project).count() == 1  # the failed import's copy has gone

    write_file(folder / "a.csv", ONE_RECORD.format("a.csv"), age=300)
    (folder / "growing.csv").unlink()
    assert collect_inbox(team, schedule)[0].state == "skipped"
    write_file(folder / "a.csv", ONE_RECORD.format("corrected"))
    write_file(folder / "growing.csv", ONE_RECORD.format("whole"))
    assert collect_inbox(team, schedule)[1] == ["a.csv", "growing.csv"]


def test_trying_again_with_an_emptied_inbox_leaves_the_run_failed(team, tmp_path):
    write_file(tmp_path / "a.csv", ONE_RECORD.format("a"))
    schedule = save_schedule(team, import_step(make_inbox(team, tmp_path)))
    run, _ = collect_inbox(team, schedule, "failed")
    (tmp_path / "a.csv").unlink()
    for _ in range(2):
        collector.collect(scheduler.try_again(schedule, team.owner).pk)
        assert "Nothing was new" in schedule.runs.first().reason
        assert list(team.project.schedules.failures()) == [run]


@pytest.mark.slow
def test_a_cancelled_runs_delivery_is_run_again_even_after_a_later_one(team, tmp_path):
    schedule = save_schedule(team, import_step(make_inbox(team, tmp_path)), export_step("step:1:dataset"))
    write_file(tmp_path / "a.csv", ONE_RECORD.format("a"))
    cancelled = scheduler.run_now(schedule, team.owner)
    collector.collect(cancelled.pk)
    end_job(jobs_of(cancelled)[0], output=(delivery := make_dataset(team, ONE_RECORD.format("a"))))
    transitions.cancel(advance(cancelled))
    button = f'name="run" value="{cancelled.pk}"'
    assert team.page(schedule.get_absolute_url()).count(button) == 1
    schedule.runs.create(state="succeeded", steps=schedule.steps, created=timezone.now())
    assert team.page(schedule.get_absolute_url()).count(button) == 1

    for _ in range(2):
        team.visitor.post(reverse("try-schedule-again", args=[schedule.pk]), data={"run": cancelled.pk})
        run = wait_for_run(schedule.runs.first())
    assert (run.state, schedule.runs.count(), jobs_of(run)[1].inputs[0].asset_id) == ("succeeded", 3, delivery.pk)
    assert button not in team.page(schedule.get_absolute_url())


def test_empty_files_wait_for_a_good_one_and_are_then_warned_of(team, tmp_path):
    schedule = save_schedule(team, import_step(make_inbox(team, tmp_path)))
    write_file(tmp_path / "nothing.csv", "")
    alone = run_schedule(team, schedule)
    assert (alone.state, "empty: 1 file" in alone.note) == ("skipped", True)
    write_file(tmp_path / "good.csv", ONE_RECORD.format("a"))
    write_file(tmp_path / "header.csv", ONE_RECORD.partition("\n")[0])
    [job] = jobs_of(run_schedule(team, schedule))
    for url in (schedule.get_absolute_url(), job.get_absolute_url()):
        [warning] = re.findall("alert-warning.*no rows in.*", team.page(url))
        assert "nothing.csv" in warning
        assert "header.csv" in warning
    assert "with a warning" in team.page(reverse("schedules", args=[team.project.pk]))


def test_a_second_nights_empty_file_is_taken_again_and_a_repeated_one_is_noted(team, tmp_path):
    schedule = save_schedule(team, import_step(make_inbox(team, tmp_path)))
    for night in (1, 2):
        for name, text in {"good.csv": ONE_RECORD.format(night), "empty.csv": "", "header.csv": "user_id"}.items():
            write_file(tmp_path / name, text, age=1000 - 100 * night)
        run, files = collect_inbox(team, schedule)
    assert files == ["empty.csv", "good.csv"]
    assert "no change: 1 file" in run.note


def test_empty_marker_files_are_passed_over(team, tmp_path):
    for name in ["_SUCCESS", "a.csv.done", "b.CSV.gz"]:
        write_file(tmp_path / name, "")
    write_file(tmp_path / "a.csv", ONE_RECORD.format("a"))
    schedule = save_schedule(team, import_step(make_inbox(team, tmp_path)))
    assert collect_inbox(team, schedule)[1] == ["a.csv", "b.CSV.gz"]
    assert collect_inbox(team, schedule)[0].note == ""


def test_a_file_that_changes_or_becomes_a_link_after_the_listing_is_not_copied(tmp_path):
    for name in ["in/grows.csv", "in/deep/a.csv", "in/b.csv"]:
        write_file(tmp_path / name, "first")
    folder = locations.Folder(tmp_path / "in")
    entries = folder.entries()
    write_file(tmp_path / "in/grows.csv", "first and more")
    for name in ["deep", "b.csv"]:  # with the same size and time, so only the link tells
        (tmp_path / "in" / name).rename(tmp_path / name)
        (tmp_path / "in" / name).symlink_to(tmp_path / name)
    copy = io.BytesIO()
    assert [folder.copy(entry, copy) for entry in entries] == [False] * 3
    assert copy.getvalue() == b""


def test_what_one_upload_cannot_hold_waits_for_the_next_run(team, tmp_path):
    for age, name in enumerate(["newest.csv", "older.csv", "oldest.csv"]):
        write_file(tmp_path / name, "x" * 40, age=100 + age)
    schedule = save_schedule(team, import_step(make_inbox(team, tmp_path)))
    with override_settings(MAX_UPLOAD_BYTES=100):
        run, files = collect_inbox(team, schedule)
        assert files == ["older.csv", "oldest.csv"]
        assert "more than one upload may hold: 1 file" in run.note
    with override_settings(MAX_UPLOAD_BYTES=30):
        assert "is too large" in collect_inbox(team, schedule)[0].reason
    assert collect_inbox(team, schedule)[1] == ["newest.csv"]


def test_an_inbox_that_is_gone_fails_the_run(team, tmp_path):
    inbox = make_inbox(team, tmp_path / "in")
    schedule = save_schedule(team, import_step(inbox))
    (tmp_path / "in").rmdir()
    assert "No such file" in collect_inbox(team, schedule)[0].reason
    (tmp_path / "in").symlink_to(tmp_path)
    assert "could not be read" in collect_inbox(team, schedule)[0].reason
    inbox.delete()
    assert "no longer allowed" in collect_inbox(team, schedule)[0].reason


def test_an_inbox_is_neither_the_home_nor_another_projects(team, tmp_path):
    make_inbox(Team(team.address), tmp_path / "theirs")
    (tmp_path / "link").symlink_to(settings.HOME)
    administrator = Visitor(team.address, new_account(is_staff=True, is_superuser=True))

    def add_inbox(location):
        data = {"project": team.project.pk, "name": "Vendor", "location": str(location)}
        return administrator.post(reverse("admin:schedules_inbox_add"), data=data)

    for location in [settings.HOME / "files", "/", tmp_path / "link"]:
        assert "its own data" in add_inbox(location).text
    for location in [tmp_path, tmp_path / "theirs/deep"]:
        assert "another project" in add_inbox(location).text
    assert "without “..”" in add_inbox(tmp_path / "ours/../theirs").text
    assert "full path" in add_inbox("inbox").text
    assert "its own data" in add_inbox(locations.own_inbox(team.project.pk + 1)).text
    assert "The server has no folder" in add_inbox(tmp_path / "theirs-not").text
    write_file(tmp_path / "file.csv", "a")
    assert "cannot be read as a folder" in add_inbox(tmp_path / "file.csv").text
    (tmp_path / "theirs-not").mkdir()
    assert add_inbox(tmp_path / "theirs-not").status_code == 302


def test_only_an_administrator_of_the_site_adds_an_inbox(team, tmp_path):
    editor, form = (reverse(name, args=[team.project.pk]) for name in ("new-schedule", "new-inbox"))
    data = {"inbox-name": "Vendor", "inbox-location": str(tmp_path)}
    assert "Ask an administrator" in team.page(editor, recipe="weekly")
    assert team.visitor.post(editor, data=data | {"change": "inbox"}).status_code == 403
    assert team.visitor.post(form, data=data).status_code == 403
    team.owner.user_permissions.add(Permission.objects.get(codename="add_inbox"))
    assert team.visitor.post(form, data=data).status_code == 302
    assert "already has an inbox" in team.visitor.post(form, data=data).text
    assert f'"inbox:{team.project.inboxes.get().pk}" selected' in team.page(editor, recipe="weekly")


def test_a_run_waits_a_while_for_a_file_that_has_just_arrived(team, tmp_path):
    write_file(tmp_path / "a.csv", ONE_RECORD.format("a"), age=0)
    schedule = save_schedule(team, import_step(make_inbox(team, tmp_path)))
    run, _ = collect_inbox(team, schedule)
    assert (run.state, run.errand_tries) == ("running", 0)
    schedule.runs.update(created=timezone.now() - collector.MAX_WAIT)
    collector.collect(run.pk)
    assert "still being written" in schedule.runs.get(state="skipped").note

    run, _ = collect_inbox(team, schedule)
    write_file(tmp_path / "a.csv", ONE_RECORD.format("a"))
    collector.collect(run.pk)
    assert jobs_of(run)[0].inputs[0].asset.files == ["a.csv"]


@pytest.mark.slow
def test_a_lost_message_is_sent_again_and_no_file_name_outlives_the_erasure(team, tmp_path):
    person = uuid4().hex
    write_file(tmp_path / f"{person}.csv", ONE_RECORD.format(person) + "b,2024-05-01T11:00:00Z,40.7,-74.0\n")
    schedule = save_schedule(team, import_step(make_inbox(team, tmp_path)))
    run = scheduler.run_now(schedule, team.owner)
    schedule.runs.update(errand_tries=1)  # as a worker that was killed leaves it
    assert wait_for_run(run).state == "succeeded"
    collector.collect(run.pk)
    [job] = team.project.jobs.all()
    assert not Upload.objects.filter(project=team.project).exists()
    wait_for_erasure(request_erasure(team.owner, job.outputs[0].asset.dataset, person))
    assert not team.stored.holding(person)
    assert run_schedule(team, schedule).state == "skipped"


def test_a_run_fails_once_its_inbox_has_lost_too_many_workers(team, tmp_path):
    schedule = save_schedule(team, import_step(make_inbox(team, tmp_path)))
    run = scheduler.run_now(schedule, team.owner)
    schedule.runs.update(errand_tries=collector.MAX_TRIES)
    collector.collect(run.pk)
    assert "was lost 3 times" in schedule.runs.get(state="failed").reason


@pytest.mark.slow
def test_a_delivery_under_other_names_fails_and_a_file_without_records_is_noted(team, tmp_path):
    write_file(tmp_path / "a.csv", ONE_RECORD.format("a"))
    write_file(tmp_path / "b.csv", "kunde,zeitpunkt,breite,laenge\n" + ONE_RECORD.format("b").partition("\n")[2])
    schedule = save_schedule(team, import_step(make_inbox(team, tmp_path)))
    assert "same header" in jobs_of(run_schedule(team, schedule))[0].error
    (tmp_path / "b.csv").unlink()
    write_file(tmp_path / "README.md", "What these files hold.")
    run = run_schedule(team, schedule)
    assert (run.state, "passed over 1 file" in run.note) == ("succeeded", True)


def test_repeating_a_scheduled_import_keeps_its_inbox_and_pattern(team, tmp_path):
    for name in "abc":
        write_file(tmp_path / name / "a.csv", ONE_RECORD.format(name))
    inbox = [make_inbox(team, tmp_path / name) for name in "abc"][1]
    schedule = save_schedule(team, import_step(inbox, file_pattern="a*.csv"))
    [job] = jobs_of(collect_inbox(team, schedule, "cancelled")[0])
    page = team.page(reverse("new-schedule", args=[team.project.pk]), like=job.pk)
    assert f'value="inbox:{inbox.pk}" selected' in page
    assert 'value="a*.csv"' in page
