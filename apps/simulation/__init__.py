"""The kind that simulates a city."""
