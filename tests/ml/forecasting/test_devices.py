import pytest

from ml.contract import InputError
from ml.forecasting.parameters import TrainPmtParameters
from ml.forecasting.train import choose_world_size
from ml.training.devices import best_device, usable_gpus
from tests.ml import nvidia
from tests.ml.nvidia import OLD_CARD, OLD_DRIVER
from tests.ml.pmt.factories import RecordingReporter

cards = nvidia.cards


def test_a_mobility_model_trains_in_spite_of_an_old_driver(cards, train):
    cards(OLD_DRIVER, OLD_DRIVER)
    assert train().metrics["steps"] == 4


def test_a_training_leaves_out_the_one_old_card(cards, tmp_path):
    cards(OLD_CARD, None, None)
    assert (best_device().index, [gpu.index for gpu in usable_gpus()]) == (1, [1, 2])
    reporter = RecordingReporter(tmp_path)
    assert choose_world_size(TrainPmtParameters(), best_device(), reporter) == 2
    assert "cuda:0 is left out" in reporter.logs[0]
    with pytest.raises(InputError, match="can use 2"):
        choose_world_size(TrainPmtParameters(processes=3), best_device(), reporter)
