"""What the benchmarks share: where the data is, and how a figure is held against its target."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

DATA_VARIABLE = "MOBILITYWEB_BENCH_DATA"


class Finding(NamedTuple):
    text: str
    met: bool | None = None  # None where there is no target


def data_file(name: str) -> Path:
    if not os.environ.get(DATA_VARIABLE):
        sys.exit(f"Set {DATA_VARIABLE} to the data folder that docs/benchmarks.md describes.")
    return Path(os.environ[DATA_VARIABLE]) / "data" / name


def report(section: str, findings: Iterable[Finding]) -> bool:
    """Print each finding as it comes, and say whether every target was met."""
    all_met = True
    for finding in findings:
        verdict = "" if finding.met is None else ": met" if finding.met else ": MISSED"
        print(f"[{section}] {finding.text}{verdict}", flush=True)
        all_met &= finding.met is None or bool(finding.met)
    return all_met
