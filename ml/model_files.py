"""The files of a saved model, read in the current format whichever release saved them.

Every model has a ``model.json``. Its ``type`` picks the loader, and its ``format`` holds for the whole folder.
"""

import json
from collections.abc import Container
from pathlib import Path
from typing import Any, Literal

from safetensors import safe_open

from ml.contract import InputError
from ml.model_migration import migrate_json, migrate_weights

FORMAT = 2
MODEL_FILE = "model.json"


def parse_model_file(text: str | bytes) -> dict[str, Any]:
    stored: dict[str, Any] = json.loads(text)
    return migrate_json(MODEL_FILE, stored) if stored["format"] < FORMAT else stored


def read_model_file(folder: Path, types: Container[str], refusal: str) -> dict[str, Any]:
    """A model of any other type is refused in these words."""
    file = folder / MODEL_FILE
    stored = parse_model_file(file.read_bytes()) if file.exists() else {}
    if stored.get("type") not in types:
        raise InputError(refusal)
    if stored["format"] > FORMAT:
        raise InputError("A newer version of mobilityweb saved this model. Upgrade to use it.")
    return stored


def write_model_file(folder: Path, type: str, **fields: Any) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / MODEL_FILE).write_text(json.dumps({"format": FORMAT, "type": type, **fields}, indent=2))


def read_json(file: Path) -> dict[str, Any]:
    """Any other JSON file of a model."""
    stored: dict[str, Any] = json.loads(file.read_bytes())
    return migrate_json(file.name, stored) if _needs_migration(file.parent) else stored


def read_weights(file: Path, framework: Literal["pt", "numpy"] = "pt") -> dict[str, Any]:
    """A state dict, of tensors or of arrays."""
    with safe_open(file, framework) as stored:
        weights = {key: stored.get_tensor(key) for key in stored.keys()}  # noqa: SIM118 (it is no dict)
    return migrate_weights(file.name, weights) if _needs_migration(file.parent) else weights


def _needs_migration(folder: Path) -> bool:
    return bool(json.loads((folder / MODEL_FILE).read_bytes())["format"] < FORMAT)
