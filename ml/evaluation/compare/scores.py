"""The scores of a comparison and their grades: fidelity, then volume, spatial overlap and copying."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, pairwise, product
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from ml.evaluation.compare.datasets import ComparisonData
from ml.evaluation.compare.measures import (
    MEASURES,
    PAPER_MEASURES,
    SPATIAL_MEASURES,
    CategorisedItems,
    FidelityMeasure,
    person_or_trajectory,
)
from ml.evaluation.compare.references import SamplePairs
from ml.evaluation.parameters import FAR_KILOMETRES
from ml.metrics.divergence import category_counts, jsd_by_person
from ml.metrics.intervals import JACKKNIFE_GROUPS, clustered_mean, jackknife_margin
from ml.progress import ProgressCallback, between, tracked
from ml.traces.trajectories import Trajectories

Row = dict[str, Any]  # of report.json

SERIES = ("scored", "floor", "markov", "shuffled")
MIN_PEOPLE = 5  # on each side, for a margin
RANK_EDGES = [0, 1, 3, 10, 30, 100, 300, 1000, 10_000]  # to draw categories by their rank in the real data
RELATIVE_TOLERANCE, MIN_TOLERANCE = 0.15, 0.005
SATURATED_FLOOR = 0.95  # above it, no data could score much worse than real data
VOLUME_TOLERANCE = 0.05
COPY_TOLERANCE = 0.05
MIN_COPY_LENGTH = 3  # records of a trajectory, or different places of a window of slots
COPY_WINDOW_SLOTS = 8
COPY_KEYS = {"places": ["place"], "hours": ["place", "hour"], "times": ["place", "minute"]}


def score_fidelity(pairs: SamplePairs, *, has_person_ids: bool, progress: ProgressCallback) -> Iterator[Row]:
    """A row for each measure that applies, with its score in each series."""
    measures = {name: measure for name, measure in MEASURES.items() if has_person_ids or not measure.needs_person_ids}
    resampled = defaultdict(list)
    for resample in pairs.resample():
        for name, measure in measures.items():
            for series in resample.keys() & _series_for(name):
                categories = (measure.categorise(sample).categories for sample in resample[series])
                resampled[name, series].append(measure.score(*categories))
    progress(0.3)

    for name, measure in tracked(measures.items(), len(measures), between(0.3, 1, progress)):
        items = {series: list(map(measure.categorise, pairs.by_series[series])) for series in _series_for(name)}
        row: Row = {series: measure.score(real.categories, other.categories) for series, (real, other) in items.items()}
        if row["scored"] is None or row["floor"] is None:
            continue
        for series in items:
            if scores := [score for score in (row[series], *resampled[name, series]) if score is not None]:
                row[series] = float(np.mean(scores))
        gap, floor = row["scored"] - row["floor"], row["floor"]
        if measure.higher_is_better:
            gap, floor = -gap, 1 - floor
        margin = _gap_margin(measure, items["scored"], items["floor"])
        plotted = {"real": items["scored"][0], "scored": items["scored"][1], "markov": items["markov"][1]}
        if pairs.train is not None:
            plotted["floor"] = items["floor"][1]
        yield row | {
            "name": name,
            "counts": [int((side.categories >= 0).sum()) for side in items["scored"]],
            **grade_gap(gap, margin, floor, row.get("shuffled")),
            "distributions": _distributions(measure, {series: side.categories for series, side in plotted.items()}),
        }


def score_per_person(pairs: SamplePairs) -> tuple[list[Row], pd.DataFrame]:
    """The paper's two divergences within each person who is on both sides: their means, and a table by person."""
    scores = defaultdict(list)
    for by_series in chain([pairs.by_series], pairs.resample()):
        for name, (series, pair) in product(PAPER_MEASURES, by_series.items()):
            real, other = map(MEASURES[name].categorise, pair)
            by_person = jsd_by_person(real.categories, other.categories, (real.people, other.people), len(pairs.people))
            scores[name, series].append(by_person)
    table = pd.DataFrame({key: np.mean(draws, axis=0) for key, draws in scores.items()}, pairs.people).dropna()

    rows = []
    for name in PAPER_MEASURES if len(table) else []:
        means, gaps = table[name].mean().to_dict(), (table[name]["scored"] - table[name]["floor"]).to_numpy()
        high = (clustered_mean(gaps, np.arange(len(table)), bounds=(-np.inf, np.inf)) or {})["high"]
        margin = None if len(table) < MIN_PEOPLE else 0.0 if high is None else high - gaps.mean()
        bins = {series: np.minimum(table[name][series] * 10, 9).to_numpy(int) for series in SERIES[:-1]}
        details = {
            "name": f"person_{name}",
            "counts": [len(table)] * 2,
            **grade_gap(gaps.mean(), margin, means["floor"], means["shuffled"]),
            "distributions": _histograms([f"{(tenth + 1) / 10}" for tenth in range(10)], bins),
        }
        rows.append(means | details)
    return rows, table


def _series_for(measure_name: str) -> tuple[str, ...]:
    return SERIES if measure_name in PAPER_MEASURES else SERIES[:-1]


def _gap_margin(
    measure: FidelityMeasure, scored: list[CategorisedItems], floor: list[CategorisedItems]
) -> float | None:
    """Half the width of a 95% interval for the score minus its floor, by a jackknife over groups of people."""
    if any(len(pd.unique(people[categories >= 0])) < MIN_PEOPLE for categories, people in scored):
        return None
    grouped = [[(categories, people % JACKKNIFE_GROUPS) for categories, people in pair] for pair in (scored, floor)]
    gaps = []
    for left_out in np.flatnonzero(np.bincount(np.concatenate([groups for _, groups in grouped[0]]))):
        score, floor_score = (
            measure.score(*(categories[groups != left_out] for categories, groups in pair)) for pair in grouped
        )
        if score is None or floor_score is None:
            return None
        gaps.append(score - floor_score)
    return jackknife_margin(gaps)


def grade_gap(gap: float, margin: float | None, floor: float, ceiling: float | None) -> Row:
    """The tolerance is the least of: 15% of the floor, 15% of the way to 1, and a third of the way to the ceiling."""
    limits = [RELATIVE_TOLERANCE * floor, RELATIVE_TOLERANCE * (1 - floor)]
    if ceiling is not None:
        limits.append((ceiling - floor) / 3)
    tolerance, grade = max(min(limits), MIN_TOLERANCE), "unclear"
    if margin is not None and gap > max(tolerance, margin):
        grade = "different"
    elif margin is not None and gap <= tolerance and gap + margin <= 3 * tolerance and floor < SATURATED_FLOOR:
        grade = "close"
    return {"gap": gap, "margin": margin, "allowance": tolerance, "grade": grade}


def override_grades(rows: list[Row], *, has_leakage: bool, areas_differ: bool) -> None:
    """Correct the grades, in place, by evidence that one score's gap and margin cannot show."""
    density_differs = any(row["name"] == "jsd_density" and row["grade"] == "different" for row in rows)
    for row in rows:
        name = row["name"]
        if has_leakage and row["grade"] == "close" and row["gap"] < 0:  # only leakage makes it beat real data
            row["grade"] = "unclear"
        # Splitting zones by venue, hour or duration cannot lower a divergence, though a high floor can hide it.
        is_implied = density_differs and name in PAPER_MEASURES and row["grade"] == "unclear" and row["gap"] > 0
        if is_implied or (areas_differ and name.removeprefix("person_") in SPATIAL_MEASURES):
            row["grade"] = "different"


def _distributions(measure: FidelityMeasure, samples: dict[str, np.ndarray]) -> Row:
    """Histograms to draw. Categories without labels are grouped by their rank in the real data."""
    if measure.labels:
        return _histograms(measure.labels, samples)
    categories, counts, _ = category_counts(samples["real"], samples["real"][:0])
    by_rank = pd.Index(categories[np.argsort(-counts, kind="stable")])
    edges = [*(edge for edge in RANK_EDGES if edge < len(by_rank)), len(by_rank)]
    labels = [f"{high:,}" for _, high in pairwise(edges)]
    bins = {}
    for series, sample in samples.items():
        rank = by_rank.get_indexer(sample[sample >= 0])
        bins[series] = np.where(rank < 0, len(labels), np.digitize(rank, edges) - 1)
    return _histograms([*labels, "none"], bins)


def _histograms(labels: list[str], samples: dict[str, np.ndarray]) -> Row:
    counts = {series: np.bincount(bins[bins >= 0], minlength=len(labels)) for series, bins in samples.items()}
    return {"bins": labels, "shares": {series: (n / n.sum()).tolist() for series, n in counts.items() if n.any()}}


def score_volume(data: ComparisonData) -> Row:
    """Relative changes in size, which distributions cannot show. Generated data is compared with its training data."""
    shares = data.real_sample.shares if data.real_sample else (1, 1), data.synthetic_shares
    real, synthetic = map(_volumes, (data.train or data.real, data.synthetic), shares)
    rows = []
    for name in real if data.has_person_ids else [name for name in real if name != "people"]:
        change = synthetic[name] / real[name] - 1
        grade = "different" if round(abs(change), 9) > VOLUME_TOLERANCE else "close"
        rows.append({"name": name, "real": real[name], "synthetic": synthetic[name], "change": change, "grade": grade})
    return {"rows": rows, "is_estimated": bool(np.min(shares) < 1)}


def _volumes(side: Trajectories, shares: tuple[float, float]) -> dict[str, float]:
    records, days = float(side.table["length"].sum() / shares[0]), side.records["local"].dt.normalize().nunique()
    people = float(side.table["person"].nunique() / shares[1])
    return {"records": records, "people": people, "days": days, "records_a_day": records / days}


def far_shares(data: ComparisonData) -> dict[str, float]:
    """For each side, the share of its records that lie far from all of the other's. This needs no large sample."""
    real, synthetic = (
        pd.DataFrame((side.points / 1000).round()).value_counts() for side in (data.real, data.synthetic)
    )
    return {"real": _far_share(real, synthetic), "synthetic": _far_share(synthetic, real)}


def _far_share(counts: pd.Series, others: pd.Series) -> float:
    """Both count records by their point, in whole kilometres."""
    kilometres = KDTree(others.index.to_frame()).query(counts.index.to_frame(), distance_upper_bound=FAR_KILOMETRES)[0]
    return float(np.average(np.isinf(kilometres), weights=counts))


def score_copying(data: ComparisonData) -> Row | None:
    """How often a synthetic trajectory repeats a training one, beside how often a real one does.

    Without training data, the real side takes its place, and each real trajectory is compared with the other real ones.
    """
    slot_minutes = data.provenance.slot_minutes if data.provenance else None
    real, synthetic, train = (
        _trajectory_hashes(side, slot_minutes) for side in (data.real, data.synthetic, data.train or data.real)
    )
    if real.empty or synthetic.empty:
        return None
    rows = []
    for name in COPY_KEYS:
        is_repeat = real[name].isin(train[name]) if data.train else real[name].duplicated(keep=False)
        is_copy = synthetic[name].isin(train[name])
        copy_share = clustered_mean(is_copy.to_numpy(float), synthetic["person"].to_numpy())
        repeat_share = clustered_mean(is_repeat.to_numpy(float), real["person"].to_numpy())
        low = copy_share["low"] if copy_share and copy_share["low"] is not None else is_copy.mean()
        is_flagged = bool(is_copy.mean() > is_repeat.mean() + COPY_TOLERANCE and low > is_repeat.mean())
        rows.append({"name": name, "synthetic": copy_share, "real": repeat_share, "is_flagged": is_flagged})
    is_flagged = any(row["is_flagged"] for row in rows)
    # A sample can show copying, but cannot rule it out.
    is_partial = data.real_sample is not None or bool(min(data.synthetic_shares) < 1)
    return {"counts": [len(real), len(synthetic)], "rows": rows, "is_flagged": is_flagged, "is_partial": is_partial}


def _trajectory_hashes(side: Trajectories, slot_minutes: int | None) -> pd.DataFrame:
    """For each trajectory that is long enough, its person and a hash for each of COPY_KEYS.

    Slots are hashed by complete windows with some movement, since a whole generated week could never equal a real one.
    """
    records = side.records[["place"]].assign(
        person=pd.factorize(person_or_trajectory(side))[0][side.trajectory_index],
        hour=side.hours,
        minute=side.records["local"].to_numpy("datetime64[m]").view(np.int64),
        sequence=side.trajectory_index,
    )
    if slot_minutes:
        records = records.assign(sequence=records["minute"] // (slot_minutes * COPY_WINDOW_SLOTS)).sort_values("minute")
    sequences = records.groupby(["person", "sequence"])
    records = records.assign(position=sequences.cumcount(), sequence=sequences.ngroup())
    hashes = {
        name: pd.util.hash_pandas_object(records[[*key, "position"]], index=False).groupby(records["sequence"]).sum()
        for name, key in COPY_KEYS.items()
    }
    lengths = sequences.size().to_numpy()
    if slot_minutes:
        mask = (lengths == COPY_WINDOW_SLOTS) & (sequences["place"].nunique().to_numpy() >= MIN_COPY_LENGTH)
    else:
        mask = lengths >= MIN_COPY_LENGTH
    return pd.DataFrame(hashes).assign(person=sequences["person"].first().to_numpy())[mask]
