"""Generates a trajectory in place of each real one: with its person, its day and its length, and nothing else of it."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from ml.contract import InputError
from ml.linking.model import Model
from ml.linking.splits import LABELLED_PARTS, PARTS
from ml.progress import ProgressCallback, tracked
from ml.synthesis.classical import Classical
from ml.synthesis.order import CHUNK_RECORDS, Order, new_ids
from ml.synthesis.parameters import GENERATOR_LABELS, GenerateParameters, require_output_size
from ml.traces.geometry import h3_cells
from ml.traces.provenance import Provenance, Segmentation
from ml.traces.trajectories import positions_within
from ml.traces.venues import CELL_RESOLUTION, Venues
from ml.traces.zones import Cells

LIKE = {"training": LABELLED_PARTS, "held-out": ("test",), "all": PARTS}
SHAPED_LIKE_TEST = "The generated trajectories took their days and lengths from held-out ones, which flatters them."

# From a table of trajectories (person, and length) to the venue and the time of each record.
Draw = Callable[[pd.DataFrame, np.random.Generator], tuple[np.ndarray, np.ndarray]]


def from_classical(folder: Path, settings: GenerateParameters, dataset: object) -> Order:
    model = Classical.load(folder)

    def draw(plan: pd.DataFrame, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        lengths = plan["length"].to_numpy()
        return model.router.places(plan["number"].to_numpy(), lengths, random), model.timing.sample(lengths, random)

    return in_place_of_real(folder, settings, model, model.venues, draw, [], [])


def in_place_of_real(
    folder: Path,
    settings: GenerateParameters,
    model: Model | Classical,
    venues: Venues,
    draw: Draw,
    divergences: list[dict[str, float]],
    notes: list[str],
) -> Order:
    trained, label = model.settings, GENERATOR_LABELS[model.settings.method]
    random = np.random.default_rng(settings.seed)
    real = _real_trajectories(model, settings)
    wanted = settings.trajectories or len(real)
    require_output_size(wanted * real["length"].mean())
    # Each round over the real trajectories has new people, so that nobody's days are fuller than they were.
    rounds, rest = divmod(wanted, len(real))
    plans = [real] * rounds + [real.iloc[np.sort(random.choice(len(real), rest, replace=False))]] * bool(rest)
    people = np.concatenate([plan["person"].unique() for plan in plans])
    aliases = pd.DataFrame({"alias": new_ids(len(people), folder, settings), "person": people})
    places = _places(venues)

    def chunks(progress: ProgressCallback) -> Iterator[pd.DataFrame]:
        for plan in tracked(_whole_people(plans), wanted, progress, len):
            venue, seconds = draw(plan, random)
            records = _timed(plan, aliases["alias"].to_numpy(), seconds, model.timezone)
            yield pd.concat([records, places.iloc[venue].reset_index(drop=True)], axis=1)

    provenance = Provenance(
        label,
        model.split[["person", "part", "fingerprint"]],
        aliases,
        Segmentation(trained.cut_hours, trained.cut_kilometres, trained.max_length, trained.split == "given"),
        divergences=divergences,
        notes=notes + [SHAPED_LIKE_TEST] * (settings.like != "training"),
    )
    return Order(provenance, model.timezone, len(people), chunks)


def _real_trajectories(model: Model | Classical, settings: GenerateParameters) -> pd.DataFrame:
    split = model.split
    known = split["person"].isin(split["person"][split["part"].isin(LABELLED_PARTS)])
    real = split[known & split["part"].isin(LIKE[settings.like])].sort_values(["person", "started"], kind="stable")
    if real.empty:
        raise InputError("The held-out part names none of the model's people. Generate in place of the training part.")
    by_zone = real["started"].dt.tz_convert(model.timezone).dt.tz_localize(None)
    days = (real["started"].dt.tz_localize(None) + pd.to_timedelta(real["utc_offset"], unit="s")).fillna(by_zone)
    lengths = settings.length or real["length"].clip(upper=model.settings.max_length)
    return real[["person", "utc_offset"]].assign(day=days.dt.normalize(), length=lengths).reset_index(drop=True)


def _whole_people(plans: list[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    """The plans in chunks that split nobody, with a ``number`` for each generated person."""
    first = 0
    for plan in plans:
        numbers = pd.factorize(plan["person"])[0]
        chunk = np.bincount(numbers, plan["length"]).cumsum()[numbers] // CHUNK_RECORDS
        yield from (part for _, part in plan.assign(number=first + numbers).groupby(chunk))
        first += numbers.max() + 1


def _timed(plan: pd.DataFrame, aliases: np.ndarray, seconds: np.ndarray, timezone: str) -> pd.DataFrame:
    """Only the start is read off the local clock, so a change of the clocks cannot reorder a trajectory."""
    lengths = plan["length"].to_numpy()
    owners, first = np.repeat(np.arange(len(plan)), lengths), seconds[positions_within(lengths) == 0]
    local = pd.DatetimeIndex(plan["day"].to_numpy() + first.astype("timedelta64[s]"))
    by_zone = local.tz_localize(timezone, ambiguous=np.ones(len(plan), bool), nonexistent="shift_forward")
    by_offset = (local - pd.to_timedelta(plan["utc_offset"].array, unit="s")).tz_localize("UTC")
    starts = by_offset.where(by_offset.notna(), by_zone.tz_convert("UTC"))
    people = pd.Series(aliases[plan["number"]], dtype="str")
    turn = pd.Series(starts).groupby(people).rank(method="first").astype(int)
    return pd.DataFrame(
        {
            "person": people.array[owners],
            "trajectory": (people + "-" + turn.astype("str")).array[owners],
            "utc_offset": plan["utc_offset"].array[owners],
            "instant": starts[owners] + (seconds - first[owners]).astype("timedelta64[s]"),
        }
    )


def _places(venues: Venues) -> pd.DataFrame:
    """A cell that stood in for a venue is no venue, and its point would be somebody's real fix."""
    places = venues.table.copy()
    is_cell = (h3_cells(places, CELL_RESOLUTION) == places["venue"]).to_numpy()
    centres = Cells(CELL_RESOLUTION).centres(places["venue"][is_cell])
    places.loc[is_cell, ["longitude", "latitude"]] = centres.to_numpy()
    return places.assign(venue=places["venue"].mask(is_cell))
