"""What is in a data set: the figures of its page, measured in one pass over whole people."""
