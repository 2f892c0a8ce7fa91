"""Two Dask workers of one core each, in network namespaces of their own, over TLS: python -m benchmarks.cluster

The data set lies in the tests' S3 server. It needs Linux, root, `ip` and `openssl`.
"""

import argparse
import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import dask
from distributed import Client

import ml
from benchmarks.growing import PEOPLE
from benchmarks.panel import domain_of, write_panel
from benchmarks.reporting import Finding, report
from benchmarks.running import COMMAND, installation
from ml.contract import Reporter
from ml.parallel.cluster import ADDRESS_VARIABLE, INTERFACE_VARIABLE
from ml.simulation.city import simulate
from ml.simulation.parameters import CityParameters
from ml.traces.records import RECORDS_FILE
from tests.web import servers
from tests.web.product import eventually

INTERFACE, NETWORK = "mwbench0", "10.213.77"
SCHEDULER = f"tls://{NETWORK}.1:8786"
LEAST_SPEEDUP, MOST_LOSS_DIFFERENCE = 1.6, 1e-3


class Log(Reporter):
    def __init__(self) -> None:
        self.lines: list[str] = []

    def log(self, message: str) -> None:
        self.lines.append(message)


def ip(words: str) -> None:
    subprocess.run(["ip", *words.split()], check=True)


@contextmanager
def network(hosts: int) -> Iterator[None]:
    """A bridge with no route out, and a namespace for each host."""
    with ExitStack() as stack:
        ip(f"link add {INTERFACE} up type bridge")
        stack.callback(ip, f"link delete {INTERFACE}")
        ip(f"address add {NETWORK}.1/24 dev {INTERFACE}")
        for host in range(hosts):
            ip(f"netns add {(name := f'mwhost{host}')}")
            stack.callback(ip, f"netns delete {name}")
            ip(f"link add {name} up master {INTERFACE} type veth peer name {INTERFACE} netns {name}")
            ip(f"-n {name} address add {NETWORK}.{host + 2}/24 dev {INTERFACE}")
            ip(f"-n {name} link set {INTERFACE} up")
            ip(f"-n {name} link set lo up")
        yield


def run_job(kind: str, **flags: object) -> float:
    """The seconds from its start to its end."""
    from apps.jobs.models import Job

    words = [f"--{name.replace('_', '-')}={value}" for name, value in flags.items()]
    subprocess.run([*COMMAND, "run", kind, *words], check=True, stdout=subprocess.DEVNULL)
    job = Job.objects.latest("pk")
    assert job.started and job.ended
    return (job.ended - job.started).total_seconds()


def findings(folder: Path, dataset: Path, stack: ExitStack) -> Iterator[Finding]:
    key, domain = folder / "cluster.pem", domain_of(dataset)
    subject = f"-subj /CN=benchmark -keyout {key} -out {key}"
    subprocess.run(f"openssl req -x509 -newkey rsa:2048 -nodes {subject}".split(), check=True, capture_output=True)
    os.environ |= {f"DASK_DISTRIBUTED__COMM__TLS__{name}": str(key) for name in ("CA_FILE", "CLIENT__CERT")}
    dask.config.refresh()
    stack.enter_context(network(hosts=2))
    bare = dict(os.environ)  # the workers get no password
    bucket, _ = stack.enter_context(servers.s3(folder, servers.make_certificate(folder)))
    stack.enter_context(installation(**bucket, MOBILITYWEB_STORAGE_URL=f"s3://{servers.BUCKET}/benchmark"))
    columns = {"person_column": "person", "time_column": "instant"}
    run_job("import-traces", file=dataset / RECORDS_FILE, name="panel", **columns)

    def start(prefix: str, words: str) -> subprocess.Popen[bytes]:
        flags = f"--tls-ca-file {key} --tls-cert {key} --no-dashboard --dashboard-address 127.0.0.1:0"
        command = [*prefix.split(), sys.executable, "-m", "dask", *f"{words} {flags}".split()]
        process = stack.enter_context(subprocess.Popen(command, env=bare, stderr=subprocess.DEVNULL))
        stack.callback(process.kill)
        return process

    def add_worker(host: int) -> subprocess.Popen[bytes]:
        words = f"worker {SCHEDULER} --host {NETWORK}.{host + 2} --nthreads 1 --no-nanny"
        worker = start(f"ip netns exec mwhost{host} taskset -c {host}", words)
        client.wait_for_workers(host + 1, 60)
        client.run(exec, "import ml.synthesis.private.counts")  # as after a worker's first job
        return worker

    def count() -> tuple[float, list[bytes]]:
        """Suppression draws no noise, so its files can be compared."""
        out = stack.enter_context(TemporaryDirectory())
        seconds = run_job("export-counts", dataset="panel", out=out, protection="suppression", **domain)
        return seconds, [file.read_bytes() for file in sorted(Path(out).glob("*.csv"))]

    def train(**settings: Any) -> tuple[float, str]:
        result = ml.run("train-pmt", dataset=phones, reporter=(log := Log()), steps=30, dropout=0, **quick, **settings)
        return result.metrics["loss"], log.lines[0]

    phones = simulate(CityParameters(people=60, days=14)).phones
    quick: dict[str, Any] = {"size": "tiny", "context": 96, "batch": 8, "min_occupancy": 0.3}
    count()  # fills the cache
    (local_seconds, expected), (one_rank, _) = count(), train()
    yield Finding(f"this machine's own processes: {local_seconds:.1f} s")

    start("", f"scheduler --host {SCHEDULER}")
    client = stack.enter_context(Client(SCHEDULER, timeout=60, set_as_default=False))
    os.environ |= {ADDRESS_VARIABLE: SCHEDULER, INTERFACE_VARIABLE: INTERFACE}
    add_worker(0)
    one, files = count()
    yield Finding(f"one worker: {one:.1f} s, with the same files", files == expected)
    second = add_worker(1)
    two, files = count()
    yield Finding(f"two workers: {two:.1f} s, with the same files", files == expected)
    yield Finding(f"two are {one / two:.2f} times as fast as one; target {LEAST_SPEEDUP}", one / two >= LEAST_SPEEDUP)

    two_ranks, first_line = train(processes=2)
    is_same = "cluster" in first_line and abs(two_ranks / one_rank - 1) < MOST_LOSS_DIFFERENCE
    yield Finding(f"PMT's test loss is {two_ranks:.5f} on two hosts, and {one_rank:.5f} on one", is_same)

    def kill_midway() -> None:
        eventually(lambda: any(client.processing().values()), 60)
        time.sleep(two / 3)
        second.kill()

    threading.Thread(target=kill_midway).start()
    seconds, files = count()
    is_same = bool(files) and files == expected and len(client.nthreads()) == 1
    yield Finding(f"with one killed midway: {seconds:.1f} s, with the same files", is_same)


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.cluster", description=__doc__)
    parser.add_argument("--keep", type=Path, help="as for benchmarks.panel")
    with TemporaryDirectory() as temporary, ExitStack() as stack:
        dataset = write_panel(parser.parse_args().keep or Path(temporary), PEOPLE // 10)
        return 0 if report("cluster", findings(Path(temporary), dataset, stack)) else 1


if __name__ == "__main__":
    sys.exit(main())
