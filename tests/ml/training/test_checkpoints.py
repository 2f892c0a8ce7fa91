import json
import math
import shutil

import numpy as np
import torch

from ml.contract import Reporter
from ml.training.checkpoints import Checkpointer, get_rng_state, load_checkpoint, set_rng_state
from tests.ml.training.test_optim import new_state, take_step


class FolderReporter(Reporter):
    def __init__(self, folder):
        self.folder = folder

    def checkpoint(self, file):
        shutil.move(file, self.folder / file.name)

    def last_checkpoint(self, name):
        return self.folder / name if (self.folder / name).exists() else None


def test_a_restored_state_goes_on_as_the_saved_one_does(tmp_path):
    saved, restored, checkpointer = new_state(), new_state(), Checkpointer(FolderReporter(tmp_path), "trial", 0)
    take_step(saved), saved.keep_as_best(), take_step(saved)
    checkpointer.save(saved, {"epoch": 3})
    assert load_checkpoint(restored, checkpointer.last()) == {"epoch": 3}
    assert torch.equal(take_step(restored), take_step(saved))
    torch.testing.assert_close(restored.averaged.state_dict(), saved.averaged.state_dict(), rtol=0, atol=0)
    torch.testing.assert_close(restored.best_weights, saved.best_weights, rtol=0, atol=0)
    assert restored.step == 3


def test_a_checkpoint_of_an_earlier_layout_is_not_found(tmp_path):
    (tmp_path / "linker.safetensors").write_bytes(b"another layout")
    assert Checkpointer(FolderReporter(tmp_path), "linker", 0).last() is None


def test_a_checkpoint_is_due_after_its_interval(tmp_path):
    waiting = Checkpointer(Reporter(), "trial", math.inf)
    waiting.start_interval()
    assert not waiting.is_due
    checkpointer = Checkpointer(FolderReporter(tmp_path), "trial", math.inf)
    assert checkpointer.is_due
    checkpointer.save(new_state(), {})
    assert not checkpointer.is_due


def test_random_numbers_repeat_from_a_stored_state():
    rng, device = np.random.default_rng(0), torch.device("cpu")
    stored = json.dumps(get_rng_state(rng, device))
    first = rng.random(), torch.rand(1).item()
    set_rng_state(rng, device, json.loads(stored))
    assert (rng.random(), torch.rand(1).item()) == first
