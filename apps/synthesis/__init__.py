"""Kinds that make data up."""
