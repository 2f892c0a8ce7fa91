"""Prepare a data set: filter it, or reduce it to stays."""
