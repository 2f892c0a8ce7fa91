"""What is known of a job's input without reading it, so that settings which cannot work start no job."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import date
from typing import Any


@dataclass(frozen=True)
class Metadata:
    """Any of it may be unknown, and so None or empty: a schedule is checked before its steps have made anything."""

    # Of a data set.
    observed_records: int | None = None
    filled_records: int | None = None
    has_owners: bool | None = None  # people or trajectories
    people: int | None = None
    splits: Collection[str] | None = None
    days: tuple[date, date] | None = None  # the first and the last of the observed records, by local time
    is_whole: bool | None = None  # not only its last days
    # Of a zone set: its numeric attributes.
    attributes: Collection[str] | None = None
    # Of a model: its model.json, or only the `type`.
    model: Mapping[str, Any] = field(default_factory=dict)

    @property
    def records(self) -> int:
        """As far as they are known."""
        return (self.observed_records or 0) + (self.filled_records or 0)


Inputs = Mapping[str, Metadata]  # by name, of those that were chosen


def blank_metadata(**inputs: object) -> dict[str, Metadata]:
    """Says only which of these inputs were given."""
    return {name: Metadata() for name, given in inputs.items() if given is not None}
