"""The steps of a schedule, as they are stored."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from apps.jobs.registry import Input, Kind, all_kinds

# Where an input comes from. A source is one of these words, a colon, and what follows it here.
ASSET = "asset"  # its id
SERIES = "series"  # the series' key
STEP = "step"  # the step's key, a colon, and the name of its output
PREVIOUS = "previous"  # the name of the step's own output, as its last job made it
INBOX = "inbox"  # its id


class EditorStep(NamedTuple):
    """A step as the editor holds it, with the values of its fields."""

    key: int
    kind: Kind
    values: dict[str, Any]


@dataclass(frozen=True)
class Step:
    key: int  # it stays when steps are added or moved, so sources and charts can name the step
    kind: str
    inputs: dict[str, str]
    patterns: dict[str, str]  # for an input from an inbox, which files it takes
    parameters: dict[str, object]
    limits: dict[str, object]
    name: str  # of the series that its outputs join

    @property
    def declaration(self) -> Kind:
        return all_kinds()[self.kind]

    @property
    def for_editor(self) -> EditorStep:
        patterns = {f"{name}_pattern": pattern for name, pattern in self.patterns.items()}
        values = {**self.parameters, **self.limits, **self.inputs, **patterns, "name": self.name}
        return EditorStep(self.key, self.declaration, values)

    def sources(self) -> Iterator[tuple[Input, str, str]]:
        """Each input that was given, with the two parts of its source."""
        for spec in self.declaration.inputs:
            if spec.name in self.inputs:
                source_type, _, which = self.inputs[spec.name].partition(":")
                yield spec, source_type, which

    @property
    def reads_inbox(self) -> bool:
        return any(source_type == INBOX for _, source_type, _ in self.sources())
