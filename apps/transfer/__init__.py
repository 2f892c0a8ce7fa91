"""Kinds that bring data in."""
