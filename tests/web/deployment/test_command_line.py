import json
import os
import re
import runpy
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from importlib.metadata import version
from types import SimpleNamespace

import pandas as pd
import psutil
import pytest
from django.conf import settings
from django.db import connection
from django.db.migrations.recorder import MigrationRecorder

from apps.accounts.models import Project
from apps.accounts.owner import ensure_owner
from apps.jobs import queues
from apps.jobs.models import HEARTBEAT_TIMEOUT, Job
from mobilityweb.backups import stored_files
from mobilityweb.cli import doctor
from mobilityweb.embedded import addresses
from tests.web.factories import csv_for, make_dataset
from tests.web.product import (
    COMMAND,
    command,
    command_in_process,
    connect_to_database,
    environment,
    eventually,
    processes_of,
    run,
    server_urls,
    suspend_job,
    up,
)
from tests.web.samples import SLOW_CITY, checkins_csv
from tests.web.team import Visitor, new_account, signed_in


@pytest.fixture(scope="module")
def traces_file(tmp_path_factory):
    file = tmp_path_factory.mktemp("input") / "my traces.csv"
    file.write_text(checkins_csv() + "p1,never,1,1,v\n")
    return file


def run_json(*arguments):
    """The exit status of `run`, and the object that it prints."""
    result = command_in_process("run", *arguments, "--json")
    return result.returncode, json.loads(result.stdout)


@pytest.mark.slow
def test_jobs_run_without_up_and_leave_nothing_running(tmp_path, traces_file):
    run(tmp_path, "import-traces", "--file", traces_file, "--name", "town")
    assert run(tmp_path, "train-linker", "--dataset", "town", "--method", "counts")["state"] == "succeeded"
    eventually(lambda: not processes_of(tmp_path))


def test_jobs_find_their_inputs_by_name_and_write_their_files(database, tmp_path, traces_file):
    status, imported = run_json("import-traces", "--file", traces_file, "--name", "by name", "--out", tmp_path)
    rows = checkins_csv().count("\n")
    assert (status, list(imported)) == (0, ["id", "kind", "state", "error", "metrics", "outputs"])
    counts = {"rows_read": rows, "rows_kept": rows - 1, "rows_rejected": 1, "rows_repeated": 0, "people": 12}
    assert imported["metrics"] == counts
    assert pd.read_csv(tmp_path / "rejected.csv")["line"].tolist() == [rows + 1]

    dataset = ["--dataset", "by name"]
    _, training = run_json("train-linker", *dataset, "--method", "counts", "--name", "linker", "--out", tmp_path)
    predictions = pd.read_csv(tmp_path / "predictions.csv")
    accuracy = (predictions["user_id"] == predictions["predicted_user_id"]).mean()
    assert training["metrics"]["acc_at_1"] == pytest.approx(accuracy)
    assert run_json("link", "--model", "linker", *dataset)[1]["state"] == "succeeded"


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (["import-traces", "--file", "/absent.csv"], "^--file: .*/absent.csv"),
        (["train-linker", "--dataset", "absent"], "^--dataset: .*no data set .*absent"),
        (["simulate-city", "--people", "1"], "^--people: .*equal to 2"),
        (["simulate-city", "--max-minutes", "0"], "^--max-minutes: .*equal to 1"),
        (["simulate-city", "--project", "absent"], "^--project: .*no such project"),
    ],
)
def test_a_refusal_names_the_flag_and_is_still_one_json_object(database, arguments, reason):
    status, printed = run_json(*arguments)
    assert (status, bool(re.search(reason, printed["error"]))) == (1, True), printed


def test_a_mistyped_flag_is_still_one_json_object():
    status, printed = run_json("simulate-city", "--peple", "3")
    assert (status, "--peple" in printed["error"]) == (2, True)


def test_the_module_runs_as_the_console_script(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["mobilityweb", "--version"])
    with pytest.raises(SystemExit, match=r"^0$"):
        runpy.run_module("mobilityweb")
    assert capsys.readouterr().out.strip() == version("mobilityweb")


def test_a_pipe_is_not_taken_for_an_empty_file(database):
    reader, writer = os.pipe()
    os.write(writer, csv_for("a").encode())
    os.close(writer)
    result = command_in_process("run", "import-traces", "--file", f"/dev/fd/{reader}")
    os.close(reader)
    assert (result.returncode, "is a pipe" in result.stderr) == (1, True)


def test_a_failed_job_exits_with_its_reason(database, tmp_path):
    (tmp_path / "empty.csv").touch()
    result = command_in_process("run", "import-traces", "--file", tmp_path / "empty.csv")
    assert (result.returncode, "failed" in result.stdout, "empty" in result.stderr) == (1, True, True)


def test_ctrl_c_cancels_the_job(site):
    arguments = [*COMMAND, "run", "simulate-city", "--days", "77", "--people", "200", "--json"]
    waiting = psutil.Popen(arguments, env=environment(settings.HOME), stdout=subprocess.PIPE)
    suspend_job(site, eventually(Job.objects.filter(parameters__days=77, state="running").first))
    waiting.send_signal(signal.SIGINT)
    assert json.loads(waiting.communicate()[0])["state"] == "cancelled"
    assert waiting.returncode == 1


@pytest.mark.slow
def test_a_start_after_kill_9_ends_the_job_once_and_later_stops_the_servers(tmp_path):
    with up(tmp_path, "--queues", "cpu") as first:
        visitor = signed_in(first)
        job = visitor.post("/projects/1/run/simulate-city/", data=SLOW_CITY).headers["location"]
        children = [suspend_job(first, 1), first.descendant("apps.jobs.forkserver"), *first.process.children()]
        first.process.kill()
    eventually(lambda: not [child for child in children if child in processes_of(tmp_path)])
    with connect_to_database(tmp_path) as database:  # so that the sweeper need not wait out the timeout
        database.execute("UPDATE jobs_job SET heartbeat = heartbeat - %s", [HEARTBEAT_TIMEOUT])
    with up(tmp_path, "--queues", "cpu") as second:
        visitor.base_url = second.address
        with connect_to_database(tmp_path) as database:
            eventually(lambda: database.execute("SELECT FROM jobs_job WHERE ended IS NOT NULL").rowcount)
        page = visitor.get(job).text
        assert "state-succeeded" in page and "try 2" in page
        assert visitor.get("/projects/1/").text.count('id="asset-') == 4
    eventually(lambda: not processes_of(tmp_path))


@pytest.mark.slow
def test_the_urls_replace_the_private_servers(database, tmp_path):
    urls = server_urls(settings.HOME)
    with_urls = command(tmp_path, "manage", "showmigrations", "jobs", **urls)
    assert "[X] 0001_initial" in with_urls.stdout
    assert not (tmp_path / "postgres").exists()


@pytest.mark.slow
@pytest.mark.parametrize("variable", ["DATABASE_URL", "REDIS_URL"])
def test_a_server_that_does_not_answer_is_named(database, tmp_path, variable):
    urls = server_urls(settings.HOME)
    urls[variable] = urls[variable].replace(str(addresses.socket_folder(settings.HOME)), str(tmp_path))
    result = command(tmp_path, "sign-in", **urls)
    assert (result.returncode, f"Check {variable}" in result.stderr, "Traceback" in result.stderr) == (1, True, False)


def test_a_second_up_is_refused(server):
    result = command_in_process("up")
    assert (result.returncode, "already running" in result.stderr) == (1, True)


@pytest.mark.parametrize("name", ["up", "web"])
def test_a_taken_port_is_refused(database, name):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = command_in_process(name, "--port", taken.getsockname()[1])
    assert (result.returncode, "--port" in result.stderr) == (1, True)


@pytest.mark.parametrize("name", ["worker", "beat", "sign-in"])
def test_no_command_starts_on_the_database_of_a_newer_version(database, name):
    recorder = MigrationRecorder(connection)
    recorder.record_applied("jobs", "9999_later")
    try:
        result = command_in_process(name)
    finally:
        recorder.record_unapplied("jobs", "9999_later")
    assert (result.returncode, "newer version" in result.stderr) == (1, True)


def test_sign_in_prints_a_link_for_an_active_account_only(team):
    link = command_in_process("sign-in", "--account", team.owner.username).stdout.strip()
    (visitor := Visitor()).get(f"/sign-in/{link.partition('/sign-in/')[2]}")
    assert visitor.get(team.project.get_absolute_url()).status_code == 200
    result = command_in_process("sign-in", "--account", new_account(is_active=False).username)
    assert (result.returncode, result.stdout) == (1, "")


def test_manage_runs_djangos_own_commands(database):
    assert "[X] 0001_initial" in command_in_process("manage", "showmigrations", "jobs", "--skip-checks").stdout


def test_doctor_names_a_missing_file(team, monkeypatch):
    upload = team.upload("a", "lost.csv")
    # Doctor names only one, and other tests leave rows without files.
    monkeypatch.setattr(doctor, "stored_files", lambda: (name for name in stored_files() if upload.folder in name))
    (file := settings.MEDIA_ROOT / upload.folder / "lost.csv").unlink()
    try:
        result = command_in_process("doctor")
    finally:
        file.write_text("a")
    assert (result.returncode, bool(re.search(r"^FAULT.*lost\.csv", result.stdout, re.MULTILINE))) == (1, True)


def test_doctor_finds_a_worker_for_every_queue_of_up(server):
    eventually(lambda: not queues.warnings())
    assert re.search(r"^ok +Every queue has a worker", command_in_process("doctor").stdout, re.MULTILINE)


def test_only_loopback_is_listened_on(site):
    listening = set()
    for process in {site.process, *processes_of(settings.HOME)}:
        with suppress(psutil.NoSuchProcess):
            listening |= {each.laddr.ip for each in process.net_connections() if each.status == psutil.CONN_LISTEN}
    assert listening == {"127.0.0.1"}


def test_neither_the_web_process_nor_a_worker_loads_torch(site, team):
    dataset = make_dataset(team, checkins_csv())
    training = team.finish("train-linker", {"dataset": dataset}, method="stulig", epochs=1)
    model = training.outputs[0].asset
    linking = team.finish("link", {"model": model, "dataset": dataset})
    for shown in (training, linking, model, dataset):
        team.page(shown.get_absolute_url())
    for process in (site.process, site.descendant("--queues=gpu")):
        libraries = " ".join(mapped.path for mapped in process.memory_maps())
        assert "psycopg" in libraries
        assert "libtorch" not in libraries


@pytest.mark.slow
def test_a_value_may_start_with_a_minus(database):
    owners_project = SimpleNamespace(project=Project.objects.visible_to(ensure_owner()).first())
    dataset = make_dataset(owners_project, csv_for("a", "b"), "in the west")
    _, prepared = run_json("prepare", "--dataset", dataset.name, "--area", "-170,-80,170,80")
    assert prepared["metrics"]["records_kept"] == 2


@pytest.mark.slow
def test_the_dashboard_and_the_workers_start_without_the_slowest_libraries():
    script = "import sys, mobilityweb.asgi, mobilityweb.urls, apps.jobs.tasks; print(*sys.modules)"
    modules = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert modules & {"django", "torch", "scipy.stats", "sklearn"} == {"django"}
