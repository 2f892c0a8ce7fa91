import os
import subprocess
import sys

import pytest

from apps.jobs.registry import all_kinds
from tests.web.product import eventually, has_exited, suspend_job
from tests.web.samples import SLOW_CITY, SMALL_CITY
from tests.web.worker import wait_for_job

IMPORTING = """
import os, sys, torch
from apps.jobs import forking

def refuse(*_):
    os._exit(1)

torch.cuda._lazy_init = torch._C._cuda_init = torch.backends.mps.is_available = refuse
torch.set_num_threads(3)
state = torch.get_rng_state()
for module in sys.argv[1:]:
    forking._import(module)
    assert module in sys.modules
assert torch.equal(state, torch.get_rng_state())
if os.fork() == 0:  # threads that had computed before a fork would hang here
    torch.ones(10**7).exp().sum()
    os._exit(0)
assert os.wait()[1] == 0
"""


def test_importing_the_entry_points_leaves_a_process_that_can_fork():
    modules = {kind.entry_point.partition(":")[0] for kind in all_kinds().values()}
    assert subprocess.run([sys.executable, "-c", IMPORTING, *modules], timeout=200, env=os.environ).returncode == 0


@pytest.mark.parametrize("generation", [0, 1], ids=["keeper", "server"])
def test_a_job_ends_once_whichever_process_above_it_is_killed(site, team, generation):
    job = team.start("simulate-city", **SLOW_CITY)
    process = suspend_job(site, job)
    process.parents()[generation].kill()
    process.resume()
    assert (wait_for_job(job).state, job.attempt, len(job.outputs)) == ("succeeded", 1, 4)
    eventually(lambda: has_exited(process))
    assert team.finish("simulate-city", **SMALL_CITY).attempt == 1
