"""Who is dense enough to learn from."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ml.contract import InputError
from ml.forecasting.parameters import SLOT_LENGTHS, TrainPmtParameters
from ml.traces.clock import Clock
from ml.traces.profile import OUTLIER_GAP_DAYS, PMT_PEOPLE
from ml.traces.slots import Sightings

OCCUPANCIES = (0.5, 0.4, 0.3, 0.2, 0.1)
ENOUGH_PEOPLE = 20


@dataclass(frozen=True)
class Census:
    """How full each person's sequence is."""

    sightings: Sightings
    settings: TrainPmtParameters

    @cached_property
    def _located(self) -> Sightings:
        """Within the zones, and of each person only the fullest stretch: a stray date must not count as silence."""
        located = self.sightings.located()
        stretches = located.stretches(OUTLIER_GAP_DAYS * located.clock.day)
        sizes = located.table["person"].groupby(stretches).agg(["first", "size"])
        return located.where(np.isin(stretches, sizes.groupby("first")["size"].idxmax()))

    def _fullness(self, clock: Clock) -> pd.DataFrame:
        """With these slots, which are the sightings' own or a multiple of them."""
        table = self._located.table
        slots = (table["slot"] // (clock.minutes // self.sightings.clock.minutes)).groupby(table["person"])
        spanned = slots.max() - slots.min() + 1
        return pd.DataFrame({"occupancy": slots.nunique() / spanned, "days": spanned / clock.day})

    @cached_property
    def people(self) -> pd.DataFrame:
        return self._fullness(self.sightings.clock)

    @property
    def _long_enough(self) -> pd.DataFrame:
        return self.people[self.people["days"] >= self.settings.min_days]

    @property
    def passing(self) -> pd.DataFrame:
        return self._long_enough.query("occupancy > @self.settings.min_occupancy")

    def funnel(self) -> list[dict[str, Any]]:
        days = self.settings.min_days
        steps = {
            "In the data set": self.sightings.people,
            "Seen in a zone": self.people,
            f"Followed for {days} {'day' if days == 1 else 'days'} or more": self._long_enough,
            f"Occupancy above {self.settings.min_occupancy:.0%}": self.passing,
        }
        return [{"step": step, "people": len(left)} for step, left in steps.items()]

    def alternatives(self) -> list[dict[str, Any]]:
        """How many would pass with longer slots or a lower occupancy; the smallest change comes first."""
        minutes, least = self.sightings.clock.minutes, self.settings.min_occupancy
        rows = []
        for length in [each for each in SLOT_LENGTHS if each % minutes == 0 and (each == minutes or each >= 30)]:
            people = self._fullness(Clock(length))
            occupancies = people["occupancy"][people["days"] >= self.settings.min_days]
            rows += [
                {"slot_minutes": length, "min_occupancy": share, "people": int((occupancies > share).sum())}
                for share in [least, *(each for each in OCCUPANCIES if each < least)]
            ]
        return rows

    def problem(self) -> tuple[str, list[str]] | None:
        """Why training cannot start, and the settings that would help."""
        if len(self.passing) >= PMT_PEOPLE:
            return None
        need = f"It takes {PMT_PEOPLE}: one to learn from, one to validate on and one to test on."
        if len(self.sightings.people) < PMT_PEOPLE:
            return f"The data set has too few people. {need}", []
        if len(self.people) < PMT_PEOPLE:
            seen = f"People seen inside a zone: {len(self.people)} of {len(self.sightings.people):,}."
            return f"{seen} Choose a zone set that covers this data, or H3 cells.", ["zones", "h3"]
        if len(self._long_enough) < PMT_PEOPLE:
            days = int(self.people["days"].nlargest(PMT_PEOPLE).min())
            remedy = f"Lower “Fewest days” to {days}." if days else "This needs data that follows people for a day."
            followed = f"People followed for {self.settings.min_days} days or more: {len(self._long_enough)}."
            return f"{followed} {need} {remedy}", ["min_days"]
        return f"{self._sparseness()} {need} {self._remedy()}", ["slot_minutes", "min_occupancy"]

    def _sparseness(self) -> str:
        return (
            f"The data is too sparse. People whose zone is known in over {self.settings.min_occupancy:.0%} of their "
            f"{self.sightings.clock.minutes}-minute slots: {len(self.passing)} of {len(self.sightings.people):,}; "
            f"the median is {self._long_enough['occupancy'].median():.1%}."
        )

    def _remedy(self) -> str:
        alternatives = self.alternatives()
        wanted = max(PMT_PEOPLE, min(ENOUGH_PEOPLE, max(row["people"] for row in alternatives)))
        for row in alternatives:
            if row["people"] >= wanted:
                return (
                    f"With a “Slot length” of {row['slot_minutes']} minutes and a “Least occupancy” of "
                    f"{row['min_occupancy']}, {row['people']:,} people would pass."
                )
        return "Longer slots would not help either. Data like this, such as check-ins, suits linking better."

    def passing_sightings(self) -> Sightings:
        if problem := self.problem():
            raise InputError(problem[0])
        return self._located.where(self._located.table["person"].isin(self.passing.index))
