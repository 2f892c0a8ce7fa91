"""Sums over sets of paths, from which a set's entropy follows.

Two sums are enough: the weight, which is the sum of the paths' probabilities p, and the entropy sum, which is that of
-p log2 p. The pair adds and multiplies as a dual number does (the expectation semiring), so any formula for the weight
of a set gives its entropy too. In arrays, the pair is an axis of size 2.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from scipy.special import entr

SOLVE_ERROR = 2e-15  # the relative rounding error of a solved sum
MIN_WEIGHT = 1e-280  # below it, floats start to lose digits
EPS_BITS = 1e-9  # an entropy below it is rounding error, and counts as 0


def entropy_terms(probs: np.ndarray) -> np.ndarray:
    """-p log2 p, entry by entry."""
    return entr(probs) / np.log(2)


def sparse_entropy_terms(probs: sparse.sparray) -> sparse.csr_array:
    terms = sparse.csr_array(probs, copy=True)
    terms.data = entropy_terms(terms.data)
    return terms


def path_entropy(weight: np.ndarray, entropy_sum: np.ndarray) -> np.ndarray:
    """The bits of a path, given that it is in the set. NaN if the set is empty, or too unlikely for floats."""
    weight = np.where(weight > MIN_WEIGHT, weight, np.nan)
    bits = entropy_sum / weight + np.log2(weight)
    return np.where(bits < EPS_BITS, 0, bits)


def entropy_ratio(conditional: np.ndarray, unconditional: np.ndarray) -> np.ndarray:
    """The slides' normalised conditional entropy, H(sd|u) / H(sd).

    It is 1 where both are 0. Where only H(sd) is 0, it divides by ``EPS_BITS`` and is a lower bound.
    """
    return np.where(unconditional + conditional == 0, 1, conditional / np.maximum(unconditional, EPS_BITS))


@dataclass(frozen=True)
class PathSums:
    """The sums of many sets at once, with bounds on their rounding errors, which show when a subtraction cancelled."""

    values: np.ndarray  # [2, sets]
    errors: np.ndarray  # [2, sets]

    @classmethod
    def from_solve(cls, values: np.ndarray) -> Self:
        return cls(values, SOLVE_ERROR * values)

    def __add__(self, other: Self) -> Self:
        """The union of two disjoint sets."""
        return type(self)(self.values + other.values, self.errors + other.errors)

    def __sub__(self, other: Self) -> Self:
        """A set without one of its subsets."""
        return type(self)(self.values - other.values, self.errors + other.errors)

    def __mul__(self, other: Self) -> Self:
        """A path of this set, followed by one of the other."""
        errors = _product(np.abs(self.values), other.errors) + _product(self.errors, np.abs(other.values))
        return type(self)(_product(self.values, other.values), errors)

    def scale(self, factor: np.ndarray | int) -> Self:
        return type(self)(self.values * factor, self.errors * np.abs(factor))

    def geometric_series(self) -> Self:
        """1 / (1 - self): any number of these loops, one after another."""
        weight = 1 / (1 - self.values[0])
        values = np.stack([weight, self.values[1] * weight**2])
        return type(self)(values, _product(_product(np.abs(values), np.abs(values)), self.errors))

    def inverse_1p(self) -> Self:
        """1 / (1 + self). For all loops at a state, it turns the paths to that state into first passages."""
        return self.scale(-1).geometric_series()

    def entropy(self) -> np.ndarray:
        return path_entropy(*self.values)

    def entropy_error(self) -> np.ndarray:
        """A bound on the rounding error of ``entropy``, in bits."""
        weight, entropy_sum = np.abs(self.values)
        return (self.errors[1] + self.errors[0] * (2 + entropy_sum / weight)) / weight


def first_passages(paths: np.ndarray, loops: np.ndarray) -> PathSums:
    """The paths that end on first reaching a state, from the solved sums of all paths to it and of all loops at it."""
    return PathSums.from_solve(paths) * PathSums.from_solve(loops).inverse_1p()


def _product(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    product = first[0] * second
    product[1] += first[1] * second[0]
    return product
