"""What a worker's machine does besides jobs: it finds its GPUs, reports, and keeps its processes and servers alive."""

import signal
import socket
import threading
from types import SimpleNamespace
from unittest.mock import AsyncMock

import pytest

from apps.core.processes import start_child
from apps.core.storage import BucketStorage
from apps.jobs import machines, worker_status
from apps.jobs.models import Worker
from mobilityweb.cli import doctor, supervisor
from mobilityweb.embedded import addresses, programs
from mobilityweb.embedded.servers import running
from mobilityweb.home import StartError
from tests.web import servers
from tests.web.product import TIMEOUT, command_in_process, eventually
from tests.web.team import Visitor

two_gpus = servers.two_gpus


def test_a_card_that_cannot_compute_gets_no_slot_beside_one_that_can(two_gpus, monkeypatch, caplog):
    monkeypatch.setattr(machines, "gpu_problems", lambda: {"GPU-aaaa": "it is old", "GPU-bbbb": ""})
    [worker] = supervisor.workers(SimpleNamespace(queues=["gpu"], gpus_per_job=1))
    assert [gpu.uuid for gpu in worker.gpus] == ["GPU-bbbb"]
    assert "H100" in caplog.text and "it is old" in caplog.text


def test_a_card_that_is_only_full_keeps_its_slot_and_is_no_fault(two_gpus, monkeypatch):
    monkeypatch.setattr(machines, "gpu_problems", lambda: {"GPU-aaaa": "the GPU's memory is full", "GPU-bbbb": ""})
    assert len(supervisor.workers(SimpleNamespace(queues=["gpu"], gpus_per_job=1))) == 2
    assert [verdict for verdict, _ in doctor._gpus()] == ["note", "ok"]


def test_a_worker_whose_gpus_do_not_fill_its_slots_does_not_start(database, two_gpus, monkeypatch):
    monkeypatch.setattr(machines, "gpu_problems", dict)
    result = command_in_process("worker", "--gpus-per-job", 3)
    assert (result.returncode, "slots of 3" in result.stderr) == (1, True)


def test_a_workers_report_reaches_the_workers_page_and_the_health_check(team, two_gpus, monkeypatch):
    reported = threading.Event()
    monkeypatch.setattr(machines, "gpu_problems", lambda: {"GPU-aaaa": "", "GPU-bbbb": "it is old"})
    # The reporting thread never ends, so it is parked after its first report.
    monkeypatch.setattr(
        worker_status, "time", SimpleNamespace(sleep=lambda _: reported.set() or threading.Event().wait())
    )
    assert command_in_process("doctor", "--health").returncode == 1
    worker_status.start_reporting(name := "gpu1@somewhere:1", ["gpu"], 1)
    try:
        assert reported.wait(TIMEOUT)
        page = team.page(f"/projects/{team.project.pk}/workers/")
        assert command_in_process("doctor", "--health").returncode == 0
    finally:
        Worker.objects.filter(name=name).delete()
    assert all(text in page for text in ("NVIDIA H100", "1.0\xa0GB of 79.6\xa0GB", f"GB10 of {name}", "it is old"))


def test_the_health_check_needs_no_account(database):
    response = Visitor().get("/health/")
    assert (response.status_code, response.json()) == (200, {"database": True, "redis": True, "storage": True})


def test_the_supervisor_restarts_a_process_that_dies_and_stops_all_at_its_end(database, monkeypatch):
    children = []

    def start():
        children.append(start_child("json.tool"))  # it waits for its input
        return children[-1]

    monkeypatch.setattr(supervisor, "POLL_SECONDS", 0.05)
    with supervisor.supervise([SimpleNamespace(name="stand-in", start=start)]):
        children[0].kill()
        eventually(lambda: len(children) == 2)
        assert children[1].poll() is None
    assert [child.poll() for child in children] == [-signal.SIGKILL] * 2


def test_the_private_servers_refuse_a_socket_folder_that_others_can_read(tmp_path):
    addresses.socket_folder(tmp_path).mkdir()
    addresses.socket_folder(tmp_path).chmod(0o755)
    with pytest.raises(StartError, match="not a private folder"), running(tmp_path):
        pass
    assert not (tmp_path / "postgres").exists()


def test_a_failed_download_of_the_servers_says_what_to_do_and_is_tried_again(tmp_path, monkeypatch):
    install = AsyncMock(side_effect=[OSError("no network"), None])
    monkeypatch.setattr(programs, "install", install)
    monkeypatch.setenv("MOBILITYWEB_PROGRAMS", str(tmp_path))
    with pytest.raises(StartError, match=r"(?s)no network.*DATABASE_URL"):
        programs.installed_programs()
    assert [programs.installed_programs().is_relative_to(tmp_path) for _ in range(2)] == [True, True]
    assert install.await_count == 2


def test_a_bucket_that_does_not_answer_is_a_connection_error(monkeypatch):
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with socket.socket() as not_listening, pytest.raises(ConnectionError, match="Could not connect"):
        not_listening.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{not_listening.getsockname()[1]}"
        BucketStorage(bucket_name="any", endpoint_url=url, access_key="tests", secret_key="tests").exists("a")
