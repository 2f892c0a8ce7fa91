"""Which column of a table holds the zones' ids, and which zone each of its rows names."""

from collections.abc import Callable

import pandas as pd

from ml.contract import InputError
from ml.traces.reading.table import listed
from ml.traces.zones import columns
from ml.traces.zones.parameters import mention

CENSUS_PREFIX = r"^\d{3}[0-9A-Z]{2,4}US"  # the summary level, as in 1500000US060750101001
PREFIXES = rf"{CENSUS_PREFIX}|^geoId/|^20\d\d[ACSZ]\d{{4}}"  # also Data Commons' and Statistics Canada's
GISJOIN = r"^G(\d\d)0(?:(\d{3})0(\d{6,7}|\d{10})?)?$"  # NHGIS puts a 0 after the state and the county
CENSUS_LEVELS = {"state": 2, "county": 3, "tract": 6, "blockgroup": 1}  # the digits of each in a GEOID
SHORT_NUMBER = r"\d{1,4}"


def find_key(ids: pd.Index, id_column: str, cells: pd.DataFrame, asked: str | None) -> tuple[str, pd.Series]:
    """The name of the table's column of ids, and those ids."""
    named = named_keys(id_column, cells, asked)
    for name, keys in named.items():
        if asked or match(ids, keys)[0].notna().any():
            return name, keys

    # A column of counts can match small ids by chance, so an unnamed one must match widely, and be the only one.
    others = {name: keys for name, keys in _any_keys(cells).items() if name not in named and _matched_widely(ids, keys)}
    if len(others) == 1 or (named and not others):
        return next(iter((others or named).items()))
    fault = "Several of the table's columns hold" if others else "None of the table's columns holds"
    raise InputError(
        f"{fault} ids like those of the polygons ({listed(ids[:2])} in '{id_column}'). Set "
        f"{mention('join_column')} to one of: {listed(others or list(cells))}; or set {mention('id_column')}."
    )


def named_keys(id_column: str, cells: pd.DataFrame, asked: str | None) -> dict[str, pd.Series]:
    """The table's columns whose names say that they are ids, the likeliest first."""
    if asked:
        name = columns.chosen_column(list(cells), asked, "join_column")
        return {name: columns.as_ids(cells[name])}
    alike = [name for name in cells if columns.plain(name) == columns.plain(id_column)]
    named = {name: columns.as_ids(cells[name]) for name in alike + columns.named_like(list(cells), *columns.ID_NAMES)}
    return named | _census_id(cells)


def count_shared(own: pd.DataFrame, cells: pd.DataFrame, asked: str | None) -> pd.Series:
    """For each of these columns of the polygons, the zones that the table names by it, where that is no chance.

    Short numbers prove nothing: counts look like them, and every state has a county 001.
    """
    offered = named_keys("", cells, asked) or _any_keys(cells)
    counts = pd.Series(0, own.columns)
    for name, values in own.items():
        ids = pd.Index(columns.as_ids(values).dropna().unique())
        is_short = ids.str.fullmatch(SHORT_NUMBER).all()
        for key, keys in offered.items():
            if not is_short or (columns.plain(key) == columns.plain(name) and (asked or columns.is_id_name(key))):
                counts[name] = max(counts[name], _matched_widely(ids, keys))
    return counts


def _any_keys(cells: pd.DataFrame) -> dict[str, pd.Series]:
    return {name: columns.as_ids(cells[name]) for name in cells if not columns.named_like([name], columns.ROW_NUMBERS)}


def _matched_widely(ids: pd.Index, keys: pd.Series) -> int:
    """How many zones the keys name, or 0 if that is half or less of what they could."""
    zones = match(ids, keys)[0]
    return zones.nunique() if zones.nunique() * 2 > max(min(len(ids), len(keys)), zones.count()) else 0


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
