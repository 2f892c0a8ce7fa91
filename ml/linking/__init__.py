"""Trajectory-user linking: STULIG, its one-Gaussian variant STUL, and the count linker that is their baseline."""
