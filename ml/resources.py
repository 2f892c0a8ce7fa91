"""The memory and cores that this process may use: the host's, or less under a cgroup's limit, as in a container."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

PROCESS = Path("/proc/self")
NO_LIMIT = (OSError, KeyError, ValueError)  # a file or a line is missing, or it says "max"
# Why a sound GPU cannot compute for a while, by the words of torch's error.
GPU_IS_BUSY = {"out of memory": "the GPU's memory is full", "busy or unavailable": "another process holds the GPU"}
POOL_MEMORY_SHARE = 0.5  # the rest is for the job's own process, and for other jobs

job_memory = math.inf  # in bytes; a job's process sets the limit at which it would be stopped


class Memory(NamedTuple):
    """In bytes. What the kernel can take back is not in use."""

    total: int
    used: int


def memory() -> Memory:
    host = psutil.virtual_memory()
    found = [Memory(host.total, host.total - host.available)]
    for group, version in _groups("memory"):
        with suppress(*NO_LIMIT):
            stat = {name: int(size) for name, size in map(str.split, (group / "memory.stat").read_text().splitlines())}
            if version == 2:
                limit, used = _number(group / "memory.max"), _number(group / "memory.current") - stat["inactive_file"]
            else:
                limit = stat["hierarchical_memory_limit"]
                used = _number(group / "memory.usage_in_bytes") - stat["total_inactive_file"]
            found.append(Memory(limit, used))
    return min(found, key=lambda each: each.total)


def cores() -> int:
    found = [_host_cores()]
    for group, version in _groups("cpu"):
        with suppress(*NO_LIMIT):
            if version == 2:
                quota, period = map(int, (group / "cpu.max").read_text().split())
            else:
                quota, period = _number(group / "cpu.cfs_quota_us"), _number(group / "cpu.cfs_period_us")
            if quota > 0:
                found.append(math.ceil(quota / period))
    return min(found)


def affordable_processes(bytes_each: int) -> int:
    return min(cores(), int(POOL_MEMORY_SHARE * min(memory().total, job_memory) / bytes_each))


def thread_limits() -> dict[str, str]:
    """Environment variables for the libraries, which would start a thread for each core whatever the quota."""
    if (count := cores()) == _host_cores():
        return {}
    return dict.fromkeys(["OMP_NUM_THREADS", "TORCHINDUCTOR_COMPILE_THREADS"], str(count))


def _host_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _groups(controller: str) -> Iterator[tuple[Path, int]]:
    """The folders of this process's cgroup and of those above it, from the top, each with its version."""
    if not (PROCESS / "cgroup").exists():
        return
    memberships = (line.split(":", 2) for line in (PROCESS / "cgroup").read_text().splitlines())
    paths = {name: Path(path) for _, names, path in memberships for name in names.split(",")}
    version, own = (1, paths[controller]) if controller in paths else (2, paths.get(""))
    for line in (PROCESS / "mountinfo").read_text(errors="replace").splitlines():
        _, _, _, root, mount, *_ = line.split()
        filesystem, *_, options = line.partition(" - ")[2].split()
        is_its = (
            filesystem == "cgroup2" if version == 2 else filesystem == "cgroup" and controller in options.split(",")
        )
        if is_its and own and own.is_relative_to(root):
            group = own.relative_to(root)
            yield from ((mount / each, version) for each in (*reversed(group.parents), group))


def _number(file: Path) -> int:
    return int(file.read_text())
