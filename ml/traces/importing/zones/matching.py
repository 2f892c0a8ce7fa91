"""Which column of a table holds the zones' ids, and which zone each of its rows names."""

from collections.abc import Callable

import pandas as pd

from ml.contract import InputError
from ml.traces.importing.table import listed
from ml.traces.importing.zones import columns
from ml.traces.importing.zones.parameters import mention

PREFIXES = rf"{columns.CENSUS_PREFIX}|^geoId/|^20\d\d[ACSZ]\d{{4}}"  # also Data Commons' and Statistics Canada's
GISJOIN = r"^G(\d\d)0(?:(\d{3})0(\d{6,7}|\d{10})?)?$"  # NHGIS puts a 0 after the state and the county
CENSUS_LEVELS = {"state": 2, "county": 3, "tract": 6, "blockgroup": 1}  # the digits of each in a GEOID
SHORT_NUMBER = r"\d{1,4}"  # counts look like these, and every state has a county 001
NEARLY_ALL = 0.9
SAME_PLACE = "Check that the table and the polygons are of the same place and level"


def find_key(ids: pd.Index, id_column: str, cells: pd.DataFrame, asked: str | None) -> tuple[str, pd.Series, list[str]]:
    """The name of the table's column of ids, those ids, and a note if the match may be chance."""
    named = _named_keys(id_column, cells, asked)
    for name, keys in named.items():
        if asked or match(ids, keys)[0].notna().any():
            return name, keys, []

    # Usual ids that differ are of another place or level, whatever else matches.
    is_other_place = columns.is_id_name(id_column) and any(map(columns.is_id_name, named))
    unnamed = {} if is_other_place else _any_keys(cells)
    others = {name: keys for name, keys in unnamed.items() if _share_matched(ids, keys) > 0.5}
    if len(others) == 1 or (named and not others):
        name, keys = next(iter((others or named).items()))
        note = f"The table was joined on '{name}', because of its values alone. {SAME_PLACE}."
        return name, keys, [note] if others and (named or _are_short(ids)) else []
    fault = "Several of the table's columns hold" if others else "None of the table's columns clearly holds"
    raise InputError(
        f"{fault} the polygons' ids ({listed(ids[:2])} in '{id_column}'). {SAME_PLACE}. If so, set "
        f"{mention('join_column')} to one of: {listed(others or list(cells))}; or set {mention('id_column')}."
    )


def is_shared(own: pd.Series, cells: pd.DataFrame, asked: str | None) -> bool:
    """Whether the table names the zones by this column of the polygons, beyond chance."""
    ids, name = pd.Index(columns.as_ids(own).dropna().unique()), str(own.name)
    offered = _named_keys(name, cells, asked) or _any_keys(cells)
    if _are_short(ids):
        offered = {key: keys for key, keys in offered.items() if columns.plain(key) == columns.plain(name)}
    return any(_share_matched(ids, keys) >= NEARLY_ALL for keys in offered.values())


def _named_keys(id_column: str, cells: pd.DataFrame, asked: str | None) -> dict[str, pd.Series]:
    """The table's columns whose names say that they are ids, the likeliest first."""
    if asked:
        name = columns.chosen_column(list(cells), asked, "join_column")
        return {name: columns.as_ids(cells[name])}
    alike = [name for name in cells if columns.plain(name) == columns.plain(id_column)]
    named = {name: columns.as_ids(cells[name]) for name in alike + columns.named_like(list(cells), *columns.ID_NAMES)}
    return named | _census_id(cells)


def _any_keys(cells: pd.DataFrame) -> dict[str, pd.Series]:
    return {name: columns.as_ids(cells[name]) for name in cells if not columns.named_like([name], columns.ROW_NUMBERS)}


def _are_short(ids: pd.Index) -> bool:
    return bool(ids.str.fullmatch(SHORT_NUMBER).all())


def _share_matched(ids: pd.Index, keys: pd.Series) -> float:
    """Of the zones or of the rows, whichever is more. Short numbers that mostly repeat are counts."""
    zones = match(ids, keys)[0]
    if _are_short(ids) and zones.nunique() * 2 <= zones.count():
        return 0
    return max(zones.nunique() / len(ids), (zones.nunique() if _are_short(ids) else zones.count()) / len(keys))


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


def _bare(ids: pd.Series) -> pd.Series:
    """Without what a publisher adds to the official code."""
    return ids.str.replace(PREFIXES, "", regex=True).str.replace(GISJOIN, r"\1\2\3", regex=True)


def _folded(ids: pd.Series) -> pd.Series:
    return ids.str.replace(" ", "").str.lower()


NOTATIONS: list[Callable[[pd.Series], pd.Series]] = [lambda ids: ids, _bare, _folded]


def match(ids: pd.Index, keys: pd.Series) -> tuple[pd.Series, list[str]]:
    """The zone of each key, in the first notation that matches the most and still tells the zones apart."""
    written = ((notation(ids.to_series()), notation(keys)) for notation in NOTATIONS)
    return max((_match_texts(own, theirs) for own, theirs in written if own.is_unique), key=lambda m: m[0].nunique())


def _match_texts(own: pd.Series, keys: pd.Series) -> tuple[pd.Series, list[str]]:
    """007 is not 7, unless one side has plainly lost its zeros. ``own`` is by zone."""
    notes = []
    if width := _lost_zeros(keys, own):
        keys, notes = _padded(keys, width), [f"The table's ids had lost leading zeros, and were padded to {width}."]
    elif width := _lost_zeros(own, keys):
        own, notes = (
            _padded(own, width),
            [f"The polygons' ids lack leading zeros, and were matched padded to {width}."],
        )
    return keys.map(pd.Series(own.index, own.to_numpy())).astype("str"), notes


def _padded(ids: pd.Series, width: int) -> pd.Series:
    return ids.mask(ids.str.isdecimal(), ids.str.zfill(width))


def _lost_zeros(bare: pd.Series, padded: pd.Series) -> int | None:
    """The width of ``padded``, if those are digits of one width with leading zeros and ``bare`` has no such zero."""
    padded = padded[padded.str.isdecimal()]
    widths = padded.str.len().unique()
    is_lost = len(widths) == 1 and padded.str.match(r"0\d").any() and not bare.str.match(r"0\d").any()
    return int(widths[0]) if is_lost and (bare.str.isdecimal() & (bare.str.len() < widths[0])).any() else None
