"""The importer on typed columns, as the readers of binary formats give them."""

from datetime import UTC, date, datetime, time
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pytest

from ml.contract import InputError
from ml.traces.importing import importer
from ml.traces.importing.table import RowBatch, SourceTable

TEXT = {"user": ["7"], "time": ["2023-05-13T20:21:00Z"], "lat": ["41.88123"], "lon": ["-87.63457"]}
INSTANT = datetime(2023, 5, 13, 20, 21, tzinfo=UTC)


@pytest.fixture
def import_tables(run_import, monkeypatch):
    """Import dictionaries of columns, each as a file of one batch."""

    def import_tables(*files, table=None, **settings):
        def batches(positions):
            for number, file in enumerate(map(pa.table, files)):
                cells = [file[position].combine_chunks() for position in positions]
                lines = pa.array(range(1, len(file) + 1))
                yield RowBatch(f"part {number}", lines, cells, pa.nulls(len(file), pa.string()), number / len(files))

        monkeypatch.setattr(importer, "open_table", lambda *_: SourceTable(list(files[0]), batches, **table or {}))
        return run_import("", **settings)

    return import_tables


@pytest.mark.slow
@pytest.mark.parametrize(
    "typed",
    [
        {"user": [7], "time": [1684009260], "lat": [41.88123], "lon": [Decimal("-87.63457")]},
        {"user": [7.0], "time": [1684009260000.0], "lat": pa.array([41.88123], pa.float32())},
        {"user": pa.array(["7"]).dictionary_encode(), "time": pa.array([INSTANT], pa.timestamp("ns", "Asia/Tokyo"))},
        {"user": pa.array(["7"], pa.large_string()), "time": pa.array([datetime(2023, 5, 13, 15, 21)], "timestamp[s]")},
        {"time": [time(15, 21)], "date": [date(2023, 5, 13)], "venue": [None]},
        {"time": ["15:21"], "date": [datetime(2023, 5, 13)]},
    ],
)
def test_typed_cells_give_the_same_as_text(import_tables, typed):
    pd.testing.assert_frame_equal(import_tables(TEXT | typed).records, import_tables(TEXT).records, check_exact=True)


def test_files_of_different_types_make_one_data_set(import_tables):
    files = [TEXT | {"user": [number if number % 3 else str(number)]} for number in range(9)]
    upload = {"files": ["a", "b"], "skipped": {"readme": "It is not a table"}}
    imported = import_tables(*files, TEXT | {"lat": [400.5]}, table=upload)
    assert list(imported.records.person) == list("012345678")
    assert [(row["file"], row["line"], row["latitude"]) for row in imported.rejected] == [("part 9", "1", "400.5")]
    assert (imported.report["files"], imported.report["passed_over"]) == (upload["files"], upload["skipped"])


def test_the_declared_projection_holds_unless_one_is_set(import_tables):
    metres = TEXT | {"lon": [500_000], "lat": [5_316_300]}
    assert import_tables(metres, table={"crs": "EPSG:32633"}).records.longitude[0] == pytest.approx(15)
    assert import_tables(metres, table={"crs": "EPSG:32633"}, crs="EPSG:32632").records.longitude[0] == pytest.approx(9)


def test_a_column_of_lists_is_refused(import_tables):
    with pytest.raises(InputError, match="'user' is not one column"):
        import_tables(TEXT | {"user": [[7]]})
