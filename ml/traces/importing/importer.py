"""The entry point: an upload becomes a data set, a list of rejected rows, and a report of what was assumed."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from ml.contract import REPORT_FILE, Metrics, Reporter
from ml.traces.importing.findings import Findings
from ml.traces.importing.formats import open_table
from ml.traces.importing.limits import Limits
from ml.traces.importing.parameters import ImportParameters
from ml.traces.importing.rejects import MOST_EXAMPLES
from ml.traces.importing.steps import DATASET_FOLDER, REJECTED_FILE, take_steps


def import_traces(parameters: ImportParameters, out: Path, reporter: Reporter, *, file: Path) -> Metrics:
    out.mkdir(parents=True, exist_ok=True)
    found = Findings(parameters)
    # Beside the results, because the system's temporary folder is often held in memory.
    with TemporaryDirectory(dir=out) as scratch:
        table = open_table(file, parameters, Limits.from_environment(), Path(scratch))
        take_steps(table, folder := Path(mkdtemp(dir=scratch)), reporter, found)
        (out / DATASET_FOLDER).mkdir(exist_ok=True)
        for result in [*(folder / DATASET_FOLDER).iterdir(), folder / REJECTED_FILE]:
            result.replace(out / result.relative_to(folder))

    report = found.report(table) | {
        "columns": found.columns.names,
        "ignored_columns": list(found.columns.ignored.values()),
        "fallbacks": ", ".join((parameters.earlier | found.settled).values()) or None,
        "examples": found.rejects.examples[:MOST_EXAMPLES],
    }
    (out / REPORT_FILE).write_text(json.dumps(report))
    reporter.progress(1, "Done")
    read, kept = found.rows_read, found.rows_kept
    return {"rows_read": read, "rows_kept": kept, "rows_rejected": read - kept, "people": found.people}
