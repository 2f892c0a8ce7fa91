"""The registry of kinds, and the one path that every job takes."""
