"""A chain over zones that changes with the hour, estimated from a release's noisy tables."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.spatial.distance import cdist

from ml.synthesis.private.release import Release
from ml.synthesis.private.shrinking import by_margins, shrunk, smoothed
from ml.synthesis.private.tallies import JUMP_METRES, PARTS
from ml.traces.geometry import cartesian
from ml.traces.trajectories import CUT_HOURS

FITTING_ROUNDS = 12


@dataclass(frozen=True, eq=False)
class Habits:
    """Weights, all above 0. Zones are numbered as in the release's ``sampled_zones``."""

    starts: np.ndarray  # [weekday, hour]
    steps: np.ndarray  # [hour, end or stay or move]
    gaps: np.ndarray  # [stay or move, bin]
    visits: np.ndarray  # [hour, zone]
    moves: np.ndarray  # [part of the day, zone, zone]

    @classmethod
    def of(cls, release: Release) -> Self:
        tables, scales, busiest = release.tables, release.scales, release.sampled_zones
        points = cartesian(release.frame.centres)
        totals = smoothed(tables["zones"][0], scales["zones"], points)[busiest]
        visits = by_margins(tables["hours"][: len(busiest)], scales["hours"], totals).T
        starts, steps, gaps = (by_margins(tables[name], scales[name]) for name in ("starts", "steps", "gaps"))
        return cls(tables.get("start_weights", starts), steps, gaps, visits, _moves(release, visits, points[busiest]))

    def onward(self, hour: int, origins: np.ndarray) -> np.ndarray:
        """[origins, zones]: a part of the day's moves, leaning to the zones that draw people at this hour of it."""
        part = hour // CUT_HOURS
        return self.moves[part, origins] * self.visits[hour] / self.visits[part * CUT_HOURS :][:CUT_HOURS].sum(axis=0)


def _moves(release: Release, visits: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Gravity, corrected by the noisy moves among busy zones, and then by those in each part of the day."""
    tables, scales = release.tables, release.scales
    jumps = by_margins(tables["jumps"], scales["jumps"])[0]
    moves = _gravity(visits.sum(axis=0), jumps, np.digitize(cdist(points, points), JUMP_METRES))
    linked, timed = (slice(min(tables[name].shape[-1], len(points))) for name in ("moves", "moves_by_part"))
    moves[linked, linked] = shrunk(tables["moves"][linked, linked], scales["moves"], moves[linked, linked])

    by_part = visits.reshape(PARTS, CUT_HOURS, -1).sum(axis=1)
    parts = (moves * (by_part / by_part.sum(axis=0))[:, None, :]).astype(np.float32)
    among = np.s_[:, timed, timed]
    parts[among] = shrunk(tables["moves_by_part"][among], scales["moves_by_part"], parts[among])
    return parts * ~np.eye(len(points), dtype=bool) if len(points) > 1 else parts


def _gravity(visits: np.ndarray, jumps: np.ndarray, bins: np.ndarray) -> np.ndarray:
    """The moves of most entropy that use each zone as often as it is visited, and are as long as ``jumps``."""
    shares = visits / visits.sum()
    moves = np.outer(shares, shares) * (1 - (1 - 1e-9) * np.eye(len(shares)))
    for _ in range(FITTING_ROUNDS):
        moves *= (shares / moves.sum(axis=1))[:, None]
        moves *= shares / moves.sum(axis=0)
        moves *= jumps[bins] / np.bincount(bins.ravel(), moves.ravel(), len(jumps))[bins]
    return moves
