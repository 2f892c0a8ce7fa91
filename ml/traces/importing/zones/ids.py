"""Zone ids: which column of the polygons and of a table holds them, and how the two are matched."""

import re
from collections.abc import Callable, Iterable

import pandas as pd

from ml.contract import InputError
from ml.spreadsheets import ROUNDED_ID
from ml.traces.importing.table import quote_names
from ml.traces.importing.zones.parameters import ZoneParameters, mention

# The likeliest first, in lower case and without punctuation. GEOID10 and ZCTA5CE20 carry their census year.
ID_NAMES = [
    r"geoid(\d\d)?",
    "(location|zone|taz)id",
    "zone",
    r"(aff)?geoid(fq)?(\d\d)?",
    "gisjoin",
    r"taz|zcta5ce\d*|nutsid",
]
VAGUE_ID_NAMES = ["id", "(zone)?code", "fips", "name"]
ROW_NUMBERS = r"fid|objectid\d*|ogcfid|gid|index|cartodbid|column\d+|unnamed\d+"
CENSUS_PREFIX = r"^\d{3}[0-9A-Z]{2,4}US"  # the summary level, as in 1500000US060750101001

PREFIXES = rf"{CENSUS_PREFIX}|^geoId/|^20\d\d[ACSZ]\d{{4}}"  # also Data Commons' and Statistics Canada's
GISJOIN = r"^G(\d\d)0(?:(\d{3})0(\d{6,7}|\d{10})?)?$"  # NHGIS puts a 0 after the state and the county
CENSUS_LEVELS = {"state": 2, "county": 3, "tract": 6, "blockgroup": 1}  # the digits of each in a GEOID
SHORT_NUMBER = r"\d{1,4}"  # counts look like these, and every state has a county 001
NEARLY_ALL = 0.9
SAME_PLACE = "Check that the table and the polygons are of the same place and level"


def find_id_column(
    cells: pd.DataFrame, settings: ZoneParameters, tables: list[pd.DataFrame]
) -> tuple[str | None, list[str]]:
    """The polygons' id column, or None if they have none. The note says if a table made it choose another."""
    if settings.id_column:
        return chosen_column(list(cells), settings.id_column, "id_column"), []
    candidates = _id_candidates(cells)
    table_names = {fold_name(name) for table in tables for name in table}
    choices = _joinable_columns(cells, candidates, table_names)
    for name in choices:
        if any(is_shared(cells[name], table, settings.join_column) for table in tables):
            note = f"The table matches the polygons' column '{name}', so that is the id. {SAME_PLACE}."
            return name, [] if [name] == candidates else [note]
    if not any(map(is_id_name, candidates)):
        candidates += [name for name in choices if fold_name(name) in table_names and name not in candidates]
    if len(candidates) > 1:
        check = f" {SAME_PLACE}." if tables else ""
        raise InputError(
            f"Several columns could name the zones. Set {mention('id_column')}{choices_phrase(candidates)}.{check}"
        )
    if not candidates and tables:
        raise InputError(
            f"No column tells the polygons apart, so the table cannot be joined. Set {mention('id_column')}"
            f"{choices_phrase(list(cells))}, or export the polygons again with their ids."
        )
    return candidates[0] if candidates else None, []


def _id_candidates(cells: pd.DataFrame) -> list[str]:
    filled = [name for name in cells if cells[name].count() * 2 >= len(cells)]
    if known := named_like(filled, *ID_NAMES):
        return known[:1]
    unique = unique_columns(cells)
    meaningful = _without_row_numbers(unique)
    vague = named_like(filled, *VAGUE_ID_NAMES)
    # Repeated or missing values in such a column are reported. They are no reason to choose another.
    if vague and (vague[0] in unique or fold_name(vague[0]) != "name"):
        return vague[:1]
    return named_like(meaningful, ".+code") or meaningful or unique


def _joinable_columns(cells: pd.DataFrame, candidates: list[str], table_names: set[str]) -> list[str]:
    """The polygons' columns that a table may select as the id, the likeliest first.

    If an established id does not match, the table is probably of another place or level. Names or parent codes may
    still match there, so they must not replace it.
    """
    if not table_names or (len(candidates) == 1 and fold_name(candidates[0]) in table_names):
        return []
    if any(map(is_id_name, candidates)):
        return candidates + named_like(list(cells), "gisjoin")
    names = dict.fromkeys(candidates + _without_row_numbers(unique_columns(cells)))
    return sorted(names, key=lambda name: fold_name(name) not in table_names)


def _without_row_numbers(names: list[str]) -> list[str]:
    return [name for name in names if not named_like([name], ROW_NUMBERS)]


def unique_columns(cells: pd.DataFrame) -> list[str]:
    """The columns that could be ids. Measurements are unique too, but have decimals."""
    return [
        name
        for name, values in cells.items()
        if values.nunique() == len(values) and not values.str.fullmatch(r"[-+]?\d*\.\d*[1-9].*").any()
    ]


def find_key(
    ids: pd.Index, id_column: str, cells: pd.DataFrame, requested: str | None
) -> tuple[str, pd.Series, list[str]]:
    """The name of the table's id column, its ids, and a note if the match may be chance."""
    named = _named_keys(id_column, cells, requested)
    for name, keys in named.items():
        if requested or match_ids(ids, keys)[0].notna().any():
            return name, keys, []

    # If both have an established id and those differ, the table is of another place or level.
    is_other_place = is_id_name(id_column) and any(map(is_id_name, named))
    unnamed = {} if is_other_place else _any_keys(cells)
    others = {name: keys for name, keys in unnamed.items() if _share_matched(ids, keys) > 0.5}
    if len(others) == 1 or (named and not others):
        name, keys = next(iter((others or named).items()))
        note = f"The table was joined on '{name}', because of its values alone. {SAME_PLACE}."
        return name, keys, [note] if others and (named or _are_short(ids)) else []
    problem = "Several of the table's columns hold" if others else "None of the table's columns clearly holds"
    raise InputError(
        f"{problem} the polygons' ids ({quote_names(ids[:2])} in '{id_column}'). {SAME_PLACE}. If so, set "
        f"{mention('join_column')} to one of: {quote_names(others or list(cells))}; or set {mention('id_column')}."
    )


def is_shared(polygon_column: pd.Series, cells: pd.DataFrame, requested: str | None) -> bool:
    """Whether the table identifies zones by this column of the polygons, with more matches than chance gives."""
    ids, name = pd.Index(as_ids(polygon_column).dropna().unique()), str(polygon_column.name)
    candidates = _named_keys(name, cells, requested) or _any_keys(cells)
    if _are_short(ids):
        candidates = {key: keys for key, keys in candidates.items() if fold_name(key) == fold_name(name)}
    return any(_share_matched(ids, keys) >= NEARLY_ALL for keys in candidates.values())


def _named_keys(id_column: str, cells: pd.DataFrame, requested: str | None) -> dict[str, pd.Series]:
    """The table's columns whose names say that they are ids, the likeliest first."""
    if requested:
        name = chosen_column(list(cells), requested, "join_column")
        return {name: as_ids(cells[name])}
    alike = [name for name in cells if fold_name(name) == fold_name(id_column)]
    named = {name: as_ids(cells[name]) for name in alike + named_like(list(cells), *ID_NAMES)}
    return named | _census_id(cells)


def _any_keys(cells: pd.DataFrame) -> dict[str, pd.Series]:
    return {name: as_ids(cells[name]) for name in cells if not named_like([name], ROW_NUMBERS)}


def _census_id(cells: pd.DataFrame) -> dict[str, pd.Series]:
    """The Census API gives each level of a GEOID a column of its own."""
    names: list[str] = []
    digits = pd.Series("", cells.index)
    for level, width in CENSUS_LEVELS.items():
        found = named_like(list(cells), f"{level}(fp|ce)?")
        if not found or not (codes := as_ids(cells[found[0]])).dropna().str.isdecimal().all():
            break
        names, digits = [*names, found[0]], digits + codes.str.zfill(width)
    return {" + ".join(names): digits} if names else {}


def _share_matched(ids: pd.Index, keys: pd.Series) -> float:
    """The share of the zones or of the rows that match, whichever is larger. Short, repeating numbers are counts."""
    zones = match_ids(ids, keys)[0]
    if _are_short(ids) and zones.nunique() * 2 <= zones.count():
        return 0
    return max(zones.nunique() / len(ids), (zones.nunique() if _are_short(ids) else zones.count()) / len(keys))


def _are_short(ids: pd.Index) -> bool:
    return bool(ids.str.fullmatch(SHORT_NUMBER).all())


def match_ids(ids: pd.Index, keys: pd.Series) -> tuple[pd.Series, list[str]]:
    """The zone of each key, in the first notation that matches the most and still tells the zones apart."""
    variants = ((notation(ids.to_series()), notation(keys)) for notation in NOTATIONS)
    return max(
        (_match_texts(zone_ids, table_ids) for zone_ids, table_ids in variants if zone_ids.is_unique),
        key=lambda m: m[0].nunique(),
    )


def _match_texts(zone_ids: pd.Series, keys: pd.Series) -> tuple[pd.Series, list[str]]:
    """Match exactly, so 007 is not 7, unless one side has clearly lost its zeros. ``zone_ids`` is indexed by zone."""
    notes = []
    if width := _width_before_lost_zeros(keys, zone_ids):
        keys, notes = _padded(keys, width), [f"The table's ids had lost leading zeros, and were padded to {width}."]
    elif width := _width_before_lost_zeros(zone_ids, keys):
        zone_ids = _padded(zone_ids, width)
        notes = [f"The polygons' ids lack leading zeros, and were matched padded to {width}."]
    return keys.map(pd.Series(zone_ids.index, zone_ids.to_numpy())).astype("str"), notes


def _padded(ids: pd.Series, width: int) -> pd.Series:
    return ids.mask(ids.str.isdecimal(), ids.str.zfill(width))


def _width_before_lost_zeros(stripped: pd.Series, padded: pd.Series) -> int | None:
    """The width of ``padded``, if its ids have one width and leading zeros, which those of ``stripped`` lack."""
    padded = padded[padded.str.isdecimal()]
    widths = padded.str.len().unique()
    is_lost = len(widths) == 1 and padded.str.match(r"0\d").any() and not stripped.str.match(r"0\d").any()
    return int(widths[0]) if is_lost and (stripped.str.isdecimal() & (stripped.str.len() < widths[0])).any() else None


def _strip_prefixes(ids: pd.Series) -> pd.Series:
    """Remove what a publisher adds to the official code."""
    return ids.str.replace(PREFIXES, "", regex=True).str.replace(GISJOIN, r"\1\2\3", regex=True)


def _fold_case(ids: pd.Series) -> pd.Series:
    return ids.str.replace(" ", "").str.lower()


NOTATIONS: list[Callable[[pd.Series], pd.Series]] = [lambda ids: ids, _strip_prefixes, _fold_case]


def fold_name(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()


def named_like(names: Iterable[str], *patterns: str) -> list[str]:
    """The names that match any pattern once normalised, in the order of the patterns."""
    return list(dict.fromkeys(name for pattern in patterns for name in names if re.fullmatch(pattern, fold_name(name))))


def is_id_name(name: str) -> bool:
    return bool(named_like([name], *ID_NAMES))


def has_census_ids(name: str, ids: pd.Series) -> bool:
    return bool(named_like([name], r"geoid\d*|gisjoin") or ids.str.contains(CENSUS_PREFIX).any())


def chosen_column(names: list[str], requested: str, setting: str) -> str:
    matches = [name for name in names if name == requested] or [
        name for name in names if fold_name(name) == fold_name(requested)
    ]
    if len(matches) != 1:
        raise InputError(f"There is no column '{requested}'. Set {mention(setting)} to one of: {quote_names(names)}.")
    return matches[0]


def as_ids(cells: pd.Series) -> pd.Series:
    """Remove what spreadsheets and pandas add to ids: ="007", '007 and 7.0."""
    ids = cells.astype("str").str.replace(r"""^(?:="(\d+)"|'(\d+))$""", r"\1\2", regex=True)
    return ids.str.removesuffix(".0") if ids.dropna().str.fullmatch(r"\d+\.0").all() else ids


def refuse_rounded(ids: pd.Series, column: str) -> None:
    rounded = ids[ids.str.fullmatch(ROUNDED_ID)]
    if len(rounded):
        raise InputError(
            f"The column '{column}' holds ids such as {rounded.iloc[0]}, which a spreadsheet has rounded. "
            "Use the file as it was downloaded, or save it with that column formatted as text."
        )


def choices_phrase(names: list[str]) -> str:
    """The end of a message that lists the columns to choose from."""
    return f" to one of: {quote_names(names)}" if names else ""
