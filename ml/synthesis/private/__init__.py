"""Releases with differential privacy for each person. docs/private-release.md gives the argument."""
