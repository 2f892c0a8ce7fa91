"""Kinds that train a generator, generate data, and release private counts."""
