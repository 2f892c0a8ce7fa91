"""Generates whole days from a mobility model: a record for each slot with a report, at the centre of its zone."""

from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from ml.contract import InputError
from ml.forecasting.missingness import RunState
from ml.forecasting.model import MobilityModel
from ml.forecasting.model_card import ModelCard, check_coverage
from ml.pmt.sample import generate, max_batch_size
from ml.progress import ProgressCallback, between
from ml.synthesis.order import CHUNK_RECORDS, Order, new_ids
from ml.synthesis.parameters import DEFAULT_DAYS, GenerateParameters, require_output_size
from ml.traces.provenance import Provenance
from ml.traces.records import Source, read_chunks
from ml.traces.slots import MISSING, SlotObservations, SlotSequences
from ml.training.devices import best_device, device_name
from ml.training.sampling import Choose, sampler

MOST_PEOPLE_UNASKED = 1000
CONTINUES_TEST = "Some generated people continue held-out ones, which flatters a comparison with those."


def from_mobility_model(folder: Path, settings: GenerateParameters, dataset: Source | None) -> Order:
    model = MobilityModel.load(folder, best_device())
    description, network, clock = model.card, model.predictor, model.card.clock
    random, steps = np.random.default_rng(settings.seed), (settings.days or DEFAULT_DAYS) * clock.slots_per_day
    day = settings.start or description.first_day + timedelta(days=1 + -(-(settings.prefix_hours or 0) // 24))
    start = int(clock.slot_of(day))
    notes: list[str] = []

    if settings.prefix_hours:
        assert dataset is not None
        length = min(max(clock.slots_in(settings.prefix_hours), 1), description.config.max_history)
        prefixes, notes = _prefixes(description, dataset, start, length)
        rows, warm_up = np.resize(random.permutation(len(prefixes)), settings.people or len(prefixes)), 0
    else:
        # Someone who has just appeared has no habits yet, so a first day is lived and thrown away.
        people = settings.people or min(len(description.trained_people), MOST_PEOPLE_UNASKED)
        visits, zones, warm_up, length = (
            description.vocabulary["visits"].to_numpy(),
            description.zone_ids,
            clock.slots_per_day,
            1,
        )
        rows, ones = random.choice(len(zones), people, p=visits / visits.sum()), np.ones(len(zones), int)
        prefixes = SlotSequences(zones, ones * (start - warm_up - 1), ones, np.arange(len(zones)), zones, clock)
    require_output_size(len(rows) * steps)
    ids = new_ids(len(rows), folder, settings)
    aliases = pd.DataFrame({"alias": ids, "person": prefixes.people[rows]}) if settings.prefix_hours else None

    middles = pd.DatetimeIndex(clock.start_of(start + np.arange(steps))) + pd.Timedelta(minutes=clock.minutes) / 2
    instants = middles.tz_localize(description.timezone, ambiguous=np.ones(steps, bool), nonexistent="NaT")
    exists, centres = instants.notna(), description.zones.centres(prefixes.zones).reset_index(drop=True)
    choose = sampler(settings.seed, network.device, settings.temperature, settings.nucleus)
    silences = random if settings.gaps else None

    def chunks(progress: ProgressCallback) -> Iterator[pd.DataFrame]:
        at_once = min(max_batch_size(network), max(10 * CHUNK_RECORDS // steps, 1))
        for first in range(0, len(rows), at_once):
            own = prefixes.crop(rows[first : first + at_once], np.zeros_like(rows[first : first + at_once]), length)
            batch = between(first / len(rows), (first + len(own)) / len(rows), progress)
            paths, is_silent = (
                each[:, warm_up:][:, exists] for each in _live(model, own, warm_up + steps, choose, silences, batch)
            )
            is_silent[is_silent.all(axis=1), 0] = False  # nobody goes without a record
            person, slot = np.nonzero(~is_silent)
            times = instants[exists].tz_convert("UTC")[slot]
            yield centres.iloc[paths[person, slot]].assign(person=ids[first + person], instant=times)

    # Someone whom the model learnt before it was fine-tuned is no stranger to it.
    is_test = description.people["part"] == "test"
    was_learnt = is_test & description.people["person"].isin(description.trained_people)
    held_out = description.people["person"][is_test & ~was_learnt]
    provenance = Provenance(
        description.config.label,
        description.people.assign(part=description.people["part"].mask(was_learnt, "unused")),
        aliases,
        slot_minutes=clock.minutes,
        zones=description.zones,
        notes=[CONTINUES_TEST] * bool(aliases is not None and aliases["person"].isin(held_out).any()),
        cutoff=description.cutoff,
    )
    return Order(provenance, description.timezone, len(rows), chunks, notes, device_name(network.device))


def _live(
    model: MobilityModel,
    prefixes: SlotSequences,
    steps: int,
    choose: Choose,
    random: np.random.Generator | None,
    progress: ProgressCallback,
) -> tuple[np.ndarray, np.ndarray]:
    """[people, steps] zones, and which of them go unreported. The network reads those as missing."""
    network, clock, ends = model.predictor, prefixes.clock, prefixes.offsets + prefixes.lengths - 1
    spells, start = RunState.at_each_slot(prefixes).take(ends), int(prefixes.slots[-1]) + 1
    zones: list[np.ndarray] = []
    silent: list[np.ndarray] = []

    def report(chances: torch.Tensor) -> torch.Tensor:
        nonlocal spells
        hour = clock.hour_of(start + len(zones))
        zones.append(choose(chances).cpu().numpy())
        draws = random.random(len(chances)) if random else np.ones(len(chances))
        silent.append(draws < model.missingness.predict_proba(spells, hour))
        spells = spells.advance(codes := np.where(silent[-1], MISSING, zones[-1]))
        return torch.from_numpy(codes).to(network.device)

    codes, firsts = (
        torch.tensor(each, device=network.device).long() for each in (prefixes.codes, prefixes.first_slots)
    )
    for _ in generate(network, codes.view(len(prefixes), -1), firsts, steps, len(prefixes.zones), report):
        progress(len(zones) / steps)
    return np.stack(zones, axis=1), np.stack(silent, axis=1)


def _prefixes(description: ModelCard, dataset: Source, start: int, length: int) -> tuple[SlotSequences, list[str]]:
    sightings = SlotObservations.read(read_chunks(dataset), description.zones, description.clock).located()
    before = sightings.where(sightings.table["slot"].between(start - length, start - 1))
    if before.table.empty:
        day = pd.Timestamp(description.clock.start_of(start)).date()
        raise InputError(f"Nobody was in the model's zones just before {day}. Choose a first day within the data set.")
    sequences = before.sequences().encode(description.zone_ids)
    known = sequences.codes[sequences.known]
    familiar = int((known < description.config.vocab_size).sum())
    notes = list(check_coverage(description, familiar, len(known), len(sequences) * length))
    return sequences.crop(np.arange(len(sequences)), start - length - sequences.first_slots, length), notes
