"""Kinds that link trajectories to people, and their result pages."""
