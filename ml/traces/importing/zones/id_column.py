"""Which column of the polygons names the zones."""

import pandas as pd

from ml.contract import InputError
from ml.traces.importing.table import listed
from ml.traces.importing.zones import columns
from ml.traces.importing.zones.matching import SAME_PLACE, is_shared
from ml.traces.importing.zones.parameters import ZoneParameters, mention


def find_id_column(
    cells: pd.DataFrame, settings: ZoneParameters, tables: list[pd.DataFrame]
) -> tuple[str | None, list[str]]:
    """The one that its name suggests, or None if there is no such column; and a note, if the tables chose another."""
    if settings.id_column:
        return columns.chosen_column(list(cells), settings.id_column, "id_column"), []
    candidates = _by_name(cells)
    theirs = {columns.plain(name) for table in tables for name in table}
    choices = _open_to_tables(cells, candidates, theirs)
    for name in choices:
        if any(is_shared(cells[name], table, settings.join_column) for table in tables):
            note = f"The table matches the polygons' column '{name}', so that is the id. {SAME_PLACE}."
            return name, [] if [name] == candidates else [note]
    if not any(map(columns.is_id_name, candidates)):
        candidates += [name for name in choices if columns.plain(name) in theirs and name not in candidates]
    if len(candidates) > 1:
        check = f" {SAME_PLACE}." if tables else ""
        raise InputError(f"Several columns could name the zones. Set {mention('id_column')}{offer(candidates)}.{check}")
    if not candidates and tables:
        raise InputError(
            f"No column tells the polygons apart, so the table cannot be joined. Set {mention('id_column')}"
            f"{offer(list(cells))}, or export the polygons again with their ids."
        )
    return candidates[0] if candidates else None, []


def _by_name(cells: pd.DataFrame) -> list[str]:
    filled = [name for name in cells if cells[name].count() * 2 >= len(cells)]
    if known := columns.named_like(filled, *columns.ID_NAMES):
        return known[:1]
    unique = unique_columns(cells)
    meaningful = _meaningful(unique)
    vague = columns.named_like(filled, *columns.VAGUE_ID_NAMES)
    # The repeats or gaps of such a column are reported, not a reason to take another.
    if vague and (vague[0] in unique or columns.plain(vague[0]) != "name"):
        return vague[:1]
    return columns.named_like(meaningful, ".+code") or meaningful or unique


def _open_to_tables(cells: pd.DataFrame, candidates: list[str], theirs: set[str]) -> list[str]:
    """The columns that tables with the names ``theirs`` may choose, the likeliest first.

    An id that should match and does not is the sign of another place or level, whose names or parents may well match.
    """
    if not theirs or (len(candidates) == 1 and columns.plain(candidates[0]) in theirs):
        return []
    if any(map(columns.is_id_name, candidates)):
        return candidates + columns.named_like(list(cells), "gisjoin")
    names = dict.fromkeys(candidates + _meaningful(unique_columns(cells)))
    return sorted(names, key=lambda name: columns.plain(name) not in theirs)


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
