"""Joins attribute tables to zones on text ids, and lists what did not match on either side."""

from dataclasses import dataclass
from pathlib import PurePosixPath

import pandas as pd

from ml.contract import InputError
from ml.traces.importing.members import blaming
from ml.traces.importing.table import listed
from ml.traces.importing.zones import columns
from ml.traces.importing.zones.matching import SAME_PLACE, find_key, match
from ml.traces.importing.zones.parameters import ZoneParameters, mention
from ml.traces.importing.zones.tables import NO_ROWS, AttributeTable
from ml.traces.importing.zones.values import is_figure, type_columns

LABELS_SAMPLE = 100  # rows
NO_ZONE = "No zone has this id"


@dataclass(frozen=True)
class Joined:
    values: pd.DataFrame  # by zone id, for the zones that matched
    labels: dict[str, str]
    keys: list[str]  # the column of each table that held the ids
    rows: int
    unmatched: pd.DataFrame  # the tables' rows: file, line, id, reason
    notes: list[str]


def join_tables(ids: pd.Index, id_column: str, tables: list[AttributeTable], settings: ZoneParameters) -> Joined:
    parts = []
    for table in tables:
        with blaming(table.file_name, len(tables) > 1):
            parts.append(_join(ids, id_column, table, settings))
    if not any(len(part.values) for part in parts):
        raise InputError(_why_no_match(ids, id_column, parts[0]))

    # Tables of different places fill one column together. Tables of different years each keep their own.
    values: dict[str, pd.Series] = {}
    labels: dict[str, str] = {}
    for name in dict.fromkeys(name for part in parts for name in part.values):
        holders = [(table, part) for table, part in zip(tables, parts, strict=True) if name in part.values]
        stacked = pd.concat(part.values[name].dropna() for _, part in holders)
        is_one_type = len({part.values[name].dtype for _, part in holders}) == 1
        agree = is_one_type and (stacked.groupby(level=0).nunique() <= 1).all()
        for table, part in holders:
            own_title = f"{name} ({PurePosixPath(table.file_name).with_suffix('')})"
            title = name if agree else columns.distinct([own_title], taken=values)[0]
            values[title] = stacked[~stacked.index.duplicated()] if agree else part.values[name]
            labels |= {title: part.labels[name]} if name in part.labels else {}
    matched = ids[ids.isin([zone for part in parts for zone in part.values.index])]
    unmatched = pd.concat(part.unmatched for part in parts)
    notes = list(dict.fromkeys(note for part in parts for note in part.notes))
    if len(matched) < len(ids) and (unmatched["reason"] == NO_ZONE).any():
        notes.append(f"Some zones have no row, and some rows have no zone. {SAME_PLACE}.")
    return Joined(
        pd.DataFrame(values, matched),
        labels,
        list(dict.fromkeys(key for part in parts for key in part.keys)),
        sum(part.rows for part in parts),
        unmatched,
        notes,
    )


def _join(ids: pd.Index, id_column: str, table: AttributeTable, settings: ZoneParameters) -> Joined:
    key, keys, key_notes = find_key(ids, id_column, table.cells, settings.join_column)
    columns.refuse_rounded(keys, key)
    zones, notes = match(ids, keys)
    cells, labels = table.cells.drop(columns=key, errors="ignore"), {}
    if _starts_with_labels(cells, keys, zones):
        labels = {name: label.replace("!!", ", ") for name, label in cells.iloc[0].dropna().items()}
        cells, keys, zones = cells[1:].dropna(axis=1, how="all"), keys[1:], zones[1:]
        if keys.empty:
            raise InputError(NO_ROWS)
    if cells.columns.empty:
        raise InputError(f"The table holds nothing but the ids in '{key}'. Export it again, with its figures.")
    is_copy = zones.notna() & zones.duplicated(keep=False)
    is_copy[is_copy] = pd.concat([zones[is_copy], cells[is_copy]], axis=1, ignore_index=True).duplicated()
    used = zones.notna() & ~is_copy
    if len(twice := keys[used][zones[used].duplicated()]):
        raise InputError(
            f"The table has differing rows for one zone: {listed(twice.unique())} in '{key}'. "
            f"Keep one row for each zone, such as one year's, or set {mention('join_column')}."
        )
    reasons = pd.Series(NO_ZONE, keys.index).mask(keys.isna(), "The row has no id")
    reasons = table.faults[keys.index].fillna(reasons.mask(is_copy, "The row repeats an earlier one"))
    unmatched = pd.DataFrame({"file": table.file_name, "line": table.lines, "id": keys, "reason": reasons}, keys.index)[
        ~used
    ]

    typed = type_columns(
        cells[used].set_axis(zones[used]),
        settings,
        is_text=table.is_text,
        is_census=columns.is_census(key, keys),
        is_eurostat=table.is_eurostat,
    )
    return Joined(typed.table, labels, [key], len(keys), unmatched, [*table.notes, *key_notes, *notes, *typed.notes])


def _starts_with_labels(cells: pd.DataFrame, keys: pd.Series, zones: pd.Series) -> bool:
    """Whether the first row is a second header: it names no zone, and has words where the others have digits."""
    is_words = keys[:1].str.fullmatch(r"\D+|.* .*").all() and not is_figure(cells.iloc[0].dropna().astype("str")).any()
    if pd.notna(zones.iloc[0]) or not is_words:
        return False
    has_digit, below = keys.dropna().str.contains(r"\d"), cells[1 : LABELS_SAMPLE + 1].loc[:, cells.iloc[0].notna()]
    is_over_ids = not has_digit.iloc[0] and has_digit.iloc[1:].all()
    return is_over_ids or any(is_figure(values.dropna()).any() for _, values in below.items())


def _why_no_match(ids: pd.Index, id_column: str, joined: Joined) -> str:
    keys = joined.unmatched["id"].dropna()
    return (
        f"No row of the table matches a zone. The polygons have ids such as {listed(ids[:2])} in "
        f"'{id_column}', and the table has {listed(keys[:2]) or 'none'} in '{joined.keys[0]}'. {SAME_PLACE} "
        f"(block groups, not tracts), or set {mention('id_column')} and {mention('join_column')}."
    )
