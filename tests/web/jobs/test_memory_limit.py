import subprocess
import sys
from contextlib import contextmanager

import pytest

from apps.jobs import limits
from apps.jobs.limits import ResourceLimits

# As in a worker: a monitor holds libraries and forks the job, which fills memory and forks helpers.
PROCESS_TREE = """
import mmap, os, sys

def wait():
    os.read(0, 1)
    os._exit(0)

libraries = b"l" * 60 * 2**20
if os.fork():
    wait()
(data := mmap.mmap(-1, 40 * 2**20, flags=getattr(mmap, sys.argv[2]))).write(memoryview(libraries)[: len(data)])
for _ in range(int(sys.argv[1])):
    if not os.fork():
        wait()
print(os.getpid(), flush=True)
wait()
"""


@contextmanager
def job_of_40_mb(helpers, mapping="MAP_PRIVATE"):
    command = [sys.executable, "-c", PROCESS_TREE, str(helpers), mapping]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as monitor:
        yield int(monitor.stdout.readline())


@pytest.mark.parametrize(("helpers", "mapping"), [(0, "MAP_PRIVATE"), (8, "MAP_PRIVATE"), (0, "MAP_SHARED")])
def test_each_page_counts_once(helpers, mapping):
    with job_of_40_mb(helpers, mapping) as pid:
        assert ResourceLimits.of(max_memory_mb=120 if helpers else 50).memory_violation(pid) == ""
        assert "limit of 30 MB" in ResourceLimits.of(max_memory_mb=30).memory_violation(pid)


def test_pages_are_walked_only_near_the_limit_and_then_seldom(monkeypatch):
    walks, walk = [], limits._proportional_bytes
    monkeypatch.setattr(limits, "_proportional_bytes", lambda process: walks.append(process) or walk(process))
    monkeypatch.setattr(limits, "PAUSE_FACTOR", 10**9)
    with job_of_40_mb(helpers=2) as pid:
        assert (ResourceLimits.of(max_memory_mb=1000).memory_violation(pid), walks) == ("", [])
        tight = ResourceLimits.of(max_memory_mb=120)
        assert [tight.memory_violation(pid) for _ in range(3)] == [""] * 3
    assert len(walks) == 4  # the monitor, the job and its helpers, once


@pytest.mark.parametrize(("container_mb", "job_mb"), [(1000, 500), (4096, 3072), (100_000, 90_000)])
def test_the_default_limit_leaves_the_worker_room_in_its_container(monkeypatch, container_mb, job_mb):
    monkeypatch.setattr(limits.resources, "memory", lambda: limits.resources.Memory(container_mb * 2**20, 0))
    assert ResourceLimits.of().memory_mb == ResourceLimits.of(max_memory_mb=10**6).memory_mb == job_mb
