"""Accuracies and macro scores, with 95% intervals that treat people, not trajectories, as independent."""

from typing import Any

import numpy as np
from scipy import sparse

from ml.linking.ranking import Ranking
from ml.metrics.intervals import Interval, agresti_min_bounds, percentile_interval, proportion_interval, widen

RESAMPLES = 2000
CALIBRATION_BANDS = 10
INTERVAL_METHOD = (
    f"Intervals are 95% and come from drawing whole people anew {RESAMPLES:,} times, because one person's trajectories "
    "are alike; they do not cover training again with another seed."
)
LENGTH_BANDS = {"1": 1, "2": 2, "3": 3, "4-5": 4, "6-10": 6, "11-20": 11, "21-50": 21, "51+": 51}  # with their least


class Scorer:
    """Scores rankings of the trajectories whose ``labels`` are known. Every figure uses the same resampled people."""

    def __init__(self, labels: np.ndarray, people: int, seed: int) -> None:
        self.scored = labels >= 0
        self.labels = labels[self.scored]
        self.people = people
        self.support = np.bincount(self.labels, minlength=people)
        # How often each person is drawn. Row 0 is the data as they are. Those without a trajectory weigh 1 throughout.
        present = np.flatnonzero(self.support)
        self.weights = np.ones((1 + RESAMPLES, people))
        self.weights[1:, present] = np.random.default_rng(seed).multinomial(
            len(present), np.full(len(present), 1 / len(present)), RESAMPLES
        )

    def compare(self, model: Ranking, counts: Ranking) -> dict[str, dict[str, Any]]:
        ours, theirs, chance = self._measures(model), self._measures(counts), self._chance()
        scores: dict[str, dict[str, Any]] = {
            name: {
                "model": proportion_interval(ours[name], len(self.labels)),
                "counts": proportion_interval(theirs[name], len(self.labels)),
                "difference": percentile_interval(ours[name] - theirs[name]),
                "chance": chance[name],
            }
            for name in ours
        }
        for name, among in [("acc_at_1", 1), ("acc_at_5", 5)]:
            rights = (ranking.ranks[self.scored] <= among for ranking in (model, counts))
            scores[name]["difference"] = widen(scores[name]["difference"], *agresti_min_bounds(*rights))
        return scores

    def calibration_errors(self, model: Ranking, counts: Ranking) -> dict[str, float]:
        """Expected calibration error: how far the first candidates' probabilities lie from the share that is right."""

        def error(ranking: Ranking) -> float:
            claimed, right = ranking.probs[self.scored, 0], ranking.ranks[self.scored] == 1
            band = np.minimum(claimed * CALIBRATION_BANDS, CALIBRATION_BANDS - 1).astype(int)
            return float(np.abs(np.bincount(band, claimed - right)).sum() / len(band))

        return {"model": error(model), "counts": error(counts)}

    def by_length(self, model: Ranking, counts: Ranking, lengths: np.ndarray) -> list[dict[str, Any]]:
        band = np.digitize(lengths[self.scored], list(LENGTH_BANDS.values())) - 1
        rows = []
        for number, name in enumerate(LENGTH_BANDS):
            among = band == number
            if total := int(among.sum()):
                row: dict[str, Any] = {"length": name, "trajectories": total}
                for key, ranking in [("model", model), ("counts", counts)]:
                    accuracy = proportion_interval(self._accuracy(ranking.ranks[self.scored] == 1, among), total)
                    row |= {key: accuracy["value"], f"{key}_low": accuracy["low"], f"{key}_high": accuracy["high"]}
                rows.append(row)
        return rows

    def _measures(self, ranking: Ranking) -> dict[str, np.ndarray]:
        """Each measure for each row of ``weights``. Macro means are over those who are true or named at least once."""
        ranks = ranking.ranks[self.scored]
        hits = self._count(ranks == 1)
        # A person who is drawn twice makes their mistakes twice, and that lowers the precision of those named.
        wrong = ranks != 1
        pairs = self.labels[wrong], ranking.candidates[self.scored, 0][wrong]
        named = hits + self.weights @ sparse.csr_array((np.ones(wrong.sum()), pairs), (self.people, self.people))
        involved = (self.support + named) > 0
        precision = self._ratio(hits / np.maximum(named, 1), involved)
        recall = self._ratio(hits / np.maximum(self.support, 1), involved)
        return {
            "acc_at_1": self._ratio(hits, self.support),
            "acc_at_5": self._ratio(self._count(ranks <= 5), self.support),
            "macro_precision": precision,
            "macro_recall": recall,
            "macro_f1": self._ratio(2 * hits / np.maximum(named + self.support, 1), involved),
            "paper_f1": _harmonic_mean(precision, recall),
        }

    def _chance(self) -> dict[str, float]:
        """What naming a candidate at random tends to, as the test part grows."""
        precision = self.support / self.support.sum()
        recall = (self.support > 0) / self.people
        return {
            "acc_at_1": 1 / self.people,
            "acc_at_5": min(5 / self.people, 1.0),
            "macro_precision": float(precision.mean()),
            "macro_recall": float(recall.mean()),
            "macro_f1": float(_harmonic_mean(precision, recall).mean()),
            "paper_f1": float(_harmonic_mean(precision.mean(), recall.mean())),
        }

    def _accuracy(self, right: np.ndarray, among: np.ndarray) -> np.ndarray:
        return self._ratio(self._count(right & among), self._count(among))

    def _count(self, which: np.ndarray) -> np.ndarray:
        return np.bincount(self.labels[which], minlength=self.people)

    def _ratio(self, above: np.ndarray, below: np.ndarray) -> np.ndarray:
        """Either has a value for each person, or for each draw and person."""
        top, bottom = (np.vecdot(self.weights, values.astype(np.float64)) for values in (above, below))
        return top / np.where(bottom > 0, bottom, np.nan)


def compare_shares(ours: np.ndarray, theirs: np.ndarray) -> dict[str, Interval]:
    """Of people who are each right or wrong once, by the model and by the count linker."""
    low, high = agresti_min_bounds(ours, theirs)
    lead = float(ours.mean() - theirs.mean())
    return {
        "model": proportion_interval(np.array([ours.mean()]), len(ours)),
        "counts": proportion_interval(np.array([theirs.mean()]), len(theirs)),
        "difference": widen({"value": lead, "low": lead, "high": lead}, low, high),
    }


def _harmonic_mean(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return 2 * a * b / np.where(a + b > 0, a + b, 1)
