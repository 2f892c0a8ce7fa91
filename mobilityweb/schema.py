"""Tells a database or backup of a newer version from one of an older version."""

from collections.abc import Iterable, Sequence

from django.db.migrations.loader import MigrationLoader

# Applied by older versions, under a label that no app has. apps/entropy/migrations/0002 takes over their tables.
RETIRED_MIGRATIONS = {("privacy", "0001_initial"), ("privacy", "0002_exposedtrajectory_fold")}


def has_newer_migrations(applied: Iterable[Sequence[str]], loader: MigrationLoader) -> bool:
    """Whether any of these (app label, name) pairs is unknown to this version."""
    return bool({tuple(migration) for migration in applied} - loader.graph.nodes.keys() - RETIRED_MIGRATIONS)
