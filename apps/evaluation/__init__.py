"""Kinds that judge a data set against another: the comparison and the privacy audit."""
