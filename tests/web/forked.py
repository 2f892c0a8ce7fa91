"""Runs jobs in real forked processes without a worker, on entry points that need no time to import."""

from dataclasses import replace

import pytest

from apps.jobs import executor, forkserver, registry


@pytest.fixture
def use_entry_point(team, monkeypatch):
    """Returns a function that makes `simulate-city` call a function of `forked_entry_points` in a process."""

    def use(name):
        kind = registry.all_kinds()["simulate-city"]
        entry_point = f"tests.web.forked_entry_points:{name}"
        monkeypatch.setitem(registry._kinds, kind.name, replace(kind, entry_point=entry_point, outputs=()))

    monkeypatch.setattr(executor, "JobProcess", forkserver.JobProcess)
    return use
