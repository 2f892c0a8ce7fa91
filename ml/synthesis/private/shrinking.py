"""Estimates of counts from noisy ones. This reads only what was released, so it costs no privacy."""

import numpy as np
from scipy.spatial import KDTree
from scipy.special import ndtr
from scipy.stats import false_discovery_control, laplace

SPREADS = (0.2, 0.5, 1.0, 1.6, 2.4)  # of a count's logarithm around its expected value
OFFSETS = np.array([-np.inf, -8, -5, -3, -2, -1.2, -0.5, 0, 0.5, 1.2, 2, 3, 5, 8, np.inf])  # in scales of the noise
NEIGHBOURS, ROUNDS = 6, 6
TINY = 1e-30
FALSE_DISCOVERY_RATE = 0.05


def shrunk(noisy: np.ndarray, scale: float, expected: np.ndarray) -> np.ndarray:
    """Each count's posterior mean, under Laplace noise and a log-normal prior with the ``expected`` mean.

    A count far above the noise stays as it is, and one within it falls back on what was expected. Setting negative
    counts to 0 would instead fill every empty cell. The prior's spread is the one that explains the table best.
    """
    seen, prior = (noisy / scale)[..., None], np.maximum(expected / scale, 1e-6)[..., None]
    edges = np.clip(np.maximum(seen, 0) + OFFSETS, TINY, 1 / TINY)
    logs, fits = np.log(edges / prior), []
    for spread in SPREADS:
        mass = np.maximum(-np.diff(ndtr(-logs / spread - spread / 2)), TINY)
        means = np.clip(prior * -np.diff(ndtr(-logs / spread + spread / 2)) / mass, edges[..., :-1], edges[..., 1:])
        posterior = mass * np.exp(-np.abs(np.maximum(seen, 0) - means))
        evidence = posterior.sum(axis=-1)
        fits.append((np.log(evidence).sum(), (posterior * means).sum(axis=-1) / evidence))
    return scale * max(fits, key=lambda fit: fit[0])[1]


def by_margins(noisy: np.ndarray, scale: float, rows: np.ndarray | None = None) -> np.ndarray:
    """A table, shrunk towards independence of its rows and columns. ``rows`` gives their sizes, if better known."""
    columns = np.maximum(noisy.sum(axis=0), scale)
    rows = np.maximum(noisy.sum(axis=1), scale) if rows is None else rows
    return shrunk(noisy, scale, np.outer(rows, columns / columns.sum()))


def smoothed(noisy: np.ndarray, scale: float, points: np.ndarray) -> np.ndarray:
    """Counts of zones, each shrunk towards those around it. Round by round, the noise over empty land fades."""
    around = _around(points)
    counts = np.full(len(noisy), max(noisy.mean(), scale / 100))
    for _ in range(ROUNDS):
        counts = shrunk(noisy, scale, counts[around].mean(axis=1))
    return counts


def clear_of_noise(noisy: np.ndarray, scale: float, points: np.ndarray) -> np.ndarray:
    """Which zones somebody visited, by Benjamini and Hochberg's procedure.

    The neighbours of those that it finds are tested again as a family of their own, in which far fewer are empty.
    """
    p_values = laplace.sf(noisy, scale=scale)
    is_clear = false_discovery_control(p_values) <= FALSE_DISCOVERY_RATE
    near = np.unique(_around(points)[is_clear])
    is_clear[near] |= false_discovery_control(p_values[near]) <= FALSE_DISCOVERY_RATE
    return is_clear


def cycles(noisy: np.ndarray, scale: float) -> np.ndarray:
    """The sums of a table's columns, which are hours or weekdays, with only the cycles that stand clear of the noise.

    This is the non-negative garrote, at a level that noise alone passes in one Fourier coefficient of twenty.
    """
    counts, variance = noisy.sum(axis=0), 2 * scale**2 * noisy.size
    coefficients = np.fft.rfft(counts)
    power = np.maximum(np.abs(coefficients[1:]) ** 2, TINY)
    coefficients[1:] *= np.maximum(1 - np.log(20) * variance / power, 0)
    return np.maximum(np.fft.irfft(coefficients, len(counts)), scale)


def _around(points: np.ndarray) -> np.ndarray:
    """[zones, nearest zones], with itself first."""
    return np.asarray(KDTree(points).query(points, range(1, min(NEIGHBOURS + 1, len(points)) + 1))[1])
