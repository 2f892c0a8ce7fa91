"""Columns of text: their names, and which of them hold ids."""

import json
import re
from collections.abc import Iterable

import pandas as pd
import pyarrow as pa

from ml.contract import InputError
from ml.spreadsheets import ROUNDED_ID
from ml.traces.importing.cells import as_text
from ml.traces.importing.table import listed
from ml.traces.importing.zones.parameters import mention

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
NAME_LENGTH = 300


def plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()


def named_like(names: Iterable[str], *patterns: str) -> list[str]:
    """In the order of the patterns."""
    return list(dict.fromkeys(name for pattern in patterns for name in names if re.fullmatch(pattern, plain(name))))


def is_id_name(name: str) -> bool:
    return bool(named_like([name], *ID_NAMES))


def is_census(name: str, ids: pd.Series) -> bool:
    return bool(named_like([name], r"geoid\d*|gisjoin") or ids.str.contains(CENSUS_PREFIX).any())


def chosen_column(names: list[str], asked: str, setting: str) -> str:
    found = [name for name in names if name == asked] or [name for name in names if plain(name) == plain(asked)]
    if len(found) != 1:
        raise InputError(f"There is no column '{asked}'. Set {mention(setting)} to one of: {listed(names)}.")
    return found[0]


def as_texts(names: list[str], stored: list[pa.Array], rows: int) -> pd.DataFrame:
    """Every format's cells as a CSV file would hold them, so that one set of rules reads all. Bytes are left out."""
    texts = {}
    for name, cells in zip(names, stored, strict=True):
        if pa.types.is_nested(cells.type):
            spelt = [value if value is None else json.dumps(value, default=str) for value in cells.to_pylist()]
            cells = pa.array(spelt, pa.string())
        if cells.type not in (pa.binary(), pa.large_binary()):
            texts[name] = as_text(cells, name).to_pandas().astype("str")
    return pd.DataFrame(texts, index=range(rows))


def distinct(names: Iterable[str], taken: Iterable[str] = ()) -> list[str]:
    """Names that can be stored, with a number after each that is taken already."""
    used, result = set(taken), []
    for name in (name.replace("\0", "").strip()[:NAME_LENGTH] or "unnamed" for name in names):
        free, number = name, 1
        while free in used:
            number += 1
            free = f"{name} ({number})"
        used.add(free)
        result.append(free)
    return result


def as_ids(cells: pd.Series) -> pd.Series:
    """Ids without what spreadsheets and pandas put round them: ="007", '007 and 7.0."""
    ids = cells.astype("str").str.replace(r"""^(?:="(\d+)"|'(\d+))$""", r"\1\2", regex=True)
    return ids.str.removesuffix(".0") if ids.dropna().str.fullmatch(r"\d+\.0").all() else ids


def refuse_rounded(ids: pd.Series, column: str) -> None:
    rounded = ids[ids.str.fullmatch(ROUNDED_ID)]
    if len(rounded):
        raise InputError(
            f"The column '{column}' holds ids such as {rounded.iloc[0]}, which a spreadsheet has rounded. "
            "Use the file as it was downloaded, or save it with that column formatted as text."
        )
