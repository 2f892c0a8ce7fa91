"""Writes what ``ml.contract`` says that an entry point leaves in its folder."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from ml.contract import REPORT_FILE, TABLES_FOLDER
from ml.progress import ProgressCallback, silent, tracked
from ml.spreadsheets import write_csv

REPORT_FORMAT = 1
MODEL_FOLDER, DATASET_FOLDER = "model", "dataset"


def write_report(out: Path, report: dict[str, Any]) -> None:
    (out / REPORT_FILE).write_text(json.dumps({"format": REPORT_FORMAT} | report, allow_nan=False))


def table_file(out: Path, name: str) -> Path:
    (out / TABLES_FOLDER).mkdir(parents=True, exist_ok=True)
    return out / TABLES_FOLDER / f"{name}.parquet"


def write_rows(file: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    with file.open("w", encoding="utf-8", newline="") as opened:
        write_csv(opened, header, rows)


def write_download(file: Path, table: pd.DataFrame, progress: ProgressCallback = silent) -> None:
    """A missing figure is an empty cell."""
    columns = (each.astype(object).where(each.notna(), "") if each.hasnans else each for _, each in table.items())
    write_rows(file, list(table), tracked(zip(*columns, strict=True), len(table), progress))
