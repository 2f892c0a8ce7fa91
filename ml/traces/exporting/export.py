"""The entry point: a data set becomes one file, which imports again unchanged."""

import json
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from ml.contract import REPORT_FILE, Metrics, Reporter
from ml.metadata import Metadata
from ml.spreadsheets import FORMULA_START, protect
from ml.traces.exporting import writers
from ml.traces.exporting.parameters import ExportParameters
from ml.traces.exporting.rows import MEANINGS, USERS_TEXT, distinct_texts, export_rows, survey
from ml.traces.notices import NOTICE_FILE, PRIVATE_CONTENTS, read_caution
from ml.traces.records import read_description
from ml.traces.release_domain import DOMAIN_FILE

SPREADSHEET_ROWS = 1_048_576
LOSES_DIGITS = r"^(0\d+|\+\d+|\d{12,})$"  # as a spreadsheet shows and saves it


def export(parameters: ExportParameters, out: Path, reporter: Reporter, *, dataset: Path) -> Metrics:
    found = survey(dataset)
    parameters.check({"dataset": Metadata(observed_records=found.records)})

    def rows() -> Iterator[pa.RecordBatch]:
        done = 0
        for batch in export_rows(dataset, found):
            reporter.progress(done / found.records, "Writing the records")
            yield batch
            done += len(batch)

    out.mkdir(parents=True, exist_ok=True)
    path = out / f"traces.{parameters.format}"
    notes: list[str] = []
    match parameters.format:
        case "csv":
            columns, notes = _write_csv(path, rows(), dataset, found.records)
        case "parquet":
            columns = writers.write_parquet(path, rows(), found)
        case "gpkg":
            columns = writers.write_geopackage(path, rows(), found)
        case "geojson":
            columns = writers.write_geojson(path, rows())

    caution = ""
    if read_description(dataset)[1] == "generated":
        caution = read_caution(dataset)
        paragraphs = [f"{path.name} holds generated records. {caution}"]
        paragraphs += [PRIVATE_CONTENTS] * (dataset / DOMAIN_FILE).exists()
        (out / NOTICE_FILE).write_text("\n\n".join(paragraphs) + "\n", encoding="utf-8")

    report = {
        "format": 1,
        "caution": caution,
        "file": path.name,
        "columns": [{"name": name, "meaning": MEANINGS[name]} for name in columns],
        "python": _python(path, columns),
        "notes": notes,
    }
    (out / REPORT_FILE).write_text(json.dumps(report))
    reporter.progress(1, "Done")
    return {"records": found.records, "bytes": path.stat().st_size}


def _write_csv(path: Path, rows: writers.Rows, dataset: Path, records: int) -> tuple[list[str], list[str]]:
    has_formulas = needs_quotes = loses_digits = False
    for texts in distinct_texts(dataset):
        suspects = texts.filter(pc.match_substring_regex(texts, f"^{FORMULA_START}"))
        has_formulas = has_formulas or any(protect(text) != text for text in suspects.to_pylist())
        needs_quotes |= bool(pc.match_substring_regex(texts, '[,;"\t\r\n]').true_count)
        loses_digits |= bool(pc.match_substring_regex(texts, LOSES_DIGITS).true_count)
    remarks = {
        "Some text would run as a formula in a spreadsheet, so it has an apostrophe in front. Importing the file "
        "takes that off again, and the other formats have none.": has_formulas,
        "Some ids look like numbers, and a spreadsheet would change them, as 007 to 7. "
        "Import their columns there as text.": loses_digits,
        f"A spreadsheet holds {SPREADSHEET_ROWS:,} rows, and would drop the rest.": records >= SPREADSHEET_ROWS,
    }
    columns = writers.write_csv(path, rows, has_formulas=has_formulas, needs_quotes=needs_quotes)
    return columns, [remark for remark, holds in remarks.items() if holds]


def _python(path: Path, columns: list[str]) -> str:
    """Code that reads the file with its ids as text."""
    if path.suffix == ".csv":
        texts = json.dumps([name for name in columns if name in USERS_TEXT])
        arguments = [f'"{path.name}"', f"dtype=dict.fromkeys({texts}, str)", 'parse_dates=["timestamp", "local_time"]']
        return "import pandas\n\ntraces = pandas.read_csv(\n" + "".join(f"    {each},\n" for each in arguments) + ")"
    reader = "read_parquet" if path.suffix == ".parquet" else "read_file"
    return f'import geopandas\n\ntraces = geopandas.{reader}("{path.name}")'
