"""Scores each fold by the chain of the others, and puts the rows back in order."""

from typing import Any

import numpy as np
import pandas as pd

from ml.entropy.chain import Chain
from ml.entropy.config import EntropyParameters
from ml.entropy.folds import Folds
from ml.entropy.inverse import keeps, pinning, withholding
from ml.entropy.order import Order
from ml.entropy.routes import Routes
from ml.entropy.scoring import Scores, score
from ml.entropy.stored import StoredChain
from ml.entropy.sums import Tabled, transient
from ml.entropy.tables import listed
from ml.progress import Progress


def score_folds(
    stored: StoredChain,
    tabled: Order | None,
    folds: Folds,
    routes: Routes,
    is_revealed: np.ndarray,
    parameters: EntropyParameters,
    progress: Progress,
) -> tuple[Scores, pd.DataFrame]:
    """The scores, and the inverse problem's plans. ``tabled`` is the attacker by order, if one serves all folds."""
    tables, plans = [], []
    alone, surprisal = np.full(len(routes.states), np.nan), np.full(len(routes.lengths), np.nan)
    # One that never changes zone asks nothing of a chain, and is not worth another.
    of_trajectory = np.where(routes.lengths > 1, folds.of_trajectory, folds.of_trajectory[routes.lengths.argmax()])
    for done, fold in enumerate(used := np.unique(of_trajectory)):
        part, mine = progress.part(done / len(used), (done + 1) / len(used)), of_trajectory == fold
        chain, theirs, points = stored.chain(fold), routes.only(mine), mine[routes.owner]
        if parameters.attacker == "steps":
            scores = score(chain, theirs, is_revealed[points], part.part(0, 0.9))
            plan = _plans(chain, theirs, scores, parameters.keep_bits, part.part(0.9, 1))
        else:
            order = tabled or Order(chain.expanded, Tabled(*transient(chain.expanded), part.part(0, 0.7)))
            scores = score(order, theirs, is_revealed[points], part.part(0 if tabled else 0.7, 1))
            del order  # before the next fold makes its tables
            plan = scores.table[[]]
        tables.append(scores.table.set_axis(np.flatnonzero(mine)))
        plans.append(plan.set_axis(np.flatnonzero(mine)))
        alone[points], surprisal[mine] = scores.alone, scores.surprisal
    table, plan = (pd.concat(parts).sort_index() for parts in (tables, plans))
    return Scores(table, is_revealed & ~routes.is_end, alone, surprisal), plan


def _plans(chain: Chain, routes: Routes, scores: Scores, bits: float, progress: Progress) -> pd.DataFrame:
    """The inverse problem. A count is missing where there is no such choice."""
    is_needed, can_be_pinned = pinning(chain, routes, progress)
    left = scores.table["conditional_bits"].to_numpy()
    is_enough = keeps(left, bits)
    plans = withholding(chain, routes, scores.is_revealed, np.flatnonzero(~is_enough & ~np.isnan(left)), bits)
    is_withheld = np.zeros(len(routes.states), bool)
    for points in plans.values():
        is_withheld[points] = True

    def counted(is_chosen: np.ndarray, is_possible: Any) -> pd.Series:
        return pd.Series(routes.total(np.flatnonzero(is_chosen)), dtype="Int32").where(is_possible)

    return pd.DataFrame(
        {
            "points_to_pin": counted(is_needed, can_be_pinned),
            "pin": listed(routes, is_needed),
            "points_to_withhold": counted(is_withheld, is_enough | scores.table.index.isin(plans)),
            "withhold": listed(routes, is_withheld),
        }
    )
