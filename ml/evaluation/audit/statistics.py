"""An attack's success on members against the control, with its grade. Intervals are 95%, with people as independent.

An attack's advantage is its success rate on members minus that on the control, or its AUC minus 0.5.
"""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import binom, binomtest, fisher_exact, norm, rankdata

from ml.metrics.intervals import Z_95, Interval, agresti_caffo_moments, normal_interval

Row = dict[str, Any]  # of report.json

FAIL_ADVANTAGE = 0.05  # an attack fails the data above this
PASS_ADVANTAGE = 0.10  # and passes it if the whole interval lies below this
FAIL_Z = 3  # standard errors; with some 15 attacks, fewer would often fail a harmless data set
MIN_TESTED = 10  # members, and people in the control, for one attack's figure
LOW_FPR = 0.01
MIN_CONTROL_FOR_TPR = 100  # to set a threshold at LOW_FPR


def success_rate(successes: np.ndarray) -> Interval:
    return normal_interval(successes.mean(), *agresti_caffo_moments(successes))


def compare_success_rates(successes: pd.Series, is_member: pd.Series, fail_advantage: float = FAIL_ADVANTAGE) -> Row:
    """``successes`` is each person's share. A person who is missing or NaN could not be attacked in this way."""
    members, control = _by_group(successes, is_member)
    row: Row = {"counts": [len(members), len(control)], "grade": "untested"}
    if min(row["counts"]) < MIN_TESTED:
        return row
    (member_mean, member_variance), (control_mean, control_variance) = map(agresti_caffo_moments, (members, control))
    advantage, variance = member_mean - control_mean, member_variance + control_variance
    return row | {
        "members": success_rate(members),
        "control": success_rate(control),
        "lead": normal_interval(members.mean() - control.mean(), advantage, variance, lower_bound=-1),
        "grade": _grade(advantage, variance, fail_advantage),
    }


def compare_rare_events(is_affected: pd.Series, is_member: pd.Series) -> Row:
    """For a harm that is serious even if it affects few. Fisher's exact test on their number can lower the grade."""
    row = compare_success_rates(is_affected, is_member)
    if row["grade"] == "untested":
        return row
    groups = _by_group(is_affected, is_member)
    n_members, n_control = (int(group.sum()) for group in groups)
    p_value = fisher_exact([[group.sum(), (1 - group).sum()] for group in groups], alternative="greater").pvalue
    if p_value < norm.sf(FAIL_Z):
        row["grade"] = "failed"
    elif row["grade"] == "passed" and (p_value < 0.05 or (n_members and not n_control)):
        row["grade"] = "inconclusive"
    return row | {"cases": [n_members, n_control]}


def evaluate_scores(scores: pd.Series, is_member: pd.Series) -> Row:
    """A membership attack's AUC with DeLong's variance, and as "hits" its true positive rate at LOW_FPR."""
    members, control = _by_group(scores, is_member)
    member_placements, control_placements = _placements(members, control), 1 - _placements(control, members)
    auc = member_placements.mean()
    variance = agresti_caffo_moments(member_placements)[1] + agresti_caffo_moments(control_placements)[1]
    tpr = _tpr_at_low_fpr(members, control) if len(control) >= MIN_CONTROL_FOR_TPR else None
    grade = "failed" if tpr and tpr["low"] > FAIL_ADVANTAGE else _grade(auc - 0.5, variance, FAIL_ADVANTAGE)
    return {"auc": normal_interval(auc, auc, variance), "error": variance**0.5, "hits": tpr, "grade": grade}


def best_auc(attacks: Collection[Row]) -> Interval:
    """The highest AUC, with an interval for the highest true one.

    Luck in any attack can lift the lower end, so that end has Bonferroni's correction. The upper end needs none: it is
    at least that of the attack which is truly best.
    """
    z = norm.isf(norm.sf(Z_95) / len(attacks))
    return {
        "value": max(attack["auc"]["value"] for attack in attacks),
        "low": max(0.0, *(float(attack["auc"]["value"] - z * attack["error"]) for attack in attacks)),
        "high": max(attack["auc"]["high"] for attack in attacks),
    }


def member_percentiles(scores: pd.Series, is_member: pd.Series) -> pd.Series:
    """The share of the control that scores below each member."""
    return pd.Series(_placements(*_by_group(scores, is_member)), is_member.index[is_member])


def roc_curve(scores: pd.Series, is_member: pd.Series) -> list[list[float]]:
    """The false and the true positive rate at about 50 thresholds."""
    members, control = _by_group(scores, is_member)
    thresholds = np.unique(np.quantile(control, np.linspace(0, 1, 51)))[::-1]
    points = [[float((control > threshold).mean()), float((members > threshold).mean())] for threshold in thresholds]
    return [[0, 0], *points, [1, 1]]


def _by_group(outcomes: pd.Series, is_member: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """The members' outcomes and the control's, without missing ones."""
    values, mask = outcomes.reindex(is_member.index).to_numpy(float), is_member.to_numpy()
    return values[mask & ~np.isnan(values)], values[~mask & ~np.isnan(values)]


def _grade(advantage: float, variance: float, fail_advantage: float) -> str:
    if advantage > max(fail_advantage, FAIL_Z * variance**0.5):
        return "failed"
    return "passed" if advantage + Z_95 * variance**0.5 <= PASS_ADVANTAGE else "inconclusive"


def _placements(scores: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The share of ``others`` below each score. A tie counts half."""
    return (rankdata(np.append(scores, others))[: len(scores)] - rankdata(scores)) / len(others)


def _tpr_at_low_fpr(members: np.ndarray, control: np.ndarray) -> Interval:
    """The threshold is itself an estimate, so the interval uses the order statistics that bracket it."""
    thresholds = np.append(np.inf, np.sort(control)[::-1])  # k - 1 of the control lie above the one at index k
    min_false, max_false = binom.interval(0.95, len(control), LOW_FPR)
    indices = int(min_false), int(LOW_FPR * len(control)) + 1, int(max_false) + 1
    strict, central, lax = (binomtest(int((members > thresholds[k]).sum()), len(members)) for k in indices)
    return {"value": central.statistic, "low": strict.proportion_ci().low, "high": lax.proportion_ci().high}
