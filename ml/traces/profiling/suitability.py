"""Which methods a data set suits, and why not the others."""

from dataclasses import dataclass
from typing import Literal

from ml.traces.profile import (
    LINKING_TRAJECTORIES,
    PMT_DAYS,
    PMT_OCCUPANCY,
    PMT_PEOPLE,
    ROUTE_JUMPS,
    ROUTE_METRES,
    ROUTE_MINUTES,
    Profile,
)

FIXES_A_TRAJECTORY = 8  # where the median trajectory is longer and has no venues, the records are raw fixes
FEWEST_SEQUENCES = 20
FEWEST_ROUTES = 100


@dataclass(frozen=True)
class Verdict:
    method: str
    kind: str  # of the job that applies it
    suits: Literal["yes", "partly", "no"]
    reason: str
    wants_stays: bool = False


def verdicts(profile: Profile) -> list[Verdict]:
    """By the observed records, since the methods leave filled ones out."""
    found = [_linking(profile), _forecasting(profile), _entropy(profile)]
    if not profile.observed_records:
        return [Verdict(each.method, each.kind, "no", "A model filled in every record.") for each in found]
    return found


def _linking(profile: Profile) -> Verdict:
    method = ("Linking", "train-linker")
    if profile.owner != "person":
        return Verdict(*method, "no", "It names no people to learn from, but a trained linker can link it.")
    people = (
        f"People with {LINKING_TRAJECTORIES} trajectories or more: {profile.linkable_owners:,} of {profile.owners:,}."
    )
    if profile.linkable_owners < 2:
        return Verdict(*method, "no", f"{people} It takes two, so this needs a longer period.")
    is_raw = (profile.distributions["trajectory"].median or 0) > FIXES_A_TRAJECTORY
    if is_raw and profile.venue_records < profile.period.records / 2:
        advice = "The records are fixes without venues, which train slowly. Stays are faster, if less exact."
        return Verdict(*method, "partly", f"{people} {advice}", wants_stays=True)
    return Verdict(*method, "yes", people)


def _forecasting(profile: Profile) -> Verdict:
    method = ("Forecasting (PMT)", "train-pmt")
    if profile.owner != "person":
        return Verdict(*method, "no", "It names no people, so there is nobody to follow for days.")
    people = (
        f"People seen in over {PMT_OCCUPANCY:.0%} of their half hours, for {PMT_DAYS} days or more: "
        f"{profile.occupied_owners:,} of {profile.owners:,}."
    )
    if profile.occupied_owners < PMT_PEOPLE:
        return Verdict(*method, "no", f"{people} It needs phones that report through the day and night.")
    if profile.occupied_owners < FEWEST_SEQUENCES:
        return Verdict(*method, "partly", f"{people} So few leave hardly anyone to test on.")
    return Verdict(*method, "yes", people)


def _entropy(profile: Profile) -> Verdict:
    method = ("Trajectory entropy", "entropy")
    routes = (
        f"Trajectories that show {ROUTE_JUMPS * ROUTE_METRES} m of their way, in steps of {ROUTE_MINUTES} minutes or "
        f"less: {profile.routes:,} of {profile.trajectories:,}."
    )
    if profile.routes < FEWEST_ROUTES:
        return Verdict(*method, "no", f"{routes} A chain of routes needs {FEWEST_ROUTES} at least.")
    if profile.routes < profile.trajectories / 10:
        return Verdict(*method, "partly", f"{routes} The others show where people stopped, but not how they got there.")
    return Verdict(*method, "yes", routes)
