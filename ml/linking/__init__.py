"""Trajectory-user linking: the jobs, the count linker, the strongest linker, and their scores. See README.md."""
