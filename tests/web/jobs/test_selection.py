"""Which version and which days of a data set a job reads."""

import pytest
from django.core.exceptions import ValidationError

from apps.jobs.registry import all_kinds
from tests.web.factories import output_of
from tests.web.samples import checkins_csv
from tests.web.traces.deliveries import append, day, exported, rows, start
from tests.web.worker import messages, wait_for_job


def read_by(job, role):
    link = job.links.get(role=role, is_output=False)
    return link.version, link.since


def test_every_kind_that_reads_a_data_set_takes_the_last_days():
    without = {name for name, kind in all_kinds().items() if "last_days" not in kind.schema.model_fields}
    assert without == {"import-traces", "take-back", "import-zones", "simulate-city"}


def test_the_last_days_are_local_and_cross_deliveries(team):
    dataset = start(team, rows(0), rows(1))
    append(team, dataset, rows(2) + rows(0, hours=[12]))
    found = exported(team, dataset, last_days=2)
    assert (len(found), found["local_time"].min()[:10]) == (60, str(day(1)))
    job = team.project.jobs.first()
    assert read_by(job, "dataset") == (2, day(1))
    assert "version 2, from 6 May 2024" in team.page(job.get_absolute_url())
    assert job.inputs[0].digest != dataset.digest
    assert len(exported(team, dataset, last_days=30)) == 96


@pytest.mark.slow
def test_a_wrong_clock_does_not_move_the_last_days_and_a_comparison_reads_what_was_prepared(team):
    dataset = start(team, rows(0), rows(1), rows(2), rows(9, range(1), hours=[12]))
    prepared = output_of(team.finish("prepare", {"dataset": dataset}, last_days=2))
    assert (prepared.first_day, prepared.records) == (day(1), 61)
    assert "A clock may be wrong" in team.page(f"{dataset.get_absolute_url()}health/")
    append(team, dataset, rows(3))
    assert read_by(team.start("compare", {"synthetic": prepared}), "real") == (1, day(1))


@pytest.mark.slow
def test_a_job_that_waits_reads_the_version_that_it_was_submitted_on(team):
    dataset = start(team, rows(0))
    waiting, message = team.start("export", {"dataset": dataset}), messages.pop()
    append(team, dataset, rows(1))
    messages.append(message)
    assert (wait_for_job(waiting).metrics["records"], read_by(waiting, "dataset")) == (30, (1, None))


@pytest.mark.slow
def test_a_copy_is_compared_and_audited_on_the_records_that_its_model_learnt_from(team):
    header, *lines = checkins_csv().splitlines(keepends=True)
    lines.sort(key=lambda line: line.split(",")[1])
    dataset = team.dataset(header + "".join(lines[:-100]))
    training = team.finish("train-generator", {"dataset": dataset}, method="markov", last_days=25)
    trained_on, model = read_by(training, "dataset"), output_of(training)
    assert trained_on[1]
    append(team, dataset, "".join(lines[-100:]), header=header)

    generating = team.finish("generate", {"model": model})
    copy = {"synthetic": output_of(generating)}
    comparison = wait_for_job(generating.sequels.get())
    audit = team.start("audit", copy, linker="counts", last_days=25)
    assert [read_by(generating, "dataset"), read_by(comparison, "real"), read_by(audit, "real")] == [trained_on] * 3
    assert (comparison.state, read_by(audit, "synthetic")) == ("succeeded", (1, None))
    with pytest.raises(ValidationError, match="learnt from"):
        team.start("audit", copy, last_days=3)


@pytest.mark.slow
def test_one_person_cannot_move_the_days_of_a_private_release(team):
    release = {"area": "-74.1,40.6,-73.9,40.8", "first_day": day(0), "last_day": day(9), "last_days": 1}
    dataset = start(team, rows(0), rows(1, range(1)))
    with pytest.raises(ValidationError, match="Too few people"):
        team.start("export-counts", {"dataset": dataset}, **release)
    append(team, dataset, rows(1))
    with pytest.raises(ValidationError, match="outside these days"):
        team.start("export-counts", {"dataset": dataset}, **release | {"last_day": day(0)})
    assert read_by(team.start("export-counts", {"dataset": dataset}, **release), "dataset") == (2, day(1))
