"""Who is named by their pooled trajectories, and who could not be assessed: the table, the download, the figures."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from ml.linking.pooling import PooledRanking, Pools
from ml.linking.scores import LENGTH_BANDS, compare_shares
from ml.outputs import table_file, write_download

PEOPLE_FILE = "people.csv"
NO_CANDIDATE = "Not one of the linker's candidates"
NOTHING_HELD_OUT = "No trajectory besides those that the linker learnt from"
SCHEMA = pa.schema(
    [
        ("person", pa.string()),
        ("why_not_assessed", pa.string()),  # null for those who were
        ("records", pa.int32()),  # in the data set
        ("pooled_records", pa.int32()),
        ("candidate", pa.string()),  # null, like all that follow, where nothing was pooled
        ("margin", pa.float64()),
        ("rank", pa.int32()),
        ("counts_candidate", pa.string()),
        ("counts_rank", pa.int32()),
    ]
)
HEADERS = {"person": "user_id", "candidate": "predicted_user_id", "counts_candidate": "counts_user_id"}


def people_table(
    roster: pd.DataFrame, candidates: pd.Index, pools: Pools, ours: PooledRanking, counts: PooledRanking
) -> pd.DataFrame:
    """A row for everyone on a ``Funnel``'s roster: those who are named first, and the surest links first."""
    columns = {"pooled_records": pools.records, "margin": ours.margins}
    for prefix, ranking in [("", ours), ("counts_", counts)]:
        ranks = ranking.ranks[:, -1]
        columns[f"{prefix}candidate"] = candidates[ranking.candidates]
        columns[f"{prefix}rank"] = pd.arrays.IntegerArray(ranks, mask=ranks == 0)
    table = roster.join(pd.DataFrame(columns, pools.pseudonyms))
    otherwise = pd.Series(np.where(table.index.isin(candidates), NOTHING_HELD_OUT, NO_CANDIDATE), table.index)
    table["why_not_assessed"] = table["why_not_assessed"].fillna(otherwise).where(table["rank"].isna())
    table["pooled_records"] = table["pooled_records"].fillna(0).astype(np.int64)
    table = table.reset_index(names="person").assign(named=lambda rows: rows["rank"] == 1)
    return table.sort_values(["named", "margin", "person"], ascending=[False, False, True], ignore_index=True)


def write_people(out: Path, table: pd.DataFrame) -> None:
    pq.write_table(
        pa.Table.from_pandas(table, preserve_index=False).select(SCHEMA.names).cast(SCHEMA), table_file(out, "people")
    )
    download = table.assign(assessed=table["rank"].notna())[["person", "assessed", "named", *SCHEMA.names[1:]]]
    write_download(out / PEOPLE_FILE, download.rename(columns=HEADERS))


def describe_naming(table: pd.DataFrame, pools: Pools, ours: PooledRanking, counts: PooledRanking) -> dict[str, Any]:
    """Every step of the curve rests on all who were assessed: whoever has fewer records gives all that they have."""
    assessed = ours.ranks[:, -1] > 0
    records, named, by_counts = pools.records[assessed], ours.ranks[assessed] == 1, counts.ranks[assessed] == 1
    reasons = table["why_not_assessed"].value_counts()
    naming: dict[str, Any] = {
        "people": len(table),
        "pooled": len(assessed),
        "assessed": len(records),
        "named": int(named[:, -1].sum()),
        "not_assessed": [{"reason": reason, "people": int(people)} for reason, people in reasons.items()],
        "curve": [],
        "by_records": [],
    }
    if not len(records):
        return naming
    for step, limit in enumerate([*pools.limits.tolist(), None]):
        held = {"limit": limit, "mean_records": float(np.minimum(records, limit or records).mean())}
        naming["curve"].append(held | compare_shares(named[:, step], by_counts[:, step]))
    band = np.digitize(records, list(LENGTH_BANDS.values())) - 1
    for number, name in enumerate(LENGTH_BANDS):
        if (among := band == number).any():
            shares = compare_shares(named[among, -1], by_counts[among, -1])
            naming["by_records"].append({"records": name, "people": int(among.sum()), **shares})
    return naming
