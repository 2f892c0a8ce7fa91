"""What the benchmarks share: where the data is, and how a figure is held against its target."""

import argparse
import os
import sys
from collections.abc import Callable, Iterable, Sequence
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


def run_sections(module: str, description: str, sections: Sequence[Callable[[], Iterable[Finding]]]) -> int:
    """Run those that the command line names, and return its exit status."""
    named = {section.__name__.replace("_", "-"): section for section in sections}
    parser = argparse.ArgumentParser(prog=f"python -m benchmarks.{module}", description=description)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"{', '.join(named)} (default: all)")
    asked = parser.parse_args().sections
    if not set(asked) <= set(named):
        parser.error(f"give sections among {', '.join(named)}")
    met = [report(name, named[name]()) for name in asked or named]
    return 0 if all(met) else 1
