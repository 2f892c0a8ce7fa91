"""The result page and the report of an audit."""
