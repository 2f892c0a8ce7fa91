"""Readers: every file format becomes a `Table`, so that no later step knows the format."""
