"""The entry point. It streams whole people through the steps, and counts what each step leaves."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ml.contract import REPORT_FILE, InputError, Metrics, Reporter
from ml.metadata import blank_metadata
from ml.traces.preparing.parameters import PrepareParameters
from ml.traces.preparing.steps import Step, plan_steps
from ml.traces.records import (
    Traces,
    count_filled,
    owner_column,
    read_chunks,
    read_description,
    read_metadata,
    write_chunks,
)
from ml.traces.stays import MAX_GAP_HOURS
from ml.traces.zones import Zones

DOUBTFUL_SHARE = 0.05  # of fixes too fast: more than this is travel, not noise


@dataclass
class Left:
    """What is left at one point of the way. No owner is in two chunks, so counts of owners add up."""

    records: int = 0
    owners: int = 0
    without_accuracy: int = 0
    with_venue: int = 0
    instants: list[pd.Timestamp] = field(default_factory=list)  # the first and the last of each chunk

    def add(self, records: pd.DataFrame, owner: str) -> None:
        self.records += len(records)
        self.owners += records[owner].nunique()
        self.without_accuracy += int(records["accuracy"].isna().sum())
        self.with_venue += int(records["venue"].count())
        self.instants += [records["instant"].min(), records["instant"].max()]


def prepare(
    parameters: PrepareParameters, out: Path, reporter: Reporter, dataset: Path, zones: Path | None = None
) -> Metrics:
    known = read_metadata(dataset)
    parameters.check({"dataset": known} | blank_metadata(zones=zones))
    owner, (timezone, origin) = owner_column(dataset), read_description(dataset)
    steps = list(
        plan_steps(parameters, Zones.read(zones) if zones else None, owner, has_filled=bool(known.filled_records))
    )
    if origin == "imputed" and not parameters.include_filled:
        origin = "observed"
    tallies = [Left() for _ in range(len(steps) + 1)]
    visitors: list[pd.Series] = []

    def prepared() -> Iterator[Traces]:
        for chunk in read_chunks(dataset):
            reporter.progress(0.95 * tallies[0].records / known.records, "Preparing the records")
            tallies[0].add(chunk.records, owner)
            for step, tally in zip(steps, tallies[1:], strict=True):
                chunk = step.apply(chunk)
                if chunk.records.empty:
                    break
                tally.add(chunk.records, owner)
            if parameters.stays:
                visitors.append(chunk.records.groupby("venue")[owner].nunique())
            yield chunk

    if not write_chunks(out / "dataset", prepared(), timezone, origin):
        raise InputError(_why_empty(steps, tallies, timezone))

    read, kept = tallies[0], tallies[-1]
    metrics: Metrics = {"records_read": read.records, "records_kept": kept.records}
    if filled := count_filled(out / "dataset"):
        metrics["filled_kept"] = filled
    if owner == "person":
        metrics |= {"people_read": read.owners, "people_kept": kept.owners}
    if parameters.stays:
        by_place = pd.concat(visitors).groupby(level=0).sum()
        metrics |= {"places": len(by_place), "places_shared": int((by_place > 1).sum())}
    report = {"owner": owner, "funnel": _funnel(steps, tallies), "notes": list(_notes(steps, tallies))}
    (out / REPORT_FILE).write_text(json.dumps(report))
    return metrics


def _funnel(steps: list[Step], tallies: list[Left]) -> list[dict[str, Any]]:
    titles = [("start", "The data set"), *((step.name, step.title) for step in steps)]
    return [
        {
            "name": name,
            "step": title,
            "records": left.records,
            "owners": left.owners,
            "records_lost": before.records - left.records,
            "owners_lost": before.owners - left.owners,
        }
        for (name, title), before, left in zip(titles, [tallies[0], *tallies], tallies, strict=False)
    ]


def _notes(steps: list[Step], tallies: list[Left]) -> Iterator[str]:
    for step, before, left in zip(steps, tallies, tallies[1:], strict=False):
        if step.name == "accuracy" and before.without_accuracy == before.records:
            yield "No record states its accuracy, so that filter dropped nothing."
        elif step.name == "accuracy" and before.without_accuracy:
            yield f"Records that state no accuracy passed that filter: {before.without_accuracy:,}."
        elif step.name == "speed" and (share := 1 - left.records / before.records) > DOUBTFUL_SHARE:
            yield (
                f"The speed filter dropped {share:.0%} of the records, which is more than noise usually explains. "
                "The top speed may be below real travel, the times may be coarse, or an id may cover several devices."
            )
        elif step.name == "stays":
            yield (
                "A stay keeps its time of arrival alone. Read stay lengths and flows on the original data set: here, "
                f"a stay of over {MAX_GAP_HOURS} hours looks like a silence, and the move after it is in no flow."
            )
            if before.with_venue:
                yield "The records had venues of their own. The stays have places instead, and no categories."


def _why_empty(steps: list[Step], tallies: list[Left], timezone: str) -> str:
    culprit = int(np.argmin([tally.records for tally in tallies[1:]]))
    step, before = steps[culprit], tallies[culprit]
    message = f"Nothing is left after the step “{step.title}”. Records that reached it: {before.records:,}. "
    if step.name == "dates":
        first, last = (f"{pick(before.instants).tz_convert(timezone):%Y-%m-%d}" for pick in (min, max))
        message += f"They run from {first} to {last}. "
    return message + step.remedy
