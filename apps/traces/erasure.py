"""Finds a person in an import's rejected rows and file names, and removes them."""

import csv
import re
from functools import partial
from pathlib import Path

from apps.catalog import storage
from apps.core.scratch import scratch_folder
from apps.jobs.erasure.redaction import forget_in_csv, mentions, redact_text
from apps.jobs.models import Job
from ml.spreadsheets import protect
from ml.traces.matches import Match

REJECTED_FILE = "rejected.csv"
QUOTED = re.compile(r"(?<!\w)'.*?'(?!\w)")


def search_import(job: Job, person: str) -> Match:
    if job.metrics["rows_rejected"]:
        with scratch_folder("search") as scratch:
            storage.fetch(job.folder, [REJECTED_FILE], scratch)
            with (scratch / REJECTED_FILE).open(encoding="utf-8", newline="") as file:
                if protect(person) in (row["person"] for row in csv.DictReader(file)):
                    return Match.ROW
    names = [*job.report["files"], *job.report["passed_over"]]
    return Match.TEXT if any(mentions(person, name) for name in names) else Match.NONE


def forget_import(job: Job, person: str, files: Path) -> None:
    hide, report = partial(redact_text, person), job.report  # a file or its folder may be named after its person
    forget_in_csv(
        files / REJECTED_FILE,
        person,
        owner="person",
        change=lambda column, row: hide(row[column]) if column == "file" else row[column],
    )
    examples = (example for example in report["examples"] if example["person"] != person)
    report["examples"] = [example | {"file": hide(example["file"])} for example in examples]
    for remarks in ("notes", "warnings"):
        report[remarks] = [QUOTED.sub(lambda quoted: hide(quoted[0]), remark) for remark in report[remarks]]
    report["files"] = list(map(hide, report["files"]))
    report["passed_over"] = {hide(name): hide(why) for name, why in report["passed_over"].items()}
