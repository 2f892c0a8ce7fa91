"""How statistical offices write that there is no figure: as a symbol, or as a negative number."""

import pandas as pd

SYMBOLS = "|".join(
    [
        "[-/#\N{EN DASH}\N{EM DASH}\N{HORIZONTAL ELLIPSIS}]",
        r"\.{1,3}|\*{1,5}|#DIV/0!|#VALUE!|-?inf",
        r":(?: ?@?[A-Za-z]{1,3})?",  # Eurostat, with any flags
        r"[NXxF]|n\.[ad]\.|n[dp]|\((?:[DSX]|NA)\)|\[[cuwxz]\]",
    ]
)
NUMBER_CODES = {
    *(-(10**width - below) for width in range(4, 11) for below in range(1, 10)),  # -9999, -99997
    *(-int(str(digit) * width) for digit in range(1, 9) for width in range(4, 10)),  # -8888, -666666666
    *(-float("9" * width + tail) for width in range(2, 6) for tail in ("", ".9", ".99")),  # -99, -999.9
}
LOWEST_FLOAT = -3.4e38  # of 32 bits, which GIS programs write for no data
NEVER_CHANCE = -1e7  # no figure below this is a code's very number by chance
SELDOM_CHANCE = -1000
MANY_FIGURES = 20


def find_codes(numbers: pd.Series) -> tuple[list[float], list[float]]:
    """The values of a column that are codes, and those that may be. In a balance, -99 beside -140 is a figure."""
    is_suspect = numbers.isin(NUMBER_CODES) | (numbers <= LOWEST_FLOAT)
    others, codes, doubtful = numbers[~is_suspect], [], []
    is_unsigned = len(others) >= MANY_FIGURES and others.min() >= 0
    for value, count in numbers[is_suspect].value_counts().items():
        alike = others[others <= value / 10]
        if len(alike) and value > NEVER_CHANCE:
            codes += [value] if count > 3 * alike.value_counts().max() else []
        elif value < SELDOM_CHANCE or count > 1 or is_unsigned or (others.abs() < -value / 10).all():
            codes.append(value)
        else:
            doubtful.append(value)
    return codes, doubtful
