"""Compute a data set's profile, its flows, and which methods it suits."""
