"""A data set as a file for other tools."""
