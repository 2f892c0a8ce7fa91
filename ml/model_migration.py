"""Reads a model of format 1 as one of format 2. This is the only code that knows the names of format 1.

Stored files never change, so a model is migrated in memory each time that it is read. Tables are by file name.
"""

import re
from collections.abc import Callable
from typing import Any, TypeVar

Json = dict[str, Any]
T = TypeVar("T")


def renamed(fields: Json, **new_names: str) -> Json:
    return {new_names.get(name, name): value for name, value in fields.items()}


def _model_file(model: Json) -> Json:
    if model["type"] not in ("pmt", "lstm", "deepmove"):
        return model
    config = renamed(
        model["shape"],
        zones="vocab_size",
        context="context_length",
        slots_a_day="slots_per_day",
        two_way="bidirectional",
        smoothing="label_smoothing",
    )
    return renamed(model, shape="config") | {"config": config}


MOBILITY_WEIGHTS = [
    (r"^zones$", "spatial_embedding"),
    (r"^tokens$", "special_embedding"),
    (r"^popularity$", "output_bias"),
    (r"^body\.", "backbone."),
    (r"^memory\.", "pointer_head."),
    (r"\.notice\.", ".feature_proj."),
    (r"\.project\.", ".in_proj."),
    (r"\.merge\.", ".out_proj."),
    (r"\.widen\.", ".linear1."),
    (r"\.narrow\.", ".linear2."),
    (r"\.attention_norm\.", ".norm1."),
    (r"\.output_norm\.", ".norm2."),
    (r"\.cells\.", ".rnn."),
]

# What becomes of the content of each JSON file.
JSON_FILES: dict[str, Callable[[Json], Json]] = {
    "model.json": _model_file,
}

# Regular expressions and their replacements, applied in order to each key of a state dict.
WEIGHT_FILES: dict[str, list[tuple[str, str]]] = {
    "predictor.safetensors": MOBILITY_WEIGHTS,
    "imputer.safetensors": MOBILITY_WEIGHTS,
}


def migrate_json(file_name: str, content: Json) -> Json:
    return JSON_FILES[file_name](content) if file_name in JSON_FILES else content


def migrate_weights(file_name: str, weights: dict[str, T]) -> dict[str, T]:
    for pattern, replacement in WEIGHT_FILES.get(file_name, []):
        weights = {re.sub(pattern, replacement, key): tensor for key, tensor in weights.items()}
    return weights
