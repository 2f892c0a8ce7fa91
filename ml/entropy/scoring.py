"""Every trajectory's entropy, before and after its points are revealed."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ml.entropy.bridges import bits_and_log_probs, nll_so_far
from ml.entropy.chain import Chain
from ml.entropy.config import Attacker
from ml.entropy.order import Order
from ml.entropy.paths import NO_BITS, ratio
from ml.entropy.routes import Routes
from ml.progress import Progress

OUTSIDE = "It lies outside the zones."
STAYS_PUT = "It never changes zone."
NO_CHAIN = "Nobody else changes zone, so there is no chain to score it against."
NO_PATH = "The chain has no path between its ends, or none likely enough to compute."
NO_PATH_THROUGH = "The chain has no path through its revealed places, or none likely enough to compute."


@dataclass(frozen=True)
class Scores:
    table: pd.DataFrame  # a row for each trajectory; the figures are NaN where there is a reason
    is_revealed: np.ndarray  # for each point; never an end
    alone: np.ndarray  # the bits that each point gives away if no other is revealed; NaN for one known anyway
    surprisal: np.ndarray  # in bits, of each real path once its points are revealed; NaN unless the steps are known


def always_known(routes: Routes, attacker: Attacker) -> np.ndarray:
    """A path of the first attacker ends on reaching its destination, so a real one that passes it early is that path
    and then round trips, and each arrival counts as an end."""
    return routes.is_end | (routes.states == routes.destinations) if attacker == "order" else routes.is_end


def score(model: Order | Chain, routes: Routes, is_revealed: np.ndarray, progress: Progress) -> Scores:
    """Against the attacker who knows the order or, given a bare chain, the one who knows the steps."""
    is_known = always_known(routes, "order" if isinstance(model, Order) else "steps")
    is_revealed, hidden = is_revealed & ~routes.is_end, np.flatnonzero(~is_known)
    (starts, ends), (froms, tos) = routes.between(is_known), routes.between(is_known | is_revealed)
    leg = np.searchsorted(starts, hidden) - 1
    # Asked together, since one walk from a leg's start passes all its points.
    asked = np.concatenate([starts, starts[leg], froms]), np.concatenate([ends, hidden, tos])
    parts, alone = [len(starts), len(starts) + len(hidden)], np.full(len(routes.states), np.nan)
    if isinstance(model, Order):
        chain, surprisal = model.chain, np.full(len(routes.lengths), np.nan)
        legs, before, segments = np.split(_by_order(model, routes, *asked), parts)
        progress(0.6)
        alone[hidden] = legs[leg] - before - _by_order(model, routes, hidden, ends[leg])
    else:
        chain, nll = model, nll_so_far(model, routes.states)
        bits, log_probs = _by_steps(chain, routes, *asked, progress.part(0, 0.75), with_bits=True)
        legs, _, segments = np.split(bits, parts)
        of_legs, before, of_segments = np.split(log_probs, parts)
        surprisal = routes.total(froms, nll[tos] - nll[froms] + of_segments)
        # The point's own surprisal. On average that is the fall in entropy, but one point of a long trajectory moves
        # the entropy mostly by whether it lies where paths are many.
        after = _by_steps(chain, routes, hidden, ends[leg], progress.part(0.75, 1), with_bits=False)[1]
        alone[hidden] = (of_legs[leg] - before - after).round(9)
    whole, conditional = routes.total(starts, legs), routes.total(froms, segments)

    reasons = {
        OUTSIDE: routes.lengths == 0,
        STAYS_PUT: routes.lengths == 1,
        NO_CHAIN: np.full(len(whole), chain.steps.nnz == 0),
        NO_PATH: np.isnan(whole),
        NO_PATH_THROUGH: np.isnan(conditional),
    }
    reason = np.select(list(reasons.values()), list(reasons), "")
    whole, conditional = (np.where(reason == "", each, np.nan) for each in (whole, conditional))
    conditional = np.where(np.abs(whole - conditional) < NO_BITS, whole, conditional)
    alone[(reason != "")[routes.owner]] = np.nan
    table = {
        "entropy_bits": whole,
        "conditional_bits": conditional,
        "ratio": ratio(conditional, whole),
        "given_away_bits": whole - conditional,
        "reason": reason,
        "steps": np.maximum(routes.lengths - 1, 0),
        "revealed": routes.total(np.flatnonzero(is_revealed & ~is_known)),
        "early_arrivals": routes.total(np.flatnonzero(always_known(routes, "order") & ~routes.is_end)),
    }
    return Scores(pd.DataFrame(table), is_revealed, alone, np.where(reason == "", np.maximum(surprisal, 0), np.nan))


def _by_order(order: Order, routes: Routes, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    return order.segments(routes.states[starts], routes.states[ends], routes.destinations[starts])


def _by_steps(
    chain: Chain, routes: Routes, starts: np.ndarray, ends: np.ndarray, progress: Progress, *, with_bits: bool
) -> np.ndarray:
    sources, targets = routes.states[starts], routes.states[ends]
    return bits_and_log_probs(chain, sources, targets, ends - starts, progress, with_bits=with_bits)
