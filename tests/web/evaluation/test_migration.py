"""Commit 6c64745 stored a comparison's people in the app `synthesis`."""

import pytest
from django.db import connection, transaction
from django.db.migrations.executor import MigrationExecutor
from django.utils import timezone

from apps.evaluation.models import ComparedPerson

RELEASED = ("synthesis", "0001_initial")
ROW = {"person": "a", "real_records": 5, "synthetic_records": 4, "scored": 0.3, "floor": 0.1, "markov": 0.6}


def migrate(target):
    return MigrationExecutor(connection).migrate([target]).apps


@pytest.mark.slow
def test_compared_people_move_to_the_evaluation_app_with_their_rows(team):
    with transaction.atomic():
        connection.cursor().execute("SET CONSTRAINTS ALL IMMEDIATE")  # a table with pending checks cannot be renamed
        job = team.project.jobs.create(kind="compare", parameters={}, heartbeat=timezone.now())
        old = migrate(RELEASED).get_model("synthesis", "ComparedPerson").objects.create(job_id=job.pk, **ROW)
        assert "evaluation_comparedperson" not in connection.introspection.table_names()

        migrate(("evaluation", "0001_initial"))

        assert list(job.compared_people.values("pk", *ROW)) == [{"pk": old.pk, **ROW}]
        assert ComparedPerson.objects.create(job=job, **ROW).pk > old.pk
        assert "synthesis_comparedperson" not in connection.introspection.table_names()
        transaction.set_rollback(True)
