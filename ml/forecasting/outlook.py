"""One forecast of everyone from one start, by the model and by the baselines, and its scores."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from ml.forecasting.baseline_names import DESCRIPTIONS
from ml.forecasting.baselines import frequent_zones
from ml.forecasting.generating import generate, history_length, paths_at_once
from ml.forecasting.model import Model
from ml.forecasting.scores import count_errors, head_counts, ngram_matches
from ml.forecasting.sequences import MISSING, Sequences
from ml.forecasting.silence import HOURS, Spells
from ml.metrics.intervals import clustered_difference, clustered_mean
from ml.progress import between, tracked
from ml.training.sampling import greedy, sampler


@dataclass(frozen=True)
class Outlook:
    """P is people, H the steps ahead, and Z the zones."""

    rows: np.ndarray  # [P], of the sequences
    truth: np.ndarray  # [P, H]
    paths: dict[str, np.ndarray]  # [P, H] for each forecaster; "sampled" has each slot's likeliest zone
    chances: np.ndarray  # [P, H], of that zone
    expected: np.ndarray  # [H, Z], over everyone
    expected_seen: np.ndarray  # [H, Z], over those whose true zone is known
    expected_reporting: np.ndarray  # [H, Z], over everyone, weighted by their chance of reporting then

    def first(self, steps: int) -> "Outlook":
        paths = {name: path[:, :steps] for name, path in self.paths.items()}
        counts = self.expected[:steps], self.expected_seen[:steps], self.expected_reporting[:steps]
        return Outlook(self.rows, self.truth[:, :steps], paths, self.chances[:, :steps], *counts)


def seen_before(sequences: Sequences, start: int, slots: int) -> np.ndarray:
    """The rows with a known zone in this many slots before the start."""
    everyone = np.arange(len(sequences))
    return everyone[(sequences.windows(everyone, start - slots - sequences.firsts, slots) >= 0).any(axis=1)]


def look_ahead(
    model: Model,
    sequences: Sequences,
    rows: np.ndarray,
    start: int,
    steps: int,
    paths: int,
    seed: int,
    progress: Callable[[float], None],
) -> Outlook:
    """Each of the rows must have a known zone in the history that the model reads."""
    network, zones, day = model.predictor, len(sequences.zones), sequences.clock.day
    length = history_length(network.shape)
    truth = sequences.windows(rows, start - sequences.firsts[rows], steps)
    likeliest, surest, chances = np.empty_like(truth), np.empty_like(truth), np.empty(truth.shape)
    expected, expected_seen, expected_reporting = counts = np.zeros((3, steps, zones), np.float32)
    pasts = sequences.cut(rows, start - length - sequences.firsts[rows], length)
    history = pasts.codes.reshape(len(rows), length)
    at_start, random = Spells.at_each_slot(pasts).take(pasts.offsets + length - 1), np.random.default_rng(seed)

    device, sample = network.device, sampler(seed, network.device)
    size = max(1, paths_at_once(network) // paths)
    greedy_share = 2 / (paths + 3)  # of a batch's time; a small batch costs more a path
    for first in range(0, len(rows), size):
        part = slice(first, first + size)
        batch = between(first / len(rows), min(1, (first + size) / len(rows)), progress)
        codes = torch.from_numpy(history[part]).long().to(device)
        firsts = torch.full((len(codes),), start - length, device=device)
        taken = generate(network, codes, firsts, steps, zones, greedy)
        for step, (_, chosen) in enumerate(tracked(taken, steps, between(0, greedy_share, batch))):
            surest[part, step] = chosen[:, 0].cpu().numpy()
        # The mean of each path's probabilities is far steadier than a count of where the paths went.
        spells = at_start.take(np.arange(len(rows))[part].repeat(paths))
        taken = generate(network, codes, firsts, steps, zones, sample, paths)
        for step, (each, chosen) in enumerate(tracked(taken, steps, between(greedy_share, 1, batch))):
            mean = each.mean(1).cpu().numpy()
            likeliest[part, step], chances[part, step] = mean.argmax(1), mean.max(1).clip(max=1)
            expected[step] += mean.sum(0)
            expected_seen[step] += mean[truth[part, step] >= 0].sum(0)
            silent = model.silence.chances(spells, (start + step) % day * HOURS // day)
            weights = torch.from_numpy((1 - silent) / paths).to(each)
            expected_reporting[step] += (weights @ each.flatten(0, 1)).cpu().numpy()
            spells = spells.after(np.where(random.random(len(silent)) < silent, MISSING, chosen.cpu().numpy().ravel()))
    plain = _plain_paths(model, sequences, rows, start, steps)
    return Outlook(rows, truth, {"sampled": likeliest, "greedy": surest, **plain}, chances, *counts)


def _plain_paths(model: Model, sequences: Sequences, rows: np.ndarray, start: int, steps: int) -> dict[str, np.ndarray]:
    clock, ahead = sequences.clock, np.arange(steps)
    length = max(history_length(model.description.shape), clock.day)
    history = sequences.windows(rows, start - length - sequences.firsts[rows], length)
    known = history >= 0
    columns = np.maximum.accumulate(np.where(known, np.arange(history.shape[1]), known.argmax(1)[:, None]), axis=1)
    carried = np.take_along_axis(history, columns, axis=1)
    chain = [carried[:, -1]]
    for _ in ahead:
        chain.append(model.markov.guesses(chain[-1])[:, 0])
    return {
        "stay": np.repeat(carried[:, -1:], steps, axis=1),
        "day_before": carried[:, ahead % clock.day - clock.day],
        "frequency": frequent_zones(sequences.without(sequences.slots >= start))[rows][
            :, clock.is_daytime(start + ahead).astype(int), 0
        ],
        "markov": np.column_stack(chain[1:]),
    }


def score_outlooks(outlooks: list[Outlook], label: str) -> dict[str, Any] | None:
    """None where nothing is known of what happened."""
    if not any((outlook.truth >= 0).any() for outlook in outlooks):
        return None
    truth, owners = (np.concatenate([getattr(each, name) for each in outlooks]) for name in ("truth", "rows"))
    seen, zones = truth >= 0, outlooks[0].expected.shape[1]
    observed = np.concatenate([head_counts(each.truth, zones) for each in outlooks])
    descriptions = DESCRIPTIONS | {
        "sampled": (label, "Many futures are sampled. A slot gets its likeliest zone, and counts are their mean."),
        "frequency": ("Frequency", "Where the person was most before the start, by day or by night."),
        "greedy": (f"{label}, greedy", "As in the paper: the likeliest zone is taken at each step, and built on."),
    }
    rows, rights, whose = [], {}, owners[seen.nonzero()[0]]
    for name in outlooks[0].paths:
        paths = np.concatenate([each.paths[name] for each in outlooks])
        counts = [
            each.expected_seen
            if name == "sampled"
            else head_counts(np.where(each.truth >= 0, each.paths[name], -1), zones)
            for each in outlooks
        ]
        row: dict[str, Any] = dict(zip(("name", "label", "help"), (name, *descriptions[name]), strict=True))
        rights[name] = (paths == truth)[seen]
        row["accuracy"] = clustered_mean(rights[name].astype(float), whose)
        for key, n in [("bigrams", 2), ("trigrams", 3)]:
            matched, total = ngram_matches(paths, truth, n)
            row[key] = clustered_mean(matched, owners, total)
        row["rmse"], row["mape"] = count_errors(np.concatenate(counts), observed)
        rows.append(row)
    people = len(np.unique(owners[seen.any(axis=1)]))
    best = max((name for name in rights if name in DESCRIPTIONS), key=lambda name: rights[name].sum())
    ahead = clustered_difference(rights["sampled"], rights[best], whose)
    return {"slots": int(seen.sum()), "people": people, "zones": zones, "rows": rows, "lead": ahead}
