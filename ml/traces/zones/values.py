"""Attributes that arrive as text, into numbers where they are numbers. It knows the Census Bureau's symbols."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ml.contract import InputError
from ml.traces.reading.table import listed
from ml.traces.zones.parameters import mention

NO_FIGURE = ["-", "\N{EN DASH}", "N", "(X)", "**", "***", "*****", ".", "..", "#DIV/0!", "#VALUE!", "inf", "-inf"]
SENTINELS = [-111_111_111 * digit for digit in (2, 3, 5, 6, 8, 9)]
OPEN_ENDED = r".*\d[+-]"  # a median in the last class of its distribution: 250,000+ or 2,500-
NUMBERS = {
    "point": r"[-+]?(?:[1-9]\d{0,2}(?:[, ]\d{3})+(?:\.\d+)?|(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)",
    "comma": r"[-+]?(?:[1-9]\d{0,2}(?:[. ]\d{3})+(?:,\d+)?|\d+(?:,\d+)?(?:[eE][-+]?\d+)?)",
}
CODE = r"0\d+|\d{16,}"  # a number would lose its zero or its last digits
CODE_NAMES = re.compile(
    r"(?i)state|county|tract|block.?group|place|zip.*|(.*[_ .])?(geo)?(id|code|fips?)\d*|(?-i:[A-Z\d]+(FP|CE|ID)\d*)"
)


@dataclass(frozen=True)
class Typed:
    table: pd.DataFrame
    notes: list[str]


def type_columns(
    table: pd.DataFrame, decimal_mark: str | None, likely_mark: str | None = None, *, is_text: bool
) -> Typed:
    """A column of text becomes numbers only if every value is a number or a symbol for none.

    Where a column reads with either decimal mark, the given one decides, then the other columns, then the likely one.
    But in a format that stores numbers, a point is always the decimal mark.
    """
    texts = {name: cells for name, cells in table.items() if not CODE_NAMES.fullmatch(name)}
    bare = {name: _bare(cells) for name, cells in texts.items()}
    fits = {name: {mark: cells.str.fullmatch(NUMBERS[mark]) for mark in NUMBERS} for name, cells in bare.items()}
    marks = {name: [mark for mark, fit in by_mark.items() if fit.all()] for name, by_mark in fits.items()}
    evident = {possible[0] for possible in marks.values() if len(possible) == 1}
    usual = decimal_mark or (evident.pop() if len(evident) == 1 else likely_mark)

    columns, unsure, parted, stray = dict(table.items()), [], [], []
    symbols = open_ended = 0
    for name, cells in bare.items():
        if cells.str.fullmatch(CODE).any() or (cells.empty and set(texts[name].dropna()) == {"N"}):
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
        numbers = numbers[np.isfinite(numbers) & ~numbers.isin(SENTINELS)]
        columns[name] = numbers.reindex(table.index)
        symbols += int(texts[name].count()) - len(numbers)
        open_ended += int(texts[name].str.fullmatch(OPEN_ENDED).sum())

    notes = {
        f"Values that stand for no figure, such as -, (X) or -666666666, are missing: {symbols:,}.": symbols,
        f"Open-ended values such as 250,000+ were taken at their bound: {open_ended:,}.": open_ended,
        f"In {listed(unsure)} a point was read as the decimal mark. If it parts thousands, "
        f"set {mention('decimal_mark')} to comma.": unsure,
        f"In {listed(parted)} a point was read as parting thousands, since other columns have a decimal comma. "
        f"If it is the decimal mark, set {mention('decimal_mark')} to point.": parted,
        f"Some columns stay text because of a value that is not a number: {listed(stray)}.": stray,
    }
    return Typed(pd.DataFrame(columns, index=table.index), [note for note, applies in notes.items() if applies])


def _bare(cells: pd.Series) -> pd.Series:
    """The values that state something, without signs of units."""
    stated = cells[cells.notna() & ~cells.isin(NO_FIGURE)]
    stated = stated.str.replace("\N{MINUS SIGN}", "-").str.replace("[\xa0\u202f]", " ", regex=True)
    return stated.str.replace(r"^(?:±|\+/-|[$€£]) ?| ?[%€]$", "", regex=True).str.replace(
        r"(\d)[+-]$", r"\1", regex=True
    )
