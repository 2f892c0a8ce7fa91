"""The settings of the simulated city."""

from typing import Self

from pydantic import model_validator

from ml.contract import Parameters, seed_setting, setting

MAX_PERSON_DAYS = 1_500_000  # everyone's trips are held in memory


class CityParameters(Parameters):
    people: int = setting(60, "People", "How many people are followed.", ge=2, le=100_000)
    days: int = setting(
        42, "Days", "For how long. One more week gives the anonymous check-ins.", unit="days", ge=1, le=366
    )
    seed: int = seed_setting()

    @model_validator(mode="after")
    def _fits_in_memory(self) -> Self:
        if self.people * self.days > MAX_PERSON_DAYS:
            raise ValueError(f"People times days may be at most {MAX_PERSON_DAYS:,}. Lower one of them.")
        return self
