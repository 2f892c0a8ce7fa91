"""Attribute values: read as text, then converted to numbers, with publishers' flags and missing-value codes."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from ml.contract import InputError
from ml.traces.importing.table import as_text, quote_names
from ml.traces.importing.zones.parameters import ZoneParameters, mention

# After a figure, as in 32000 p for provisional. Most bare letters could as well be units: 2 b, 5 cr, 30 s.
FLAGS = r"(\d)(?: e| e?p)$|(\d) ?[(\[][beprsu][)\]]$"
# Eurostat writes several in this order. With n, they would be bn or in.
EUROSTAT_FLAGS = r"(\d) (?:b?c?d?e?f?i?p?r?s?u?z?|n)$|(\d) ?[(\[][beprsu][)\]]$"
OPEN_ENDED = r".*\d[+-]"  # a median in the last class of its distribution: 250,000+ or 2,500-
NUMBERS = {
    "point": r"[-+]?(?:[1-9]\d{0,2}(?:[, ]\d{3})+(?:\.\d+)?|(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)",
    "comma": r"[-+]?(?:[1-9]\d{0,2}(?:[. ]\d{3})+(?:,\d+)?|\d+(?:,\d+)?(?:[eE][-+]?\d+)?)",
}
CODE_VALUE = r"0\d+|\d{16,}"  # a number would lose its zero or its last digits
CODE_NAMES = re.compile(
    r"(?i)(state|county|tract|block.?group|blkgrp|place)(?-i:A)?|zip.*|"
    r"(.*[_ .])?(geo)?(id|code|fips?)\d*|(?-i:[A-Z\d]+(FP|CE|ID)\d*)"
)

MAX_NAME_LENGTH = 300

EUROSTAT_SYMBOL = r":(?: ?@?[A-Za-z]{1,3})?"  # with any flags
MISSING_SYMBOLS = "|".join(
    [
        "[-/#\N{EN DASH}\N{EM DASH}\N{HORIZONTAL ELLIPSIS}]",
        r"\.{1,3}|\*{1,5}|#DIV/0!|#VALUE!|-?inf",
        EUROSTAT_SYMBOL,
        r"[NXxF]|n\.[ad]\.|n[dp]|\((?:[DSX]|NA)\)|\[[cuwxz]\]",
    ]
)
NINES = {float("9" * width + tail) for width in range(2, 11) for tail in ("", ".9", ".99")}
MISSING_CODES = {
    *(-nines for nines in NINES),  # -99, -999.9
    *(-(10**width - below) for width in range(4, 11) for below in range(2, 10)),  # -99997
    *(-int(str(digit) * width) for digit in range(1, 9) for width in range(4 if digit > 5 else 8, 10)),  # -8888
    *(-997, -998, -(2**15), -(2**31)),
}
SURVEY_CODES = {-1, -7, -8, -9}
LOWEST_FLOAT = -3.4e38  # of 32 bits, which GIS programs write for no data
CERTAIN_BELOW = -1e7  # a real value below this never equals a code by chance
OUTLIER_FACTOR = 100


@dataclass(frozen=True)
class TypedColumns:
    table: pd.DataFrame
    notes: list[str]


def as_texts(names: list[str], stored: list[pa.Array], rows: int) -> pd.DataFrame:
    """Convert columns of any type to text, so that one set of rules reads every format. Binary columns are dropped."""
    texts = {}
    for name, cells in zip(names, stored, strict=True):
        if pa.types.is_nested(cells.type):
            as_json = [value if value is None else json.dumps(value, default=str) for value in cells.to_pylist()]
            cells = pa.array(as_json, pa.string())
        if cells.type not in (pa.binary(), pa.large_binary()):
            texts[name] = as_text(cells, name).to_pandas().astype("str")
    return pd.DataFrame(texts, index=range(rows))


def unique_names(names: Iterable[str], taken: Iterable[str] = ()) -> list[str]:
    """Make names unique and storable, by adding a number to each that is already taken."""
    used, result = set(taken), []
    for name in (name.replace("\0", "").strip()[:MAX_NAME_LENGTH] or "unnamed" for name in names):
        free, number = name, 1
        while free in used:
            number += 1
            free = f"{name} ({number})"
        used.add(free)
        result.append(free)
    return result


def type_columns(
    table: pd.DataFrame, settings: ZoneParameters, *, is_text: bool, is_census: bool, is_eurostat: bool = False
) -> TypedColumns:
    """Convert each column to numbers if all its values are numbers or symbols for a missing value.

    Where both decimal marks fit, the setting decides, then the other columns, then the publisher. In a format that
    stores numbers, a point is always the decimal mark.
    """
    decimal_mark, likely_mark = settings.decimal_mark, "point" if is_census else None
    flags = EUROSTAT_FLAGS if is_eurostat else FLAGS
    texts = {name: cells for name, cells in table.items() if not CODE_NAMES.fullmatch(name)}
    stripped = {name: _strip_flags(cells, flags) for name, cells in texts.items()}
    fits = {name: {mark: cells.str.fullmatch(NUMBERS[mark]) for mark in NUMBERS} for name, cells in stripped.items()}
    marks = {name: [mark for mark, fit in by_mark.items() if fit.all()] for name, by_mark in fits.items()}
    evident = {possible[0] for possible in marks.values() if len(possible) == 1}
    default_mark = decimal_mark or (evident.pop() if len(evident) == 1 else likely_mark)

    columns, unsure, grouped, non_numeric = dict(table.items()), [], [], []
    coded: list[tuple[float, str]] = []
    uncertain: list[tuple[float, str]] = []
    symbols = open_ended = flagged = 0
    for name, cells in stripped.items():
        are_letters = cells.empty and texts[name].count() and texts[name].dropna().str.isalpha().all()
        if cells.str.fullmatch(CODE_VALUE).any() or are_letters:
            continue
        if not marks[name]:
            best = max(fits[name].values(), key=np.mean)
            non_numeric += [f"{name}: {cells[~best].iloc[0]}"] if best.mean() >= 0.5 else []
            continue
        mark = default_mark if default_mark in marks[name] else marks[name][0]
        has_points = cells.str.contains(".", regex=False).any()
        if len(marks[name]) > 1 and has_points and not is_text:
            mark = "point"
        elif len(marks[name]) > 1 and has_points and mark == "comma" and not decimal_mark:
            grouped.append(name)
        elif len(marks[name]) > 1 and not default_mark:
            if len(commas := cells[cells.str.contains(",")]):
                raise InputError(
                    f"In the column '{name}', {commas.iloc[0]} may have a decimal comma or a thousands separator. "
                    f"Set {mention('decimal_mark')}: point reads it as {commas.iloc[0].replace(',', '')}."
                )
            unsure += [name] if has_points else []
        digits = cells.str.replace("[, ]" if mark == "point" else "[. ]", "", regex=True).str.replace(",", ".")
        numbers = digits.astype(float)
        numbers = numbers[np.isfinite(numbers)]
        codes, possible_codes = find_codes(numbers) if settings.missing_codes is None else (settings.codes, [])
        is_code = numbers.isin(codes)
        # Ledgers write -120 as 120-. The Census Bureau means "or less", so nothing lies below.
        minus = texts[name][numbers.index].str.endswith("-")
        if minus.any() and not (is_census and numbers[minus].max() == numbers[~is_code].min()):
            non_numeric.append(f"{name}: {texts[name][minus.idxmax()]}")
            continue
        columns[name] = numbers[~is_code].reindex(table.index)
        coded += [(code, name) for code in numbers[is_code].unique()]
        uncertain += [(code, name) for code in possible_codes]
        symbols += int(texts[name].count()) - len(numbers)
        flagged += int((texts[name][cells.index].str.count(flags) > 0).sum())
        open_ended += int(texts[name].str.fullmatch(OPEN_ENDED).sum())

    notes = {
        f"Symbols that stand for no figure, such as -, : or (X), are missing: {symbols:,}.": symbols,
        f"These numbers were taken as codes for no figure, and are missing: {_by_code(coded)}. "
        f"{mention('missing_codes')} changes that.": coded,
        f"These numbers were kept as figures: {_by_code(uncertain)}. If they stand for none, "
        f"list them in {mention('missing_codes')}.": uncertain,
        f"Figures with a flag, such as p for provisional, were read without it: {flagged:,}.": flagged,
        f"Open-ended values such as 250,000+ were taken at their bound: {open_ended:,}.": open_ended,
        f"In {quote_names(unsure)} a point was read as the decimal mark. If it parts thousands, "
        f"set {mention('decimal_mark')} to comma.": unsure,
        f"In {quote_names(grouped)} a point was read as parting thousands, since other columns have a decimal comma. "
        f"If it is the decimal mark, set {mention('decimal_mark')} to point.": grouped,
        f"Some columns stay text because of a value that is not a number: {quote_names(non_numeric)}.": non_numeric,
    }
    return TypedColumns(pd.DataFrame(columns, index=table.index), [note for note, applies in notes.items() if applies])


def _by_code(pairs: list[tuple[float, str]]) -> str:
    """List each code once with its columns, so that shortening a long list hides no code."""
    columns_by_code = {code: [name for other, name in pairs if other == code] for code in dict(pairs)}
    return "; ".join(f"{code:.10g} in {quote_names(names)}" for code, names in columns_by_code.items())


def is_numeric(cells: pd.Series) -> pd.Series:
    """Whether each cell is a number, or a symbol for a missing value."""
    stripped = _strip_flags(cells, EUROSTAT_FLAGS)
    return stripped.str.fullmatch("|".join(NUMBERS.values())).reindex(cells.index, fill_value=True)


def _strip_flags(cells: pd.Series, flags: str) -> pd.Series:
    """The cells that hold a value, without flags and signs of units."""
    stated = cells[cells.notna() & ~cells.str.fullmatch(MISSING_SYMBOLS)].str.replace(flags, r"\1\2", regex=True)
    stated = stated.str.replace("\N{MINUS SIGN}", "-").str.replace("[\xa0\u202f]", " ", regex=True)
    return stated.str.replace(r"^(?:±|\+/-|[$€£]) ?| ?[%€]$", "", regex=True).str.replace(
        r"(\d)[+-]$", r"\1", regex=True
    )


def find_codes(numbers: pd.Series) -> tuple[list[float], list[float]]:
    """The values that are certainly codes for a missing value, and those that may be. In a balance, -99 can be real."""
    is_suspect = numbers.isin(MISSING_CODES) | (numbers <= LOWEST_FLOAT)
    counts, others = numbers[is_suspect].value_counts(), numbers[~is_suspect]
    negative = others[others < 0].value_counts()
    is_far = counts.index <= max(CERTAIN_BELOW, OUTLIER_FACTOR * negative.index.to_numpy().min(initial=-1))
    is_sure = is_far | (counts > max(1, 2 * negative.to_numpy().max(initial=0))).to_numpy()

    # These are real values too often to be certain codes.
    is_nines = others.isin(NINES) & (others > 100)
    high = others[is_nines & (others > others[~is_nines].max())].unique()
    low = negative.index if set(negative.index) <= SURVEY_CODES else []
    return list(counts.index[is_sure]), [*counts.index[~is_sure], *low, *high]
