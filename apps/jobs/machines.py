"""What a worker's machine has. The GPUs come from nvidia-smi, because only a job's own process may load CUDA."""

import json
import os
import shutil
import socket
import subprocess
import sys
from dataclasses import dataclass

from django.conf import settings

from ml.resources import GPU_IS_BUSY

QUERY = ["nvidia-smi", "--query-gpu=index,uuid,memory.total,memory.used,name", "--format=csv,noheader,nounits"]
GPU_CHECK_SECONDS = 180


@dataclass(frozen=True)
class Gpu:
    index: str
    uuid: str
    name: str
    memory: int | None  # in bytes; a GPU that shares the machine's memory states none
    memory_used: int | None


def place() -> str:
    return f"{socket.gethostname()}:{settings.HOME}"


def gpus() -> list[Gpu]:
    """The GPUs that CUDA_VISIBLE_DEVICES leaves to this process."""
    if not shutil.which(QUERY[0]):
        return []
    result = subprocess.run(QUERY, capture_output=True, text=True, timeout=20)
    rows = [line.split(", ", 4) for line in result.stdout.splitlines()] if result.returncode == 0 else []
    found = [Gpu(index, uuid, name, _bytes(total), _bytes(used)) for index, uuid, total, used, name in rows]
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return found
    names = [name.strip() for name in visible.split(",") if name.strip()]
    return [gpu for name in names for gpu in found if name == gpu.index or gpu.uuid.startswith(name)]


def gpu_problems() -> dict[str, str]:
    """Why PyTorch cannot compute on each GPU, by its UUID. A process of its own tries them, as a job's would."""
    if not (uuids := [gpu.uuid for gpu in gpus()]):
        return {}
    command = [sys.executable, "-P", "-m", "ml.training.devices", str(len(uuids))]
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ",".join(uuids)}
    try:
        result = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True, timeout=GPU_CHECK_SECONDS)
    except subprocess.SubprocessError:
        return dict.fromkeys(uuids, "PyTorch crashed or hung as it tried the GPU")
    return dict(zip(uuids, json.loads(result.stdout), strict=True))


def is_fault(problem: str) -> bool:
    """False if the GPU is merely busy, since the next job may find it free."""
    return problem not in ("", *GPU_IS_BUSY.values())


def gpu_faults() -> dict[str, str]:
    return {uuid: problem for uuid, problem in gpu_problems().items() if is_fault(problem)}


def _bytes(mebibytes: str) -> int | None:
    return int(mebibytes) * 2**20 if mebibytes.isdecimal() else None
