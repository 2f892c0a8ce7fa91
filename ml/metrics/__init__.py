"""Divergences, confidence intervals and paired tests, which all kinds of job share."""
