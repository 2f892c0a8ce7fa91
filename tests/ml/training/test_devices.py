import pytest

from ml.training.devices import best_device, device_name
from tests.ml import nvidia
from tests.ml.nvidia import OLD_CARD, OLD_DRIVER

cards = nvidia.cards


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
