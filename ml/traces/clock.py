"""Slots: equal stretches of local time, numbered from a Monday midnight."""

from dataclasses import dataclass
from typing import Any

import numpy as np

A_MONDAY = np.datetime64("1970-01-05T00:00", "us")
MINUTES_A_DAY = 1440
DAYTIME = (7 * 60 + 30, 19 * 60 + 30)  # the paper's


@dataclass(frozen=True)
class Clock:
    minutes: int  # of a slot

    @property
    def day(self) -> int:
        return MINUTES_A_DAY // self.minutes

    @property
    def week(self) -> int:
        return 7 * self.day

    def slots_in(self, hours: float) -> int:
        return int(hours * 60 // self.minutes)

    def slot_of(self, local_times: Any) -> np.ndarray:
        return (np.asarray(local_times, "datetime64[us]") - A_MONDAY) // np.timedelta64(self.minutes, "m")

    def start_of(self, slots: Any) -> np.ndarray:
        return A_MONDAY + np.asarray(slots) * np.timedelta64(self.minutes, "m")

    def text_of(self, slots: Any) -> Any:
        """When the slot starts, or a list for several, as in 2008-06-01T09:00."""
        return np.datetime_as_string(self.start_of(slots), "m").tolist()

    def is_daytime(self, slots: np.ndarray) -> np.ndarray:
        minute = slots % self.day * self.minutes
        return (minute >= DAYTIME[0]) & (minute < DAYTIME[1])
