import numpy as np
import pandas as pd
import pytest

from ml import resources
from ml.traces.records import Traces, open_duckdb, read_chunks, write_chunks


def random_traces(owner, ids, rows=300):
    rng = np.random.default_rng(0)
    columns = {
        owner: rng.choice(np.array(ids, object), rows),
        "instant": pd.to_datetime(rng.integers(0, 40, rows), unit="h", utc=True),
        "longitude": rng.uniform(-180, 180, rows),
        "latitude": rng.uniform(-90, 90, rows),
    }
    return Traces(pd.DataFrame(columns), "Asia/Tokyo", "simulated")


@pytest.mark.parametrize("owner", ["person", "trajectory"])
@pytest.mark.parametrize("rows", [1, 7, 50, 1000])
def test_a_folder_streams_in_order_and_never_splits_an_owner(tmp_path, owner, rows):
    traces = random_traces(owner, ["007", "7", "a", "B", "é", "", None])
    traces.write(tmp_path)
    chunks = list(read_chunks(tmp_path, rows))
    streamed = pd.concat([chunk.records for chunk in chunks])
    expected = traces.records.sort_values([owner, "instant", "longitude"])
    assert streamed["longitude"].tolist() == expected["longitude"].tolist()
    assert sum(chunk.records[owner].nunique() for chunk in chunks) == 6
    assert (len(chunks) >= 6) == (rows < 1000)
    assert (chunks[0].timezone, chunks[0].origin) == ("Asia/Tokyo", "simulated")


def test_chunks_may_be_written_in_any_order(tmp_path):
    assert (
        write_chunks(tmp_path, [random_traces("person", ["b"]), random_traces("person", ["a"])], "UTC", "observed")
        == 600
    )
    assert Traces.read(tmp_path).records["person"].tolist() == ["a"] * 300 + ["b"] * 300
    assert sorted(path.name for path in tmp_path.iterdir()) == ["dataset.json", "records.parquet"]


def test_a_data_set_may_have_no_records(tmp_path):
    assert write_chunks(tmp_path, [], "UTC", "observed") == 0
    assert Traces.read(tmp_path).records.empty
    assert list(read_chunks(tmp_path)) == []


@pytest.mark.parametrize(("cores", "gigabytes", "threads"), [(1, 8, 1), (16, 64, 16), (16, 8, 5)])
def test_duckdb_has_a_thread_for_each_core_that_memory_allows(tmp_path, monkeypatch, cores, gigabytes, threads):
    monkeypatch.setattr(resources, "cores", lambda: cores)
    monkeypatch.setattr(resources, "memory", lambda: resources.Memory(gigabytes * 10**9, 0))
    with open_duckdb(tmp_path) as database:
        assert database.sql("SELECT current_setting('threads')").fetchall() == [(threads,)]
