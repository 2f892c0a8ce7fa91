"""A small panel's daily files, and short ways to append and read them."""

import io
from datetime import date, timedelta

import pandas as pd

from tests.web.worker import wait_for_job

HEADER = "user_id,timestamp,latitude,longitude\n"


def day(number):
    return date(2024, 5, 5) + timedelta(number)


def rows(number, people=range(6), latitude=40.7, hours=(1, 8, 9, 17, 23)):
    """A day of people in New York, who are at work from 8 to 9."""
    return "".join(
        f"{f'phone-{person}' if isinstance(person, int) else person},{day(number)}T{hour:02}:00:00-04:00,"
        f"{latitude + 0.001 * position + 0.02 * (hour in (8, 9)):.4f},-74.0\n"
        for position, person in enumerate(people)
        for hour in hours
    )


def start(team, *days, name="panel"):
    upload = team.upload(HEADER + "".join(days), f"{name}.csv")
    return team.finish("import-traces", {"file": upload}).outputs[0].asset.dataset


def try_append(team, dataset, text, name=None, header=HEADER, **settings):
    upload = team.upload(header + text, name or f"delivery-{team.project.jobs.count()}.csv")
    job = wait_for_job(team.start("import-traces", {"file": upload, "append_to": dataset}, **settings))
    dataset.refresh_from_db()
    return job


def append(team, dataset, text, name=None, **settings):
    job = try_append(team, dataset, text, name, **settings)
    assert job.state == "succeeded", job.error
    return job


def exported(team, dataset, **settings):
    job = team.finish("export", {"dataset": dataset}, **settings)
    return pd.read_csv(io.StringIO(team.page(f"/jobs/{job.pk}/files/traces.csv")))
