"""The arithmetic of sets of paths.

A set's entropy needs two sums over its paths: of p, its weight, and of -p log2 p, its surprise. The pair adds and
multiplies as a dual number does, so any formula for the weight of a set gives its entropy too.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

ROUNDING = 2e-15  # the relative error of a solved sum
LEAST_WEIGHT = 1e-280  # below it, floats start to lose digits
NO_BITS = 1e-9  # less is rounding


@dataclass(frozen=True)
class Paths:
    """Many sets at once. ``doubt`` bounds the rounding error of ``sums``, and so tells when a subtraction cancelled."""

    sums: np.ndarray  # [weight and surprise, sets]
    doubt: np.ndarray

    @classmethod
    def solved(cls, sums: np.ndarray) -> Self:
        return cls(sums, ROUNDING * sums)

    def __add__(self, other: Self) -> Self:
        return type(self)(self.sums + other.sums, self.doubt + other.doubt)

    def __sub__(self, other: Self) -> Self:
        return type(self)(self.sums - other.sums, self.doubt + other.doubt)

    def __mul__(self, other: Self) -> Self:
        """A path of this set, then one of the other."""
        doubt = _product(np.abs(self.sums), other.doubt) + _product(self.doubt, np.abs(other.sums))
        return type(self)(_product(self.sums, other.sums), doubt)

    def scaled(self, factor: np.ndarray | int) -> Self:
        return type(self)(self.sums * factor, self.doubt * np.abs(factor))

    def repeated(self) -> Self:
        """Any number of these loops, one after another: 1 / (1 - self)."""
        weight = 1 / (1 - self.sums[0])
        sums = np.stack([weight, self.sums[1] * weight**2])
        return type(self)(sums, _product(_product(np.abs(sums), np.abs(sums)), self.doubt))

    def undone(self) -> Self:
        """What takes all of these returns off the end of a path: 1 / (1 + self)."""
        return self.scaled(-1).repeated()

    def error(self) -> np.ndarray:
        """A bound on the rounding error of the entropy, in bits."""
        weight, surprise = np.abs(self.sums)
        return (self.doubt[1] + self.doubt[0] * (2 + surprise / weight)) / weight


def entropy(weight: np.ndarray, surprise: np.ndarray) -> np.ndarray:
    """In bits; NaN for a set that is empty, or too unlikely for floats."""
    weight = np.where(weight > LEAST_WEIGHT, weight, np.nan)
    bits = surprise / weight + np.log2(weight)
    return np.where(bits < NO_BITS, 0, bits)


def ratio(conditional: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """Where the ends leave only one path, revealing changes nothing, and the ratio is 1.

    Where they leave all but one, 0 bits stand for less than ``NO_BITS``, and the ratio is a lower bound.
    """
    return np.where(whole + conditional == 0, 1, conditional / np.maximum(whole, NO_BITS))


def _product(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    product = first[0] * second
    product[1] += first[1] * second[0]
    return product
