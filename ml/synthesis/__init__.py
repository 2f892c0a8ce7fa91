"""Synthetic data: the classical and the private generators, and sampling from every generative model."""
