"""The settings of the simulated city."""

from ml.contract import Parameters, seed_setting, setting


class CityParameters(Parameters):
    people: int = setting(60, "People", "How many people live in the city.", ge=2, le=100_000)
    days: int = setting(
        42,
        "Days",
        "How long they are followed. One more week gives the anonymous check-ins.",
        unit="days",
        ge=1,
        le=366,
    )
    seed: int = seed_setting()
