import subprocess
import sys

import pytest

WITHOUT_NETWORKS = [
    "evaluation.audit.job",
    "evaluation.compare.job",
    "entropy.job",
    "forecasting.preview",
    "linking.link",
    "linking.train",
    "synthesis.private.counts",
    "synthesis.private_sampler",
    "synthesis.trajectory_sampler",
    "synthesis.generate",
    "synthesis.train",
]


@pytest.mark.slow
def test_a_job_that_runs_no_network_does_not_wait_for_torch():
    modules = ", ".join(f"ml.{name}" for name in WITHOUT_NETWORKS)
    script = f"import sys, {modules}; print('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "False\n"
