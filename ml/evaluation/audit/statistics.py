"""Members beside the control, with 95% intervals that take people as independent."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import binom, binomtest, fisher_exact, norm, rankdata

from ml.metrics.intervals import Z_95, agresti_caffo_moments, normal_interval

FEWEST_TESTED, FEWEST_FOR_HITS = 10, 100
HARMFUL_LEAD, TOLERATED_LEAD = 0.05, 0.10

Row = dict[str, Any]

SURE = 3  # standard errors; with some fifteen attacks, fewer would often fail a harmless data set
FALSE_ALARMS = 0.01


def rate(shares: np.ndarray) -> Row:
    return normal_interval(shares.mean(), *agresti_caffo_moments(shares))


def _grade(lead: float, variance: float, harmful: float) -> str:
    if lead > max(harmful, SURE * variance**0.5):
        return "failed"
    return "passed" if lead + Z_95 * variance**0.5 <= TOLERATED_LEAD else "inconclusive"


def _sides(outcomes: pd.Series, is_member: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    outcomes = outcomes.reindex(is_member.index).astype(float)
    return outcomes[is_member].dropna().to_numpy(), outcomes[~is_member].dropna().to_numpy()


def contrast(successes: pd.Series, is_member: pd.Series, harmful: float = HARMFUL_LEAD) -> Row:
    """From each person's share of successes. Someone who is missing or NaN could not be attacked in this way."""
    members, control = _sides(successes, is_member)
    row: Row = {"counts": [len(members), len(control)], "grade": "untested"}
    if min(row["counts"]) < FEWEST_TESTED:
        return row
    (ours, our_variance), (theirs, their_variance) = agresti_caffo_moments(members), agresti_caffo_moments(control)
    variance = our_variance + their_variance
    return row | {
        "members": rate(members),
        "control": rate(control),
        "lead": normal_interval(members.mean() - control.mean(), ours - theirs, variance, lower_bound=-1),
        "grade": _grade(ours - theirs, variance, harmful),
    }


def cases(is_hit: pd.Series, is_member: pd.Series) -> Row:
    """For a harm that is grave even if it befalls few, so it is judged by their number and not by points."""
    row = contrast(is_hit, is_member)
    if row["grade"] == "untested":
        return row
    sides = _sides(is_hit, is_member)
    ours, theirs = (int(side.sum()) for side in sides)
    by_chance = fisher_exact([[side.sum(), (1 - side).sum()] for side in sides], alternative="greater").pvalue
    if by_chance < norm.sf(SURE):
        row["grade"] = "failed"
    elif row["grade"] == "passed" and (by_chance < 0.05 or (ours and not theirs)):
        row["grade"] = "inconclusive"
    return row | {"cases": [ours, theirs]}


def _placements(scores: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The share of the others that each score passes. A tie counts half."""
    return (rankdata(np.append(scores, others))[: len(scores)] - rankdata(scores)) / len(others)


def separation(scores: pd.Series, is_member: pd.Series) -> Row:
    """The AUC with DeLong's variance, and the members who are found at 1% false alarms."""
    members, control = _sides(scores, is_member)
    ours, theirs = _placements(members, control), 1 - _placements(control, members)
    auc, variance = ours.mean(), agresti_caffo_moments(ours)[1] + agresti_caffo_moments(theirs)[1]
    hits = _hits(members, control) if len(control) >= FEWEST_FOR_HITS else None
    grade = "failed" if hits and hits["low"] > HARMFUL_LEAD else _grade(auc - 0.5, variance, HARMFUL_LEAD)
    return {"auc": normal_interval(auc, auc, variance), "error": variance**0.5, "hits": hits, "grade": grade}


def best_auc(attacks: Collection[Row]) -> Row:
    """The highest AUC, with a 95% interval for the highest true one.

    Luck in any attack can lift the lower end, so that end takes Bonferroni's correction. The upper end needs none: it
    is at least that of the attack which is truly best.
    """
    z = norm.isf(norm.sf(Z_95) / len(attacks))
    return {
        "value": max(each["auc"]["value"] for each in attacks),
        "low": max(0.0, *(float(each["auc"]["value"] - z * each["error"]) for each in attacks)),
        "high": max(each["auc"]["high"] for each in attacks),
    }


def _hits(members: np.ndarray, control: np.ndarray) -> Row:
    """The threshold is itself unsure, so the interval takes the order statistics that bracket it."""
    thresholds = np.append(np.inf, np.sort(control)[::-1])  # at the place k, k - 1 of the control lie above
    fewest, most = binom.interval(0.95, len(control), FALSE_ALARMS)
    places = int(fewest), int(FALSE_ALARMS * len(control)) + 1, int(most) + 1
    strict, usual, lax = (binomtest(int((members > thresholds[place]).sum()), len(members)) for place in places)
    return {"value": usual.statistic, "low": strict.proportion_ci().low, "high": lax.proportion_ci().high}


def percentiles(scores: pd.Series, is_member: pd.Series) -> pd.Series:
    """The share of the control that each member's score passes."""
    return pd.Series(_placements(*_sides(scores, is_member)), is_member.index[is_member])


def curve(scores: pd.Series, is_member: pd.Series) -> list[list[float]]:
    """False alarms and hits, at some fifty thresholds."""
    members, control = _sides(scores, is_member)
    thresholds = np.unique(np.quantile(control, np.linspace(0, 1, 51)))[::-1]
    points = [[float((control > each).mean()), float((members > each).mean())] for each in thresholds]
    return [[0, 0], *points, [1, 1]]
