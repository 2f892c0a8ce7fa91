from dataclasses import replace
from functools import partial

import pytest
import torch
from torch._dynamo.backends.common import aot_autograd

from ml.contract import InputError, Reporter
from ml.forecasting import trainer
from ml.forecasting.parameters import TrainPmtParameters
from ml.forecasting.train import _processes
from ml.training.devices import best_device, device_name, usable_gpus
from tests.ml import nvidia
from tests.ml.forecasting.test_trainer import COURSE, taught

cards = nvidia.cards

OLD_DRIVER = "The NVIDIA driver on your system is too old (found version 12040). Please update your GPU driver"
OLD_CARD = "CUDA error: no kernel image is available for execution on the device\nFor debugging consider passing"


class Log(Reporter):
    text = ""

    def log(self, message):
        self.text += message


@pytest.mark.parametrize(
    ("error", "reason"),
    [
        (OLD_DRIVER, "the NVIDIA driver is too old"),
        (OLD_CARD, "this build of PyTorch has no code for a GPU of that generation"),
        ("CUDA error: unknown error\nMore words", "the GPU failed a trial (CUDA error: unknown error)"),
    ],
)
def test_the_cpu_stands_in_for_a_gpu_that_cannot_compute_and_says_why(cards, error, reason):
    cards(error)
    assert device_name(best_device()).startswith(f"CPU, because {reason}")


def test_a_mobility_model_trains_in_spite_of_an_old_driver(cards, train):
    cards(OLD_DRIVER, OLD_DRIVER)
    assert train().metrics["steps"] == 4


def test_a_training_leaves_out_the_one_old_card(cards):
    cards(OLD_CARD, None, None)
    assert (best_device().index, [gpu.index for gpu in usable_gpus()]) == (1, [1, 2])
    log = Log()
    assert _processes(TrainPmtParameters(), best_device(), log) == 2
    assert "cuda:0 is left out" in log.text
    with pytest.raises(InputError, match="can use 2"):
        _processes(TrainPmtParameters(processes=3), best_device(), log)


def refuse(graph, inputs):
    raise RuntimeError("Python.h: No such file or directory")


@pytest.mark.filterwarnings("ignore:Your compiler for AOTAutograd")
@pytest.mark.parametrize(
    ("backend", "processes", "problem"),
    [
        (refuse, 1, "Python.h"),
        (aot_autograd(fw_compiler=lambda graph, _: graph, bw_compiler=refuse), 2, "Python.h"),
        ("eager", 1, None),
    ],
    ids=["forward", "backward", "neither"],
)
def test_a_training_is_the_same_whichever_pass_cannot_be_compiled(monkeypatch, backend, processes, problem):
    course = replace(COURSE, steps=3, dropout=0)
    expected = taught(course)[1].checks
    torch.compiler.reset()
    monkeypatch.setattr(trainer, "COMPILED_ON", {"cpu"}, raising=False)
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=backend))
    network, record = taught(course, log := Log(), processes)
    assert record.checks == [pytest.approx(check, rel=1e-3) for check in expected]
    assert ("training uncompiled" in log.text and problem in log.text) if problem else network._compiled
