"""Replaces an erased person's id in a model's tables, and marks the model. Its weights cannot be changed."""

from collections.abc import Collection, Mapping
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq

from apps.catalog import storage
from apps.catalog.models import SavedModel
from apps.jobs.deletion import discard


def mark(model: SavedModel, ids: list[str], scratch: Path, new_folder: str) -> None:
    """Files that change go to `new_folder` in storage. Call it in a transaction that has locked the model's row."""
    model.erased_people += 1
    # Each gets a name of their own, since a model's people must differ.
    names = {id: f"(erased {model.erased_people}.{number})" for number, id in enumerate(ids, 1)}
    storage.fetch(model.folder, model.files, scratch)
    if [path for path in scratch.glob("*.parquet") if _rename_people(path, names)]:
        discard(model.folder)
        model.folder, model.digest = new_folder, storage.digest(scratch)
        storage.store(storage.files_in(scratch), new_folder)
    model.save(update_fields=["folder", "digest", "erased_people"])


def contains_any(model: SavedModel, ids: list[str], scratch: Path) -> bool:
    storage.fetch(model.folder, [name for name in model.files if name.endswith(".parquet")], scratch)
    return any(_has_any(path, ids) for path in scratch.glob("*.parquet"))


def _has_any(path: Path, ids: Collection[str]) -> bool:
    return (
        "person" in pq.read_schema(path).names and pd.read_parquet(path, columns=["person"])["person"].isin(ids).any()
    )


def _rename_people(path: Path, names: Mapping[str, str]) -> bool:
    if not _has_any(path, names):
        return False
    table = pd.read_parquet(path)
    table.assign(person=table["person"].map(lambda id: names.get(id, id))).to_parquet(path)
    return True
