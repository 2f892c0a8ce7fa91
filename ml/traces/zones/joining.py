"""Joins attribute tables to zones on text ids, and lists what did not match on either side."""

from dataclasses import dataclass
from pathlib import PurePosixPath

import pandas as pd

from ml.contract import InputError
from ml.traces.reading.members import blaming
from ml.traces.reading.table import listed
from ml.traces.zones import columns
from ml.traces.zones.parameters import ZoneParameters, mention
from ml.traces.zones.tables import AttributeTable
from ml.traces.zones.values import type_columns

CENSUS_PREFIX = r"^\d{3}[0-9A-Z]{2,4}US"  # the summary level, as in 1500000US060750101001
CENSUS_LEVELS = {"state": 2, "county": 3, "tract": 6, "blockgroup": 1}  # the digits of each in a GEOID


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
    return Joined(
        pd.DataFrame(values, matched),
        labels,
        list(dict.fromkeys(key for part in parts for key in part.keys)),
        sum(part.rows for part in parts),
        pd.concat(part.unmatched for part in parts),
        list(dict.fromkeys(note for part in parts for note in part.notes)),
    )


def _join(ids: pd.Index, id_column: str, table: AttributeTable, settings: ZoneParameters) -> Joined:
    key, keys = _find_key(ids, id_column, table.cells, settings.join_column)
    columns.refuse_rounded(keys, key)
    zones, notes = _match(ids, keys)
    cells = table.cells.drop(columns=key, errors="ignore")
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
    reasons = pd.Series("No zone has this id", keys.index).mask(keys.isna(), "The row has no id")
    reasons = table.faults.fillna(reasons.mask(is_copy, "The row repeats an earlier one"))
    unmatched = pd.DataFrame({"file": table.file_name, "line": table.lines, "id": keys, "reason": reasons})[~used]

    is_census = keys.str.contains(CENSUS_PREFIX).any() or bool(columns.named_like([key], r"geoid\d*"))
    likely_mark = "point" if is_census else None
    typed = type_columns(cells[used].set_axis(zones[used]), settings.decimal_mark, likely_mark, is_text=table.is_text)
    return Joined(typed.table, table.labels, [key], len(keys), unmatched, [*table.notes, *notes, *typed.notes])


def _find_key(ids: pd.Index, id_column: str, cells: pd.DataFrame, asked: str | None) -> tuple[str, pd.Series]:
    if cells.empty:
        raise InputError("None of the table's rows fits its header. Save it again as CSV or xlsx.")
    if asked:
        name = columns.chosen_column(list(cells), asked, "join_column")
        return name, columns.as_ids(cells[name])
    alike = [name for name in cells if columns.plain(name) == columns.plain(id_column)]
    named = {name: columns.as_ids(cells[name]) for name in alike + columns.named_like(list(cells), *columns.ID_NAMES)}
    named |= _census_id(cells)
    for name, keys in named.items():
        if _match(ids, keys)[0].notna().any():
            return name, keys

    # A column of counts can match small ids by chance, so an unnamed one must match widely, and be the only one.
    others = {}
    for name in cells:
        if name not in named and not columns.named_like([name], columns.ROW_NUMBERS):
            zones = _match(ids, keys := columns.as_ids(cells[name]))[0]
            if zones.nunique() * 2 > max(min(len(ids), len(keys)), zones.count()):
                others[name] = keys
    if len(others) == 1 or (named and not others):
        return next(iter((others or named).items()))
    fault = "Several of the table's columns hold" if others else "None of the table's columns holds"
    raise InputError(
        f"{fault} ids like those of the polygons ({listed(ids[:2])} in '{id_column}'). Set "
        f"{mention('join_column')} to one of: {listed(others or list(cells))}; or set {mention('id_column')}."
    )


def _census_id(cells: pd.DataFrame) -> dict[str, pd.Series]:
    """The Census API gives each level of a GEOID a column of its own."""
    names: list[str] = []
    digits = pd.Series("", cells.index)
    for level, width in CENSUS_LEVELS.items():
        found = columns.named_like(list(cells), f"{level}(fp|ce)?")
        if not found or not (codes := columns.as_ids(cells[found[0]])).dropna().str.isdecimal().all():
            break
        names, digits = [*names, found[0]], digits + codes.str.zfill(width)
    return {" + ".join(names): digits} if names else {}


def _match(ids: pd.Index, keys: pd.Series) -> tuple[pd.Series, list[str]]:
    """The zone of each key. They are compared as text, so 007 is not 7 unless one side has plainly lost its zeros."""
    own, keys = (side.str.replace(CENSUS_PREFIX, "", regex=True) for side in (ids.to_series(), keys))
    if not own.is_unique:
        own = ids.to_series()
    notes = []
    if width := _lost_zeros(keys, own):
        keys, notes = _padded(keys, width), [f"The table's ids had lost leading zeros, and were padded to {width}."]
    elif width := _lost_zeros(own, keys):
        own, notes = (
            _padded(own, width),
            [f"The polygons' ids lack leading zeros, and were matched padded to {width}."],
        )
    return keys.map(pd.Series(ids, own.to_numpy())).astype("str"), notes


def _padded(ids: pd.Series, width: int) -> pd.Series:
    return ids.mask(ids.str.isdecimal(), ids.str.zfill(width))


def _lost_zeros(bare: pd.Series, padded: pd.Series) -> int | None:
    """The width of ``padded``, if those are digits of one width with leading zeros and ``bare`` has no such zero."""
    padded = padded[padded.str.isdecimal()]
    widths = padded.str.len().unique()
    is_lost = len(widths) == 1 and padded.str.match(r"0\d").any() and not bare.str.match(r"0\d").any()
    return int(widths[0]) if is_lost and (bare.str.isdecimal() & (bare.str.len() < widths[0])).any() else None


def _why_no_match(ids: pd.Index, id_column: str, joined: Joined) -> str:
    keys = joined.unmatched["id"].dropna()
    return (
        f"No row of the table matches a zone. The polygons have ids such as {listed(ids[:2])} in "
        f"'{id_column}', and the table has {listed(keys[:2]) or 'none'} in '{joined.keys[0]}'. Check that both "
        f"are of the same place and level (block groups, not tracts), or set {mention('id_column')} and "
        f"{mention('join_column')}."
    )
