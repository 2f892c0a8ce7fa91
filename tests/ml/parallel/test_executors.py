"""The two executors, with real processes and a real Dask cluster on this machine's loopback."""

import os
import re
import subprocess
import sys
import time
from contextlib import ExitStack
from dataclasses import replace
from itertools import count, islice
from pathlib import Path

import dask
import psutil
import pytest
import torch
import yaml
from distributed import Client

from ml.contract import InputError, Interrupted, Reporter
from ml.parallel import cluster
from ml.parallel.executors import ordered_map
from ml.pmt.model import PMT
from ml.pmt.train import fit
from ml.progress import Progress
from ml.training.cluster_ranks import find_cluster_ranks
from tests.ml.pmt.test_train import CONFIG, MODEL_CONFIG, SAMPLER, validate
from tests.web.product import eventually
from tests.web.servers import free_ports

CPU = torch.device("cpu")


def square_and_process():
    return lambda number: (number**2, os.getpid())  # a lambda is sent whole, so a worker needs no test module


def configure(folder):
    """A new certificate, and the manual's configuration for it."""
    manual = (Path(__file__).parents[3] / "docs/cluster.md").read_text()
    subprocess.run(re.search("^openssl .*", manual, re.M)[0].split(), cwd=folder, check=True, capture_output=True)
    config = re.search("```yaml(.*?)```", manual, re.S)[1].replace("/etc/mobilityweb", str(folder))
    (folder / "cluster.yaml").write_text(config)
    return {
        "distributed.comm.tls": dask.config.merge(
            dask.config.get("distributed.comm.tls"), yaml.safe_load(config)["distributed"]["comm"]["tls"]
        )
    }


class Cluster:
    def __init__(self, folder, stack):
        [port] = free_ports(1)
        self.folder, self.stack, self.address = folder, stack, f"tls://127.0.0.1:{port}"
        stack.enter_context(dask.config.set(configure(folder)))
        self.scheduler = self.start("scheduler", "--protocol", "tls", "--port", str(port))
        self.client = stack.enter_context(Client(self.address, timeout=60, set_as_default=False))

    def start(self, *words):
        flags = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        variables = os.environ | {"DASK_CONFIG": str(self.folder / "cluster.yaml")}
        process = psutil.Popen([sys.executable, "-m", "dask", *words, *flags], cwd=self.folder, env=variables)
        self.stack.callback(lambda: process.poll() is None and (process.kill(), process.wait()))
        return process

    def scale(self, workers):
        """Returns their processes."""
        for _ in range(workers - len(self.client.nthreads())):
            self.start("worker", self.address, "--nthreads", "1", "--no-nanny")
        self.client.wait_for_workers(workers, 60)
        return [psutil.Process(pid) for _, pid in sorted(self.client.run(os.getpid).items())]

    def kill(self, worker):
        before = len(self.client.nthreads())
        worker.kill()
        eventually(lambda: len(self.client.nthreads()) < before, 30)


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with ExitStack() as stack:
        yield Cluster(tmp_path_factory.mktemp("cluster"), stack)


@pytest.fixture
def dask_cluster(running, monkeypatch):
    monkeypatch.setenv(cluster.ADDRESS_VARIABLE, running.address)
    return running


def test_a_pool_keeps_the_order_takes_few_items_ahead_and_leaves_no_process():
    taken = count()
    results = ordered_map(square_and_process(), taken, processes=2)
    squares, processes = zip(*islice(results, 20), strict=True)
    assert squares == tuple(number**2 for number in range(20)) and os.getpid() not in processes
    assert next(taken) <= 24
    results.close()
    assert not any(map(psutil.pid_exists, processes))


@pytest.mark.slow
def test_a_pool_ends_with_a_job_that_is_killed_and_a_dead_process_interrupts_the_job():
    script = (
        "import os, time; from ml.parallel.executors import ordered_map\n"
        "for pid in ordered_map(lambda _: os.getpid(), range(9), 2): print(pid, flush=True); time.sleep(99)"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as job:
        process = psutil.Process(int(job.stdout.readline()))
        job.kill()
    eventually(lambda: not process.is_running() or process.status() == psutil.STATUS_ZOMBIE, 10)
    with pytest.raises(Interrupted):
        list(ordered_map(os._exit, [1], processes=2))


@pytest.mark.parametrize(
    "address", ["tcp://scheduler.invalid:8786", "scheduler.invalid:8786", "ws://127.0.0.1.invalid"]
)
def test_a_plain_connection_to_another_host_is_refused_before_it_is_made(monkeypatch, address):
    monkeypatch.setenv(cluster.ADDRESS_VARIABLE, address)
    monkeypatch.setattr("distributed.Client", None)
    with pytest.raises(InputError, match="not encrypted"):
        list(ordered_map(abs, [1]))


@pytest.mark.slow
def test_a_cluster_gives_the_same_results_in_order_when_a_worker_is_killed_midway(dask_cluster):
    workers, results = dask_cluster.scale(2), []
    for result in ordered_map(square_and_process(), range(40)):
        results.append(result)
        if len(results) == 20:
            workers[0].kill()
    squares, processes = zip(*results, strict=True)
    assert squares == tuple(number**2 for number in range(40))
    assert set(processes) == {worker.pid for worker in workers}
    eventually(lambda: not dask_cluster.client.who_has(), 10)  # nothing that was sent is kept


@pytest.mark.slow
def test_a_tasks_error_reaches_the_job_and_other_code_or_another_key_is_refused(dask_cluster, monkeypatch, tmp_path):
    def refuse(_):
        raise InputError("Too small.", "h3")

    dask_cluster.scale(1)
    with pytest.raises(InputError, match="Too small") as error:
        list(ordered_map(refuse, [1]))
    assert error.value.field == "h3"
    monkeypatch.setattr(cluster, "code_digest", lambda: "another")
    with pytest.raises(InputError, match="another version"):
        list(ordered_map(abs, [1]))
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 1)
    with dask.config.set(configure(tmp_path)), pytest.raises(Interrupted, match="cannot be reached"):
        list(ordered_map(abs, [1]))


@pytest.mark.slow
@pytest.mark.parametrize("seconds", [0, 2])
def test_losing_the_scheduler_between_two_items_interrupts_the_job(tmp_path, monkeypatch, seconds):
    def items():
        yield 1
        own.scheduler.kill()
        time.sleep(seconds)
        yield from range(9)

    with ExitStack() as stack:
        (own := Cluster(tmp_path, stack)).scale(1)
        own.client.close()
        for address in (own.address.removeprefix("tls://"), "tls://127.0.0.1:port"):
            monkeypatch.setenv(cluster.ADDRESS_VARIABLE, address)
            with dask.config.set({"distributed.comm.require-encryption": True}), pytest.raises(InputError):
                list(ordered_map(abs, [1]))
        monkeypatch.setenv(cluster.ADDRESS_VARIABLE, own.address)
        with pytest.raises(Interrupted):
            list(ordered_map(abs, items()))


def train(*ranks, validate=validate):
    torch.manual_seed(0)
    return fit(PMT(MODEL_CONFIG, 0), SAMPLER, replace(CONFIG, dropout=0), validate, Progress(Reporter()), *ranks)


@pytest.mark.slow
def test_a_rank_on_a_worker_reaches_one_ranks_loss_and_its_loss_interrupts_the_job(dask_cluster, monkeypatch):
    workers = dask_cluster.scale(1)
    ranks = find_cluster_ranks(CPU, most=2)
    assert (ranks.world_size, ranks.are_local) == (2, False)
    assert train(ranks).validations == [pytest.approx(scores, rel=1e-3) for scores in train().validations]
    eventually(lambda: not workers[0].children(), 30)

    def kill_the_worker(model):
        if workers[0].status() != psutil.STATUS_ZOMBIE:
            dask_cluster.kill(workers[0])
            time.sleep(0.5)
        return validate(model)

    with pytest.raises(Interrupted):
        train(ranks, validate=kill_the_worker)

    dask_cluster.scale(1)
    monkeypatch.setattr(cluster, "is_loopback", lambda address: False)
    assert find_cluster_ranks(CPU, most=2) is None  # torch would send gradients in the clear
    monkeypatch.setenv(cluster.INTERFACE_VARIABLE, "wg0")
    assert find_cluster_ranks(CPU, most=2).interface == "wg0"


@pytest.mark.slow
def test_losing_every_worker_interrupts_the_job_and_its_next_try_runs_here(dask_cluster, monkeypatch):
    monkeypatch.setattr(cluster, "PATIENCE_SECONDS", 0.2)
    workers, results = dask_cluster.scale(1), ordered_map(square_and_process(), range(40))
    next(results)
    for worker in workers:
        dask_cluster.kill(worker)
    with pytest.raises(Interrupted, match="lost all"):
        list(results)
    assert list(ordered_map(square_and_process(), [3])) == [(9, os.getpid())]
