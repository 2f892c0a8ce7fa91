"""Flows: the number of moves between each pair of zones."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ml.traces.zones import Zones

PAIR = ["origin", "destination"]
MERGE_EVERY = 8  # chunks


@dataclass(frozen=True)
class Flows:
    table: pd.DataFrame  # origin, destination, moves and the owners who made them; the largest flow first
    outside: int  # moves with an end in no zone

    @property
    def between(self) -> pd.DataFrame:
        return self.table[self.table["origin"] != self.table["destination"]]


def count_flows(chunks: Iterable[pd.DataFrame], zones: Zones) -> Flows:
    """Count every move. All the moves of an owner are in one chunk, so counts of owners add up."""
    parts = [pd.DataFrame(columns=[*PAIR, "moves", "owners"]).astype(dict.fromkeys(PAIR, "str"))]
    outside = 0
    for moves in chunks:
        ends = zones.locate(
            *(np.append(moves[f"from_{axis}"], moves[f"to_{axis}"]) for axis in ("longitude", "latitude"))
        )
        located = moves[["owner"]].assign(origin=ends[: len(moves)], destination=ends[len(moves) :]).dropna()
        outside += len(moves) - len(located)
        counts = located.groupby(PAIR, observed=True)["owner"].agg(moves="size", owners="nunique")
        parts.append(counts.reset_index().astype(dict.fromkeys(PAIR, "str")))
        if len(parts) > MERGE_EVERY:
            parts = [_sum_flows(parts)]
    return Flows(_sum_flows(parts).sort_values("moves", ascending=False, kind="stable", ignore_index=True), outside)


def _sum_flows(parts: list[pd.DataFrame]) -> pd.DataFrame:
    combined = pd.concat(part.astype({"moves": int, "owners": int}) for part in parts)
    return combined.groupby(PAIR, as_index=False).sum()
