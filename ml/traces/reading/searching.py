"""Whether an upload has a person's rows, for an erasure. It is read as an import would read it."""

import re
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from ml.contract import Metrics, Reporter
from ml.traces.reading.cells import as_text
from ml.traces.reading.columns import map_columns
from ml.traces.reading.formats import open_table
from ml.traces.reading.limits import Limits
from ml.traces.reading.parameters import ImportParameters


def search(
    parameters: ImportParameters, out: Path, reporter: Reporter, *, file: Path, person: str, anywhere: bool
) -> Metrics:
    """In the person column or, for an id that can mean nothing else, `anywhere` in a cell or a column's name."""
    table = open_table(file, parameters, Limits.from_environment(), out)
    if anywhere:
        positions, pattern = list(range(len(table.column_names))), rf"(^|[^\pL\pN]){re.escape(person)}($|[^\pL\pN])"
    elif (own := map_columns(table.column_names, parameters).positions.get("person")) is not None:
        positions, pattern = [own], f"^'?{re.escape(person)}$"  # an export may put an apostrophe first
    else:
        return {"found": 0, "whole": 0}

    def has_id(cells: pa.Array) -> bool:
        return bool(pc.match_substring_regex(as_text(cells, ""), pattern).true_count)

    found, whole = anywhere and has_id(pa.array(table.column_names)), True
    for batch in table.read(positions):
        whole &= batch.faults.null_count == len(batch.faults)
        if found := found or any(map(has_id, batch.cells)):
            break
    return {"found": int(found), "whole": int(whole and not table.passed_over)}
