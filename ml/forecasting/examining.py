"""The paper's three tests on held-out people, each beside its baselines.

Slots from ``since`` on are scored. Earlier ones are only history, which every method may read.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ml.forecasting import baselines
from ml.forecasting.baseline_names import DESCRIPTIONS, WITH_HINDSIGHT
from ml.forecasting.baselines import ranks_among
from ml.forecasting.generating import history_length
from ml.forecasting.guessing import guess
from ml.forecasting.model import Model
from ml.forecasting.outlook import look_ahead, score_outlooks, seen_before
from ml.forecasting.sequences import Sequences
from ml.metrics.intervals import clustered_difference, clustered_mean
from ml.progress import Progress, ProgressCallback, silent

TOPS = (1, 3, 10)
HISTORY_HOURS = (0.5, 2, 8, 24, 72, 168, 336, 672)
REMOVED = (0.5, 0.6, 0.7, 0.8, 0.9)
FORECAST_HOURS = (8, 24)
FORECAST_FROM = 9  # o'clock, as in the paper
FORECAST_PATHS = 8


class Answers(NamedTuple):
    ranks: np.ndarray
    losses: np.ndarray | None = None


def answer_next(model: Model, sequences: Sequences, wanted: np.ndarray, progress: Progress) -> dict[str, Answers]:
    truth, previous = sequences.codes[wanted], sequences.previous[wanted]
    guesses = guess(model.predictor, sequences, wanted, progress=progress)
    return {
        "model": Answers(guesses.ranks, guesses.losses),
        "stay": Answers(ranks_among(previous[:, None], truth)),
        "favourites": Answers(baselines.favourite_ranks(sequences)[wanted]),
        "markov": Answers(ranks_among(model.markov.guesses(previous), truth), model.markov.losses(previous, truth)),
    }


def next_location(
    model: Model, sequences: Sequences, since: int, progress: Progress
) -> tuple[dict[str, Any], pd.DataFrame]:
    """The scores of each subset of the slots, and each person's tally."""
    wanted = sequences.predictable & (sequences.slots >= since)
    owners = sequences.owners[wanted]
    answers = answer_next(model, sequences, wanted, progress) | {
        "past_frequency": Answers(baselines.past_frequency_ranks(sequences, wanted)),
        "frequency": Answers(ranks_among(baselines.frequent_guesses(sequences, wanted), sequences.codes[wanted])),
        "blind_frequency": Answers(baselines.blind_frequency_ranks(sequences, wanted)),
    }
    subsets = {
        "all": np.full(len(owners), True),
        "daytime": sequences.clock.is_daytime(sequences.slots[wanted]),
        "moves": (sequences.codes != sequences.previous)[wanted],
    }
    tables = {name: _table(model, answers, owners, among) for name, among in subsets.items()}
    return tables, _tallies(sequences, wanted, answers["model"].ranks)


def _tallies(sequences: Sequences, wanted: np.ndarray, ranks: np.ndarray) -> pd.DataFrame:
    """The fingerprint is of the times and the true zones, so two runs that share it answered the same questions."""
    zones = pd.util.hash_array(sequences.zones.to_numpy(object))[sequences.codes[wanted]]
    questions = pd.DataFrame({"slot": sequences.slots[wanted], "minutes": sequences.clock.minutes, "zone": zones})
    slots = pd.DataFrame(
        {
            "person": sequences.people[sequences.rows[wanted]],
            "items": 1,
            "fingerprint": pd.util.hash_pandas_object(questions, index=False).to_numpy().view(np.int64),
            **{f"acc_at_{top}": (ranks <= top).astype(np.int64) for top in TOPS},
        }
    )
    return slots.groupby("person", as_index=False).sum()


def _table(model: Model, answers: dict[str, Answers], owners: np.ndarray, among: np.ndarray) -> dict[str, Any] | None:
    if not among.any():
        return None
    descriptions = DESCRIPTIONS | {"model": (model.description.shape.label, "")}
    rows: list[dict[str, Any]] = []
    owners, leads = owners[among], {}
    for name, (ranks, losses) in answers.items():
        row: dict[str, Any] = {"name": name, "label": descriptions[name][0], "help": descriptions[name][1]}
        row["loss"] = None if losses is None else clustered_mean(losses[among], owners, bounds=(0, np.inf))
        rows.append(row | {f"acc_at_{top}": clustered_mean((ranks[among] <= top) * 1.0, owners) for top in TOPS})
    rivals = [row for row in rows[1:] if row["name"] not in WITH_HINDSIGHT]
    for top in TOPS:
        rival = max(rivals, key=lambda row: row[f"acc_at_{top}"]["value"])
        ours, theirs = (answers[name].ranks[among] <= top for name in ("model", rival["name"]))
        leads[f"acc_at_{top}"] = {"over": rival["name"], **(clustered_difference(ours, theirs, owners) or {})}
    return {"slots": len(owners), "people": len(np.unique(owners)), "rows": rows, "leads": leads}


def by_history(
    model: Model, sequences: Sequences, since: int, slots: float, seed: int, progress: Progress
) -> list[dict[str, Any]]:
    """Sequences are cut at random, so that a short history is met at every hour and on every day."""
    random, clock, context = np.random.default_rng(seed), sequences.clock, model.description.shape.context
    ends = sorted({min(max(clock.slots_in(hours), 1), context) for hours in HISTORY_HOURS} | {context})
    bands = []
    for number, (shorter, longest) in enumerate(zip([0, *ends], ends, strict=False)):
        has_room = sequences.positions + shorter + 1 < sequences.lengths[sequences.rows]
        has_room &= sequences.slots + longest >= since
        starts = random.permutation(np.flatnonzero(has_room))[: max(1, int(slots / len(ends) / (longest + 1)))]
        cut = sequences.cut(sequences.rows[starts], sequences.positions[starts], longest + 1)
        wanted = cut.predictable & (cut.positions > shorter) & (cut.slots >= since)
        if not wanted.any():
            continue
        answers = answer_next(model, cut, wanted, progress.part(number / len(ends), (number + 1) / len(ends)))
        scores = {
            f"acc_at_{top}": {
                name: clustered_mean((answers[name].ranks <= top) * 1.0, cut.owners[wanted])
                for name in ("model", "favourites", "markov")
            }
            for top in TOPS
        }
        bands.append({"hours": longest * clock.minutes / 60, "slots": int(wanted.sum()), **scores})
    return bands


def answer_hidden(
    model: Model, sequences: Sequences, hidden: np.ndarray, scored: np.ndarray, progress: ProgressCallback = silent
) -> dict[str, np.ndarray]:
    """Whether each way of filling is right about the scored ones of the hidden slots; and the model's confidence."""
    shown, truth = sequences.without(hidden), sequences.codes[scored]
    guesses = guess(model.imputer, shown, scored, progress=progress)
    return {
        "model": guesses.codes == truth,
        "nearest": baselines.nearest_known(shown, scored) == truth,
        "frequency": baselines.frequent_guesses(shown, scored)[:, 0] == truth,
        "confidence": guesses.chances,
    }


def score_filling(rights: dict[str, np.ndarray], owners: np.ndarray) -> dict[str, Any]:
    return {
        "slots": len(owners),
        "people": len(np.unique(owners)),
        "lead": clustered_difference(rights["model"], rights["nearest"], owners),
        **{name: clustered_mean(rights[name] * 1.0, owners) for name in ("model", "nearest", "frequency")},
    }


def imputation(model: Model, sequences: Sequences, since: int, seed: int, progress: Progress) -> list[dict[str, Any]]:
    draws, rows = np.random.default_rng(seed).random(len(sequences.codes)), []
    for number, share in enumerate(REMOVED):
        progress(number / len(REMOVED))
        hidden = sequences.known & (draws < share)
        if (scored := hidden & (sequences.slots >= since)).any():
            rights = answer_hidden(model, sequences, hidden, scored)
            rows.append({"removed": share} | score_filling(rights, sequences.owners[scored]))
    return rows


def forecasts(
    model: Model, sequences: Sequences, since: int, slots: float, seed: int, progress: Progress
) -> list[dict[str, Any]]:
    """From the morning of days at random, for people who were seen in the day before and in the day after."""
    clock, shape, random = sequences.clock, model.description.shape, np.random.default_rng(seed)
    cost = clock.day * (FORECAST_PATHS + 1) * (2 + shape.context / 128)  # of one person's day, in slots of a plain pass
    recent, affordable = min(clock.day, history_length(shape)), max(int(slots / cost), 1)
    mornings = np.unique(sequences.slots[sequences.known] // clock.day) * clock.day + clock.slots_in(FORECAST_FROM)
    outlooks, done = [], 0
    for start in random.permutation(mornings[mornings >= since]).tolist():
        rows = np.intersect1d(
            seen_before(sequences, start, recent), seen_before(sequences, start + clock.day, clock.day)
        )
        rows = np.sort(random.permutation(rows[sequences.firsts[rows] <= start - clock.day])[:affordable])
        if done + len(rows) > affordable:
            break
        if len(rows):
            part = progress.part(done / affordable, (done + len(rows)) / affordable)
            outlooks.append(look_ahead(model, sequences, rows, start, clock.day, FORECAST_PATHS, seed + done, part))
            done += len(rows)
    scores = {
        hours: score_outlooks([each.first(clock.slots_in(hours)) for each in outlooks], shape.label)
        for hours in FORECAST_HOURS
    }
    shared = {"days": len(outlooks), "from_hour": clock.slots_in(FORECAST_FROM) * clock.minutes // 60}
    return [{"hours": hours, **shared, "scores": each} for hours, each in scores.items() if each]
