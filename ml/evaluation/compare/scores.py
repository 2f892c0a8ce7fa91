"""Every measure beside its floor and baselines, with how sure the gap is, and what it comes to."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, pairwise, product
from typing import Any

import numpy as np
import pandas as pd

from ml.evaluation.compare.measures import MEASURES, PAPER_MEASURES, PLACE_MEASURES, Items, Measure
from ml.evaluation.compare.references import Pairs
from ml.metrics.divergence import category_counts, common_share, jsd_by_person
from ml.metrics.intervals import JACKKNIFE_GROUPS, clustered_mean, jackknife_margin
from ml.progress import ProgressCallback, between, tracked

Row = dict[str, Any]

SERIES = ("scored", "floor", "markov", "shuffled")
FEWEST_PEOPLE = 5  # on each side, for a margin
RANKS = [0, 1, 3, 10, 30, 100, 300, 1000, 10_000]
CLOSE_SHARE = 0.15
LEAST_ALLOWANCE = 0.005
SATURATED = 0.95


def score_measures(
    pairs: Pairs, *, names_people: bool, has_real_floor: bool, progress: ProgressCallback
) -> Iterator[Row]:
    measures = {name: measure for name, measure in MEASURES.items() if names_people or not measure.needs_people}
    dealt = defaultdict(list)
    for deal in pairs.deals():
        for name, measure in measures.items():
            for series in deal.keys() & _series_of(name):
                dealt[name, series].append(measure.score(*(measure.items(sample)[0] for sample in deal[series])))
    progress(0.3)
    for name, measure in tracked(measures.items(), len(measures), between(0.3, 1, progress)):
        wanted = _series_of(name)
        items = {series: [measure.items(sample) for sample in getattr(pairs, series)] for series in wanted}
        row: Row = {series: measure.score(real[0], other[0]) for series, (real, other) in items.items()}
        if row["scored"] is None or row["floor"] is None:
            continue
        for series in wanted:
            if scores := [score for score in (row[series], *dealt[name, series]) if score is not None]:
                row[series] = float(np.mean(scores))
        # A common share is better when higher, so it is graded by what it lacks.
        floor = 1 - row["floor"] if measure.score is common_share else row["floor"]
        gap = (row["scored"] - row["floor"]) * (-1 if measure.score is common_share else 1)
        margin = _margin(measure, items["scored"], items["floor"])
        drawn = {"real": items["scored"][0], "scored": items["scored"][1], "markov": items["markov"][1]}
        if has_real_floor:
            drawn["floor"] = items["floor"][1]
        yield row | {
            "name": name,
            "counts": [int((categories >= 0).sum()) for categories, _ in items["scored"]],
            **judge(gap, margin, floor, row.get("shuffled")),
            "distributions": _distributions(measure, {series: each[0] for series, each in drawn.items()}),
        }


def _series_of(name: str) -> tuple[str, ...]:
    return SERIES if name in PAPER_MEASURES else SERIES[:-1]


def score_people(pairs: Pairs) -> tuple[list[Row], pd.DataFrame]:
    """The paper's two divergences for each person who is on both sides, and their means."""
    scores = defaultdict(list)
    for deal in chain([{series: getattr(pairs, series) for series in SERIES}], pairs.deals()):
        for name, (series, pair) in product(PAPER_MEASURES, deal.items()):
            (real, of_real), (other, of_other) = map(MEASURES[name].items, pair)
            scores[name, series].append(jsd_by_person(real, other, (of_real, of_other), len(pairs.people)))
    columns = {key: np.mean(each, axis=0) for key, each in scores.items()}
    table, rows = pd.DataFrame(columns, pairs.people).dropna(), []
    for name in PAPER_MEASURES if len(table) else []:
        row, gaps = table[name].mean().to_dict(), (table[name]["scored"] - table[name]["floor"]).to_numpy()
        gap = clustered_mean(gaps, np.arange(len(table)), bounds=(-9, 9)) or {}
        margin = None if len(table) < FEWEST_PEOPLE else 0.0 if gap["high"] is None else gap["high"] - gaps.mean()
        bins = {series: np.minimum(table[name][series] * 10, 9).to_numpy(int) for series in SERIES[:-1]}
        rows.append(
            row
            | {
                "name": f"person_{name}",
                "counts": [len(table)] * 2,
                **judge(gaps.mean(), margin, row["floor"], row["shuffled"]),
                "distributions": _shares([f"{(tenth + 1) / 10}" for tenth in range(10)], bins),
            }
        )
    return rows, table


def judge(gap: float, margin: float | None, floor: float, ceiling: float | None) -> Row:
    """Close is within 15% of the floor, 15% of the way to the worst score, and a third of the way to shuffled."""
    limits = [CLOSE_SHARE * floor, CLOSE_SHARE * (1 - floor), *([] if ceiling is None else [(ceiling - floor) / 3])]
    allowance, grade = max(min(limits), LEAST_ALLOWANCE), "unclear"
    if margin is not None and gap > max(allowance, margin):
        grade = "different"
    elif margin is not None and gap <= allowance and gap + margin <= 3 * allowance and floor < SATURATED:
        grade = "close"
    return {"gap": gap, "margin": margin, "allowance": allowance, "grade": grade}


def regrade(rows: list[Row], *, is_flattered: bool, is_elsewhere: bool) -> None:
    """What one score's gap and margin cannot show."""
    is_density_different = any(row["name"] == "jsd_density" and row["grade"] == "different" for row in rows)
    for row in rows:
        name = row["name"]
        if is_flattered and row["grade"] == "close" and row["gap"] < 0:  # nearer than real data: it saw the answers
            row["grade"] = "unclear"
        # Splitting zones by venue, hour or duration cannot lower a divergence, though a high floor can hide it.
        inherits = is_density_different and name in PAPER_MEASURES and row["grade"] == "unclear" and row["gap"] > 0
        if inherits or (is_elsewhere and name.removeprefix("person_") in PLACE_MEASURES):
            row["grade"] = "different"


def _margin(measure: Measure, scored: list[Items], floor: list[Items]) -> float | None:
    """Half of a 95% interval of the gap, by leaving out a tenth of the people at a time."""
    if any(len(pd.unique(people[categories >= 0])) < FEWEST_PEOPLE for categories, people in scored):
        return None
    gaps, groups = [], [[people % JACKKNIFE_GROUPS for _, people in pair] for pair in (scored, floor)]
    for group in np.flatnonzero(np.bincount(np.concatenate(groups[0]))):
        ours, theirs = (
            measure.score(*(categories[of != group] for (categories, _), of in zip(pair, grouped, strict=True)))
            for pair, grouped in zip((scored, floor), groups, strict=True)
        )
        if ours is None or theirs is None:
            return None
        gaps.append(ours - theirs)
    return jackknife_margin(gaps)


def _distributions(measure: Measure, samples: dict[str, np.ndarray]) -> Row:
    if measure.bins:
        return _shares(measure.bins, samples)
    categories, counts, _ = category_counts(samples["real"], samples["real"][:0])
    ranks = pd.Index(categories[np.argsort(-counts, kind="stable")])
    edges = [*(edge for edge in RANKS if edge < len(ranks)), len(ranks)]
    labels = [f"{high:,}" for _, high in pairwise(edges)]
    bins = {}
    for series, sample in samples.items():
        rank = ranks.get_indexer(sample[sample >= 0])
        bins[series] = np.where(rank < 0, len(labels), np.digitize(rank, edges) - 1)
    return _shares([*labels, "none"], bins)


def _shares(labels: list[str], samples: dict[str, np.ndarray]) -> Row:
    counts = {series: np.bincount(bins[bins >= 0], minlength=len(labels)) for series, bins in samples.items()}
    return {
        "bins": labels,
        "shares": {name: (each / each.sum()).tolist() for name, each in counts.items() if each.any()},
    }
