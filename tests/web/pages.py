"""Reads pages and downloads."""

import csv
import io


def job_file_rows(team, job, name):
    return list(csv.DictReader(io.StringIO(team.page(f"/jobs/{job.pk}/files/{name}").lstrip("\ufeff"))))
