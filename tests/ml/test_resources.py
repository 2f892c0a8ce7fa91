"""The kernel's files for each layout of cgroups, planted in a folder."""

import psutil
import pytest
import torch

from ml import resources
from ml.training.devices import memory_of

MB = 2**20
NO_LIMIT_V1 = 9223372036854771712


def v2(limit):
    return {"memory.max": limit, "memory.current": 300 * MB, "memory.stat": f"anon 1\ninactive_file {100 * MB}"}


def v1(limit):
    stat = f"inactive_file 1\nhierarchical_memory_limit {limit}\ntotal_inactive_file {100 * MB}"
    return {"memory.usage_in_bytes": 300 * MB, "memory.stat": stat}


@pytest.fixture
def plant(tmp_path, monkeypatch):
    def plant_groups(membership, root, filesystem, groups):
        mount = tmp_path / "groups"
        (tmp_path / "cgroup").write_text(f"9:name=systemd:/elsewhere\n{membership}\n")
        (tmp_path / "mountinfo").write_text(
            f"20 1 8:1 / / rw shared:1 - ext4 /dev/sda rw\n30 20 0:30 {root} {mount} rw shared:9 - {filesystem}\n"
        )
        for group, files in groups.items():
            (mount / group).mkdir(parents=True, exist_ok=True)
            for name, text in files.items():
                (mount / group / name).write_text(f"{text}\n")

    monkeypatch.setattr(resources, "PROCESS", tmp_path)
    monkeypatch.setattr(resources, "_host_cores", lambda: 64)
    return plant_groups


@pytest.mark.parametrize(
    "layout",
    [
        ("0::/", "/", "cgroup2 cgroup2 rw", {"": v2(512 * MB)}),
        ("0::/pod/box", "/", "cgroup2 cgroup2 rw", {"pod": v2(512 * MB), "pod/box": v2("max")}),
        ("0::/pod/box", "/", "cgroup2 cgroup2 rw", {"pod": v2(900 * MB), "pod/box": v2(512 * MB)}),
        ("4:memory:/docker/1", "/docker/1", "cgroup cgroup rw,memory", {"": v1(512 * MB)}),
        ("4:memory:/slurm/1", "/", "cgroup cgroup rw,memory", {"": v1(NO_LIMIT_V1), "slurm/1": v1(512 * MB)}),
    ],
    ids=["v2", "v2 on a parent", "v2 under a looser parent", "v1 in a container", "v1 on a host"],
)
def test_memory_is_the_tightest_groups_and_its_cache_is_not_in_use(plant, layout):
    plant(*layout)
    assert resources.memory() == (512 * MB, 200 * MB)
    assert memory_of(torch.device("cpu")) == 512 * MB


@pytest.mark.parametrize(
    "layout",
    [
        ("0::/box", "/", "cgroup2 cgroup2 rw", {"box": v2("max") | {"cpu.max": "max 100000"}}),
        ("4:cpu,memory:/", "/", "cgroup cgroup rw,cpu,memory", {"": v1(NO_LIMIT_V1) | {"cpu.cfs_quota_us": -1}}),
        ("0::/mine", "/another", "cgroup2 cgroup2 rw", {"": v2(512 * MB)}),
        None,
    ],
    ids=["v2", "v1", "another's group", "no cgroups"],
)
def test_without_a_limit_the_host_counts(plant, layout):
    if layout:
        plant(*layout)
    assert (resources.memory().total, resources.cores()) == (psutil.virtual_memory().total, 64)
    assert resources.thread_limits() == {}


@pytest.mark.parametrize(
    "layout",
    [
        ("0::/pod/box", "/", "cgroup2 cgroup2 rw", {"pod": {"cpu.max": "250000 100000"}, "pod/box": {}}),
        (
            "2:cpu,cpuacct:/docker/1",
            "/docker/1",
            "cgroup cgroup rw,cpu,cpuacct",
            {"": {"cpu.cfs_quota_us": 125000, "cpu.cfs_period_us": 50000}},
        ),
    ],
    ids=["v2", "v1"],
)
def test_a_quota_limits_the_cores_and_the_threads(plant, layout):
    plant(*layout)
    assert resources.cores() == 3
    assert resources.thread_limits() == {"OMP_NUM_THREADS": "3", "TORCHINDUCTOR_COMPILE_THREADS": "3"}
