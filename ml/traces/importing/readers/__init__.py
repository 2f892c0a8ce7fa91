"""Readers: every file format becomes a `SourceTable`, so that no later step knows the format."""
