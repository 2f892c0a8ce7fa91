"""Export a data set as one file for other tools."""
