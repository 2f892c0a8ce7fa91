"""Evaluation of synthetic data: its fidelity and utility (compare), and its privacy risk (audit)."""
