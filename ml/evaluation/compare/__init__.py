"""How alike two data sets are, beside what chance alone would give."""
