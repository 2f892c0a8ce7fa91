"""Divergences and intervals, which every kind of job shares."""
