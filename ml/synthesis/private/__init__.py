"""Releases with person-level differential privacy. README.md maps the privacy argument to the code."""
