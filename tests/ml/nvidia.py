"""A stand-in for NVIDIA's cards and driver."""

import os
from types import SimpleNamespace

import pytest
import torch

from ml.training import devices

OLD_DRIVER = "The NVIDIA driver on your system is too old (found version 12040). Please update your GPU driver"
OLD_CARD = "CUDA error: no kernel image is available for execution on the device\nFor debugging consider passing"


@pytest.fixture
def cards(monkeypatch):
    """Call it with torch's error for each card, or None for one that works.

    The answers are those of a CUDA build under NVML's check: it counts the cards that are visible, whatever their
    state, and an optimiser asks for a stream if there are any. A card that works computes on the CPU.
    """
    ones, caches = torch.ones, (devices.gpus, devices.problem_with)

    def set_errors(*errors):
        def count():
            return len(errors) if os.environ["CUDA_VISIBLE_DEVICES"] else 0

        def use(index):
            if errors[index]:
                raise RuntimeError(errors[index])
            return SimpleNamespace(is_capturing=bool)

        def ones_on(*size, device=None, **options):
            if device and torch.device(device).type == "cuda":
                use(device.index)
                device = "cpu"
            return ones(*size, device=device, **options)

        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(len(errors)))))
        monkeypatch.setattr(torch, "ones", ones_on)
        monkeypatch.setattr(torch.cuda, "device_count", count)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: count() > 0)
        monkeypatch.setattr(torch.cuda, "set_device", lambda device: use(device.index))
        monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: count() and torch.device("cuda"))
        monkeypatch.setattr(torch.accelerator, "current_stream", lambda: use(0))
        for cache in caches:
            cache.cache_clear()

    yield set_errors
    for cache in caches:
        cache.cache_clear()
