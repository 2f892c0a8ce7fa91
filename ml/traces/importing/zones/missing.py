"""How statistical offices write that there is no figure: as a symbol, or as a number that is a code."""

import pandas as pd

EUROSTAT_SYMBOL = r":(?: ?@?[A-Za-z]{1,3})?"  # with any flags
SYMBOLS = "|".join(
    [
        "[-/#\N{EN DASH}\N{EM DASH}\N{HORIZONTAL ELLIPSIS}]",
        r"\.{1,3}|\*{1,5}|#DIV/0!|#VALUE!|-?inf",
        EUROSTAT_SYMBOL,
        r"[NXxF]|n\.[ad]\.|n[dp]|\((?:[DSX]|NA)\)|\[[cuwxz]\]",
    ]
)
NINES = {float("9" * width + tail) for width in range(2, 11) for tail in ("", ".9", ".99")}
NUMBER_CODES = {
    *(-nines for nines in NINES),  # -99, -999.9
    *(-(10**width - below) for width in range(4, 11) for below in range(2, 10)),  # -99997
    *(-int(str(digit) * width) for digit in range(1, 9) for width in range(4 if digit > 5 else 8, 10)),  # -8888
    *(-997, -998, -(2**15), -(2**31)),
}
SURVEY_CODES = {-1, -7, -8, -9}
LOWEST_FLOAT = -3.4e38  # of 32 bits, which GIS programs write for no data
NEVER_CHANCE = -1e7  # no figure below this is a code's very number by chance
FAR_APART = 100  # times


def find_codes(numbers: pd.Series) -> tuple[list[float], list[float]]:
    """The values of a column that are surely codes, and those that may be. In a balance, -99 can be a figure."""
    is_suspect = numbers.isin(NUMBER_CODES) | (numbers <= LOWEST_FLOAT)
    counts, others = numbers[is_suspect].value_counts(), numbers[~is_suspect]
    negative = others[others < 0].value_counts()
    is_far = counts.index <= max(NEVER_CHANCE, FAR_APART * negative.index.to_numpy().min(initial=-1))
    is_sure = is_far | (counts > max(1, 2 * negative.to_numpy().max(initial=0))).to_numpy()

    # These are figures too often to be sure of.
    is_nines = others.isin(NINES) & (others > 100)
    high = others[is_nines & (others > others[~is_nines].max())].unique()
    low = negative.index if set(negative.index) <= SURVEY_CODES else []
    return list(counts.index[is_sure]), [*counts.index[~is_sure], *low, *high]
