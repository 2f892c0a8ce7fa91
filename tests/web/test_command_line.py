import json
import signal
import socket
import subprocess

import pandas as pd
import psutil
import pytest
from django.conf import settings

from apps.jobs.models import Job
from mobilityweb.embedded import addresses
from tests.web.product import COMMAND, command, environment, eventually, processes_of, run, suspend_job, up
from tests.web.samples import SLOW_CITY, checkins_csv
from tests.web.team import signed_in


@pytest.fixture(scope="module")
def traces(tmp_path_factory):
    file = tmp_path_factory.mktemp("input") / "my traces.csv"
    file.write_text(checkins_csv() + "p1,never,1,1,v\n")
    return file


def test_jobs_run_without_up_and_leave_nothing_running(tmp_path, traces):
    home, out = tmp_path / "home", tmp_path / "out"
    imported = run(home, "import-traces", "--file", traces, "--name", "town", "--out", out)
    rows = checkins_csv().count("\n")
    assert list(imported) == ["id", "kind", "state", "error", "metrics", "outputs"]
    assert imported["metrics"] == {"rows_read": rows, "rows_kept": rows - 1, "rows_rejected": 1, "people": 12}
    assert pd.read_csv(out / "rejected.csv")["line"].tolist() == [rows + 1]

    trained = run(home, "train-linker", "--dataset", "town", "--method", "counts", "--name", "linker", "--out", out)
    predictions = pd.read_csv(out / "predictions.csv")
    assert trained["metrics"]["acc_at_1"] == pytest.approx(
        (predictions["user_id"] == predictions["predicted_user_id"]).mean()
    )
    assert run(home, "link", "--model", "linker", "--dataset", "town")["state"] == "succeeded"
    eventually(lambda: not processes_of(home), 20)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["import-traces", "--file", "/absent.csv"], "--file: Cannot read /absent.csv"),
        (["train-linker", "--dataset", "absent"], "--dataset: There is no data set named “absent”"),
        (["simulate-city", "--people", "1"], "--people: This should be greater than or equal to 2."),
        (["simulate-city", "--max-minutes", "0"], "--max-minutes: This should be greater than or equal to 1."),
        (["simulate-city", "--project", "absent"], "--project: There is no such project."),
    ],
)
def test_a_refusal_names_the_flag_and_is_still_one_json_object(site, arguments, message):
    result = command(settings.HOME, "run", *arguments, "--json")
    assert result.returncode == 1
    assert json.loads(result.stdout)["error"].startswith(message)


def test_a_mistyped_flag_is_still_one_json_object(tmp_path):
    result = command(tmp_path, "run", "simulate-city", "--peple", "3", "--json")
    assert (result.returncode, "--peple" in json.loads(result.stdout)["error"]) == (2, True)


def test_a_pipe_is_not_taken_for_an_empty_file(site):
    arguments = [*COMMAND, "run", "import-traces", "--file", "/dev/stdin"]
    result = subprocess.run(arguments, input=checkins_csv(), capture_output=True, text=True)
    assert (result.returncode, "is a pipe" in result.stderr) == (1, True)


def test_a_failed_job_exits_with_its_reason(site, tmp_path):
    (tmp_path / "empty.csv").touch()
    result = command(settings.HOME, "run", "import-traces", "--file", tmp_path / "empty.csv")
    assert (result.returncode, "failed" in result.stdout, "empty" in result.stderr) == (1, True, True)


def test_ctrl_c_cancels_the_job(site):
    arguments = [*COMMAND, "run", "simulate-city", "--days", "77", "--people", "200", "--json"]
    waiting = psutil.Popen(arguments, env=environment(settings.HOME), stdout=subprocess.PIPE)
    suspend_job(site, eventually(Job.objects.filter(parameters__days=77, state="running").first))
    waiting.send_signal(signal.SIGINT)
    assert json.loads(waiting.communicate()[0])["state"] == "cancelled"
    assert waiting.returncode == 1


def test_a_start_after_kill_9_ends_the_job_once_and_later_stops_the_servers(tmp_path):
    with up(tmp_path) as first:
        visitor = signed_in(first)
        job = visitor.post("/projects/1/run/simulate-city/", data=SLOW_CITY).headers["location"]
        children = [suspend_job(first, 1), first.descendant("apps.jobs.forkserver"), *first.process.children()]
        first.process.kill()
    eventually(lambda: not [child for child in children if child in processes_of(tmp_path)], 60)
    with up(tmp_path) as second:
        visitor.base_url = second.address
        eventually(lambda: "state-succeeded" in visitor.get(job).text)
        assert "at try 2" in visitor.get(job).text
        assert visitor.get("/projects/1/").text.count('id="asset-') == 4
    eventually(lambda: not processes_of(tmp_path), 20)


def test_python_files_in_the_current_folder_are_not_imported(tmp_path, traces):
    for stranger in ("apps", "ml", "redis", "pandas"):
        (tmp_path / f"{stranger}.py").write_text(f"open({str(tmp_path / 'imported')!r}, 'w'); raise SystemExit(1)")
    with up("home", cwd=tmp_path):
        run("home", "import-traces", "--file", traces, cwd=tmp_path)
    assert not (tmp_path / "imported").exists()


def test_the_urls_replace_the_private_servers(site, tmp_path):
    urls = {"DATABASE_URL": addresses.database_url(settings.HOME), "REDIS_URL": settings.REDIS_URL}
    with_urls = command(tmp_path, "manage", "showmigrations", "jobs", **urls)
    assert "[X] 0001_initial" in with_urls.stdout
    assert not (tmp_path / "postgres").exists()


@pytest.mark.parametrize("variable", ["DATABASE_URL", "REDIS_URL"])
def test_a_server_that_does_not_answer_is_named(site, tmp_path, variable):
    urls = {"DATABASE_URL": addresses.database_url(settings.HOME), "REDIS_URL": settings.REDIS_URL}
    urls[variable] = urls[variable].replace(str(addresses.socket_folder(settings.HOME)), str(tmp_path))
    result = command(tmp_path, "sign-in", **urls)
    assert (result.returncode, f"Check {variable}" in result.stderr, "Traceback" in result.stderr) == (1, True, False)


def test_a_second_up_and_a_taken_port_are_refused(site, tmp_path):
    assert "already running" in command(settings.HOME, "up").stderr
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "Choose another with --port" in command(tmp_path, "up", "--port", taken.getsockname()[1]).stderr


def test_only_loopback_is_listened_on(site):
    everything = {site.process, *processes_of(settings.HOME)}
    listening = {
        c.laddr.ip for process in everything for c in process.net_connections() if c.status == psutil.CONN_LISTEN
    }
    assert listening == {"127.0.0.1"}


def test_neither_the_web_process_nor_a_worker_loads_torch(site, linker_project):
    for shown in (linker_project.training, linker_project.linking, linker_project.model, linker_project.checkins):
        linker_project.team.page(shown.get_absolute_url())
    for process in (site.process, site.descendant("--queues=gpu")):
        libraries = " ".join(mapped.path for mapped in process.memory_maps())
        assert "psycopg" in libraries
        assert "libtorch" not in libraries


def test_a_value_may_start_with_a_minus(site, traces):
    dataset = run(settings.HOME, "import-traces", "--file", traces)
    prepared = run(
        settings.HOME, "prepare", "--dataset", dataset["outputs"]["dataset"]["name"], "--area", "-170,-80,170,80"
    )
    assert prepared["metrics"]["records_kept"] == dataset["metrics"]["rows_kept"]
