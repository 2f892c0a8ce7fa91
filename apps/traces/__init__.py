"""Kinds that import, prepare and export data sets and zone sets."""
