"""A simulated city, for the demo and for tests."""
