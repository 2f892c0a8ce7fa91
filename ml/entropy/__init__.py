"""The entropy of conditional Markov trajectories. README.md maps the paper to this code."""
