"""Attacks on a generated data set, each held against people whom its model never saw."""
