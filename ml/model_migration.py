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


# What becomes of the content of each JSON file.
JSON_FILES: dict[str, Callable[[Json], Json]] = {}

# Regular expressions and their replacements, applied in order to each key of a state dict.
WEIGHT_FILES: dict[str, list[tuple[str, str]]] = {}


def migrate_json(file_name: str, content: Json) -> Json:
    return JSON_FILES[file_name](content) if file_name in JSON_FILES else content


def migrate_weights(file_name: str, weights: dict[str, T]) -> dict[str, T]:
    for pattern, replacement in WEIGHT_FILES.get(file_name, []):
        weights = {re.sub(pattern, replacement, key): tensor for key, tensor in weights.items()}
    return weights
