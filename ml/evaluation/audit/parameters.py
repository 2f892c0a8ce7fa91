"""The settings of an audit, and the limits of its verdict."""

from typing import Literal

from ml.contract import Parameters, include_filled_setting, seed_setting, setting

FEWEST_PEOPLE = 20  # on each side, for a verdict
FEWEST_TESTED = 10  # on each side, for one attack's figure
FEWEST_FOR_HITS = 100  # in the control, to set 1% false alarms
FEW_VISITORS = 3  # at most, of a rare place
HARMFUL_LEAD, TOLERATED_LEAD = 0.05, 0.10
WORST_FIRST = ("failed", "inconclusive", "passed")


class AuditParameters(Parameters):
    linker: Literal["best", "counts"] = setting(
        "best", "Linker", "The strongest linker takes a few minutes. Counts takes seconds, and is a weaker attacker."
    )
    include_filled: bool = include_filled_setting()
    seed: int = seed_setting()
