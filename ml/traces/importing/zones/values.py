"""Attributes that arrive as text, into numbers where they are numbers."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ml.contract import InputError
from ml.traces.importing.table import listed
from ml.traces.importing.zones.missing import SYMBOLS, find_codes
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
CODE = r"0\d+|\d{16,}"  # a number would lose its zero or its last digits
CODE_NAMES = re.compile(
    r"(?i)(state|county|tract|block.?group|blkgrp|place)(?-i:A)?|zip.*|"
    r"(.*[_ .])?(geo)?(id|code|fips?)\d*|(?-i:[A-Z\d]+(FP|CE|ID)\d*)"
)


@dataclass(frozen=True)
class Typed:
    table: pd.DataFrame
    notes: list[str]


def type_columns(
    table: pd.DataFrame, settings: ZoneParameters, *, is_text: bool, is_census: bool, is_eurostat: bool = False
) -> Typed:
    """A column of text becomes numbers only if every value is a number or a symbol for none.

    Where a column reads with either decimal mark, the given one decides, then the other columns, then the publisher.
    But in a format that stores numbers, a point is always the decimal mark.
    """
    decimal_mark, likely_mark = settings.decimal_mark, "point" if is_census else None
    flags = EUROSTAT_FLAGS if is_eurostat else FLAGS
    texts = {name: cells for name, cells in table.items() if not CODE_NAMES.fullmatch(name)}
    bare = {name: _bare(cells, flags) for name, cells in texts.items()}
    fits = {name: {mark: cells.str.fullmatch(NUMBERS[mark]) for mark in NUMBERS} for name, cells in bare.items()}
    marks = {name: [mark for mark, fit in by_mark.items() if fit.all()] for name, by_mark in fits.items()}
    evident = {possible[0] for possible in marks.values() if len(possible) == 1}
    usual = decimal_mark or (evident.pop() if len(evident) == 1 else likely_mark)

    columns, unsure, parted, stray = dict(table.items()), [], [], []
    coded: list[tuple[float, str]] = []
    doubtful: list[tuple[float, str]] = []
    symbols = open_ended = flagged = 0
    for name, cells in bare.items():
        are_letters = cells.empty and texts[name].count() and texts[name].dropna().str.isalpha().all()
        if cells.str.fullmatch(CODE).any() or are_letters:
            continue
        if not marks[name]:
            best = max(fits[name].values(), key=np.mean)
            stray += [f"{name}: {cells[~best].iloc[0]}"] if best.mean() >= 0.5 else []
            continue
        mark = usual if usual in marks[name] else marks[name][0]
        has_points = cells.str.contains(".", regex=False).any()
        if len(marks[name]) > 1 and has_points and not is_text:
            mark = "point"
        elif len(marks[name]) > 1 and has_points and mark == "comma" and not decimal_mark:
            parted.append(name)
        elif len(marks[name]) > 1 and not usual:
            if len(commas := cells[cells.str.contains(",")]):
                raise InputError(
                    f"In the column '{name}', {commas.iloc[0]} may have a decimal comma or a thousands separator. "
                    f"Set {mention('decimal_mark')}: point reads it as {commas.iloc[0].replace(',', '')}."
                )
            unsure += [name] if has_points else []
        digits = cells.str.replace("[, ]" if mark == "point" else "[. ]", "", regex=True).str.replace(",", ".")
        numbers = digits.astype(float)
        numbers = numbers[np.isfinite(numbers)]
        codes, doubts = find_codes(numbers) if settings.missing_codes is None else (settings.codes, [])
        is_code = numbers.isin(codes)
        # Ledgers write -120 as 120-. The Census Bureau means "or less", so nothing lies below.
        minus = texts[name][numbers.index].str.endswith("-")
        if minus.any() and not (is_census and numbers[minus].max() == numbers[~is_code].min()):
            stray.append(f"{name}: {texts[name][minus.idxmax()]}")
            continue
        columns[name] = numbers[~is_code].reindex(table.index)
        coded += [(code, name) for code in numbers[is_code].unique()]
        doubtful += [(code, name) for code in doubts]
        symbols += int(texts[name].count()) - len(numbers)
        flagged += int((texts[name][cells.index].str.count(flags) > 0).sum())
        open_ended += int(texts[name].str.fullmatch(OPEN_ENDED).sum())

    notes = {
        f"Symbols that stand for no figure, such as -, : or (X), are missing: {symbols:,}.": symbols,
        f"These numbers were taken as codes for no figure, and are missing: {_by_code(coded)}. "
        f"{mention('missing_codes')} changes that.": coded,
        f"These numbers were kept as figures: {_by_code(doubtful)}. If they stand for none, "
        f"list them in {mention('missing_codes')}.": doubtful,
        f"Figures with a flag, such as p for provisional, were read without it: {flagged:,}.": flagged,
        f"Open-ended values such as 250,000+ were taken at their bound: {open_ended:,}.": open_ended,
        f"In {listed(unsure)} a point was read as the decimal mark. If it parts thousands, "
        f"set {mention('decimal_mark')} to comma.": unsure,
        f"In {listed(parted)} a point was read as parting thousands, since other columns have a decimal comma. "
        f"If it is the decimal mark, set {mention('decimal_mark')} to point.": parted,
        f"Some columns stay text because of a value that is not a number: {listed(stray)}.": stray,
    }
    return Typed(pd.DataFrame(columns, index=table.index), [note for note, applies in notes.items() if applies])


def _by_code(found: list[tuple[float, str]]) -> str:
    """Each code once, with its columns, so that a long list hides none."""
    holders = {code: [name for other, name in found if other == code] for code in dict(found)}
    return "; ".join(f"{code:.10g} in {listed(names)}" for code, names in holders.items())


def is_figure(cells: pd.Series) -> pd.Series:
    """Whether each is a number, or a symbol for none."""
    bare = _bare(cells, EUROSTAT_FLAGS)
    return bare.str.fullmatch("|".join(NUMBERS.values())).reindex(cells.index, fill_value=True)


def _bare(cells: pd.Series, flags: str) -> pd.Series:
    """The values that state something, without flags and signs of units."""
    stated = cells[cells.notna() & ~cells.str.fullmatch(SYMBOLS)].str.replace(flags, r"\1\2", regex=True)
    stated = stated.str.replace("\N{MINUS SIGN}", "-").str.replace("[\xa0\u202f]", " ", regex=True)
    return stated.str.replace(r"^(?:±|\+/-|[$€£]) ?| ?[%€]$", "", regex=True).str.replace(
        r"(\d)[+-]$", r"\1", regex=True
    )
