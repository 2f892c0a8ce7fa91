import csv
import io

import pytest

from ml.spreadsheets import write_csv


def written(cell):
    file = io.StringIO(newline="")
    write_csv(file, ["id"], [[cell]])
    return list(csv.reader(io.StringIO(file.getvalue(), newline="")))[1][0]


@pytest.mark.parametrize("cell", ["=1+1", "@SUM(A1)", "-1+A1", "+cmd|x", "\t=1", "-1\n=2"])
def test_what_a_spreadsheet_would_run_is_marked_as_text(cell):
    assert written(cell) == f"'{cell}"


@pytest.mark.parametrize("cell", ["-85", "+15551234567", "-73.98", "-73,98", "-1e-05", "007", "a=b"])
def test_ids_and_numbers_are_written_as_they_are(cell):
    assert written(cell) == cell
