"""A new data set from part of another, or from its stays."""
