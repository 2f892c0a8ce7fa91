"""The file that every saved model has. Its ``type`` picks the model's loader and its sampler."""

import json
from collections.abc import Container
from pathlib import Path
from typing import Any

from ml.contract import InputError

FORMAT = 1
MODEL_FILE = "model.json"


def read_model_file(folder: Path, types: Container[str], refusal: str) -> dict[str, Any]:
    """A model of any other type is refused in these words."""
    file = folder / MODEL_FILE
    stored: dict[str, Any] = json.loads(file.read_text()) if file.exists() else {}
    if stored.get("type") not in types:
        raise InputError(refusal)
    if stored["format"] > FORMAT:
        raise InputError("A newer version of mobilityweb saved this model. Upgrade to use it.")
    return stored


def write_model_file(folder: Path, type: str, **fields: Any) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / MODEL_FILE).write_text(json.dumps({"format": FORMAT, "type": type, **fields}, indent=2))
