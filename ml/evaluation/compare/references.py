"""What a score is held against: real beside real at the same size, the same with its times shuffled, and a chain."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ml.contract import InputError
from ml.evaluation.compare.measures import Sample, sample_of
from ml.evaluation.compare.sides import Sides
from ml.stulig.timing import TimeSampler
from ml.synthesis.chains import Markov
from ml.traces.trajectories import Trajectories

MORE_DEALS = 9
RECORDS_DEALT = 10_000_000

Pair = tuple[Sample, Sample]  # the real side first


@dataclass(frozen=True, eq=False)
class Pairs:
    people: pd.Index
    scored: Pair
    floor: Pair
    shuffled: Pair
    markov: Pair
    deals: Callable[[], Iterator[dict[str, Pair]]]  # more of the floor and the shuffled, where they are luck
    levelled: tuple[Trajectories | None, Trajectories]  # the training part and the synthetic side, at one size


def make_pairs(sides: Sides, zones: int, seed: int) -> Pairs:
    random = np.random.default_rng(seed)
    trained, synthetic = sides.trained, sides.synthetic
    if trained:
        trained, synthetic = _level(trained, synthetic, random, paired=sides.are_same_people)
        if not len(synthetic):
            raise InputError("Nobody whom the generated people stand for is in the real data set.")
    chain = _markov(sides.trained or sides.real, synthetic, random, in_slots=sides.in_slots)
    tables = [part.table for part in (sides.real, synthetic, trained) if part]
    people = pd.Index(pd.concat([table["person"].fillna(table["name"]) for table in tables]).unique()).sort_values()
    real, ours, markov = (sample_of(part, people, zones) for part in (sides.real, synthetic, chain))

    def references() -> dict[str, Pair]:
        floor = (real, sample_of(trained, people, zones)) if trained else _deal(real, ours, random, sides.names_people)
        mixed = floor[1].assign(**{name: random.permutation(floor[1][name]) for name in ("hour", "duration")})
        return {"floor": floor, "shuffled": (floor[0], mixed)}

    def deals() -> Iterator[dict[str, Pair]]:
        for _ in range(0 if trained else min(MORE_DEALS, RECORDS_DEALT // (len(real) + len(ours)))):
            yield references()

    return Pairs(
        people, (real, ours), **references(), markov=(real, markov), deals=deals, levelled=(trained, synthetic)
    )


def _level(
    trained: Trajectories, synthetic: Trajectories, random: np.random.Generator, *, paired: bool
) -> tuple[Trajectories, Trajectories]:
    """As many people on each side, with as many records each: a smaller sample diverges more by chance alone.

    Strangers are paired at random, and keep their first days.
    """
    partners = [part.table["person"] for part in (trained, synthetic)]
    if not paired:
        partners = [pd.Series(pd.Index(random.permutation(ids.unique())).get_indexer(ids)) for ids in partners]
    sizes = [part.table["kept"].groupby(ids).sum() for part, ids in zip((trained, synthetic), partners, strict=True)]
    most = pd.concat(sizes, axis=1).fillna(0).min(axis=1)

    def cut(part: Trajectories, ids: pd.Series) -> Trajectories:
        lengths = part.table["kept"].sample(frac=1, random_state=random) if paired else part.table["kept"]
        midway = lengths.groupby(ids).cumsum() - lengths / 2
        is_first = (lengths.groupby(ids).cumcount() == 0).sort_index()
        return part.take((midway.sort_index() < ids.map(most)) | (is_first & (ids.map(most) > 0)))

    return cut(trained, partners[0]), cut(synthetic, partners[1])


def _deal(real: Sample, synthetic: Sample, random: np.random.Generator, names_people: bool) -> Pair:
    """Both sides pooled and dealt again, which is how two samples of these sizes from one source would differ.

    Someone who is on both sides has their trajectories dealt, as many to each as before. Others are dealt whole.
    """
    pool = pd.concat([real.assign(side=0), synthetic.assign(side=1)], ignore_index=True)
    is_shared = names_people & (pool.groupby("person")["side"].transform("nunique") == 2)
    keys = [pool["person"], pool["side"], pool["trajectory"].where(is_shared | (not names_people), -1)]
    unit = pool.groupby(keys).ngroup().to_numpy()
    units = pd.DataFrame({"side": pool["side"], "deck": pool["person"].where(is_shared, -1)}).groupby(unit).first()
    side = np.empty(len(units), int)
    side[np.lexsort((random.random(len(units)), units["deck"]))] = units["side"].iloc[np.argsort(units["deck"])]
    return pool[side[unit] == 0], pool[side[unit] == 1]


def _markov(source: Trajectories, like: Trajectories, random: np.random.Generator, *, in_slots: bool) -> Trajectories:
    """The chain's own trajectories, for the same people and days and as long. In slots, it fills the same slots."""
    if in_slots:  # a person is then one walk
        source, like = (part.take(part.table["person"].argsort(kind="stable").to_numpy()) for part in (source, like))
    lengths = [
        part.table.groupby("person")["kept"].sum().to_numpy() if in_slots else part.lengths for part in (source, like)
    ]
    places = source.records["place"].to_numpy()
    drawn = Markov.fit(places, lengths[0]).places(like.trajectory_index, lengths[1], random)
    visits = np.bincount(places)
    rows = np.argsort(places, kind="stable")[(visits.cumsum() - visits)[drawn] + random.integers(visits[drawn])]
    local = like.records["local"].to_numpy()
    if not in_slots and source.lengths.max() > 1:
        days = local[like.starts].astype("datetime64[D]")[like.trajectory_index]
        local = days + TimeSampler.fit(source).sample(like.lengths, random).astype("timedelta64[s]")
    records = source.records.iloc[rows].reset_index(drop=True)
    return replace(like, records=records.assign(local=local, instant=local))
