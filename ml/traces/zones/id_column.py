"""Which column of the polygons names the zones."""

import pandas as pd

from ml.contract import InputError
from ml.traces.reading.table import listed
from ml.traces.zones import columns
from ml.traces.zones.matching import count_shared, match, named_keys
from ml.traces.zones.parameters import ZoneParameters, mention


def find_id_column(cells: pd.DataFrame, settings: ZoneParameters, tables: list[pd.DataFrame]) -> str | None:
    """The one that its name suggests, unless the tables name the zones by another. None if there is no such column."""
    if settings.id_column:
        return columns.chosen_column(list(cells), settings.id_column, "id_column")
    candidates = _by_name(cells, [name for table in tables for name in table])
    if tables and not (len(candidates) == 1 and _is_named_in(tables, cells[candidates[0]], settings)):
        own = cells[list(dict.fromkeys(candidates + _meaningful(unique_columns(cells))))]
        shared = pd.concat([count_shared(own, table, settings.join_column) for table in tables], axis=1).sum(axis=1)
        if shared.any():
            return str(shared.idxmax())
    if len(candidates) > 1:
        raise InputError(f"Several columns could name the zones. Set {mention('id_column')}{offer(candidates)}.")
    if not candidates and tables:
        raise InputError(
            f"No column tells the polygons apart, so the table cannot be joined. Set {mention('id_column')}"
            f"{offer(list(cells))}, or export the polygons again with their ids."
        )
    return candidates[0] if candidates else None


def _by_name(cells: pd.DataFrame, table_columns: list[str]) -> list[str]:
    filled = [name for name in cells if cells[name].count() * 2 >= len(cells)]
    if known := columns.named_like(filled, *columns.ID_NAMES):
        return known[:1]
    unique = unique_columns(cells)
    meaningful = _meaningful(unique)
    in_table = [name for name in meaningful if columns.plain(name) in map(columns.plain, table_columns)]
    vague = columns.named_like(in_table or filled, *columns.VAGUE_ID_NAMES)
    # The repeats or gaps of such a column are reported, not a reason to take another.
    if vague and (vague[0] in unique or columns.plain(vague[0]) != "name"):
        return vague[:1]
    return in_table or columns.named_like(meaningful, ".+code") or meaningful or unique


def _is_named_in(tables: list[pd.DataFrame], own: pd.Series, settings: ZoneParameters) -> bool:
    ids = pd.Index(columns.as_ids(own).dropna().unique())
    offered = (keys for table in tables for keys in named_keys(str(own.name), table, settings.join_column).values())
    return any(match(ids, keys)[0].notna().any() for keys in offered)


def _meaningful(names: list[str]) -> list[str]:
    return [name for name in names if not columns.named_like([name], columns.ROW_NUMBERS)]


def unique_columns(cells: pd.DataFrame) -> list[str]:
    """Those that could be ids. Measurements are unique too, and show themselves by their decimals."""
    return [
        name
        for name, values in cells.items()
        if values.nunique() == len(values) and not values.str.fullmatch(r"[-+]?\d*\.\d*[1-9].*").any()
    ]


def offer(names: list[str]) -> str:
    return f" to one of: {listed(names)}" if names else ""
