"""The settings of a comparison."""

from typing import Literal

from ml.checks import require_one_zoning, require_owners, require_records
from ml.contract import InputError, Parameters, include_filled_setting, seed_setting, setting
from ml.metadata import Inputs

DEFAULT_H3 = 8
MOST_RECORDS = 6_000_000  # of each side
# Data sets cover different areas if over this share of either's records lies this far from every record of the other.
ELSEWHERE_SHARE, FAR_KILOMETRES = 0.5, 20
VOLUME_ALLOWANCE = 0.05  # a count that changes by more is different


def require_size(role: str, count: int, unit: str = "records") -> None:
    if count > MOST_RECORDS:
        raise InputError(
            f"The {role} data set has {count:,} {unit}, and this job takes {MOST_RECORDS:,}. "
            "Prepare one with fewer people or days, or with stays.",
            role,
        )


class CompareParameters(Parameters):
    h3: int | None = setting(
        None,
        "H3 resolution",
        f"The zones, if no zone set is chosen. Empty takes a mobility model's own, or else {DEFAULT_H3}.",
        ge=1,
        le=12,
    )
    same_ids: bool = setting(
        True, "The same id is the same person", "Unless the records plainly show otherwise. Off never matches ids."
    )
    venues: bool = setting(
        True, "Places are venues", "Where both data sets name them. Off takes zones as places.", advanced=True
    )
    linker: Literal["counts", "stulig"] = setting(
        "counts",
        "Linker",
        "For the tests of linking on generated data. Counts takes seconds; STULIG, the paper's, is trained six times.",
        advanced=True,
    )
    include_filled: bool = include_filled_setting()
    seed: int = seed_setting()

    def check(self, inputs: Inputs) -> None:
        require_one_zoning(inputs, self.h3)
        require_records(inputs, include_filled=self.include_filled)
        require_owners(inputs)
