"""The private generator's model: noisy tables, and the public settings. It holds nothing else of the data."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from safetensors.numpy import load_file, save_file

from ml.model_files import read_model_file, write_model_file
from ml.progress import ProgressCallback, silent, tracked
from ml.synthesis.private.noise import Budget, Noisy
from ml.synthesis.private.parameters import NOISY_FILE
from ml.synthesis.private.shrinking import clear_of_noise, cycles, shrunk, smoothed
from ml.synthesis.private.tallies import PARTS, UNITS, Tallies
from ml.traces.geometry import cartesian
from ml.traces.release_domain import ReleaseDomain

PUBLIC = ("timezone", "epsilon", "cap", "scales")
SHARES = {
    "people": 0.04,
    "starts": 0.05,
    "steps": 0.04,
    "gaps": 0.02,
    "jumps": 0.03,
    "zones": 0.17,
    "hours": 0.25,
    "moves": 0.32,
    "moves_by_part": 0.08,
}
# How many of the busiest zones each table covers.
HOURLY_ZONES, LINKED_ZONES, TIMED_ZONES = 2000, 300, 40


def measure(exact: Tallies, frame: ReleaseDomain, budget: Budget, progress: ProgressCallback = silent) -> Noisy:
    """The busiest zones are chosen by their noisy counts, which costs nothing more."""
    zones = len(frame.zone_ids)
    whole = ("people", "starts", "steps", "gaps", "jumps", "zones")
    noisy = {name: budget.noisy(name, exact[name].toarray()) for name in whole}
    by_zone = noisy["zones"][0], budget.scales["zones"], cartesian(frame.centres)
    is_clear = clear_of_noise(*by_zone)
    busiest = np.lexsort((-smoothed(*by_zone), ~is_clear))[:HOURLY_ZONES]
    linked, timed = busiest[:LINKED_ZONES], busiest[:TIMED_ZONES]
    by_part = np.stack([exact["moves_by_part"][part * zones + timed][:, timed].toarray() for part in range(PARTS)])
    moves = exact["moves"][linked][:, linked].toarray()
    large = {"hours": exact["hours"][busiest].toarray(), "moves": moves, "moves_by_part": by_part}
    for name in tracked(large, sum(table.size for table in large.values()), progress, lambda name: large[name].size):
        noisy[name] = budget.noisy(name, large[name])
    clear = is_clear[busiest].sum()  # they come first among the busiest
    start_weights = _start_weights(noisy["starts"], noisy["hours"][:clear], budget.scales)
    return noisy | {"busiest": busiest, "clear": np.array([clear]), "start_weights": start_weights}


def _start_weights(starts: np.ndarray, hours: np.ndarray, scales: dict[str, float]) -> np.ndarray:
    """The records of the clear zones show the course of a day far better than the small table of starts."""
    by_day, by_hour = cycles(starts.T, scales["starts"]), cycles(hours, scales["hours"])
    return shrunk(starts, scales["starts"], np.outer(by_day, by_hour / by_hour.sum()))


@dataclass(frozen=True, eq=False)
class Release:
    frame: ReleaseDomain
    timezone: str
    epsilon: float
    cap: int
    scales: dict[str, float]  # of each table's noise
    tables: Noisy

    @classmethod
    def load(cls, folder: Path) -> Self:
        stored = read_model_file(folder, ["private"], "This model is not a private generator.")
        return cls(
            ReleaseDomain.read(folder), tables=load_file(folder / NOISY_FILE), **{name: stored[name] for name in PUBLIC}
        )

    def save(self, folder: Path) -> None:
        write_model_file(folder, "private", **{name: getattr(self, name) for name in PUBLIC})
        self.frame.write(folder)
        save_file(self.tables, folder / NOISY_FILE)

    @property
    def sampled_zones(self) -> np.ndarray:
        """Those that stand clear of the noise. All the busiest where that leaves no move, or the file does not say."""
        clear = int(self.tables.get("clear", [0])[0])
        return self.tables["busiest"][: clear if clear > 1 else None]

    @property
    def people(self) -> np.ndarray:
        """By their number of trajectories. A bin that noise alone could fill would invent very busy people."""
        noisy = self.tables["people"][0]
        return np.where(noisy > 4 * self.scales["people"], noisy, 0) / UNITS
