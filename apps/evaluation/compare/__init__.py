"""The result page and the report of a comparison."""
